"""The table by which threads are found: what each says, and how its conversation began.

Runs do not write it. Whoever searches first brings it up to date with the threads that have changed.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from signoff.model.encoding import codec
from signoff.model.search import opening_of, said_in, searchable
from signoff.model.secrets import masked_everywhere
from signoff.model.threads import ThreadRow
from signoff.storage.db.database import Database, Tx
from signoff.storage.tables import checkpoints, threads

_PAGE = 200
_IS_CURRENT = (
    "EXISTS (SELECT 1 FROM signoff_thread_search AS entry WHERE entry.thread_id = signoff_threads.thread_id"
    " AND entry.as_of = signoff_threads.updated_at)"
)


def _entries(tx: Tx, listed: Sequence[ThreadRow]) -> list[dict[str, Any]]:
    entries = []
    for thread, read in [(thread, checkpoints.head_later(tx, thread.thread_id)) for thread in listed]:
        blobs = head.blobs if (head := read()) else {}
        state = {key: codec.loads_plain(blob) for key, blob in blobs.items() if key != checkpoints.META}
        state = masked_everywhere(state)
        failure = threads.failure_of(thread) if thread.status == "failed" else None
        why = failure and [failure.error, failure.node, failure.causes]
        entries.append(
            {
                "thread_id": thread.thread_id,
                "nonce": thread.nonce,
                "as_of": None if thread.holder else thread.updated_at,  # A run's steps leave that time as it is.
                "opening": opening_of(state),
                "text": searchable(thread.thread_id, thread.graph, why, said_in(state)),
            }
        )
    return entries


def _put(tx: Tx, entries: Sequence[Mapping[str, Any]]) -> None:
    """The lock on each thread keeps an entry from outliving one that is erased meanwhile."""
    tx.many(
        "INSERT INTO signoff_thread_search SELECT thread_id, :as_of, :opening, :text FROM signoff_threads"
        f" WHERE thread_id = :thread_id AND nonce = :nonce{tx.db.for_update} ON CONFLICT (thread_id)"
        " DO UPDATE SET as_of = excluded.as_of, opening = excluded.opening, text = excluded.text",
        entries,
    )


def catch_up(db: Database) -> None:
    """List every thread that has changed, in short transactions."""
    after, where = "", f"thread_id > ? AND NOT {_IS_CURRENT} ORDER BY thread_id LIMIT {_PAGE}"
    while page := db.read(threads.select, where, after):
        db.write(_put, db.read(_entries, page))
        if len(page) < _PAGE:
            return
        after = page[-1].thread_id


def openings(tx: Tx, listed: Sequence[ThreadRow]) -> dict[str, str | None]:
    """How each conversation began, by thread."""
    sql = "SELECT opening FROM signoff_thread_search WHERE thread_id = ? AND as_of = ?"
    reads = (
        {} if tx.db.is_old else {each.thread_id: tx.later(sql, (each.thread_id, each.updated_at)) for each in listed}
    )
    known = {thread_id: rows[0][0] for thread_id, read in reads.items() if (rows := read())}
    others = _entries(tx, [thread for thread in listed if thread.thread_id not in known])
    return known | {entry["thread_id"]: entry["opening"] for entry in others}


def matching(count: int) -> str:
    """A query for the ids of the threads that match so many patterns."""
    return "SELECT thread_id FROM signoff_thread_search WHERE " + " AND ".join(["text LIKE ? ESCAPE '!'"] * count)
