"""One transaction of a run: what it holds, and how it is written under the thread's claim."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from signoff.errors import ThreadBusy, UnknownThread
from signoff.model.questions import NewEvent, StoredQuestion, rules
from signoff.model.questions.outcomes import Progress
from signoff.model.threads import ThreadRow, ThreadStatus
from signoff.storage.commit.claims import LEASE_MARGIN
from signoff.storage.db.database import Conflict, Database, Row, Tx
from signoff.storage.tables import audit, checkpoints, outcomes, questions, runs, threads
from signoff.storage.tables.outcomes import Outcome
from signoff.storage.tables.threads import Failure

Rule = Callable[[StoredQuestion, float], list[NewEvent]]


class Stale(BaseException):
    """The thread changed between being read and being claimed. Nothing was written: read it again."""


class Ending(NamedTuple):
    """How a run leaves its thread."""

    status: ThreadStatus
    due: bool = False
    failure: Failure | None = None

    def encoded_failure(self) -> bytes | None:
        return None if self.failure is None else self.failure.encoded()


class Batch:
    by_worker = False
    """Its run is listed among the thread's runs, as those that a server starts are."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.checkpoints: list[Row] = []
        self.records: dict[tuple[int, str], bytes] = {}
        self.dropped: list[int] = []
        """Rounds that have ended, whose records are no longer needed."""
        self.new: list[StoredQuestion] = []
        self.decided: list[StoredQuestion] = []
        """Questions changed as they were read, which only the transaction that takes the claim can vouch for."""
        self.changes: list[tuple[str, Rule, int]] = []
        """Rules to apply to questions as they stand in the transaction, each after so many of `events`."""
        self.events: list[Row] = []
        self.outcomes: list[Outcome] = []
        self.progress: tuple[int, Progress] | None = None
        """If it ends a run that followed a decision: the round at which that began, and how it ended."""
        self.ending: Ending | None = None
        self.at = 0.0
        """When it was sealed."""
        self.earlier: list[Batch] = []
        """Batches that were still unsent by then, and now share its transaction."""

    def has_only_checkpoints(self) -> bool:
        return not (self.events or self.records or self.dropped or self.changes or self.decided or self.outcomes)


def lost(thread_id: str) -> ThreadBusy:
    return ThreadBusy(
        f"A newer run took over thread {thread_id!r} while this one was stalled or its stream lay unread. "
        "This run has stopped; what it had committed is kept."
    )


_INSERT_THREAD = (
    "INSERT INTO signoff_threads (graph, settings, status, holder, lease_until, due_at, crashes, failure, updated_at,"
    " thread_id, nonce, created_at, fence, stamp, batch, woken) VALUES (:graph, :settings, :status, :new_holder,"
    " :lease_until, :due_at, :crashes, :failure, :now, :thread_id, :nonce, :now, 1, 0, 1, 0) ON CONFLICT DO NOTHING"
)
_CLAIM = (
    "UPDATE signoff_threads SET graph = :graph, settings = :settings, status = :status, holder = :new_holder,"
    " lease_until = :lease_until, due_at = :due_at, crashes = :crashes, failure = :failure, updated_at = :now,"
    " fence = fence + 1, batch = 1, woken = 0"
    " WHERE thread_id = :thread_id AND nonce = :nonce AND fence = :fence AND stamp = :stamp AND batch = :batch"
)
_MINE = " WHERE thread_id = :thread_id AND holder = :holder"
_CHECK = "UPDATE signoff_threads SET lease_until = :lease_until, batch = :number" + _MINE
_RELEASE = (
    "UPDATE signoff_threads SET status = :status, holder = NULL, lease_until = NULL, due_at = :due_at, woken = 0,"
    " crashes = 0, failure = :failure, updated_at = :now, batch = :number" + _MINE
)
_AS_USUAL = " AND batch < :number AND status = 'running'"


@cache
def _step(for_update: str) -> str:
    return (
        "INSERT INTO signoff_checkpoints SELECT ?, ?, ?, ?, ?, ?, ? FROM signoff_threads WHERE thread_id = ? AND"
        f" holder = ? AND status = 'running' AND (lease_until IS NULL OR lease_until > ?){for_update}"
        " ON CONFLICT DO NOTHING"
    )


def _columns(db: Database, seen: ThreadRow, holder: str, batch: Batch, ending: Ending | None) -> dict[str, Any]:
    """The parameters of the statements that take, check and release a claim."""
    columns = seen._asdict() | {"holder": holder, "number": batch.number, "now": batch.at}
    if ending is None:
        return columns | {"status": "running", "new_holder": holder, "lease_until": db.lease(), "due_at": batch.at}
    columns |= {"status": ending.status, "new_holder": None, "lease_until": None, "crashes": 0}
    return columns | {"due_at": batch.at if ending.due else None, "failure": ending.encoded_failure()}


