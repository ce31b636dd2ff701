"""A read-only connection to a database that need not be signoff's, and gets none of its tables."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from signoff.checkpoint.base import is_postgres
from signoff.errors import StorageError, missing_extra
from signoff.storage.db.database import Database, Row, Tx


class Source(NamedTuple):
    rows: Callable[[str, Sequence[Any]], list[Row]]
    """Runs a statement that has `?` for its parameters."""
    postgres: bool

    def columns(self, table: str) -> set[str]:
        """Empty if there is no such table."""
        in_postgres = "SELECT attname::text FROM pg_attribute WHERE attrelid = to_regclass(?)"
        sql = in_postgres if self.postgres else "SELECT name FROM pragma_table_info(?)"
        return {name for (name,) in self.rows(sql, (table,))}


def through(db: Database) -> Source:
    return Source(lambda sql, params: db.read(lambda tx: tx.rows(sql, params)), is_postgres(db.location))


def within(tx: Tx) -> Source:
    return Source(tx.rows, is_postgres(tx.db.location))


@contextmanager
def open_source(location: str) -> Iterator[Source]:
    """Open a SQLite file's path or a `postgresql://` URL."""
    driver: Any = sqlite3
    if postgres := is_postgres(location):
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
            yield Source(rows, postgres)
    except driver.Error as error:
        raise StorageError(
            f"Cannot read the database{'' if postgres else f' {location}'}: {str(error).strip()}. It is as it was. "
            "Check its name, and run the same command again."
        ) from None
