"""Our record of the threads that have been taken over, and the transaction that takes one."""

import os
from typing import NamedTuple

from signoff.integrations.langgraph_tables.source import Source
from signoff.integrations.langgraph_tables.threads import Converted
from signoff.model.questions import NewEvent
from signoff.storage.commit import batch
from signoff.storage.db.database import Tx
from signoff.storage.encoding import codec
from signoff.storage.tables import audit, questions

_INSERT = "INSERT INTO signoff_imported_threads VALUES (?, ?, ?) ON CONFLICT"


class Standing(NamedTuple):
    """A thread in both sets of tables."""

    theirs: str | None
    """The version of LangGraph's rows, if it has any."""
    taken: str | None
    """Their version when the thread was taken over, or deleted."""
    is_ours: bool

    @property
    def is_waiting(self) -> bool:
        return self.theirs is not None and self.taken is None and not self.is_ours

    @property
    def has_diverged(self) -> bool:
        return None not in (self.theirs, self.taken) and self.theirs != self.taken


def standing(target: Source, thread_id: str, version_sql: str = "NULL") -> Standing:
    """One statement. `version_sql` is for LangGraph's tables in the same database."""
    sql = (
        f"SELECT {version_sql}, (SELECT version FROM signoff_imported_threads WHERE thread_id = t.id),"
        " EXISTS (SELECT 1 FROM signoff_threads WHERE thread_id = t.id) FROM (SELECT CAST(? AS TEXT) AS id) t"
    )
    return Standing._make(target.rows(sql, (thread_id,))[0])


def count_waiting(tx: Tx) -> int:
    sql = (
        "SELECT count(*) FROM (SELECT DISTINCT thread_id FROM checkpoints) t"
        " WHERE NOT EXISTS (SELECT 1 FROM signoff_imported_threads WHERE thread_id = t.thread_id)"
        " AND NOT EXISTS (SELECT 1 FROM signoff_threads WHERE thread_id = t.thread_id)"
    )
    return int(tx.rows(sql)[0][0])


def places(tx: Tx, thread_id: str) -> dict[str, list[str]]:
    rows = tx.rows("SELECT checkpoints FROM signoff_imported_threads WHERE thread_id = ?", (thread_id,))
    return dict(codec.unpack(rows[0][0])) if rows and rows[0][0] else {}


def note_deleted(tx: Tx, thread_id: str, version: str) -> None:
    sql = f"{_INSERT} (thread_id) DO UPDATE SET version = excluded.version, checkpoints = NULL"
    tx.run(sql, (thread_id, version, None))


def forget(tx: Tx, thread_id: str) -> None:
    tx.run("DELETE FROM signoff_imported_threads WHERE thread_id = ?", (thread_id,))


def store(tx: Tx, converted: Converted, version: str) -> bool:
    """Write a thread, unless somebody else just has. Nobody is notified of questions that were asked long ago."""
    thread, rows, places = converted
    if not tx.count(f"{_INSERT} DO NOTHING", (thread.thread_id, version, codec.pack(places))):
        return False
    rows.events = audit.event_rows(thread.thread_id, None, [NewEvent("imported", None, {})], tx.db.now())
    used = set()
    for question in reversed(rows.new):
        # A thread that was copied in LangGraph's tables has the ids of its original.
        if question.id in used or questions.find(tx, question.id):
            question.id = os.urandom(16).hex()
        used.add(question.id)
        if question.status == "pending":
            (row,) = audit.event_rows(
                thread.thread_id, question.id, [questions.asked_event(question)], question.asked_at
            )
            rows.events.insert(0, (*row[:-1], None))
    batch.write(tx, thread, "", rows)
    return True
