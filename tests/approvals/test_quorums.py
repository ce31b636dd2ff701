"""A policy's quorum and requester hold for every subject, and each action has a decision of its own."""

import pytest

from signoff import Inbox, approve
from signoff.errors import NotAllowed, QuestionEdited
from signoff.model.questions import Choice
from signoff.types import Command, interrupt
from tests.approvals.support import T, chain, finish
from tests.approvals.test_langchain_requests import FORMS, batch

YES = {
    "batch": {"decisions": [{"type": "approve"}]},
    "call": {"type": "approve"},
    "inbox": [{"type": "accept"}],
    "approval": True,
    "plain": "确认",
    "breakpoint": True,
}
ASKS = FORMS | {
    "approval": lambda amount: approve("refund").outcome,
    "plain": lambda amount: interrupt("Pay?"),
    "breakpoint": lambda amount: "passed",
}


def waiting(saver, ask, interrupt_before=(), **policy):
    graph = chain(saver, ("n", lambda state: {"result": ask(5)}), interrupt_before=interrupt_before)
    (graph := graph.with_policy(**{"answers": {"n": {"yes": "确认", "no": "不必"}}} | policy)).invoke({"log": []}, T)
    return graph, Inbox(saver).pending()[0].id


@pytest.mark.parametrize("way", ["inbox", "resume"])
@pytest.mark.parametrize("subject", ASKS)
def test_it_takes_two_people_and_the_requester_is_not_one_of_them(saver, inbox, subject, way):
    graph, question = waiting(saver, ASKS[subject], ["n"] * (subject == "breakpoint"), quorum=2, requester="rita")

    def say_yes(actor):
        if way == "inbox":
            inbox.approve(question, actor=actor)
        else:
            graph.invoke(Command(resume=YES[subject], actor=actor), T)
        return "result" in finish(graph)

    for barred in ("rita", None):
        with pytest.raises(NotAllowed):
            say_yes(barred)
    assert [say_yes(actor) for actor in ("ana", "ana", "ben")] == [False, False, True]
    assert [vote.actor for vote in inbox.get(question).votes] == ["ana", "ben"]


@pytest.mark.parametrize(
    ("subject", "heard"),
    [("batch", "reject"), ("call", "reject"), ("inbox", "ignore"), ("approval", "rejected"), ("plain", "不必")],
)
def test_one_no_ends_it_and_the_requester_may_give_that(memory, subject, heard):
    (graph, question), inbox = waiting(memory, ASKS[subject], quorum=3, requester="rita"), Inbox(memory)
    inbox.approve(question, actor="ana")
    inbox.reject(question, actor="rita")
    assert finish(graph)["result"] == heard


@pytest.mark.parametrize("yes", ["cancel", False])
@pytest.mark.parametrize("way", ["approve", "answer"])
def test_a_declared_yes_needs_its_quorum_though_it_sounds_like_a_no(memory, yes, way):
    (graph, question), inbox = waiting(memory, ASKS["plain"], quorum=2, answers={"n": {"yes": yes}}), Inbox(memory)
    given = [yes] * (way == "answer")
    assert [getattr(inbox, way)(question, *given, actor=name).status for name in ("ana", "ben")] == [
        *("pending", "answered")
    ]
    assert finish(graph)["result"] == yes and inbox.audit("t")[-1].kind == "ran"


def test_the_declared_no_ends_it_when_it_is_given_as_an_answer(memory):
    graph, question = waiting(memory, ASKS["plain"], quorum=2)
    Inbox(memory).answer(question, "不必", actor="ana")
    assert finish(graph)["result"] == "不必"


def test_votes_for_different_answers_do_not_add_up(saver, inbox):
    graph, question = waiting(saver, ASKS["plain"], quorum=2)
    inbox.answer(question, 100, actor="ana")
    assert inbox.answer(question, 900, actor="ben").status == "pending"
    inbox.answer(question, 900, actor="ana")
    assert finish(graph)["result"] == 900


def test_an_action_that_one_voter_rejects_stays_rejected_while_the_others_get_their_quorum(saver, inbox):
    graph, question = waiting(saver, lambda _: interrupt(batch(1, 2, 3))["decisions"], quorum=2)
    first = [Choice("reject", comment="Paid before."), Choice("approve", {"amount": 7}, "Less."), Choice("approve")]
    edited = inbox.decide(question, first, actor="ana")
    assert [each.decision for each in edited.view.actions] == ["rejected", None, None]
    with pytest.raises(QuestionEdited):
        inbox.approve(question, actor="ben")
    second = [Choice("approve"), Choice("approve"), Choice("respond", comment="Ask Li.")]
    view = inbox.decide(question, second, actor="ben", revision=edited.revision).view
    assert view.decision == "mixed" and [(each.decision, each.comment) for each in view.actions] == [
        ("rejected", "Paid before."),
        ("approved", "Less."),
        ("responded", "Ask Li."),
    ]
    assert finish(graph)["result"] == [
        {"type": "reject", "message": "Paid before."},
        {"type": "edit", "edited_action": {"name": "refund", "args": {"amount": 7}}},
        {"type": "respond", "message": "Ask Li."},
    ]
