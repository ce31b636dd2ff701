"""A store in PostgreSQL, which may be the saver's database."""

from collections.abc import Mapping
from typing import Any

from signoff.storage.db.handle import AsyncSetup
from signoff.storage.db.postgres import PostgresDatabase
from signoff.store.base import BaseStore

__all__ = ["AsyncPostgresStore", "PostgresStore"]


class PostgresStore(BaseStore):
    """Takes a URL, a psycopg connection or a pool."""

    def __init__(self, conn: Any, *, index: Mapping[str, Any] | None = None) -> None:
        super().__init__(PostgresDatabase(conn), index)


class AsyncPostgresStore(AsyncSetup, PostgresStore):  # type: ignore[misc]
    """The same store, with a `setup()` to await."""
