"""Deadlines, reminders and escalation."""

from datetime import timedelta

import pytest

from signoff import Actor, Decision, Worker, approve
from signoff.errors import InterruptTimeout, NotAllowed, QuestionExpired
from signoff.types import Command, interrupt
from tests.approvals.support import (
    DAY,
    HOUR,
    REFUND,
    T,
    ask,
    asked,
    chain,
    finish,
    gate,
    ids,
    kinds,
    later,
    side_by_side,
)


def test_a_late_answer_is_refused_even_when_no_worker_runs(saver, inbox):
    graph = gate(saver, timeout=timedelta(days=1))
    question = inbox.get(ask(graph))
    assert question.deadline - question.asked_at == timedelta(days=1)
    later(saver, DAY + 1)
    with pytest.raises(QuestionExpired):
        inbox.approve(question.id, actor="ana")
    for resume in (True, {question.id: True}):
        with pytest.raises(QuestionExpired):
            graph.invoke(Command(resume=resume), T)
    assert (inbox.pending(), inbox.get(question.id).status) == ([], "expired")
    assert graph.invoke(None, T)["result"] == Decision(False, "expired", REFUND)
    assert kinds(inbox) == ["asked", "expired"]


def test_a_worker_takes_the_timeout_path_at_the_deadline_and_not_before(saver, inbox):
    for on_timeout, approved in [("reject", False), ("approve", True)]:
        graph = gate(saver, timeout=DAY, on_timeout=on_timeout, quorum=2)
        inbox.approve(ask(graph, result=None), actor="ana", comment="half a quorum")
        later(saver, DAY - HOUR)
        assert finish(graph)["result"] is None
        later(saver, 2 * HOUR)
        assert finish(graph)["result"] == Decision(approved, "expired", REFUND)


def test_an_answer_given_in_time_counts_however_late_it_is_carried_out(saver, inbox):
    graph = gate(saver, timeout=HOUR)
    inbox.approve(ask(graph), actor="ana")
    later(saver, DAY)
    assert finish(graph)["result"].outcome == "approved"


def test_running_the_node_again_does_not_move_the_deadline(saver, inbox):
    question = inbox.get(ask(gate(saver, timeout=DAY)))
    later(saver, HOUR)
    gate(saver, timeout=7 * DAY).invoke(None, T)
    assert [q.deadline for q in inbox.pending()] == [question.deadline]


def test_a_deadline_of_zero_has_passed_at_once(saver):
    graph = gate(saver, timeout=0)
    ask(graph)
    later(saver, 1)
    assert finish(graph)["result"].outcome == "expired"


def test_an_interrupt_gives_its_default_or_raises_in_the_node(saver, driver):
    def patient(state):
        first = interrupt("Colour?", timeout=HOUR, default=None)
        try:
            return {"result": interrupt("Size?", timeout=HOUR)}
        except InterruptTimeout:
            return {"result": (first, "gave up")}

    graph = chain(saver, patient)
    ask(graph)
    later(saver, DAY)
    asked(driver.invoke(graph, None, T))
    later(saver, DAY)
    assert driver.invoke(graph, None, T)["result"] == (None, "gave up")


def test_a_timeout_that_the_node_does_not_catch_fails_the_thread_once(saver, inbox):
    graph = chain(saver, ("node", lambda state: interrupt("?", timeout=HOUR)))
    ask(graph)
    later(saver, DAY)
    finish(graph)
    finish(graph)
    assert kinds(inbox) == ["asked", "expired", "failed"]


def test_each_parallel_question_has_its_own_deadline(saver, inbox):
    def soon(state):
        return {"log": [approve("soon", timeout=HOUR).outcome]}

    def whenever(state):
        return {"log": [approve("whenever").outcome]}

    graph = side_by_side(saver, soon, whenever)
    graph.invoke({"log": []}, T)
    later(saver, DAY)
    assert graph.invoke(Command(resume=True), T)["log"] == ["expired", "approved"]


def test_reminders_come_at_their_interval_and_stop_with_the_decision(saver, inbox):
    graph = gate(saver, remind=HOUR)
    question = ask(graph)
    for wait, reminders in [(HOUR / 2, 0), (HOUR, 1), (0, 1), (DAY, 2), (HOUR + 1, 3)]:
        later(saver, wait)
        finish(graph)
        assert kinds(inbox).count("reminded") == reminders
    inbox.approve(question, actor="ana")
    later(saver, DAY)
    finish(graph)
    assert kinds(inbox)[-2:] == ["approved", "ran"]


def test_escalation_adds_approvers_on_time_even_when_no_worker_runs(saver, inbox):
    graph = gate(saver, approvers="ana", escalate=(HOUR, "group:leads"), quorum=2)
    question, lead = ask(graph), Actor("ben", ["leads"])
    assert inbox.pending(actor=lead) == []
    with pytest.raises(NotAllowed):
        inbox.approve(question, actor=lead)
    later(saver, HOUR + 1)
    assert ids(inbox.pending(actor=lead)) == [question]
    assert inbox.approve(question, actor=lead).approvers == ("ana", "group:leads")
    finish(graph)
    finish(graph)
    inbox.approve(question, actor="ana")
    assert kinds(inbox) == ["asked", "voted", "escalated", "approved"]


def test_a_worker_without_the_graph_still_minds_its_deadlines(saver, inbox):
    graph = gate(saver, timeout=HOUR, remind=60)
    ask(graph)
    later(saver, DAY)
    Worker(db=saver).run_until_idle()
    assert kinds(inbox) == ["asked", "expired"]
    assert finish(graph)["result"].outcome == "expired"
