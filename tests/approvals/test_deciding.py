"""Who may decide an approval, what counts as a decision, and that there is only one."""

import threading
from datetime import timedelta

import pytest

from signoff import Actor, Decision, approve
from signoff.errors import AlreadyDecided, InvalidAnswer, NotAllowed, SignoffError
from signoff.types import Command
from tests.approvals.support import REFUND, T, ask, chain, finish, gate, ids, kinds, thread


def test_an_approval_gives_the_node_what_was_shown_and_who_agreed(saver, inbox):
    graph = gate(saver, message="Pay it back?")
    question = inbox.get(ask(graph))
    assert question.value == {"action": "refund", "args": REFUND, "message": "Pay it back?"}
    assert (question.thread_id, question.graph, question.node, question.status) == ("t", "job", "gate", "pending")
    inbox.approve(question.id, actor="ana", comment="fine")
    decision = finish(graph)["result"]
    assert decision and decision == Decision(True, "approved", REFUND, ("ana",), "fine")


def test_a_rejection_is_falsy_and_carries_its_reason(saver, inbox):
    graph = gate(saver)
    inbox.reject(ask(graph), actor="ana", comment="too much")
    decision = finish(graph)["result"]
    assert not decision and decision == Decision(False, "rejected", REFUND, ("ana",), "too much")


def test_a_resume_takes_each_plain_form_of_yes_and_no(saver, driver):
    edit = {"type": "edit", "edited_action": {"name": "refund", "args": {**REFUND, "amount": 5}}}
    graph = gate(saver, editable=True)
    for answer, approved, amount in [
        (True, True, 40),
        (False, False, 40),
        ({"approved": True}, True, 40),
        ({"approved": False}, False, 40),
        ({"type": "approve"}, True, 40),
        ({"decisions": [{"type": "reject", "message": "no"}]}, False, 40),
        ({"decisions": [edit]}, True, 5),
    ]:
        ask(graph)
        decision = driver.invoke(graph, Command(resume=answer), T)["result"]
        assert (decision.approved, decision.args["amount"]) == (approved, amount), answer


def test_nothing_but_a_plain_yes_approves(saver, inbox):
    graph = gate(saver, editable=True)
    question = ask(graph)
    other_tool = {"type": "edit", "edited_action": {"name": "wire", "args": REFUND}}
    two = {"decisions": [{"type": "approve"}] * 2}
    for answer in ["no", "yes", 1, 0, None, {}, [True], {"approved": "false"}, {"approved": 1}, other_tool, two]:
        with pytest.raises(InvalidAnswer):
            graph.invoke(Command(resume=answer), T)
        with pytest.raises(InvalidAnswer):
            inbox.answer(question, answer, actor="ana")
    assert kinds(inbox) == ["asked"]
    assert graph.invoke(Command(resume=True), T)["result"]


def test_a_late_rejection_never_overturns_an_approval(saver, inbox):
    graph = gate(saver)
    question = ask(graph)
    inbox.approve(question, actor="ana")
    for _ in ("before the run", "after it"):
        with pytest.raises(AlreadyDecided, match="ana already approved"):
            inbox.reject(question, actor="ben")
        for resume in (False, {question: False}):
            with pytest.raises(AlreadyDecided, match="ana already approved"):
                graph.invoke(Command(resume=resume, actor="ben"), T)
        assert finish(graph)["result"].actors == ("ana",)


def test_of_simultaneous_answers_one_wins_and_the_others_learn_who(saver, inbox, beside):
    ran, together = [], threading.Barrier(4)
    graph = chain(saver, ("gate", lambda state: ran.append(approve("refund").actors)))

    def answer(name, question):
        together.wait()
        if name in ("ana", "ben"):
            return inbox.approve(question, actor=name)
        return graph.invoke(Command(resume={question: True}, actor=name), T)

    for _ in range(10):
        question = ask(graph)
        futures = {name: beside(answer, name, question) for name in ("ana", "ben", "cho", "dev")}
        errors = {name: future.exception() for name, future in futures.items()}
        (winner,) = [name for name, error in errors.items() if error is None]
        del errors[winner]
        assert all(isinstance(error, AlreadyDecided) and winner in str(error) for error in errors.values()), errors
        finish(graph)
        assert ran.pop() == (winner,) and not ran


def test_a_client_may_repeat_its_own_answer_but_not_change_it(saver, inbox):
    graph = gate(saver)
    question = ask(graph)
    first = inbox.approve(question, actor="ana")
    assert inbox.approve(question, actor="ana") == first
    finish(graph)
    again = inbox.approve(question, actor="ana")
    assert again == inbox.get(question) and (again.votes, again.closed_at) == (first.votes, first.closed_at)
    with pytest.raises(AlreadyDecided):
        inbox.reject(question, actor="ana")
    assert kinds(inbox) == ["asked", "approved", "ran"]


def test_only_named_people_and_members_of_named_groups_decide(saver, inbox):
    graph = gate(saver, approvers=["ana", "group:finance"])
    question = ask(graph)
    for outsider in ("eve", "finance", Actor("eve", ["sales", "ana"])):
        for vote in (inbox.approve, inbox.reject):
            with pytest.raises(NotAllowed, match="ana, group:finance"):
                vote(question, actor=outsider)
    with pytest.raises(ValueError, match="names a group"):
        inbox.approve(question, actor="group:finance")
    assert kinds(inbox) == ["asked"]
    assert graph.invoke(Command(resume=True, actor=Actor("ben", ["finance"])), T)["result"].actors == ("ben",)


