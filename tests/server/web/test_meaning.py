"""What a person sees and means on a page is what happens."""

import pytest
from pydantic import BaseModel, SecretStr

from signoff import approve, at_most_once
from signoff.graph import START, StateGraph
from signoff.types import interrupt
from tests.server.running import State, refund_graph, survey_graph, until
from tests.server.web.pages import opened, visit


def job(node, saver, **options):
    return StateGraph(State).add_node("work", node).add_edge(START, "work").compile(saver, name="job", **options)


@pytest.fixture
def quick(memory, serve):
    return serve(survey_graph(memory), refund_graph(memory))


@pytest.mark.parametrize(("button", "meant"), [("Yes", True), ("No", False)])
def test_yes_and_no_answer_a_plain_question_however_the_node_reads_it(quick, button, meant):
    free, boolean = quick.ask("survey"), quick.ask("survey", terms={"response_schema": {"type": "boolean"}})
    for question in (free, boolean):
        assert opened(quick, "ana", question).press(button).status == 200
    answer = quick.finished(free)["result"]
    assert (bool(answer), answer["approved"], answer.get("approved")) == (meant,) * 3
    assert quick.finished(boolean)["result"] is meant
    assert quick.client("operator").get(f"/threads/{free.thread_id}/state").json()["values"]["result"] is meant


def test_the_api_says_yes_and_no_and_passes_a_value_on_as_it_is(quick):
    yes, no, text = (quick.ask("survey") for _ in range(3))
    post = quick.client("ana").post
    assert post(f"/api/questions/{yes.id}/approve").json()["answer"] is True
    assert post(f"/api/questions/{no.id}/reject").json()["answer"] is False
    post(f"/api/questions/{text.id}/answer", json={"value": " no "})
    assert [quick.finished(question)["result"]["approved"] for question in (yes, no)] == [True, False]
    assert quick.finished(text)["result"] == " no "


def test_a_question_that_asks_for_a_number_has_no_yes(quick):
    page = opened(quick, "ana", quick.ask("survey", terms={"response_schema": {"type": "integer"}}))
    assert list(page.buttons) == ["Send answer"]


def test_yes_beside_a_typed_answer_sends_neither(quick):
    question = quick.ask("survey")
    page = opened(quick, "ana", question).press("Yes", {"Your answer": "no"})
    assert (page.status, page["Your answer"], quick.inbox.get(question.id).status) == (422, "no", "pending")


@pytest.mark.parametrize(
    ("schema", "typed", "answer", "truth"),
    [
        (None, {"Your answer": "确认\r\n"}, "确认", True),
        (None, {"Your answer": " Ｎｏ.\r\n"}, "Ｎｏ.", False),
        (None, {"Your answer": '"no"', "format": "json"}, "no", False),
        ({"type": "string"}, {"Your answer": "取消 "}, "取消", False),
        ({"enum": ["yes", "no"]}, {"Your answer": "1"}, "no", False),
    ],
)
def test_typed_text_is_trimmed_and_a_no_is_false(quick, schema, typed, answer, truth):
    question = quick.ask("survey", terms={"response_schema": schema})
    opened(quick, "ana", question).press("Send answer", typed)
    result = quick.finished(question)["result"]
    assert (result, bool(result)) == (answer, truth)


def test_reviewing_changes_on_a_stale_page_shows_the_other_persons_edit_beside_the_buttons(quick):
    question = quick.ask(args={"iban": "DE01", "amount": 120}, terms={"quorum": 2})
    stale = opened(quick, "ben", question)
    edit = {"args": {"iban": "XX99", "amount": 120}}
    quick.client("ana").post(f"/api/questions/{question.id}/approve", json=edit).raise_for_status()
    assert quick.client("ben").post(f"/api/questions/{question.id}/approve").json()["error"] == "QuestionEdited"
    page = stale.press("Review changes", {"Amount": "80"})
    beside_the_buttons = page.text.partition("Somebody else has edited this")[2]
    assert (page.status, "Iban DE01 XX99" in beside_the_buttons, "120 80" in beside_the_buttons) == (409, True, True)
    page.press("Approve with changes")
    assert quick.inbox.get(question.id).value["args"] == {"iban": "XX99", "amount": 80}


def test_a_question_that_is_asked_again_says_what_changed(memory, serve):
    prices = iter([10, 900, 900])
    site = serve(job(lambda state: {"result": interrupt({"price": next(prices)})}, memory))
    opened(site, "ana", site.ask("job")).press("Yes")
    (again,) = until(site.inbox.pending)
    assert "What changed Field Before After price 10 900" in opened(site, "ana", again).text
    ana = site.client("ana")
    assert "再次询问" in ana.get(f"/questions/{again.id}", headers={"accept-language": "zh"}).text
    assert ana.get(f"/api/questions/{again.id}").json()["changes"] == [{"path": "price", "before": 10, "after": 900}]


def test_the_timeline_says_carried_out_only_for_what_went_ahead(quick):
    texts = {}
    for button in ("Approve", "Reject"):
        opened(quick, "ana", question := quick.ask()).press(button)
        quick.finished(question)
        texts[button] = visit(quick.client("operator"), "/thread", id=question.thread_id).text
    assert "Carried out refund Order: A-17 · Amount: 120" in texts["Approve"]
    assert "Carried out" not in texts["Reject"]


def test_a_recovery_question_with_no_approvers_is_for_operators_by_every_route(memory, serve):
    graph = job(lambda state: {"result": at_most_once("pay", int, "DE00 1")}, memory)
    site, config = serve(graph), {"configurable": {"thread_id": "t"}}
    with pytest.raises(ValueError, match="DE00"):
        graph.invoke({}, config)
    graph.invoke(None, config)
    (question,), ana, answer = site.inbox.pending(), site.client("ana"), {"happened": False}
    assert ana.get("/api/questions").json()["questions"] == []
    assert "Nothing is waiting" in visit(ana, "/").text
    replies = [
        ana.get(f"/questions/{question.id}"),
        ana.get(f"/api/questions/{question.id}/audit"),
        ana.post(f"/api/questions/{question.id}/answer", json={"value": answer}),
        ana.post("/threads/t/runs/wait", json={"assistant_id": "job", "command": {"resume": answer}}),
    ]
    assert [reply.status_code for reply in replies] == [404] * 4
    assert "Who may decide Operators" in opened(site, "operator", question).text


def test_a_secret_is_shown_by_no_page_or_route(memory, serve):
    class Login(BaseModel):
        key: SecretStr

    def work(state):
        return {"result": approve("call", {"key": SecretStr("sk-hidden")}, editable=True).outcome}

    site = serve(job(work, memory))
    question = site.ask("job", "t", value=SecretStr("sk-hidden"), args=Login(key="sk-hidden"))
    paths = ["/", f"/questions/{question.id}", "/thread?id=t", "/api/questions", "/api/audit", "/threads/t"]
    for path in [*paths, "/threads/t/state", "/threads/t/history"]:
        reply = site.client("operator").get(path + ("?everybody=1" if path == "/" else ""))
        assert (reply.status_code, "sk-hidden" in reply.text, "*****" in reply.text) == (200, False, True), path
