"""Moving everything from a SQLite file to PostgreSQL."""

from collections.abc import Iterator
from hashlib import sha256

from signoff.errors import StorageError
from signoff.storage.commit import claims
from signoff.storage.db import schema
from signoff.storage.db.database import Database, Row, Tx
from signoff.storage.db.sqlite import SqliteDatabase
from signoff.storage.tables import threads

_MARK = "copying"
_PAGE = 500


class _Table:
    def __init__(self, tx: Tx, name: str) -> None:
        info = tx.rows(f"PRAGMA table_info({name})")
        self.name, self.columns = name, [column[1] for column in info]
        self.key = [column[1] for column in sorted(info, key=lambda column: column[5]) if column[5]]
        self.total: int = tx.rows(f"SELECT count(*) FROM {name}")[0][0]

    def page(self, tx: Tx, after: Row | None) -> list[Row]:
        key, last = ", ".join(self.key), [after[self.columns.index(name)] for name in self.key] if after else []
        where = f"WHERE ({key}) > ({', '.join('?' * len(last))})" if last else ""
        return tx.rows(f"SELECT {', '.join(self.columns)} FROM {self.name} {where} ORDER BY {key} LIMIT {_PAGE}", last)

    def insert(self, tx: Tx, rows: list[Row]) -> None:
        values = ", ".join([f"({', '.join('?' * len(self.columns))})"] * len(rows))
        sql = f"INSERT INTO {self.name} ({', '.join(self.columns)}) VALUES {values} ON CONFLICT DO NOTHING"
        tx.run(sql, [value for row in rows for value in row])


def _tables(tx: Tx) -> list[_Table]:
    names = [
        name for (name,) in tx.rows("SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB 'signoff_*'")
    ]
    # Threads go last, so that no worker finds one whose rows have yet to arrive.
    return [_Table(tx, name) for name in sorted(names, key=lambda name: (name == "signoff_threads", name))]


def _digest(tx: Tx, tables: list[_Table]) -> str:
    """Differs once the source has been used: every run, decision and edit raises one of these figures."""
    marks = tx.rows("SELECT sum(fence), sum(stamp), sum(batch), min(nonce) FROM signoff_threads")
    items = tx.rows("SELECT max(updated_at) FROM signoff_items")
    return sha256(repr([[table.total for table in tables], marks, items]).encode()).hexdigest()


def _only_copies(tx: Tx, source: Database) -> bool:
    """Whether no thread here has been started or taken further than the source has it."""
    after = ""
    while page := threads.page(tx, after, _PAGE):
        for thread in page:
            original = source.read(threads.find, thread.thread_id)
            if (
                not original
                or original.nonce != thread.nonce
                or original.fence < thread.fence
                or original.stamp < thread.stamp
            ):
                return False
        after = page[-1].thread_id
    return True


def _begin(tx: Tx, tables: list[_Table], origin: Database, digest: str) -> bool:
    """Get the target ready. False if it already has this copy, whole."""
    tx.db.lock_schema(tx)
    state, _, mark = (schema.get_meta(tx, _MARK) or "").partition(" ")
    source, ours = origin.location, [table.name for table in tables if table.name != "signoff_meta"]
    if (state, mark) == ("done", f"{digest} {source}"):
        return False
    if state == "begun" and mark.partition(" ")[2] == source and _only_copies(tx, origin):
        # If the source was used after the break, what arrived before it is out of date.
        for name in () if mark.startswith(digest) else ours:
            tx.run(f"DELETE FROM {name}")
    elif any(tx.rows(f"SELECT 1 FROM {name} LIMIT 1") for name in ours):
        raise StorageError(
            f"The database {tx.db.location} already holds signoff's data, and it is not a copy of {source} as that "
            "now stands. Nothing was changed. Copy into an empty database."
        )
    schema.set_meta(tx, _MARK, f"begun {digest} {source}")
    return True


def _finish(tx: Tx, tables: list[_Table], source: str, digest: str) -> None:
    for table in tables:
        if len(table.key) == 1:  # A counter, if the key has one, goes on from the rows that were brought.
            ((counter,),) = tx.rows("SELECT pg_get_serial_sequence(?, ?)", (table.name, table.key[0]))
            if counter is not None:
                tx.run(f"SELECT setval(?, max({table.key[0]})) FROM {table.name}", (counter,))
        tx.run(f"ANALYZE {table.name}")
    schema.set_meta(tx, _MARK, f"done {digest} {source}")


def _in_use(source: Database, how: str) -> StorageError:
    return StorageError(
        f"{source.location} {how}, so a copy of it would be out of date. It is unchanged. "
        "Stop whatever uses it and run the copy again."
    )


def copy(source: Database, target: Database) -> Iterator[tuple[str, int, int]]:
    """Copy every table, yielding its name, rows done and rows in all as it goes. After a break, run it again.

    Nothing may use either database meanwhile. The source is only read.
    """
    if not isinstance(source, SqliteDatabase) or isinstance(target, SqliteDatabase):
        raise StorageError("A copy goes from a SQLite file to PostgreSQL. Nothing was changed.")
    if any(claims.is_held(source, thread) for thread in source.read(threads.claimed)):
        raise _in_use(source, "has a run under way")
    tables = source.read(_tables)
    digest = source.read(_digest, tables)
    if not target.write(_begin, tables, source, digest):
        yield from ((table.name, table.total, table.total) for table in tables)
        return
    for table in tables:
        done, last = 0, None
        yield table.name, done, table.total
        while rows := source.read(table.page, last):
            target.write(table.insert, rows)
            done, last = done + len(rows), rows[-1]
            yield table.name, done, table.total
    if source.read(_digest, source.read(_tables)) != digest:
        raise _in_use(source, "changed while it was being copied")
    target.write(_finish, tables, source.location, digest)
