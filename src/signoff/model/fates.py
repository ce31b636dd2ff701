"""What came of a question that has closed. To be approved is not yet to be carried out."""

from collections.abc import Sequence
from typing import Literal

from signoff.model.questions import Event, Question
from signoff.model.threads import ThreadRow
from signoff.model.yes_no import says_no

Fate = Literal["carried_out", "not_carried_out", "failed", "under_way"]
FATE_KINDS = ("asked", "ran", "unused", "failed", "retried", "replaced", "cancelled", "finished")
"""The events that bear on it."""


def _lets_act(question: Question) -> bool:
    if question.status == "expired":
        return question.policy.on_timeout == "approve"
    if question.outcome is not None:
        return question.outcome == "approved"
    return question.status == "answered" and not says_no(question.answer)


def fate_of(question: Question, events: Sequence[Event], thread: ThreadRow | None) -> Fate:
    """`events` are its thread's. The node that acts may come after the one that asked, so the run has to get on too."""
    if not _lets_act(question):
        return "not_carried_out"
    has_run, has_failed = question.kind == "breakpoint", False
    # Reviewed actions always leave an event if they run, and a later middleware may have kept them from it.
    unless_run: Fate = "not_carried_out" if question.actions else "carried_out"
    for event in events:
        is_own = event.question_id == question.id
        if question.closed_at is not None and event.at < question.closed_at:
            continue
        if is_own and event.kind == "unused":
            return "not_carried_out"
        if is_own and event.kind == "ran":
            if "error" in event.detail:
                return "failed"
            has_run = True
        elif event.kind in ("failed", "retried", "replaced"):
            has_failed = event.kind == "failed"
        elif event.kind == "cancelled":
            return (
                "failed"
                if has_failed
                else "carried_out"
                if has_run and question.kind != "breakpoint"
                else "not_carried_out"
            )
        elif event.kind == "finished" or (event.kind == "asked" and has_run):
            return "carried_out" if has_run else "failed" if has_failed else unless_run
    if thread is not None and thread.due_at is not None:
        return "under_way"
    if has_failed and (thread is None or thread.status == "failed" or not has_run):
        return "failed"
    return "carried_out" if has_run else unless_run if thread is not None and thread.status == "done" else "under_way"
