"""What every saver is."""

import os
from collections.abc import AsyncIterator, Iterator, Mapping
from datetime import UTC, datetime
from itertools import islice
from typing import Any, Literal, NoReturn, TypedDict

from signoff.checkpoint import tuples
from signoff.checkpoint.tuples import CheckpointTuple
from signoff.storage.db.database import Database
from signoff.storage.db.handle import Handle, async_twin, each_off_loop
from signoff.storage.db.schema import left_as_it_is as left_as_it_is
from signoff.storage.langgraph import ledger
from signoff.storage.upkeep import deleting

__all__ = [
    "BaseCheckpointSaver",
    "Checkpoint",
    "CheckpointMetadata",
    "CheckpointTuple",
    "PendingWrite",
    "empty_checkpoint",
]

Config = Mapping[str, Any]
PendingWrite = tuple[str, str, Any]
"""For annotations: a task's id, a key of the state, and what the task wrote to it."""


class Checkpoint(TypedDict):
    """For annotations: what a saver's `get` returns, and a `CheckpointTuple`'s `checkpoint`."""

    id: str
    ts: str
    channel_values: dict[str, Any]


def empty_checkpoint() -> Checkpoint:
    """A checkpoint with a new id and no state. It belongs to no thread."""
    from uuid import uuid4

    return Checkpoint(id=str(uuid4()), ts=datetime.now(UTC).isoformat(), channel_values={})


class CheckpointMetadata(TypedDict, total=False):
    """For annotations: the keys that every checkpoint's metadata has."""

    source: Literal["input", "loop", "update", "fork"]
    step: int
    parents: dict[str, str]


class BaseCheckpointSaver(Handle):
    """The type of signoff's savers. Each serves both `invoke` and `ainvoke`. It is not for subclassing."""

    def __class_getitem__(cls, _: object) -> type:
        return cls

    def list(
        self,
        config: Config | None,
        *,
        filter: Config | None = None,
        before: Config | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        """A thread's stored checkpoints, newest first; with no config, those of every thread."""
        edge = before and before["configurable"].get("checkpoint_id")
        return islice(tuples.listed(self._db, (config or {}).get("configurable", {}), filter or {}, edge), limit)

    def alist(self, config: Config | None, **options: Any) -> AsyncIterator[CheckpointTuple]:
        return each_off_loop(self._db, lambda: self.list(config, **options))

    def get_tuple(self, config: Config) -> CheckpointTuple | None:
        if config.get("configurable", {}).get("thread_id") is None:
            raise ValueError('Name the thread, as in {"configurable": {"thread_id": "order-1"}}.')
        return next(self.list(config), None)

    def get(self, config: Config) -> dict[str, Any] | None:
        return found.checkpoint if (found := self.get_tuple(config)) else None

    def get_next_version(self, current: int | None, channel: None = None) -> int:
        """Part of LangGraph's saver interface, which code written for it refers to. The engine has no use for it."""
        return (current or 0) + 1

    def put(self, *_: Any, **__: Any) -> NoReturn:
        """Refused: a checkpoint that no graph made could stand past an approval."""
        raise NotImplementedError(
            "signoff's savers are written only by their graphs. Nothing was stored. "
            "Use graph.update_state(config, values) to make a thread or to change its state."
        )

    aput = put_writes = aput_writes = put

    def delete_thread(self, thread_id: Any) -> None:
        """Remove a thread's state and questions. Its audit trail stays. Raises `ThreadBusy` while it runs."""
        deleting.delete_thread(self._db, str(thread_id))

    aget, aget_tuple, adelete_thread = async_twin(get), async_twin(get_tuple), async_twin(delete_thread)


def database_of(saver: BaseCheckpointSaver) -> Database:
    return saver._db


def count_not_taken_over(saver: BaseCheckpointSaver) -> int:
    """How many threads only LangGraph's tables have."""
    return ledger.count_waiting(saver._db)


def is_postgres(location: str) -> bool:
    return location.startswith(("postgresql://", "postgres://"))


def open_saver(location: str | os.PathLike[str], *, create: bool = True) -> BaseCheckpointSaver:
    """Open a `postgresql://` URL, a `sqlite:///` URL or a SQLite file's path. Without `create` it must be in use."""
    location = os.fspath(location)
    if is_postgres(location):
        from signoff.storage.db.postgres import PostgresDatabase

        return BaseCheckpointSaver(PostgresDatabase(location, create=create))
    from signoff.storage.db.sqlite import SqliteDatabase

    path = location.removeprefix("sqlite:///")
    if "://" in path:
        raise ValueError(
            f"Cannot open a {path.partition('://')[0]}:// URL. Give a file's path, sqlite:///PATH or postgresql://..."
        )
    return BaseCheckpointSaver(SqliteDatabase(path, create=create))
