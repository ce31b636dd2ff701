"""A store that lasts as long as the process."""

from collections.abc import Mapping
from typing import Any

from signoff.checkpoint.memory import WithoutSetup
from signoff.storage.db.sqlite import SqliteDatabase
from signoff.store.base import BaseStore

__all__ = ["InMemoryStore"]


class InMemoryStore(WithoutSetup, BaseStore):
    def __init__(self, *, index: Mapping[str, Any] | None = None) -> None:
        super().__init__(SqliteDatabase(), index)
