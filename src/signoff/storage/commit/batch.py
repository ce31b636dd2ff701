"""One transaction of a run: what it holds, and how it is written under the thread's claim."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from signoff.errors import ThreadBusy, UnknownThread
from signoff.model.questions import NewEvent, StoredQuestion, rules
from signoff.model.questions.outcomes import Progress
from signoff.model.threads import ThreadRow, ThreadStatus
from signoff.storage.commit.claims import LEASE_MARGIN
from signoff.storage.db.database import Database, Row, Tx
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

    def has_only_checkpoints(self) -> bool:
        return not (self.events or self.records or self.dropped or self.changes or self.decided or self.outcomes)


def lost(thread_id: str) -> ThreadBusy:
    return ThreadBusy(
        f"A newer run took over thread {thread_id!r} while this one was stalled or its stream lay unread. "
        "This run has stopped; what it had committed is kept."
    )


_INSERT_THREAD = (
    "INSERT INTO signoff_threads (graph, settings, status, holder, lease_until, due_at, crashes, failure, updated_at,"
    " thread_id, nonce, created_at, fence, stamp, batch, woken)"
    " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 1, 0, 1, 0) ON CONFLICT DO NOTHING"
)
_CLAIM = (
    "UPDATE signoff_threads SET graph = ?, settings = ?, status = ?, holder = ?, lease_until = ?, due_at = ?,"
    " crashes = ?, failure = ?, updated_at = ?, fence = fence + 1, batch = 1, woken = 0"
    " WHERE thread_id = ? AND nonce = ? AND fence = ? AND stamp = ? AND batch = ?"
)
_CHECK = "UPDATE signoff_threads SET lease_until = ?, batch = ? WHERE thread_id = ? AND holder = ?"
_RELEASE = (
    "UPDATE signoff_threads SET status = ?, holder = NULL, lease_until = NULL, due_at = ?, woken = 0, crashes = 0,"
    " failure = ?, updated_at = ?, batch = ? WHERE thread_id = ? AND holder = ?"
)
_AS_USUAL = " AND batch < ? AND status = 'running'"
_CHECK_AS_USUAL = _CHECK + _AS_USUAL
_RELEASE_AS_USUAL = (
    _RELEASE.replace("due_at = ?", "due_at = NULL").replace("failure = ?", "failure = NULL")
    + _AS_USUAL
    + " AND woken = 0"
)


@cache
def _step(for_update: str) -> str:
    return (
        "INSERT INTO signoff_checkpoints SELECT ?, ?, ?, ?, ?, ?, ? FROM signoff_threads WHERE thread_id = ? AND"
        f" holder = ? AND status = 'running' AND (lease_until IS NULL OR lease_until > ?){for_update}"
        " ON CONFLICT DO NOTHING"
    )


def _claim(tx: Tx, seen: ThreadRow, holder: str, ending: Ending | None, now: float) -> bool:
    """Take the thread if it is as it was `seen`. With an ending, the same statement lets it go again."""
    if ending is None:
        state: Row = ("running", holder, tx.db.lease(), now, seen.crashes, seen.failure, now)
    else:
        status, due_at, failure, _ = _released(ending, now)
        state = (status, None, None, due_at, 0, failure, now)
    row = (seen.graph, seen.settings, *state, seen.thread_id, seen.nonce)
    if seen.fence == 0:
        return tx.count(_INSERT_THREAD, (*row, now)) > 0
    return tx.count(_CLAIM, (*row, seen.fence, seen.stamp, seen.batch)) > 0


def _released(ending: Ending, now: float) -> Row:
    return ending.status, now if ending.due else None, ending.failure and ending.failure.encoded(), now


def send(db: Database, seen: ThreadRow, holder: str, batch: Batch) -> bool:
    """Write a batch, at most once however often it is sent. Returns whether the thread has been cancelled.

    The first batch takes the claim, provided that the thread is still as it was `seen`.
    """
    if batch.ending is None and batch.number > 1 and len(batch.checkpoints) == 1 and batch.has_only_checkpoints():
        # A plain step leaves the thread's row alone, unless its lease is nearly out: a takeover notices only that row.
        params = (*batch.checkpoints[0], seen.thread_id, holder, db.now() + LEASE_MARGIN)
        if db.write_one(_step(db.for_update), params):
            return False
    return db.write(write, seen, holder, batch)


def write(tx: Tx, seen: ThreadRow, holder: str, batch: Batch) -> bool:
    thread_id, number, ending, cancelled = seen.thread_id, batch.number, batch.ending, False
    mine = (number, thread_id, holder)
    # If nothing unusual has happened to the thread, one statement takes, checks or releases the claim.
    if number == 1:
        usual = _claim(tx, seen, holder, ending, batch.at)
    elif ending is None:
        usual = tx.count(_CHECK_AS_USUAL, (tx.db.lease(), *mine, number)) > 0
    else:
        plain = not ending.due and ending.failure is None
        usual = plain and tx.count(_RELEASE_AS_USUAL, (ending.status, batch.at, *mine, number)) > 0
    if not usual:
        try:
            thread = threads.lock(tx, thread_id)
        except UnknownThread:
            thread = seen
        cancelled, held = thread.status == "cancelled", thread.holder == holder
        if (held or (number > 1 and thread.fence == seen.fence + 1)) and thread.batch >= number:
            return cancelled
        if not held:
            raise Stale if number == 1 else lost(thread_id)
        if ending is None:
            tx.run(_CHECK, (tx.db.lease(), *mine))
        else:
            # A decision that came in meanwhile keeps the thread due.
            woken = bool(thread.woken) and ending.status != "done"
            ending = Ending("cancelled") if cancelled else ending._replace(due=ending.due or woken)
            tx.run(_RELEASE, (*_released(ending, batch.at), *mine))
    _write_rows(tx, thread_id, batch, cancelled)
    if batch.by_worker and number == 1:
        runs.begin_for_worker(tx, seen)
    if batch.by_worker and ending is not None and not ending.due:
        runs.settle(tx, threads.lock(tx, thread_id))
    if ending is not None and ending.due:
        tx.announce(thread_id, seen.graph)
    return cancelled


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
