"""A read-only connection to a database that need not be signoff's, and gets none of its tables."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

from signoff.errors import StorageError, missing_extra
from signoff.storage.db.database import Database, Row, Tx

Rows = Callable[[str, Sequence[Any]], list[Row]]
"""Runs a statement that has `?` for its parameters."""

_SIGNS = {"writes", "checkpoint_writes", "store_migrations"}
_NAMES = ", ".join(map(repr, [*sorted(_SIGNS), "checkpoints", "store", "store_vectors", "signoff_imported_threads"]))
_IN_SQLITE = f"SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.name IN ({_NAMES})"
_IN_POSTGRES = f"SELECT t, attname::text FROM unnest(ARRAY[{_NAMES}]) t JOIN pg_attribute ON attrelid = to_regclass(t)"


class Source(NamedTuple):
    rows: Rows
    postgres: bool
    tables: Mapping[str, set[str]]
    """The columns of those tables that matter here and exist."""

    def columns(self, table: str) -> set[str]:
        return self.tables.get(table, set())


def _surveyed(rows: Rows, postgres: bool) -> Source:
    tables: dict[str, set[str]] = {}
    for table, column in rows(_IN_POSTGRES if postgres else _IN_SQLITE, ()):
        tables.setdefault(table, set()).add(column)
    return Source(rows, postgres, tables)


def _is_postgres(db: Database) -> bool:
    return db.ddl["postgres"] != "--"


def survey(tx: Tx) -> Mapping[str, set[str]]:
    """What `Database.langgraph` holds."""
    tables = _surveyed(tx.rows, _is_postgres(tx.db)).tables
    return tables if _SIGNS & tables.keys() else {}


def through(db: Database, *, afresh: bool = False) -> Source:
    """It has the tables that `db` had when it was opened, unless they are looked for `afresh`."""

    def rows(sql: str, params: Sequence[Any]) -> list[Row]:
        return db.read(lambda tx: tx.rows(sql, params))

    return _surveyed(rows, _is_postgres(db)) if afresh else Source(rows, _is_postgres(db), db.langgraph)


def within(tx: Tx) -> Source:
    return _surveyed(tx.rows, _is_postgres(tx.db))


@contextmanager
def open_source(location: str) -> Iterator[Source]:
    """Open a SQLite file's path or a `postgresql://` URL."""
    import sqlite3
    from pathlib import Path

    driver: Any = sqlite3
    if postgres := location.startswith(("postgresql://", "postgres://")):
        try:
            import psycopg as driver
        except ImportError as error:
            raise missing_extra("postgres", error) from error

    def rows(sql: str, params: Sequence[Any]) -> list[Row]:
        return list(connection.execute(sql.replace("?", "%s") if postgres else sql, params))

    try:
        if postgres:
            connection = driver.connect(location, autocommit=True, prepare_threshold=None, client_encoding="UTF8")
        else:
            file = Path(location.removeprefix("sqlite:///")).expanduser().resolve()
            connection = driver.connect(f"{file.as_uri()}?mode=ro", uri=True, timeout=30)
        with closing(connection):
            yield _surveyed(rows, postgres)
    except driver.Error as error:
        raise StorageError(
            f"Cannot read the database{'' if postgres else f' {location}'}: {str(error).strip()}. It is as it was. "
            "Check its name, and run the same command again."
        ) from None
