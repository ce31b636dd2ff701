"""Removing threads that ended long ago."""

from collections.abc import Iterator

from signoff.model.questions import NewEvent
from signoff.storage import decisions
from signoff.storage.commit import claims
from signoff.storage.db.database import Database, Tx
from signoff.storage.tables import audit, threads

_ENDED = "status IN ('done', 'cancelled') AND due_at IS NULL AND updated_at < ?"
_BATCH = 200


def count(db: Database, before: float) -> int:
    """How many threads had finished or been cancelled before a time."""
    return int(db.read(lambda tx: tx.rows(f"SELECT count(*) FROM signoff_threads WHERE {_ENDED}", (before,)))[0][0])


def _batch(tx: Tx, before: float, after: str, keep_audit: bool, dry_run: bool) -> tuple[list[str], str | None]:
    """The ids of the threads removed, and where to go on from."""
    where = f"thread_id > ? AND {_ENDED} ORDER BY thread_id LIMIT ?{'' if dry_run else tx.db.for_update}"
    page = threads.select(tx, where, after, before, _BATCH)
    # A cancelled thread's last node may still be running.
    found = [thread.thread_id for thread in page if not claims.is_held(tx.db, thread)]
    for thread_id in () if dry_run else found:
        decisions.erase(tx, thread_id)
        if keep_audit:
            audit.record(tx, thread_id, None, [NewEvent("pruned", None, {})])
        else:
            tx.run("DELETE FROM signoff_events WHERE thread_id = ?", (thread_id,))
    return found, page[-1].thread_id if page else None


def prune(db: Database, before: float, *, keep_audit: bool = True, dry_run: bool = False) -> Iterator[list[str]]:
    """Remove those threads, a short transaction at a time, yielding the ids of each batch."""
    after: str | None = ""
    while after is not None:
        found, after = (db.read if dry_run else db.write)(_batch, before, after, keep_audit, dry_run)
        if found:
            yield found
