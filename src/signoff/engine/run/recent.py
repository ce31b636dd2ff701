"""The pauses that this process stored last, so that resuming one here reads only its thread's row.

Whatever changes a thread's step also changes that row, as the claim needs it to. So while the row is as the run left
it, the step is too.
"""

from collections import OrderedDict
from typing import NamedTuple

from signoff.engine.run.thread import Found, OpenThread
from signoff.model.questions.bodies import as_body, from_body
from signoff.model.threads import ThreadRow
from signoff.storage.tables.checkpoints import Checkpoint

_MAX_PAUSES = 64
_MAX_EARLIER = 8
_MAX_BYTES = 1 << 18


class _Pause(NamedTuple):
    """It is all encoded, so it shares nothing with what the caller was given."""

    head: Checkpoint
    questions: list[bytes]
    records: dict[str, bytes]


_pauses: OrderedDict[tuple[str, int, int, float], _Pause] = OrderedDict()
"""By the nonce, fence, stamp and time of change that their threads were left with."""


def _is_small(head: Checkpoint, records: dict[str, bytes]) -> bool:
    """A list in pieces does not count as small, since it holds on to its items."""
    values = [*head.blobs.values(), *records.values(), *(task.input or b"" for task in head.tasks)]
    written = [write for _, writes in head.results for _, write in writes]
    return all(type(value) is bytes for value in values) and sum(map(len, values + written)) <= _MAX_BYTES


def remember(thread: OpenThread, head: Checkpoint) -> None:
    """Keep a committed pause, if it is small and has one question. Of several, only the table has the order."""
    ledger, seen = thread.ledger, thread.found.thread
    if len(ledger.questions) != 1 or len(ledger.earlier) > _MAX_EARLIER or not _is_small(head, ledger.records):
        return
    pause = _Pause(head, [*map(as_body, [*ledger.earlier, *ledger.questions.values()])], {**ledger.records})
    _pauses[seen.nonce, seen.fence + 1, seen.stamp, thread.journal.sealed_at] = pause
    if len(_pauses) > _MAX_PAUSES:
        _pauses.popitem(last=False)


def recall(thread: ThreadRow) -> Found | None:
    """What reading the thread would find, if nothing has happened to it since such a pause."""
    pause = _pauses.pop((thread.nonce, thread.fence, thread.stamp, thread.updated_at), None)
    return pause and Found(thread, False, pause.head, [*map(from_body, pause.questions)], pause.records)
