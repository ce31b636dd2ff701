"""What every saver is."""

import os
from typing import Any

from signoff.checkpoint import desk
from signoff.checkpoint.database import Database
from signoff.checkpoint.handle import Handle, off_loop

__all__ = ["BaseCheckpointSaver"]


class BaseCheckpointSaver(Handle):
    """The type of signoff's savers. Each serves both `invoke` and `ainvoke`. It is not for subclassing."""

    def __class_getitem__(cls, _: object) -> type:
        return cls

    def get_next_version(self, current: int | None, channel: None = None) -> int:
        """The version after `current`, for code that numbers versions through LangGraph's saver API."""
        return (current or 0) + 1

    def delete_thread(self, thread_id: Any) -> None:
        """Remove a thread's state and questions. Its audit trail stays. Raises `ThreadBusy` while it runs."""
        desk.delete_thread(self._db, str(thread_id))

    async def adelete_thread(self, thread_id: Any) -> None:
        await off_loop(self._db, self.delete_thread, thread_id)


def database_of(saver: BaseCheckpointSaver) -> Database:
    return saver._db


def is_postgres(location: str) -> bool:
    return location.startswith(("postgresql://", "postgres://"))


def open_saver(location: str | os.PathLike[str]) -> BaseCheckpointSaver:
    """Open a `postgresql://` URL, a `sqlite:///` URL or a SQLite file's path."""
    location = os.fspath(location)
    if is_postgres(location):
        from signoff.checkpoint.postgres import PostgresSaver

        return PostgresSaver(location)
    from signoff.checkpoint.sqlite import SqliteSaver

    path = location.removeprefix("sqlite:///")
    if "://" in path:
        raise ValueError(
            f"Cannot open a {path.partition('://')[0]}:// URL. Give a file's path, sqlite:///PATH or postgresql://..."
        )
    return SqliteSaver(path)
