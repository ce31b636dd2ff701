"""The audit trail's table."""

import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from signoff.model.encoding import codec
from signoff.model.questions import Event, NewEvent
from signoff.model.secrets import MASK, is_secret_name, masked_everywhere
from signoff.model.text import moment
from signoff.storage.db.database import Row, Tx

_OPENING = ("asked", "reopened", "reminded", "escalated")
_CLOSING = ("approved", "rejected", "answered", "expired", "cancelled", "superseded")
FINISHED = "finished"
"""A run that followed a decision has ended. Its row only waits to become a notice, and is no part of the trail."""
NOTIFIABLE = frozenset([*_OPENING, *_CLOSING, "failed", FINISHED])

_WAIT_SECONDS = 1.0
_STALL_SECONDS = 60.0
"""Longer than the server lets a writer stay idle."""

COLUMNS = "n, thread_id, question_id, kind, actor, at, detail"
_INSERT = (
    "INSERT INTO signoff_events (thread_id, question_id, kind, actor, at, detail, unsent) VALUES (?, ?, ?, ?, ?, ?, ?)"
)


def _without_credentials(detail: dict[str, Any]) -> dict[str, Any]:
    """Bytes are encoded values, and stay so."""
    plain = {name: codec.loads_plain(value) if type(value) is bytes else value for name, value in detail.items()}
    if "changes" in plain:  # A change names its part in a path.
        plain["changes"] = [[path, *([MASK] * 2 if is_secret_name(path) else pair)] for path, *pair in plain["changes"]]
    shown = masked_everywhere(plain)
    return {
        name: shown[name]
        if type(value) is not bytes
        else codec.masked(value)
        if shown is plain
        else codec.dumps(shown[name])
        for name, value in detail.items()
    }


def event_rows(thread_id: str, question_id: str | None, events: Iterable[NewEvent], now: float) -> list[Row]:
    rows = []
    for kind, actor, detail in events:
        shown = _without_credentials(detail)
        rows.append((thread_id, question_id, kind, actor, now, codec.pack(shown), 1 if kind in NOTIFIABLE else None))
    return rows


def insert(tx: Tx, rows: list[Row]) -> None:
    tx.many(_INSERT, rows)


def record(tx: Tx, thread_id: str, question_id: str | None, events: Iterable[NewEvent]) -> None:
    insert(tx, event_rows(thread_id, question_id, events, tx.db.now()))


def as_event(row: Row) -> Event:
    """Read a row of `COLUMNS`."""
    _, thread_id, question_id, kind, actor, at, detail = row
    fields: dict[str, Any] = codec.unpack(detail)
    readable = {name: codec.loads_plain(v) if isinstance(v, bytes) else v for name, v in fields.items()}
    return Event(kind, actor, moment(at), question_id, readable, thread_id)


def _settled(tx: Tx) -> int:
    """A number up to which no event can still appear. Transactions do not commit in the order of their numbers."""
    newest: int = tx.rows("SELECT coalesce(max(n), 0) FROM signoff_events")[0][0]
    writers, give_up = tx.db.writers(tx, "signoff_events"), time.monotonic() + _WAIT_SECONDS
    while writers and time.monotonic() < give_up:
        time.sleep(0.005)
        writers &= tx.db.writers(tx, "signoff_events")
    if not writers:
        return newest
    # One has stalled, and may hold any number that is missing among the recent ones.
    older = "SELECT n FROM signoff_events WHERE at < ? ORDER BY n DESC LIMIT 1"
    last: int = (tx.rows(older, (tx.db.now() - _STALL_SECONDS,)) or [(0,)])[0][0]
    for (number,) in tx.rows("SELECT n FROM signoff_events WHERE n > ? AND n <= ? ORDER BY n", (last, newest)):
        last += number == last + 1
    return last


class Filter(NamedTuple):
    """Times are seconds since the epoch, from `since` up to but not including `until`."""

    thread_id: str | None = None
    since: float | None = None
    until: float | None = None
    actor: str | None = None


_TERMS = ("thread_id = ?", "at >= ?", "at < ?", "actor = ?")


def page(tx: Tx, wanted: Filter, after: int, limit: int) -> list[Row]:
    """Rows in order, from the one after number `after`. No row can later appear before the last of them."""
    terms: dict[str, Any] = {term: value for term, value in zip(_TERMS, wanted, strict=True) if value is not None}
    if wanted.thread_id is None:  # A thread's own events are written under its lock, and so in order.
        terms["n <= ?"] = _settled(tx)
    where = " AND ".join([*terms, f"kind <> '{FINISHED}'", "n > ?"])
    return tx.rows(
        f"SELECT {COLUMNS} FROM signoff_events WHERE {where} ORDER BY n LIMIT ?", (*terms.values(), after, limit)
    )


def of_kinds(tx: Tx, thread_id: str, kinds: Sequence[str]) -> list[Event]:
    marks = ", ".join("?" * len(kinds))
    sql = f"SELECT {COLUMNS} FROM signoff_events WHERE thread_id = ? AND kind IN ({marks}) ORDER BY n"
    return list(map(as_event, tx.rows(sql, (thread_id, *kinds))))


def has_any(tx: Tx, thread_id: str) -> bool:
    return bool(tx.rows("SELECT 1 FROM signoff_events WHERE thread_id = ? LIMIT 1", (thread_id,)))


def delete_on(tx: Tx, thread_id: str, leaving: NewEvent | None = None) -> None:
    """Remove a thread's trail. What it is `leaving` is written first, so that no event's number is used again."""
    last = tx.rows("SELECT coalesce(max(n), 0) FROM signoff_events WHERE thread_id = ?", (thread_id,))[0][0]
    record(tx, thread_id, None, [leaving] if leaving else [])
    also = "" if leaving else " AND kind <> 'erased'"
    tx.run(f"DELETE FROM signoff_events WHERE thread_id = ? AND n <= ?{also}", (thread_id, last))


def finish_erasing(tx: Tx, thread_ids: Sequence[str]) -> None:
    sql = "UPDATE signoff_events SET kind = 'erased' WHERE thread_id = ? AND kind = 'erasing'"
    tx.many(sql, [(thread_id,) for thread_id in thread_ids])


def of_gone_threads(tx: Tx, before: float, after: str, limit: int) -> list[str]:
    """The threads that are no more, and on which nothing but their removal has happened since a time."""
    rows = tx.rows(
        "SELECT thread_id FROM signoff_events e WHERE thread_id > ? AND kind <> 'erased'"
        " AND NOT EXISTS (SELECT 1 FROM signoff_threads t WHERE t.thread_id = e.thread_id) GROUP BY thread_id"
        " HAVING max(CASE WHEN kind = 'pruned' THEN 0 ELSE at END) < ? ORDER BY thread_id LIMIT ?",
        (after, before, limit),
    )
    return [thread_id for (thread_id,) in rows]
