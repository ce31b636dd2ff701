"""Threads that last as long as the process."""

from signoff.checkpoint.base import BaseCheckpointSaver
from signoff.storage.db.sqlite import SqliteDatabase

__all__ = ["InMemorySaver", "MemorySaver"]


class InMemorySaver(BaseCheckpointSaver):
    """The SQLite store on a database in memory, so that tests run the code that production runs."""

    def __init__(self) -> None:
        super().__init__(SqliteDatabase())


MemorySaver = InMemorySaver
