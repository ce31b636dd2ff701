"""A run's pen: it gathers what the run writes, and commits it under the thread's claim.

Staging is cheap and does no I/O, from any thread. `flush` commits all that is staged in one transaction. The first
flush takes the claim, so a call that is refused before then leaves no trace.

In memory a commit outlasts nothing, and only lets others see. So there it is postponed until somebody else uses the
database, and runs that nobody looks at share one transaction.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import chain, count

from signoff.errors import SignoffError, StorageError, ThreadBusy, ThreadCancelled
from signoff.model.questions import NewEvent, StoredQuestion
from signoff.model.threads import ThreadRow, ThreadStatus
from signoff.storage.commit import batch, claims
from signoff.storage.commit.batch import Batch, Ending, Rule
from signoff.storage.db.database import Database, T, Tx
from signoff.storage.tables import audit, checkpoints, questions, threads
from signoff.storage.tables.checkpoints import Checkpoint

_RECHECK_SECONDS = 0.05
_LEASE_MARGIN = 5.0
_POSTPONED_ROWS = 256


def cancelled(thread_id: str) -> ThreadCancelled:
    return ThreadCancelled(
        f"Thread {thread_id!r} was cancelled, so nothing more runs. What had finished is kept. "
        "Give it new input to start again."
    )


class Journal:
    def __init__(self, db: Database, thread: ThreadRow, lazy: bool, changes: int) -> None:
        """`changes` is what `db.changes` was before the thread was read."""
        self.db = db
        self.thread = thread
        """As it was read, with the graph and settings that the claim will store."""
        self.thread_id = thread.thread_id
        self.lazy = lazy
        """Checkpoints wait until something else has to be committed."""
        self.lock = db.shared_lock or threading.RLock()
        """Hold it to put several things in the same transaction."""
        self.claimed = False
        self.ended = False
        self.stop: SignoffError | None = None
        """Why the run may start nothing more."""
        self.suspended_at: float | None = None
        self.gave_way = False
        self.working: set[object] = set()
        """Tasks that run on even while the stream is suspended."""
        self.owed = thread.due_at is not None
        """The run carries a decision, so if it stops short a worker must finish it."""
        self.unsaved: dict[int, Checkpoint] = {}
        self._holder = claims.new_holder(db)
        self.next_seq = count(((thread.fence + 1) << 32) + 1).__next__
        self._open = Batch(1)
        self._sealed: list[Batch] = []
        self._flushing = db.shared_lock or threading.Lock()
        self._changes = changes if db.shared_lock and not lazy else -1
        """What `db.changes` was when this run last knew the thread to be as it left it; -1 if it cannot tell."""
        self._disturbed = False
        self._postponing = False
        self._checked_at = 0.0

    def checkpoint(self, point: Checkpoint, previous: Checkpoint | None) -> None:
        """Stage a checkpoint as a change to `previous`, or as a full copy."""
        with self.lock:
            if previous is not None and previous.seq in self.unsaved:
                del self.unsaved[previous.seq]
                point.prior, point.parent, point.results = previous.prior, previous.parent, []
            else:
                point.prior = previous
            if self.lazy:
                if point.source == "loop" and not point.ns:
                    # Subgraphs that keep no state between calls are of no use once the step that called them has ended.
                    self.unsaved = {seq: inner for seq, inner in self.unsaved.items() if ":" not in inner.ns}
                self.unsaved[point.seq] = point
            else:
                self._open.checkpoints.append(checkpoints.as_row(self.thread_id, point))

    def pin(self) -> None:
        """Give the checkpoints that wait a place in the next transaction."""
        with self.lock:
            self._open.checkpoints += [checkpoints.as_row(self.thread_id, point) for point in self.unsaved.values()]
            self.unsaved.clear()

    def record(self, round: int, key: str, body: bytes) -> None:
        with self.lock:
            self._open.records[round, key] = body

    def drop_records(self, round: int) -> None:
        with self.lock:
            staged = self._open
            staged.records = {place: body for place, body in staged.records.items() if place[0] != round}
            staged.dropped.append(round)

    def audit(self, question_id: str | None, events: list[NewEvent]) -> None:
        rows = audit.event_rows(self.thread_id, question_id, events, self.db.now())
        with self.lock:
            self._open.events += rows

    def ask(self, question: StoredQuestion) -> None:
        """Stage a new question. The caller holds `lock`."""
        self._open.new.append(question)
        self.audit(question.id, [questions.asked_event(question)])

    def decided(self, question: StoredQuestion, events: list[NewEvent]) -> None:
        """Stage a question that a rule changed before the claim was taken."""
        assert not self.claimed
        self._open.decided.append(question)
        self.audit(question.id, events)

    def change(self, question: StoredQuestion, rule: Rule) -> None:
        """Apply a rule to a question here, and again in the transaction, since the inbox may have moved it."""
        with self.lock:
            events = rule(question, self.db.now())
            if any(question is staged for staged in chain(self._open.new, self._open.decided)):
                self.audit(question.id, events)
            else:
                self._open.changes.append((question.id, rule, len(self._open.events)))

    def postpone(self) -> bool:
        """Let what is staged count as committed, if the database allows that and the commit cannot be refused."""
        db = self.db
        if self._changes != db.changes:
            return False
        if self._postponing and len(self._open.checkpoints) < _POSTPONED_ROWS:
            return True  # Whoever ends the postponement commits what is staged by now.
        with self.lock:
            if self._changes != db.changes or self.ended or len(self._open.checkpoints) >= _POSTPONED_ROWS:
                return False
            if not self._postponing:
                # Nobody has written since this run last looked, so its claim would be granted or still stands.
                self._changes = db.changes = db.changes + 1
                claims.local[self._holder], db.postponed = self, self._commit
                self.claimed = self._postponing = True
        return True

    def flush(self, ending: Ending | None = None) -> None:
        """Commit what is staged; with `ending`, release the claim in the same transaction.

        If the database fails, the batch is kept and goes first next time.
        """
        if ending is not None or not self.postpone():
            self._commit(ending)

    def _commit(self, ending: Ending | None = None) -> None:
        with self._flushing:
            self._disturbed |= self._changes != self.db.changes
            if postponed := self._postponing:
                self._postponing, self.db.postponed = False, None
            if not self.ended:
                if ending is None and self.claimed and not (postponed or self._sealed) and self._flush_step():
                    return
                with self.lock:
                    if self.unsaved and (self.claimed or ending):
                        self.pin()
                    staged, self._open = self._open, Batch(self._open.number + 1)
                staged.ending, staged.at, self.ended = ending, self.db.now(), ending is not None
                if not (postponed and ending and self._left_for_later(staged)):
                    self._sealed.append(staged)
            elif not self._sealed:
                raise self.stop or batch.lost(self.thread_id)
            self._drain()
            if self._changes >= 0:
                self._changes = self.db.changes

    def _left_for_later(self, last: Batch) -> bool:
        if self._sealed or self.stop or last.changes:  # Their outcome depends on when they are written.
            return False
        if (rows := 1 + len(last.checkpoints) + len(last.records) + len(last.events)) > _POSTPONED_ROWS:
            return False
        # The next call may take up the questions before they are written.
        last.new, last.decided = questions.copies(last.new), questions.copies(last.decided)
        return self.db.write_later(self.thread_id, rows, batch.write, self.thread, self._holder, last)

    def _flush_step(self) -> bool:
        """The usual case is one checkpoint, or nothing. That takes one statement and no transaction of its own."""
        staged = self._open
        with self.lock:
            if self.unsaved or len(staged.checkpoints) > 1 or staged.has_more():
                return False
            if not staged.checkpoints:
                return True
            row = staged.checkpoints.pop()
        written = False
        try:
            written = self.db.read(batch.write_step, self._holder, row)
        except StorageError as error:
            if not self.db.patience:
                self.stop = self.stop or error
                raise
        finally:
            if not written:
                staged.checkpoints.insert(0, row)
        self._checked_at = time.monotonic()
        if written and self._changes >= 0:
            self._changes = self.db.changes
        return written

    def _patiently(self, work: Callable[..., T], *args: object) -> T:
        """Wait out a database that is away for a while. If it stays away, the run stops."""
        give_up = None
        while True:
            try:
                return work(*args)
            except StorageError as error:
                give_up = give_up or time.monotonic() + self.db.patience
                if time.monotonic() >= give_up or self.db.closed or self.stop is not None:
                    self.stop = self.stop or error
                    raise
                time.sleep(0.2)

    def _drain(self) -> None:
        while self._sealed:
            if not self.claimed:
                claims.local[self._holder] = self
            try:
                if self._patiently(self.db.write, batch.write, self.thread, self._holder, self._sealed[0]):
                    self.cancel()
            except StorageError:
                if self._sealed[0].number == 1:
                    self._doubt_claim()
                if self.ended:
                    self._retry_later()
                raise
            except (ThreadBusy, batch.Stale) as error:
                self.stop = error if isinstance(error, ThreadBusy) else None
                self._forget()
                raise
            self.claimed = True
            del self._sealed[0]
        self._checked_at = time.monotonic()
        if self.ended:
            self._forget()

    def _doubt_claim(self) -> None:
        """The claim may have been committed although that was reported to fail. All that is left is to release it."""
        release = Batch(2)
        release.ending, release.at = Ending("paused", due=True), self.db.now()
        self._sealed, self.ended = [release], True

    def _forget(self) -> None:
        self.ended = True
        self._sealed.clear()
        claims.local.pop(self._holder, None)

    def _retry_later(self) -> None:
        """Other processes see the claim as live for as long as this one is, so keep trying to release it."""
        if self.db.closed:
            self._forget()
        else:
            timer = threading.Timer(1.0, self.abandon)
            timer.daemon = True
            timer.start()

    def abandon(self) -> None:
        """Release the claim of a run that nobody will finish here, if the database allows."""
        if self.claimed or self._sealed:
            with suppress(SignoffError):
                self.flush(Ending("paused", due=self.owed))
        else:
            self._forget()

    def give_way(self) -> bool:
        with self.lock:
            unread = self.suspended_at is not None and time.monotonic() - self.suspended_at >= claims.UNREAD_SECONDS
            if not (self.ended or (unread and not self.working)):
                return False
            self.stop, self.gave_way = self.stop or batch.lost(self.thread_id), not self.ended
        self.abandon()
        return not self._sealed

    def as_left(self, status: ThreadStatus) -> tuple[ThreadRow, int]:
        """The released thread if nobody else has touched it, and the `db.changes` at which that is certain, or -1."""
        seen = self.thread
        version = seen.fence + 1, seen.stamp, self._open.number - 1
        thread = ThreadRow(seen.thread_id, seen.graph, seen.nonce, status, *version, settings=seen.settings)
        return thread, -1 if self._disturbed else self._changes

    def resume(self) -> None:
        """The stream's reader is back."""
        with self.lock:
            self.suspended_at = None

    def cancel(self) -> None:
        self.stop = self.stop or cancelled(self.thread_id)

    def needs_check(self) -> bool:
        return not self._postponing and time.monotonic() - self._checked_at > _RECHECK_SECONDS

    def fix_keys(self) -> None:
        """Commit the checkpoints that wait. Idempotency keys are made from their numbers, so a rerun must find them."""
        if self.unsaved:
            self.flush()

    def check(self) -> None:
        """Raise unless the run still holds its thread and may start more work."""
        if self.stop is None and self.claimed and not self._postponing:
            with self._flushing:
                thread = self._patiently(self.db.read, self._standing)
            self._checked_at = time.monotonic()
            if thread is None:
                self.stop = batch.lost(self.thread_id)
            elif thread.status == "cancelled":
                self.cancel()
        if self.stop is not None:
            raise self.stop

    def _standing(self, tx: Tx) -> ThreadRow | None:
        """The thread, if it is still this run's. A lease that is nearly out, as after a freeze, is renewed first."""
        thread = threads.find(tx, self.thread_id)
        if thread is None or thread.holder != self._holder:
            return None
        nearly_out = thread.lease_until is not None and thread.lease_until < self.db.now() + _LEASE_MARGIN
        return None if nearly_out and not claims.renew(tx, self.thread_id, self._holder) else thread
