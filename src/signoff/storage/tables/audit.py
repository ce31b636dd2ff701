"""The audit trail's table."""

from collections.abc import Iterable
from typing import Any

from signoff.model.questions import Event, NewEvent
from signoff.model.text import moment
from signoff.storage.db.database import Row, Tx
from signoff.storage.encoding import codec

_OPENING = ("asked", "reopened", "reminded", "escalated")
_CLOSING = ("approved", "rejected", "answered", "expired", "cancelled", "superseded")
NOTIFIABLE = frozenset([*_OPENING, *_CLOSING, "failed"])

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


def page(tx: Tx, thread_id: str | None, after: int, limit: int) -> list[Row]:
    """Rows of one thread or of all, in the order written, from the one after number `after`."""
    where, params = ("", ()) if thread_id is None else ("thread_id = ? AND", (thread_id,))
    sql = f"SELECT {COLUMNS} FROM signoff_events WHERE {where} n > ? ORDER BY n LIMIT ?"
    return tx.rows(sql, (*params, after, limit))
