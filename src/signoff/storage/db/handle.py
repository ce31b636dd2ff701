"""What savers and long-term stores share: owning a database, and using it from async code."""

import os
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from functools import wraps
from itertools import islice
from typing import Any, Concatenate, Self

from signoff.storage.db.database import Database, P, T
from signoff.storage.db.schema import migrate


class Handle:
    """Owns a database. It is a context manager, sync or async, that closes the database at its end."""

    def __init__(self, db: Database) -> None:
        self._db = db

    @classmethod
    def from_conn_string(cls, conn_string: str | os.PathLike[str], **options: Any) -> Self:
        """Open a path or URL. Use the result in `with` or `async with`, or call `close()`."""
        opened: Self = cls(conn_string, **options)  # type: ignore[arg-type]
        return opened

    def setup(self) -> None:
        """Create or upgrade the tables. Opening does so too, so calling this is optional."""
        migrate(self._db)

    def close(self) -> None:
        self._db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # What is in memory has nowhere to be opened from again, so it outlives the block.
        if self._db.durable:
            self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await off_loop(self._db, self.__exit__)


class AsyncSetup:
    """Gives a handle the `setup()` that async programs await."""

    _db: Database

    async def setup(self: Any) -> None:
        await off_loop(self._db, Handle.setup, self)


async def off_loop(db: Database, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Call `work` without letting the database's I/O block the event loop."""
    if not db.durable:
        return work(*args, **kwargs)
    import asyncio

    return await asyncio.to_thread(work, *args, **kwargs)


def async_twin(method: Callable[Concatenate[Any, P], T]) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    """The async form of a method that may block."""

    @wraps(method)
    async def twin(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        import asyncio

        return await asyncio.to_thread(method, self, *args, **kwargs)

    return twin


async def each_off_loop(db: Database, begin: Callable[[], Iterator[T]]) -> AsyncIterator[T]:
    """Read an iterator that uses the database, a few items at a time, without blocking the event loop."""
    items = await off_loop(db, begin)
    while some := await off_loop(db, lambda: list(islice(items, 32))):
        for item in some:
            yield item