def send(db: Database, seen: ThreadRow, holder: str, batch: Batch) -> bool:
    """Write a batch, at most once however often it is sent. Returns whether the thread has been cancelled.

    The first batch takes the claim, provided that the thread is still as it was `seen`.
    """
    is_plain = batch.ending is None and batch.number > 1 and not batch.earlier and batch.has_only_checkpoints()
    if is_plain and len(batch.checkpoints) == 1:
        # A plain step leaves the thread's row alone, unless its lease is nearly out: a takeover notices only that row.
        params = (*batch.checkpoints[0], seen.thread_id, holder, db.now() + LEASE_MARGIN)
        if db.write_one(_step(db.for_update), params):
            return False
    try:
        db.write(_write_as_usual, seen, holder, batch)
    except Conflict:
        return db.write(_write_with_care, seen, holder, batch)
    return False


def _write_as_usual(tx: Tx, seen: ThreadRow, holder: str, batch: Batch) -> None:
    """The first statement fails it if anything has happened to the thread, so nothing has to be read."""
    if batch.number == 1:
        guard = _CLAIM if seen.fence else _INSERT_THREAD
    else:
        guard = f"{_RELEASE}{_AS_USUAL} AND woken = 0" if batch.ending else _CHECK + _AS_USUAL
    tx.require(guard, _columns(tx.db, seen, holder, batch, batch.ending))
    _write(tx, seen, batch, batch.ending, cancelled=False)


def _write_with_care(tx: Tx, seen: ThreadRow, holder: str, batch: Batch) -> bool:
    """The batch is there already, or the thread has been decided on, cancelled, taken over or deleted."""
    try:
        thread = threads.lock(tx, seen.thread_id)
    except UnknownThread:
        thread = seen
    cancelled, held, ending = thread.status == "cancelled", thread.holder == holder, batch.ending
    if (held or (batch.number > 1 and thread.fence == seen.fence + 1)) and thread.batch >= batch.number:
        return cancelled
    if not held:
        raise Stale if batch.number == 1 else lost(seen.thread_id)
    if ending is not None:
        woken = bool(thread.woken) and ending.status != "done"  # A decision that came in meanwhile keeps it due.
        ending = Ending("cancelled") if cancelled else ending._replace(due=ending.due or woken)
    tx.run(_RELEASE if ending else _CHECK, _columns(tx.db, seen, holder, batch, ending))
    _write(tx, seen, batch, ending, cancelled)
    return cancelled


def _write(tx: Tx, seen: ThreadRow, batch: Batch, ending: Ending | None, cancelled: bool) -> None:
    for each in (*batch.earlier, batch):
        _write_rows(tx, seen.thread_id, each, cancelled)
    if batch.by_worker and batch.number == 1:
        runs.begin_for_worker(tx, seen)
    if ending is not None and ending.due:
        tx.announce(seen.thread_id, seen.graph)
    elif ending is not None and batch.by_worker:
        left = seen._replace(status=ending.status, fence=seen.fence + 1, due_at=None, failure=ending.encoded_failure())
        runs.settle(tx, left)


def _write_rows(tx: Tx, thread_id: str, batch: Batch, cancelled: bool) -> None:
    if batch.checkpoints:
        tx.many(checkpoints.INSERT, batch.checkpoints)
    if batch.records:
        checkpoints.put_records(tx, thread_id, batch.records)
    for round in batch.dropped:
        tx.run("DELETE FROM signoff_records WHERE thread_id = ? AND round = ?", (thread_id, round))
    if batch.decided:
        new = {question.id for question in batch.new}  # An edit may both ask one and change it.
        for question in (each for each in batch.decided if each.id not in new):
            questions.update(tx, question)
    if batch.new:
        questions.insert(tx, batch.new)
    if batch.outcomes:
        outcomes.put(tx, batch.outcomes)
    if batch.progress:
        outcomes.end_run(tx, thread_id, *batch.progress)
    told = 0
    for question_id, rule, after in batch.changes:
        if after > told:
            audit.insert(tx, batch.events[told:after])
            told = after
        _apply(tx, question_id, rule)
    if len(batch.events) > told:
        audit.insert(tx, batch.events[told:])
    for question in batch.new if cancelled else ():
        _apply(tx, question.id, _too_late)


def _apply(tx: Tx, question_id: str, rule: Rule) -> None:
    if (question := questions.find(tx, question_id)) and (events := rule(question, tx.db.now())):
        questions.update(tx, question)
        audit.record(tx, question.thread_id, question_id, events)


def _too_late(question: StoredQuestion, now: float) -> list[NewEvent]:
    return rules.close(question, now, "cancelled", "its thread was cancelled")