def test_a_policy_about_people_refuses_an_answer_from_nobody(saver):
    for terms in ({"approvers": "ana"}, {"requester": "ben"}, {"quorum": 2}):
        graph = gate(saver, **terms)
        ask(graph)
        for answer in (True, False):
            with pytest.raises(NotAllowed, match="actor="):
                graph.invoke(Command(resume=answer), T)


def test_a_quorum_counts_each_person_once(saver, inbox):
    graph = gate(saver, quorum=2)
    question = ask(graph)
    for same in ("ana", " ana ", Actor("ana", ["finance"])):
        assert inbox.approve(question, actor=same).status == "pending"
    still = graph.invoke(Command(resume=True, actor="ana"), T)
    assert ids(still["__interrupt__"]) == [question]
    assert "result" not in finish(graph)
    assert graph.invoke(Command(resume=True, actor="ben"), T)["result"].actors == ("ana", "ben")
    assert kinds(inbox) == ["asked", "voted", "approved", "ran"]


def test_simultaneous_votes_are_all_counted(saver, inbox, beside):
    graph, together = gate(saver, quorum=3), threading.Barrier(3)

    def vote(question, name):
        together.wait()
        inbox.approve(question, actor=name)

    for _ in range(5):
        question = ask(graph)
        for future in [beside(vote, question, name) for name in ("ana", "ben", "cho")]:
            future.result()
        assert sorted(finish(graph)["result"].actors) == ["ana", "ben", "cho"]


def test_one_rejection_ends_a_question_whatever_votes_it_has(saver, inbox):
    graph = gate(saver, quorum=3)
    question = ask(graph)
    inbox.approve(question, actor="ana", comment="yes")
    inbox.approve(question, actor="ben")
    inbox.reject(question, actor="cho")
    assert finish(graph)["result"] == Decision(False, "rejected", REFUND, ("cho",), None)


def test_somebody_who_changed_their_mind_is_not_told_that_their_approval_stands(saver, inbox):
    question = ask(gate(saver, quorum=2))
    inbox.approve(question, actor="ana")
    assert inbox.reject(question, actor="ana").outcome == "rejected"
    with pytest.raises(AlreadyDecided, match="ana already rejected"):
        inbox.approve(question, actor="ana")


def test_the_requester_may_withdraw_but_not_approve(saver, inbox):
    graph = gate(saver, requester=Actor("ana"), editable=True)
    question = ask(graph)
    for args in (None, {**REFUND, "amount": 1}):
        with pytest.raises(NotAllowed, match="made this request"):
            inbox.approve(question, actor=" ana", args=args)
    assert inbox.reject(question, actor="ana").outcome == "rejected"


def test_a_name_is_one_person_however_it_is_typed(saver, inbox):
    question = ask(gate(saver, requester="ana", quorum=2))
    for spelling in ("Ana", "ａｎａ"):
        with pytest.raises(NotAllowed, match="made this request"):
            inbox.approve(question, actor=spelling)
    for spelling in ("ben", "BEN", "Ｂｅｎ"):
        assert len(inbox.approve(question, actor=spelling).votes) == 1
        assert inbox.pending(actor=spelling) == []


def test_a_name_that_only_looks_like_an_approvers_gains_nothing(saver, inbox):
    question = ask(gate(saver, approvers=["ben", "group:finance"]))
    for look_alike in ("Ben", "ｂｅｎ", Actor("eve", ["Finance"])):
        with pytest.raises(NotAllowed, match="waits for ben"):
            inbox.approve(question, actor=look_alike)


@pytest.mark.parametrize(
    ("terms", "complaint"),
    [
        ({"quorum": 0}, "quorum"),
        ({"quorum": True}, "quorum"),
        ({"approvers": []}, "cannot be met"),
        ({"approvers": ["ana", "ana"], "quorum": 2}, "cannot be met"),
        ({"approvers": ["ana"], "requester": "ana"}, "requester"),
        ({"approvers": [" "]}, "non-empty"),
        ({"timeout": -1}, "timeout"),
        ({"timeout": "1h"}, "timeout"),
        ({"timeout": float("nan")}, "timeout"),
        ({"on_timeout": "approve"}, "needs a timeout"),
        ({"timeout": 1, "on_timeout": "ignore"}, "on_timeout"),
        ({"remind": timedelta(0)}, "remind"),
        ({"escalate": 60}, "escalate"),
    ],
)
def test_terms_that_cannot_be_met_are_refused_before_anybody_is_asked(memory, terms, complaint):
    graph = gate(memory, **terms)
    with pytest.raises(ValueError, match=complaint):
        ask(graph)
    assert graph.get_state(T).interrupts == ()


def test_an_approval_without_a_checkpointer_is_refused():
    with pytest.raises(SignoffError, match="needs a checkpointer"):
        gate(None).invoke({"log": []})


def test_an_answer_never_reaches_the_question_of_another_thread(saver, inbox):
    graph = gate(saver)
    mine, theirs = ask(graph), ask(graph, thread("other"))
    with pytest.raises(SignoffError, match="no question"):
        graph.invoke(Command(resume={theirs: True}), T)
    assert ids(inbox.pending()) == [mine, theirs]
