"""Removing threads that ended long ago."""

from collections.abc import Iterator

from signoff.checkpoint import audit, desk
from signoff.checkpoint.database import Database, Tx

_ENDED = "status IN ('done', 'cancelled') AND holder IS NULL AND due_at IS NULL AND updated_at < ?"
_BATCH = 200


def count(db: Database, before: float) -> int:
    """How many threads had finished or been cancelled before a time."""
    return int(db.read(lambda tx: tx.rows(f"SELECT count(*) FROM signoff_threads WHERE {_ENDED}", (before,)))[0][0])


def _batch(tx: Tx, before: float, after: str, keep_audit: bool, dry_run: bool) -> list[str]:
    sql = f"SELECT thread_id FROM signoff_threads WHERE thread_id > ? AND {_ENDED} ORDER BY thread_id LIMIT ?"
    found = [
        thread_id for (thread_id,) in tx.rows(sql + ("" if dry_run else tx.db.for_update), (after, before, _BATCH))
    ]
    for thread_id in () if dry_run else found:
        desk.erase(tx, thread_id)
        if keep_audit:
            audit.record(tx, thread_id, None, [("pruned", None, {})])
        else:
            tx.run("DELETE FROM signoff_events WHERE thread_id = ?", (thread_id,))
    return found


def prune(db: Database, before: float, *, keep_audit: bool = True, dry_run: bool = False) -> Iterator[list[str]]:
    """Remove those threads, a short transaction at a time, yielding the ids of each batch."""
    after = ""
    while found := (db.read if dry_run else db.write)(_batch, before, after, keep_audit, dry_run):
        yield found
        after = found[-1]
