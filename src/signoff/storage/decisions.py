"""What can be done to a thread without its claim or its graph: decide, cancel, retry, expire."""

from contextlib import suppress

from signoff.errors import InvalidAnswer, SignoffError, UnknownQuestion, UnknownThread
from signoff.model import rules
from signoff.model.answers import Reply, as_answer, shown_answer
from signoff.model.people import Actor
from signoff.model.questions import NewEvent, StoredQuestion
from signoff.model.threads import ThreadRow
from signoff.storage.commit import claims
from signoff.storage.db.database import Database, Tx
from signoff.storage.encoding import codec
from signoff.storage.tables import audit, question_lists, questions, runs, threads


def _locked(tx: Tx, question_id: str) -> tuple[ThreadRow, StoredQuestion]:
    """A question and its thread. The thread's row is the lock, so where rows are locked the question is read again."""
    question = question_lists.resolve(tx, question_id)
    thread = threads.lock(tx, question.thread_id)
    return thread, question_lists.resolve(tx, question.id) if tx.db.for_update else question


def _store(tx: Tx, thread: ThreadRow, question: StoredQuestion, events: list[NewEvent]) -> None:
    """One transaction holds the question's move, its audit events and, if it closed, the mark that work is due."""
    if events:
        questions.update(tx, [question])
        audit.record(tx, question.thread_id, question.id, events)
        if question.status == "pending":
            threads.touch(tx, question.thread_id)
        elif question.kind == "breakpoint" and question.status == "expired":
            _stop(tx, thread.thread_id, "its breakpoint expired", None)
        else:
            runs.settle_if_at_rest(tx, thread)
            threads.wake(tx, thread)


def completed(reply: Reply, question: StoredQuestion) -> Reply:
    """A reply with the value that an `interrupt()` returns for it, also as it is stored and as it is shown."""
    reply = as_answer(reply, question)
    if question.kind != "interrupt":
        return reply
    encoded = reply.encoded or codec.dumps_answer(reply.value)
    if question.request is not None:  # The audit trail has a review's actions, and not its answer.
        return reply._replace(encoded=encoded)
    return reply._replace(encoded=encoded, shown=codec.dumps(shown_answer(codec.loads_plain(encoded), question.schema)))


def decide(db: Database, question_id: str, reply: Reply) -> StoredQuestion:
    """Take a reply. It is tried on a copy first, so that no schema is checked while the database is locked."""
    question = db.read(question_lists.resolve, question_id)
    if db.takeover:
        db.takeover.check(question.thread_id)
    if question.status == "pending" and rules.overdue(question, db.now()):
        raise rules.closed_error(question)
    reply = completed(reply, question)
    if (question.schema or question.request) and (thread := db.read(threads.find, question.thread_id)):
        _apply(thread, question, reply, db.now())
    return db.write(_decide, question.id, reply._replace(checked=True))


def _apply(thread: ThreadRow, question: StoredQuestion, reply: Reply, now: float) -> list[NewEvent]:
    if question.answer is not None and reply.encoded is not None and codec.same(question.answer, reply.encoded):
        reply = reply._replace(encoded=question.answer)
    if rules.repeats(question, reply):
        return []
    return rules.decide(question, reply, now, replace=threads.may_replace(thread, question.id))


def _decide(tx: Tx, question_id: str, reply: Reply) -> StoredQuestion:
    thread, question = _locked(tx, question_id)
    _store(tx, thread, question, events := _apply(thread, question, reply, tx.db.now()))
    if events and threads.may_replace(thread, question.id):
        threads.allow_retry(tx, thread)
    return question


def tick(tx: Tx, question_id: str) -> None:
    """Expire, escalate or remind, if the question's time has come."""
    thread, question = _locked(tx, question_id)
    _store(tx, thread, question, rules.tick(question, tx.db.now()))


def _alarmed(tx: Tx, limit: int) -> list[str]:
    sql = "SELECT id FROM signoff_questions WHERE alarm_at <= ? ORDER BY alarm_at LIMIT ?"
    return [question_id for (question_id,) in tx.rows(sql, (tx.db.now(), limit))]


