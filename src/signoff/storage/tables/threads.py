"""The threads' table."""

import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from signoff.errors import ThreadBusy, UnknownThread
from signoff.model.encoding import codec
from signoff.model.encoding.fields import as_map, from_stored
from signoff.model.threads import ThreadRow
from signoff.storage.db.database import Tx

COLUMNS = ", ".join(ThreadRow._fields)
_OF_REQUEST = codec.pack({"request": True})
_FIND = f"SELECT {COLUMNS} FROM signoff_threads WHERE thread_id = ?"


class Failure(NamedTuple):
    """Why a thread is marked failed."""

    error: str
    node: str | None = None
    answers: list[str] | None = None
    """Ids of the answers that the failed tasks took last, which a new answer may replace if they are unchecked."""
    retry: bool = False
    """Somebody has asked for the failed tasks to run again."""
    causes: list[str] | None = None
    """The errors that led to it, the nearest first."""
    place: str | None = None
    """The file, line and function of the user's code where it came from."""

    def encoded(self) -> bytes:
        return codec.pack(as_map(self))


def failure_of(thread: ThreadRow) -> Failure | None:
    return None if thread.failure is None else from_stored(Failure, codec.unpack(thread.failure))


def replaceable_answers(thread: ThreadRow) -> list[str]:
    """The ids of the questions on whose answers the thread failed."""
    failure = failure_of(thread) if waits_for_retry(thread) else None
    return (failure and failure.answers) or []


def may_replace(thread: ThreadRow, question_id: str) -> bool:
    return question_id in replaceable_answers(thread)


def waits_for_retry(thread: ThreadRow) -> bool:
    failure = failure_of(thread) if thread.status == "failed" else None
    return failure is not None and not failure.retry


def allow_retry(tx: Tx, thread: ThreadRow) -> None:
    failure = (failure_of(thread) or Failure(""))._replace(retry=True)
    tx.run("UPDATE signoff_threads SET failure = ? WHERE thread_id = ?", (failure.encoded(), thread.thread_id))


def settings_of(thread: ThreadRow) -> dict[str, Any]:
    """What the last caller ran it with, for a worker to do likewise."""
    return {} if thread.settings is None else dict(codec.unpack(thread.settings))


def began(thread: ThreadRow) -> int:
    """The round from which its latest run's steps count."""
    return int(settings_of(thread).get("began", 0))


def endings(thread: ThreadRow) -> list[list[Any]]:
    """How its latest runs ended, oldest first: the number at which each began, its status and its error."""
    settings = settings_of(thread)
    if not thread.fence or thread.due_at is not None or thread.status not in ("done", "failed", "cancelled"):
        return list(settings.get("ended", []))
    failure = failure_of(thread) if thread.status == "failed" else None
    return [*settings.get("ended", []), [settings.get("began", 0), thread.status, failure and failure.error]]


def find_later(tx: Tx, thread_id: str) -> Callable[[], ThreadRow | None]:
    read = tx.later(_FIND, (thread_id,))
    return lambda: next(map(ThreadRow._make, read()), None)


def find(tx: Tx, thread_id: str) -> ThreadRow | None:
    return find_later(tx, thread_id)()


def lock(tx: Tx, thread_id: str) -> ThreadRow:
    """Read a thread and keep others from changing it, or its questions, until the transaction ends."""
    rows = tx.rows(_FIND + tx.db.for_update, (thread_id,))
    if not rows:
        raise UnknownThread(f"There is no thread {thread_id!r:.80} in {tx.db.location}. Check the id and the database.")
    return ThreadRow._make(rows[0])


def busy(thread_id: str) -> ThreadBusy:
    return ThreadBusy(
        f"Another run holds thread {thread_id!r}. Nothing was stored or run. Try again when it has paused or ended."
    )


def touch(tx: Tx, thread_id: str) -> None:
    """Record a change made without the claim."""
    sql = "UPDATE signoff_threads SET stamp = stamp + 1, updated_at = ? WHERE thread_id = ?"
    tx.run(sql, (tx.db.now(), thread_id))


def lock_if_as_seen(tx: Tx, seen: ThreadRow) -> None:
    """Lock a thread, and fail the transaction if it has begun or ended a run since it was read."""
    tx.require(
        "UPDATE signoff_threads SET stamp = stamp + 1, updated_at = :now WHERE thread_id = :thread_id"
        " AND nonce = :nonce AND fence = :fence AND status = :status AND (due_at IS NULL) = :is_at_rest",
        seen._asdict() | {"now": tx.db.now(), "is_at_rest": seen.due_at is None},
    )


