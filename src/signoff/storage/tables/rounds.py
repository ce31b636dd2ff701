"""Reading what a thread's steps have asked and recorded, before it is known which of them will be wanted."""

from collections.abc import Callable
from typing import NamedTuple

from signoff.model.questions import StoredQuestion
from signoff.model.questions.bodies import from_body
from signoff.storage.db.database import Row, Tx
from signoff.storage.tables.checkpoints import NEWEST

FEW = 6
"""So many questions mostly reach back to the start of a run."""


class Window(NamedTuple):
    """A stretch of a thread's top-level steps."""

    rounds: range
    """Those of which it has every question."""
    asked: list[Row]
    recorded: list[Row]

    def questions(self, first: int, last: int = NEWEST) -> list[StoredQuestion]:
        return [from_body(body) for round, body in reversed(self.asked) if first <= round <= last]

    def records(self, round: int) -> dict[str, bytes]:
        """An empty body has taken a record back."""
        return {key: body for made_in, key, body in self.recorded if made_in == round and body}


def window_later(tx: Tx, thread_id: str, size: int = FEW, last: int = NEWEST) -> Callable[[], Window]:
    """The latest questions up to a round, and the records. Those of a step go when it ends, so there are few."""
    where = "WHERE thread_id = ? AND round <= ?"
    read_asked = tx.later(
        f"SELECT round, body FROM signoff_questions {where} ORDER BY round DESC, n DESC LIMIT ?",
        (thread_id, last, size),
    )
    read_recorded = tx.later(f"SELECT round, key, body FROM signoff_records {where}", (thread_id, last))

    def read() -> Window:
        asked = read_asked()
        return Window(range(0 if len(asked) < size else asked[-1][0] + 1, last + 1), asked, read_recorded())

    return read


def reaching(tx: Tx, thread_id: str, first: int, last: int = NEWEST, size: int = 64) -> Window:
    """A window that goes back at least to the round `first`."""
    while first not in (window := window_later(tx, thread_id, size, last)()).rounds:
        size *= 16
    return window
