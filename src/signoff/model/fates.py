"""What came of a question that has closed. To be approved is not yet to be carried out."""

from collections.abc import Sequence
from typing import Literal

from signoff.model.questions import Event, Question
from signoff.model.threads import ThreadRow
from signoff.model.yes_no import says_no

Fate = Literal["carried_out", "not_carried_out", "failed", "under_way", "unconfirmed"]
"""It is `unconfirmed` if its run has ended and no tool said that it made the reviewed calls. Other code may have."""
FATE_KINDS = ("asked", "started", "ran", "unused", "failed", "retried", "replaced", "cancelled", "finished")
"""The events that bear on it."""


def _lets_act(question: Question) -> bool:
    if question.status == "expired":
        return question.policy.on_timeout == "approve"
    if question.outcome is not None:
        return question.outcome == "approved"
    return question.status == "answered" and not says_no(question.answer)


def _is_tried_again(ran: Event, later: Sequence[Event]) -> bool:
    """Whether a call that failed has had another attempt since."""
    starts = (event.detail for event in later if event.kind == "started")
    return "error" in ran.detail and any(start.items() <= ran.detail.items() for start in starts)


def fate_of(question: Question, events: Sequence[Event], thread: ThreadRow | None) -> Fate:
    """`events` are its thread's. The node that acts may come after the one that asked, so the run has to get on too."""
    if not _lets_act(question):
        return "not_carried_out"
    since = [event for event in events if question.closed_at is None or event.at >= question.closed_at]
    own = [event for event in since if event.question_id == question.id]
    runs = [event for at, event in enumerate(own) if event.kind == "ran" and not _is_tried_again(event, own[at:])]
    if any(event.kind == "unused" for event in own):
        return "not_carried_out"
    if any("error" in event.detail for event in runs):
        return "failed"
    has_run, has_failed = question.kind == "breakpoint", False
    at_the_end: Fate = "unconfirmed" if question.actions and not runs else "carried_out"
    for event in since:
        if event.kind == "ran":
            has_run = has_run or event.question_id == question.id
        elif event.kind in ("failed", "retried", "replaced"):
            has_failed = event.kind == "failed"
        elif event.kind == "cancelled" and has_failed:
            return "failed"
        elif event.kind == "cancelled":  # What was under way then has finished since.
            return "carried_out" if runs else "not_carried_out"
        elif event.kind == "finished" or (event.kind == "asked" and has_run):
            return "failed" if has_failed and not has_run else at_the_end
    if thread is not None and thread.due_at is not None:
        return "under_way"
    if has_failed and (thread is None or thread.status == "failed" or not has_run):
        return "failed"
    return at_the_end if has_run or (thread is not None and thread.status == "done") else "under_way"
