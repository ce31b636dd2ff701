"""Cancelling a run that its client no longer wants, unless somebody has decided something in it."""

from itertools import takewhile
from typing import NamedTuple

from signoff.model import ids
from signoff.server.principals import Principal
from signoff.server.services import Services


class Rollback(NamedTuple):
    """A run that was cancelled, and the checkpoint that has the state from before its input."""

    fence: int
    checkpoint_id: str


def cancel(services: Services, who: Principal, thread_id: str, fence: int) -> bool:
    """Cancel the run that made claim number `fence`, unless one of its questions has a vote. Says whether it did."""
    if (thread := services.threads.find(thread_id)) is None:
        return False
    asked = (question for question in services.threads.questions_on(thread_id) if question.round >> 32 == fence)
    if any(question.votes or question.is_decided for question in asked):
        return False
    return services.runs.cancel(thread_id, who.name, fence, thread.stamp)


def roll_back(services: Services, who: Principal, thread_id: str) -> Rollback | None:
    """Cancel the run under way, in whichever process, if it began with new input. Any other may carry a decision."""
    if (thread := services.threads.find(thread_id)) is None or thread.due_at is None:
        return None
    steps = services.threads.steps(thread)
    own = takewhile(lambda step: (ids.seq_of(thread.nonce, step.checkpoint_id) or 0) >> 32 == thread.fence, steps)
    first = next((step for step in own if step.source == "input"), None)
    if first is None or not cancel(services, who, thread_id, thread.fence):
        return None
    # The checkpoint of an input does not have it in its state yet, so it stands in for the start of a thread.
    return Rollback(thread.fence, first.parent_id or first.checkpoint_id)
