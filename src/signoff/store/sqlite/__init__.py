"""A store in a SQLite file, which may be the saver's."""

from collections.abc import Mapping
from typing import Any

from signoff.storage.db.handle import AsyncSetup
from signoff.storage.db.sqlite import SqliteDatabase, file_of
from signoff.store.base import BaseStore

__all__ = ["AsyncSqliteStore", "SqliteStore"]


class SqliteStore(BaseStore):
    """Takes a connection or a path."""

    def __init__(self, conn: Any, *, index: Mapping[str, Any] | None = None) -> None:
        super().__init__(SqliteDatabase(file_of(conn)), index)


class AsyncSqliteStore(AsyncSetup, SqliteStore):  # type: ignore[misc]
    """The same store, with a `setup()` to await."""
