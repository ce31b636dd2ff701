"""A thread's page, and the picture of its graph."""

from itertools import combinations
from urllib.parse import parse_qs, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from signoff.func import entrypoint
from signoff.graph import END, START, StateGraph
from signoff.server.web.picture import MAX_NODES, Link, lay_out
from signoff.types import interrupt
from tests.server.running import State, until
from tests.server.web.pages import agent_graph, visit
from tests.server.web.test_outcomes import assistant_graph, chat, payout_graph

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
    assert "Show all 200 kB" in page.text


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


def threads_in(page):
    return [parse_qs(urlsplit(link).query)["id"][0] for link in page.links if link.startswith("/thread?id=")]


def test_failures_come_newest_first_with_their_causes_and_are_retried_together(memory, serve):
    site = serve(payout_graph(memory))
    site.ask("payout", "waits", args={"amount": 1, "to": "张三"})
    for name in ("older", "newer"):
        site.inbox.approve(site.ask("payout", name, args={"amount": 13}).id, actor="ana")
        site.inbox.join(name, timeout=60)
    operator = site.client("operator")
    assert threads_in(visit(operator, "/all-threads", search="张", status="")) == ["waits"]
    assert threads_in(visit(operator, "/all-threads", status="failed")) == ["newer", "older"]
    for page in (visit(operator, "/failed"), visit(operator, "/thread", id="newer")):
        assert "Caused by TimeoutError: no reply in 30 s" in page.text and "test_outcomes.py" in page.text
    reply = operator.post("/failed", data={"id": ["older", "newer", "waits"]})
    assert "2 of 3 were handed back" in reply.text
    assert sorted(event.thread_id for event in site.inbox.audit() if event.kind == "retried") == ["newer", "older"]


def test_a_thread_that_no_worker_can_run_is_listed_with_the_reason(memory, serve, monkeypatch):
    agent_graph(memory).invoke({}, {"configurable": {"thread_id": "orphan"}})
    payout_graph(memory).invoke({"args": {"amount": 1}}, {"configurable": {"thread_id": "renamed"}})
    site = serve(StateGraph(State).add_node("new", dict).add_edge(START, "new").compile(memory, name="payout"))
    for question in site.inbox.pending():
        site.inbox.answer(question.id, True, actor="ana")
    operator = site.client("operator")
    until(lambda: "--node refund=NEW" in visit(operator, "/all-threads", status="stuck").text)
    monkeypatch.setattr("signoff.storage.tables.thread_lists.STUCK_SECONDS", 0)
    assert "does not have the graph agent" in visit(operator, "/thread", id="orphan").text


@pytest.mark.parametrize("has_code", [True, False])
def test_a_parallel_node_that_has_finished_is_not_paused_and_its_result_is_in_the_state(memory, serve, has_code):
    builder = StateGraph(State).add_node("quick", lambda state: {"value": "fetched"})
    builder.add_node("slow", lambda state: {"result": interrupt("Go?")})
    graph = builder.add_edge(START, "quick").add_edge(START, "slow").compile(memory, name="both")
    graph.invoke({}, {"configurable": {"thread_id": "t"}})
    page = visit((serve(graph) if has_code else serve(db=memory)).client("operator"), "/thread", id="t")
    assert 'aria-label="Graph. Paused: slow"' in page.reply.text
    assert ("State value fetched" if has_code else "value Written by quick fetched") in page.text


def test_a_subgraphs_messages_show_as_a_conversation(memory, serve):
    inner = assistant_graph(None)
    graph = StateGraph(State).add_node("helper", lambda state: inner.invoke({"messages": chat()}) and {})
    site = serve(graph.add_edge(START, "helper").compile(memory, name="outer"))
    page = visit(site.client("operator"), "/thread", id=site.ask("outer").thread_id)
    assert "helper › messages Waiting for a decision What this agent was told 杯子到货就碎了，请退款 Model" in page.text
