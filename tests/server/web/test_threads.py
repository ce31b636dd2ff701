"""A thread's page, and the picture of its graph."""

from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from signoff.func import entrypoint
from signoff.graph import END, START
from signoff.server.web.picture import MAX_NODES, Link, lay_out
from signoff.types import interrupt
from tests.server.running import until
from tests.server.web.pages import agent_graph, visit

AWKWARD = "../订单 #1?a=b&c"


def test_an_operator_finds_a_failed_thread_retries_it_and_cancels_it(saver, serve):
    site = serve(agent_graph(saver))
    question, operator = site.ask("agent", AWKWARD), site.client("operator")
    assert "No run has failed" in visit(operator, "/failed").text
    site.inbox.answer(question.id, "fail", actor="ana")
    (link,) = until(lambda: [link for link in visit(operator, "/failed", graph="agent").links if "?id=" in link])
    page = visit(operator, link)
    assert "The run failed in review RuntimeError: the press is jammed" in page.text
    assert all(line in page.text for line in ("Answered · ana fail", "Ran draft Changed value", "State value draft"))
    assert "Retried · operator" in page.press("Retry").text
    assert list(page.press("Yes, cancel it").buttons) == []
    refused = page.press("Retry")
    assert (refused.status, "nothing to retry" in refused.text) == (409, True)
    assert visit(operator, "/thread", id="absent").status == 404


def test_without_the_graphs_code_the_page_shows_the_path_taken(saver, serve):
    agent_graph(saver).invoke({"args": "x" * 200_000}, {"configurable": {"thread_id": "t"}})
    page = visit(serve(db=saver).client("operator"), "/thread", id="t")
    assert 'aria-label="Graph. Paused: review"' in page.reply.text
    assert [name in page.text for name in ("plan", "search", "only the path taken")] == [True, False, True]
    assert "Too large to show (200 kB)" in page.text


def test_an_entrypoint_has_a_page_too(memory, serve):
    @entrypoint(checkpointer=memory)
    def flow(topic):
        return interrupt("Go?")

    flow.invoke("tea", {"configurable": {"thread_id": "t"}})
    assert "Paused: flow" in visit(serve(flow).client("operator"), "/thread", id="t").reply.text


NAMES = st.sampled_from([START, END, "a", "b", "审批", "d" * 60, "e"])


@given(st.lists(st.builds(Link, NAMES.filter(lambda name: name != END), NAMES), min_size=1, unique=True))
def test_every_link_is_drawn_and_boxes_stay_apart_and_inside(links):
    picture = lay_out([], links)
    assert {link for link, _ in picture.arrows} == set(links)
    for box in picture.boxes:
        assert box.width / 2 < box.x < picture.width - box.width / 2 and 0 < box.y < picture.height
    for one, other in combinations(picture.boxes, 2):
        assert one.y != other.y or abs(one.x - other.x) > (one.width + other.width) / 2


def test_a_graph_that_is_too_large_is_not_drawn():
    chain = [Link(str(n), str(n + 1)) for n in range(MAX_NODES)]
    assert (len(lay_out([], chain[1:]).boxes), lay_out([], chain)) == (MAX_NODES, None)
