"""What a caller may read about a question that they may see."""

from dataclasses import replace

from signoff.model.questions import Event, Question, StoredQuestion, rules
from signoff.server.principals import Principal
from signoff.server.services import Services


def may_read_state(services: Services, who: Principal, question: StoredQuestion) -> bool:
    """A thread's state is for operators, and at a breakpoint for those who review it."""
    reviews = question.kind == "breakpoint" and rules.is_approver(question, who.actor, services.threads.now())
    return who.is_operator or reviews


def _while_open(question: Question, event: Event) -> bool:
    return question.asked_at <= event.at and (question.closed_at is None or event.at <= question.closed_at)


def history_of(services: Services, who: Principal, question: Question) -> list[Event]:
    """A question's events, with the edits of the state under a breakpoint. The text of an error is for operators."""
    stored = services.threads.stored_question(question.id)
    with_edits = question.kind == "breakpoint" and may_read_state(services, who, stored)
    events = [
        event
        for event in services.inbox.audit(question.thread_id)
        if event.question_id == question.id or (with_edits and event.kind == "updated" and _while_open(question, event))
    ]
    if who.is_operator:
        return events
    return [replace(each, detail=each.detail | {"error": ""}) if "error" in each.detail else each for each in events]
