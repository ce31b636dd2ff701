"""Threads in PostgreSQL."""

from typing import Any

from signoff.checkpoint.base import BaseCheckpointSaver
from signoff.storage.db.postgres import PostgresDatabase

__all__ = ["PostgresSaver"]


class PostgresSaver(BaseCheckpointSaver):
    """Takes a URL, a psycopg connection or a pool. A paused thread holds no connection."""

    def __init__(self, conn: Any) -> None:
        super().__init__(PostgresDatabase(conn))
        self.conn = conn