def insert_for_request(tx: Tx, thread_id: str, source: str) -> None:
    """Add the thread that holds a request and never runs. The transaction fails if there is one."""
    tx.require(
        "INSERT INTO signoff_threads (thread_id, graph, nonce, status, fence, stamp, batch, woken, crashes, settings,"
        " created_at, updated_at) VALUES (:thread_id, :source, :nonce, 'paused', 1, 0, 1, 0, 0, :settings, :now, :now)"
        " ON CONFLICT DO NOTHING",
        {"thread_id": thread_id, "source": source, "nonce": os.urandom(5).hex(), "settings": _OF_REQUEST}
        | {"now": tx.db.now()},
    )


def holds_request(thread: ThreadRow) -> bool:
    """Whether it belongs to a program that is no graph."""
    return thread.settings == _OF_REQUEST


def mark_done(tx: Tx, thread_id: str) -> None:
    tx.run("UPDATE signoff_threads SET status = 'done' WHERE thread_id = ?", (thread_id,))


def mark_cancelled(tx: Tx, thread_id: str) -> None:
    tx.run(
        "UPDATE signoff_threads SET status = 'cancelled', due_at = NULL, woken = 0 WHERE thread_id = ?", (thread_id,)
    )
    touch(tx, thread_id)


def wake(tx: Tx, thread: ThreadRow) -> None:
    """Mark a locked thread as due, in a way that outlasts any claim on it."""
    now = tx.db.now()
    tx.run(
        "UPDATE signoff_threads SET stamp = stamp + 1, woken = 1, due_at = coalesce(due_at, ?), updated_at = ?"
        " WHERE thread_id = ?",
        (now, now, thread.thread_id),
    )
    tx.announce(thread.thread_id, thread.graph)


def select_later(tx: Tx, where: str, *params: Any) -> Callable[[], list[ThreadRow]]:
    read = tx.later(f"SELECT {COLUMNS} FROM signoff_threads WHERE {where}", params)
    return lambda: list(map(ThreadRow._make, read()))


def select(tx: Tx, where: str, *params: Any) -> list[ThreadRow]:
    return select_later(tx, where, *params)()


def due(tx: Tx, graph: str, limit: int, offset: int = 0) -> list[ThreadRow]:
    """A graph's threads with work to do, longest waiting first. Some may be held by a live run."""
    return select(tx, "graph = ? AND due_at IS NOT NULL ORDER BY due_at LIMIT ? OFFSET ?", graph, limit, offset)


def page(tx: Tx, after: str, limit: int) -> list[ThreadRow]:
    return select(tx, "thread_id > ? ORDER BY thread_id LIMIT ?", after, limit)


def unfinished(tx: Tx, after: str, limit: int) -> list[ThreadRow]:
    """Threads that run, wait or have failed, in the order of their ids."""
    return select(tx, "thread_id > ? AND status NOT IN ('done', 'cancelled') ORDER BY thread_id LIMIT ?", after, limit)


def cancelled_among(tx: Tx, thread_ids: Sequence[str]) -> set[str]:
    found: set[str] = set()
    for start in range(0, len(thread_ids), 500):
        some = thread_ids[start : start + 500]
        marks = ", ".join("?" * len(some))
        sql = f"SELECT thread_id FROM signoff_threads WHERE status = 'cancelled' AND thread_id IN ({marks})"
        found.update(thread_id for (thread_id,) in tx.rows(sql, some))
    return found


def claimed(tx: Tx) -> list[ThreadRow]:
    """Threads with a holder, alive or not."""
    return select(tx, "holder IS NOT NULL")


def count_of(tx: Tx, graphs: Sequence[str]) -> int:
    return int(
        tx.rows(f"SELECT count(*) FROM signoff_threads WHERE graph IN ({', '.join('?' * len(graphs))})", graphs)[0][0]
    )


def ids_of(tx: Tx, graphs: Sequence[str], after: str, limit: int) -> list[str]:
    where = f"graph IN ({', '.join('?' * len(graphs))}) AND thread_id > ? ORDER BY thread_id LIMIT ?"
    return [thread.thread_id for thread in select(tx, where, *graphs, after, limit)]


def move(tx: Tx, thread: ThreadRow, graph: str, settings: dict[str, Any], failure: Failure | None) -> None:
    """Hand a locked thread to other code. A holder that has stalled loses it, and workers look at it again."""
    tx.run(
        "UPDATE signoff_threads SET graph = ?, settings = ?, failure = ?, lease_until = NULL,"
        # The thread still shows that its run died, under a holder that is nobody.
        " holder = CASE WHEN holder IS NOT NULL THEN 'gone:0' END, stamp = stamp + 1 WHERE thread_id = ?",
        (graph, codec.pack(settings), failure and failure.encoded(), thread.thread_id),
    )
    tx.run("DELETE FROM signoff_stuck WHERE thread_id = ?", (thread.thread_id,))
    if thread.due_at is not None:
        tx.announce(thread.thread_id, graph)
