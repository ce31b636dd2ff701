"""Threads in a SQLite file."""

import os
import sqlite3

from signoff.checkpoint.base import BaseCheckpointSaver
from signoff.storage.db.sqlite import SqliteDatabase, file_of

__all__ = ["SqliteSaver"]


class SqliteSaver(BaseCheckpointSaver):
    """Keeps threads in the file of a connection, or at a path. Any number of threads and processes may share it."""

    def __init__(self, conn: sqlite3.Connection | str | os.PathLike[str]) -> None:
        super().__init__(SqliteDatabase(file_of(conn)))
        self.conn = conn
