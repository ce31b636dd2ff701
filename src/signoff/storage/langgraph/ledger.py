"""Which of LangGraph's threads have been taken over, and what LangGraph has done with them since."""

from collections.abc import Iterator
from typing import NamedTuple

from signoff.errors import StorageError, TakeoverError
from signoff.model.encoding import codec
from signoff.storage.db.database import Database, Tx
from signoff.storage.langgraph.refusals import diverged
from signoff.storage.langgraph.source import Source, survey, through, within
from signoff.storage.langgraph.tables import Tables

_INSERT = "INSERT INTO signoff_imported_threads VALUES (?, ?, ?) ON CONFLICT"
_IS_OURS = "EXISTS (SELECT 1 FROM signoff_threads WHERE thread_id = t.id)"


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


def _taken(target: Source) -> str:
    """An older release's schema, opened only to be read, lacks the table."""
    sql = "(SELECT version FROM signoff_imported_threads WHERE thread_id = t.id)"
    return sql if target.columns("signoff_imported_threads") else "NULL"


def standing(target: Source, thread_id: str, version_sql: str = "NULL") -> Standing:
    """One statement. `version_sql` is for LangGraph's tables in the same database."""
    sql = f"SELECT {version_sql}, {_taken(target)}, {_IS_OURS} FROM (SELECT CAST(? AS TEXT) AS id) t"
    return Standing._make(target.rows(sql, (thread_id,))[0])


def _standing_in(db: Database, thread_id: str) -> Standing:
    if not (db.langgraph and (tables := Tables(through(db))).exist):
        return Standing(None, None, False)
    try:
        return standing(tables.source, thread_id, tables.version_sql)
    except StorageError:
        db.langgraph = db.read(survey)  # They may have been dropped, now that nobody needs them.
        if db.langgraph == tables.source.tables:
            raise
        return _standing_in(db, thread_id)


def check(db: Database, thread_id: str) -> Standing:
    """Refuse a thread with which LangGraph has gone on. Without its tables, this makes no query."""
    if (found := _standing_in(db, thread_id)).has_diverged:
        raise diverged(thread_id)
    return found


def refuse_waiting(db: Database, thread_id: str) -> None:
    """For a reader that does not know the thread's graph, and would show it as empty or missing."""
    if check(db, thread_id).is_waiting:
        raise TakeoverError(
            f"Thread {thread_id!r} is still in LangGraph's tables, which do not name its graph. Nothing was "
            "changed. Run `signoff import SOURCE_DB GRAPH`, or start a run on it."
        )


def waiting(db: Database) -> Iterator[str]:
    """The threads that have yet to come over."""
    tables = Tables(through(db, afresh=True))
    return (id for id in (tables.thread_ids() if tables.exist else ()) if _standing_in(db, id).is_waiting)


def count_waiting(db: Database) -> int:
    if not (db.langgraph and Tables(source := through(db, afresh=True)).exist):
        return 0
    sql = "SELECT count(*) FROM (SELECT DISTINCT thread_id AS id FROM checkpoints) t"
    return int(source.rows(f"{sql} WHERE {_taken(source)} IS NULL AND NOT {_IS_OURS}", ())[0][0])


def places(tx: Tx, thread_id: str) -> dict[str, list[str]]:
    rows = tx.rows("SELECT checkpoints FROM signoff_imported_threads WHERE thread_id = ?", (thread_id,))
    return dict(codec.unpack(rows[0][0])) if rows and rows[0][0] else {}


def note_taken(tx: Tx, thread_id: str, version: str, places: dict[str, list[str]]) -> bool:
    """False if somebody else has just taken it."""
    return tx.count(f"{_INSERT} DO NOTHING", (thread_id, version, codec.pack(places))) > 0


def note_deleted(tx: Tx, thread_id: str) -> None:
    """LangGraph's rows stay, but the thread does not come back."""
    if tx.db.langgraph and (tables := Tables(within(tx))).exist and (version := tables.version(thread_id)):
        sql = f"{_INSERT} (thread_id) DO UPDATE SET version = excluded.version, checkpoints = NULL"
        tx.run(sql, (thread_id, version, None))


def erase(tx: Tx, thread_id: str) -> bool:
    """Remove LangGraph's rows too. Says whether there were any."""
    if not (tx.db.langgraph and (tables := Tables(within(tx))).exist):
        return False
    note_deleted(tx, thread_id)
    return sum(tx.count(f"DELETE FROM {name} WHERE thread_id = ?", (thread_id,)) for name in tables.names) > 0


def forget(tx: Tx, thread_id: str) -> None:
    tx.run("DELETE FROM signoff_imported_threads WHERE thread_id = ?", (thread_id,))
