"""The audit trail's table."""

import time
from collections.abc import Iterable
from typing import Any

from signoff.model.questions import Event, NewEvent
from signoff.model.text import moment
from signoff.storage.db.database import Row, Tx
from signoff.storage.encoding import codec

_OPENING = ("asked", "reopened", "reminded", "escalated")
_CLOSING = ("approved", "rejected", "answered", "expired", "cancelled", "superseded")
NOTIFIABLE = frozenset([*_OPENING, *_CLOSING, "failed"])

_WAIT_SECONDS = 1.0
_STALL_SECONDS = 60.0
"""Longer than the server lets a writer stay idle."""

COLUMNS = "n, thread_id, question_id, kind, actor, at, detail"
_INSERT = (
    "INSERT INTO signoff_events (thread_id, question_id, kind, actor, at, detail, unsent) VALUES (?, ?, ?, ?, ?, ?, ?)"
)


def event_rows(thread_id: str, question_id: str | None, events: Iterable[NewEvent], now: float) -> list[Row]:
    rows = []
    for kind, actor, detail in events:
        detail = {name: codec.masked(value) if type(value) is bytes else value for name, value in detail.items()}
        rows.append((thread_id, question_id, kind, actor, now, codec.pack(detail), 1 if kind in NOTIFIABLE else None))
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


def page(tx: Tx, thread_id: str | None, after: int, limit: int) -> list[Row]:
    """Rows of one thread or of all, in order, from the one after number `after`. No later page goes back before it."""
    # A thread's own events are written under its lock, and so in order.
    where, param = ("n <= ?", _settled(tx)) if thread_id is None else ("thread_id = ?", thread_id)
    return tx.rows(
        f"SELECT {COLUMNS} FROM signoff_events WHERE {where} AND n > ? ORDER BY n LIMIT ?", (param, after, limit)
    )
