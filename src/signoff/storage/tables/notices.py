"""The outbox: taking unsent events from the audit trail, and the notices that wait for each destination."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from signoff.model.people import Policy
from signoff.model.questions import Event, StoredQuestion
from signoff.storage.db import schema
from signoff.storage.db.database import Row, Tx
from signoff.storage.encoding import codec
from signoff.storage.tables import audit, questions

_SINCE = "notices_since"
_PAUSED = "notices_paused:"
_KEY = "destination = ? AND id = ? AND attempts = ?"
# Steps from one destination to the next in the index, so a long backlog makes a poll no dearer.
_NEXT_DUE = """
WITH RECURSIVE seen (name) AS (
    SELECT min(destination) FROM signoff_notices
    UNION ALL
    SELECT (SELECT min(destination) FROM signoff_notices WHERE destination > name) FROM seen WHERE name IS NOT NULL
)
SELECT name, (SELECT min(due_at) FROM signoff_notices WHERE destination = name) FROM seen WHERE name IS NOT NULL"""


class Notice(NamedTuple):
    destination: str
    due_at: float
    id: str
    attempts: int
    body: bytes
    thread_id: str | None = None

    @property
    def key(self) -> Row:
        """Finds it for as long as nobody else has leased it."""
        return self.destination, self.id, self.attempts


def _unless_locked(tx: Tx) -> str:
    return tx.db.for_update and f"{tx.db.for_update} SKIP LOCKED"


def since(tx: Tx, proposed: float) -> float:
    """When notifications were first set up on this database, which is `proposed` if they never were."""
    tx.run("INSERT INTO signoff_meta VALUES (?, ?) ON CONFLICT DO NOTHING", (_SINCE, repr(proposed)))
    return float(schema.get_meta(tx, _SINCE) or proposed)


def any_unsent(tx: Tx) -> bool:
    return bool(tx.rows("SELECT n FROM signoff_events WHERE unsent IS NOT NULL ORDER BY n LIMIT 1"))


def take_unsent(tx: Tx, limit: int) -> list[Row]:
    """The oldest unsent events as rows of `audit.COLUMNS`. Once this transaction commits, nobody gets them again."""
    sql = f"SELECT {audit.COLUMNS} FROM signoff_events WHERE unsent IS NOT NULL ORDER BY n LIMIT ?"
    rows = tx.rows(sql + _unless_locked(tx), (limit,))
    tx.many("UPDATE signoff_events SET unsent = NULL WHERE n = ?", [row[:1] for row in rows])
    return rows


def question_of(tx: Tx, event: Event) -> StoredQuestion | None:
    """The question that an event is about. If its thread was deleted since, what the audit trail has kept of it."""
    if event.question_id is None:
        return None
    if question := questions.find(tx, event.question_id):
        return question
    sql = "SELECT at, detail FROM signoff_events WHERE thread_id = ? AND question_id = ? AND kind = 'asked'"
    for at, detail in tx.rows(sql, (event.thread_id, event.question_id)):
        asked = codec.unpack(detail)
        return StoredQuestion(
            id=event.question_id,
            thread_id=event.thread_id,
            graph=asked["graph"],
            round=0,
            key=asked.get("key", ""),
            status="cancelled",
            asked_at=at,
            kind=asked["kind"],
            path=[asked["node"]],
            ns="",
            checkpoint=0,
            value=asked["value"],
            policy=Policy(**asked.get("policy", {})),
        )
    return None


def add(tx: Tx, notices: Sequence[Notice]) -> None:
    tx.many("INSERT INTO signoff_notices VALUES (?, ?, ?, ?, ?, ?)", notices)


def next_due(tx: Tx) -> dict[str, float]:
    """For each destination that has notices waiting, when the first is due."""
    return dict(tx.rows(_NEXT_DUE))


def lease(tx: Tx, destination: str, seconds: float) -> Notice | None:
    """Take a destination's first due notice. Unless it is removed or postponed, it is due again after `seconds`."""
    sql = (
        "SELECT destination, due_at, id, attempts, body, thread_id FROM signoff_notices"
        " WHERE destination = ? AND due_at <= ? ORDER BY due_at, id LIMIT 1"
    )
    now = tx.db.now()
    for notice in map(Notice._make, tx.rows(sql + _unless_locked(tx), (destination, now))):
        leased = notice._replace(due_at=now + seconds, attempts=notice.attempts + 1)
        sql = f"UPDATE signoff_notices SET due_at = ?, attempts = ? WHERE {_KEY}"
        tx.run(sql, (leased.due_at, leased.attempts, *notice.key))
        return leased
    return None


def pause(tx: Tx, destination: str, seconds: float) -> None:
    """Tell every worker to leave a destination alone."""
    schema.set_meta(tx, _PAUSED + destination, repr(tx.db.now() + seconds))


def paused_until(tx: Tx, destination: str) -> float:
    return float(schema.get_meta(tx, _PAUSED + destination) or 0)


def remove(tx: Tx, leased: Notice) -> None:
    """Like `postpone`, this changes nothing if the lease has passed to another worker."""
    tx.run(f"DELETE FROM signoff_notices WHERE {_KEY}", leased.key)


def postpone(tx: Tx, leased: Notice, seconds: float) -> None:
    tx.run(f"UPDATE signoff_notices SET due_at = ? WHERE {_KEY}", (tx.db.now() + seconds, *leased.key))


def delete_on(tx: Tx, thread_id: str) -> None:
    tx.run("DELETE FROM signoff_notices WHERE thread_id = ?", (thread_id,))
    # Those of schema 4 name their thread only in the body.
    for destination, id, body in tx.rows("SELECT destination, id, body FROM signoff_notices WHERE thread_id IS NULL"):
        if json.loads(body)["data"]["thread_id"] == thread_id:
            tx.run("DELETE FROM signoff_notices WHERE destination = ? AND id = ?", (destination, id))
