"""LangChain's requests, in each of their forms, are approvals."""

import pytest

from signoff import Worker
from signoff.errors import InvalidAnswer, NotAllowed
from signoff.graph import START, StateGraph
from signoff.types import Command, interrupt
from tests.approvals.support import T, later

ALL = ["approve", "edit", "reject", "respond"]
FLAGS = dict.fromkeys(["allow_accept", "allow_edit", "allow_ignore", "allow_respond"], True)
PER_CALL = {"oneOf": [{"properties": {"type": {"const": kind}}, "required": ["type"]} for kind in ALL]}


def batch(*amounts, allowed=ALL):
    actions = [{"name": "refund", "args": {"amount": amount}} for amount in amounts]
    return {"action_requests": actions, "review_configs": [{"action_name": "refund", "allowed_decisions": allowed}]}


FORMS = {
    "batch": lambda amount: interrupt(batch(amount))["decisions"][0]["type"],
    "call": lambda amount: interrupt(
        {"type": "tool_approval", "name": "refund", "args": {"amount": amount}}, response_schema=PER_CALL
    )["type"],
    "inbox": lambda amount: interrupt(
        [{"action_request": {"action": "refund", "args": {"amount": amount}}, "config": FLAGS}]
    )[0]["type"],
}


def asking(saver, ask):
    builder = StateGraph(dict).add_node("n", lambda state: {"heard": ask(state["amount"])}).add_edge(START, "n")
    return builder.compile(saver, name="job")


@pytest.mark.parametrize("form", FORMS)
def test_an_edit_is_taken_and_audited_by_action(saver, inbox, form):
    graph = asking(saver, FORMS[form])
    [question] = graph.invoke({"amount": 5}, T)["__interrupt__"]
    for wrong in ("yes", {"decisions": []}, {"type": "edit"}, [{"type": "maybe"}]):
        with pytest.raises(InvalidAnswer):
            inbox.answer(question.id, wrong, actor="ana")
    assert inbox.approve(question.id, actor="ana", args={"amount": 3}).outcome == "approved"
    assert graph.invoke(None, T) == {"heard": "edit"}
    told = [(event.kind, event.detail["action"], event.detail["args"]) for event in inbox.audit()[1:]]
    assert told == [(kind, "refund", {"amount": 3}) for kind in ("edited", "approved", "ran")]


@pytest.mark.parametrize("form", FORMS)
def test_a_deadline_rejects(saver, inbox, form):
    graph = asking(saver, FORMS[form]).with_policy(timeout=60)
    graph.invoke({"amount": 5}, T)
    later(saver, 61)
    Worker(graph).run_until_idle()
    assert graph.get_state(T).values["heard"] in ("reject", "ignore")
    assert [event.kind for event in inbox.audit()] == ["asked", "expired"]


@pytest.mark.parametrize("form", FORMS)
def test_not_even_the_callers_own_edit_rides_on_an_approval(memory, form):
    graph = asking(memory, FORMS[form])
    graph.invoke({"amount": 500}, T)
    assert "9000" in repr(graph.invoke(Command(update={"amount": 9000}, resume=True), T)["__interrupt__"])


def test_each_action_has_its_own_decision_among_those_allowed(saver, inbox):
    graph = asking(saver, lambda amount: interrupt(batch(1, 2, allowed=["approve", "reject"])))
    graph.invoke({"amount": 0}, T)
    with pytest.raises(InvalidAnswer, match="respond"):
        graph.invoke(Command(resume={"decisions": [{"type": "respond", "message": "Hi"}] * 2}), T)
    graph.invoke(Command(resume={"decisions": [{"type": "reject"}, {"type": "approve"}]}), T)
    told = [(event.kind, event.detail["args"]["amount"]) for event in inbox.audit()[1:]]
    assert told == [("rejected", 1), ("approved", 2), ("ran", 2)]


def test_nobody_edits_past_the_limit_that_chose_them(saver, inbox):
    def approvers(value):
        return ["ana"] if value["action_requests"][0]["args"]["amount"] < 100 else ["cfo"]

    graph = asking(saver, FORMS["batch"]).with_policy(approvers=approvers)
    [question] = graph.invoke({"amount": 5}, T)["__interrupt__"]
    with pytest.raises(NotAllowed):
        inbox.approve(question.id, actor="bob")
    inbox.approve(question.id, actor="ana", args={"amount": 9000})
    Worker(graph).run_until_idle()
    assert "cfo" in inbox.pending()[0].reason and "heard" not in graph.get_state(T).values
