"""One transaction of a run: what it holds, and how it is written under the thread's claim."""

from collections.abc import Callable
from typing import NamedTuple

from signoff.checkpoint import audit, checkpoints, questions, threads
from signoff.checkpoint.database import Row, Tx
from signoff.checkpoint.threads import Failure
from signoff.errors import ThreadBusy, UnknownThread
from signoff.model import rules
from signoff.model.questions import Ask, Note
from signoff.model.threads import ThreadRow, ThreadStatus

Rule = Callable[[Ask, float], list[Note]]


class Stale(BaseException):
    """The thread changed between being read and being claimed. Nothing was written: read it again."""


class Ending(NamedTuple):
    """How a run leaves its thread."""

    status: ThreadStatus
    due: bool = False
    failure: Failure | None = None


class Batch:
    __slots__ = ("changes", "checkpoints", "decided", "dropped", "ending", "events", "new", "number", "records")

    def __init__(self, number: int) -> None:
        self.number = number
        self.checkpoints: list[Row] = []
        self.records: dict[tuple[int, str], bytes] = {}
        self.dropped: list[int] = []
        """Rounds that have ended, whose records are no longer needed."""
        self.new: list[Ask] = []
        self.decided: list[Ask] = []
        """Questions changed as they were read, which only the transaction that takes the claim can vouch for."""
        self.changes: list[tuple[str, Rule]] = []
        """Rules to apply to questions as they stand in the transaction."""
        self.events: list[Row] = []
        self.ending: Ending | None = None

    def only_checkpoints(self) -> bool:
        return not (self.events or self.records or self.dropped or self.changes or self.decided or self.ending)


def lost(thread_id: str) -> ThreadBusy:
    return ThreadBusy(
        f"A newer run took over thread {thread_id!r} while this one was stalled or its stream lay unread. "
        "This run has stopped; what it had committed is kept."
    )


_INSERT_THREAD = (
    f"INSERT INTO signoff_threads VALUES ({', '.join('?' * len(ThreadRow._fields))}) ON CONFLICT DO NOTHING"
)
_INSERT_IF_HELD = (
    "INSERT INTO signoff_checkpoints SELECT ?, ?, ?, ?, ?, ?, ? FROM signoff_threads"
    " WHERE thread_id = ? AND holder = ? AND status = 'running'{} ON CONFLICT DO NOTHING"
)


def write_step(tx: Tx, holder: str, row: Row) -> bool:
    """Write a lone checkpoint in one statement. False means that the case is not that simple."""
    return tx.count(_INSERT_IF_HELD.format(tx.db.for_update), (*row, row[0], holder)) == 1


def _claim(tx: Tx, seen: ThreadRow, holder: str, number: int) -> int:
    now, lease = tx.db.now(), tx.db.lease()
    if seen.fence == 0:
        row = (*seen[:3], "running", 1, 0, number, holder, lease, now, 0, 0, None, seen.settings, now, now)
        return tx.count(_INSERT_THREAD, row)
    return tx.count(
        "UPDATE signoff_threads SET graph = ?, status = 'running', fence = fence + 1, batch = ?, holder = ?,"
        " lease_until = ?, due_at = ?, woken = 0, crashes = ?, settings = ?"
        " WHERE thread_id = ? AND fence = ? AND stamp = ?",
        (seen.graph, number, holder, lease, now, seen.crashes, seen.settings, seen.thread_id, seen.fence, seen.stamp),
    )


def _release(tx: Tx, thread_id: str, ending: Ending, number: int, where: str = "", *params: object) -> int:
    now = tx.db.now()
    failure = ending.failure and ending.failure.encoded()
    return tx.count(
        "UPDATE signoff_threads SET status = ?, batch = ?, holder = NULL, lease_until = NULL, due_at = ?, woken = 0,"
        f" crashes = 0, failure = ?, updated_at = ? WHERE thread_id = ? {where}",
        (ending.status, number, now if ending.due else None, failure, now, thread_id, *params),
    )


def _enter(tx: Tx, seen: ThreadRow, holder: str, batch: Batch) -> bool:
    """Take, check or release the claim in one statement, if nothing unusual has happened to the thread."""
    if batch.number == 1:
        claimed = _claim(tx, seen, holder, 1)
        return bool(claimed and (batch.ending is None or _release(tx, seen.thread_id, batch.ending, 1)))
    usual = "AND holder = ? AND batch < ? AND status = 'running'"
    if batch.ending is not None:
        return bool(
            _release(tx, seen.thread_id, batch.ending, batch.number, f"{usual} AND woken = 0", holder, batch.number)
        )
    sql = f"UPDATE signoff_threads SET batch = ? WHERE thread_id = ? {usual}"
    return bool(tx.count(sql, (batch.number, seen.thread_id, holder, batch.number)))


def write(tx: Tx, seen: ThreadRow, holder: str, batch: Batch) -> bool:
    """Write a batch, at most once however often it is sent. Returns whether the thread has been cancelled.

    The first batch takes the claim, provided that the thread is still as it was `seen`.
    """
    thread_id, ending, cancelled = seen.thread_id, batch.ending, False
    if not _enter(tx, seen, holder, batch):
        try:
            thread = threads.lock(tx, thread_id)
        except UnknownThread:
            thread = seen
        cancelled = thread.status == "cancelled"
        mine = thread.holder == holder
        if (mine or (batch.number > 1 and thread.fence == seen.fence + 1)) and thread.batch >= batch.number:
            return cancelled
        if not mine:
            raise Stale if batch.number == 1 else lost(thread_id)
        if ending is None:
            tx.run("UPDATE signoff_threads SET batch = ? WHERE thread_id = ?", (batch.number, thread_id))
        else:
            # A decision that came in meanwhile keeps the thread due.
            woken = bool(thread.woken) and ending.status != "done"
            ending = Ending("cancelled") if cancelled else ending._replace(due=ending.due or woken)
            _release(tx, thread_id, ending, batch.number)
    _write_rows(tx, thread_id, batch, cancelled)
    if ending is not None and ending.due:
        tx.announce(thread_id, seen.graph)
    return cancelled


def _write_rows(tx: Tx, thread_id: str, batch: Batch, cancelled: bool) -> None:
    if batch.checkpoints:
        tx.many(checkpoints.INSERT, batch.checkpoints)
    if batch.records:
        tx.many(
            "INSERT INTO signoff_records VALUES (?, ?, ?, ?)"
            " ON CONFLICT (thread_id, round, key) DO UPDATE SET body = excluded.body",
            [(thread_id, round, key, body) for (round, key), body in batch.records.items()],
        )
    for round in batch.dropped:
        tx.run("DELETE FROM signoff_records WHERE thread_id = ? AND round = ?", (thread_id, round))
    if batch.decided:
        questions.update(tx, batch.decided)
    if batch.new:
        questions.insert(tx, batch.new)
    later: list[Row] = []
    changes = batch.changes + [(ask.id, _too_late) for ask in batch.new if cancelled]
    for question_id, rule in changes:
        if (ask := questions.find(tx, question_id)) and (notes := rule(ask, tx.db.now())):
            questions.update(tx, [ask])
            rows = audit.event_rows(thread_id, question_id, notes, tx.db.now())
            if any(new.id == question_id for new in batch.new):
                later += rows
            else:
                audit.insert(tx, rows)
    if batch.events:
        audit.insert(tx, batch.events + later)


def _too_late(ask: Ask, now: float) -> list[Note]:
    return rules.close(ask, now, "cancelled", "its thread was cancelled")