def sweep(db: Database, limit: int = 200) -> int:
    """Expire, escalate and remind for up to `limit` questions whose time has come. Returns how many there were."""
    alarmed = db.read(_alarmed, limit)
    for question_id in alarmed:
        with suppress(UnknownThread, UnknownQuestion):
            db.write(tick, question_id)
    return len(alarmed)


def close_pending(tx: Tx, thread_id: str, reason: str, actor: str | None) -> int:
    pending = questions.pending_on(tx, thread_id)
    for question in pending:
        audit.record(tx, thread_id, question.id, rules.close(question, tx.db.now(), "cancelled", reason, actor))
    questions.update(tx, pending)
    return len(pending)


def _cancel(tx: Tx, thread_id: str, actor: str, fence: int | None) -> ThreadRow | None:
    thread = threads.lock(tx, thread_id)
    if fence is not None and (thread.fence != fence or thread.due_at is None):
        return None
    if thread.status == "done":
        raise SignoffError(
            f"Thread {thread_id!r} has already finished, so there is nothing to cancel. It is unchanged."
        )
    if thread.status != "cancelled":
        _stop(tx, thread_id, f"{actor} cancelled its thread", actor)
    return thread


def _stop(tx: Tx, thread_id: str, reason: str, actor: str | None) -> None:
    if not close_pending(tx, thread_id, reason, actor):
        audit.record(tx, thread_id, None, [NewEvent("cancelled", actor, {"reason": reason})])
    threads.mark_cancelled(tx, thread_id)


def cancel(db: Database, thread_id: str, actor: str, *, fence: int | None = None) -> bool:
    """Cancel a thread; with `fence`, only while the run that made that claim is unfinished. Says whether it did."""
    thread = db.write(_cancel, thread_id, actor, fence)
    _tell_local_run(thread)
    return thread is not None


def _tell_local_run(cancelled: ThreadRow | None) -> None:
    if cancelled is not None and (claim := claims.local.get(cancelled.holder or "")):
        claim.cancel()


def _cancel_at(tx: Tx, question_id: str, actor: Actor) -> ThreadRow | None:
    _, question = _locked(tx, question_id)
    if question.kind != "breakpoint":
        raise InvalidAnswer(
            f"Question {question.id} is no breakpoint. It is unchanged. Decide it, or cancel its thread."
        )
    # Whoever could pass it now may stop at it, so a pass is tried for its refusals, and not stored.
    rules.decide(question, Reply("approve", actor), tx.db.now())
    return _cancel(tx, question.thread_id, actor.name, None)


def cancel_at(db: Database, question_id: str, actor: Actor) -> None:
    """Cancel the thread of an open breakpoint. The check is in the same transaction, so no pass comes between."""
    _tell_local_run(db.write(_cancel_at, question_id, actor))


def retry(tx: Tx, thread_id: str, actor: str) -> None:
    """Hand a failed thread back to the workers."""
    thread = threads.lock(tx, thread_id)
    if thread.status != "failed":
        raise SignoffError(f"Thread {thread_id!r} is {thread.status}, not failed, so there is nothing to retry.")
    if threads.waits_for_retry(thread):
        audit.record(tx, thread_id, None, [NewEvent("retried", actor, {})])
        runs.settle_if_at_rest(tx, thread)
        threads.allow_retry(tx, thread)
        threads.wake(tx, thread)


def fail(tx: Tx, seen: ThreadRow, error: str) -> None:
    """Mark a thread failed without running it, unless it has moved on since it was `seen`."""
    changed = tx.count(
        "UPDATE signoff_threads SET status = 'failed', failure = ?, holder = NULL, lease_until = NULL, due_at = NULL,"
        " woken = 0, crashes = 0, stamp = stamp + 1, updated_at = ?"
        " WHERE thread_id = ? AND fence = ? AND stamp = ? AND batch = ?",
        (threads.Failure(error).encoded(), tx.db.now(), seen.thread_id, seen.fence, seen.stamp, seen.batch),
    )
    if changed:
        audit.record(tx, seen.thread_id, None, [NewEvent("failed", None, {"graph": seen.graph, "error": error})])
