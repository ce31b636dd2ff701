"""`SqliteSaver` under the name that async programs import."""

from typing import Any

from signoff.checkpoint.sqlite import SqliteSaver
from signoff.storage.db.handle import AsyncSetup

__all__ = ["AsyncSqliteSaver"]


class AsyncSqliteSaver(AsyncSetup, SqliteSaver):  # type: ignore[misc]
    """The same store, with a `setup()` to await. It also takes an `aiosqlite` connection."""

    def __init__(self, conn: Any) -> None:
        super().__init__(conn)
