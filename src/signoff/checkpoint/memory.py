"""Threads that last as long as the process."""

from typing import Any

from signoff.checkpoint.base import BaseCheckpointSaver
from signoff.storage.db.sqlite import SqliteDatabase

__all__ = ["InMemorySaver", "MemorySaver"]


class WithoutSetup:
    """Programs tell a database from memory by `hasattr(it, "setup")`, and await the method if it is there."""

    @property
    def setup(self) -> Any:
        raise AttributeError(f"{type(self).__name__} has no setup(), and needs none. Leave the call out.")


class InMemorySaver(WithoutSetup, BaseCheckpointSaver):
    """The SQLite store on a database in memory, so that tests run the code that production runs."""

    def __init__(self) -> None:
        super().__init__(SqliteDatabase())


MemorySaver = InMemorySaver
