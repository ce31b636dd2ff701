"""What came of a decision. Only what was recorded is stated."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

Progress = Literal["went_on", "finished", "failed", "stopped", "never_resumed"]
"""What the run did after a decision."""
Fate = Literal[
    "carried_out", "not_carried_out", "failed", "under_way", "unconfirmed", "mixed", "went_on", "finished", "stopped"
]
"""Of actions: the first five, or `mixed` if they differ. Of a plain question or a breakpoint, where no action was seen:
that the run is `under_way`, `went_on`, `finished`, `failed` or was `stopped`."""


class Attempt(NamedTuple):
    """The latest attempt of one call that carries out an action."""

    action: int
    began_at: float
    ended_at: float | None = None
    error: str | None = None


class Facts(NamedTuple):
    """What was recorded after a question was decided."""

    progress: Progress | None = None
    attempts: Sequence[Attempt] = ()
    is_due: bool = True
    """Its run is still at work, or waits for a worker."""


NO_FACTS = Facts()


def fate_of_action(attempts: Sequence[Attempt], facts: Facts, *, only_seen: bool) -> Fate:
    """For an approved action. `only_seen` says that it cannot happen without a recorded attempt."""
    is_going = facts.is_due and facts.progress in (None, "went_on")
    if any(each.ended_at is None for each in attempts):
        return "under_way" if is_going else "unconfirmed"
    if attempts:
        errors = {each.error is not None for each in attempts}
        return "mixed" if len(errors) > 1 else "failed" if errors.pop() else "carried_out"
    if is_going:
        return "under_way"
    return "not_carried_out" if only_seen or facts.progress == "never_resumed" else "unconfirmed"


def fate_of_run(facts: Facts) -> Fate:
    return "under_way" if facts.progress is None else "stopped" if facts.progress == "never_resumed" else facts.progress
