"""A projection of a run: a queue that advances the run when its reader has emptied it."""

from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class StreamChannel(Generic[T]):
    """It has one reader, who gets what is pushed from the time of `iter()` on. `tee` makes several.

    With a `name`, each item is also an event of the run, whose method is `custom:<name>`.
    """

    def __init__(self, name: str | None = None) -> None:
        if name is not None and not (isinstance(name, str) and name):
            raise ValueError(f"A StreamChannel's name is a text or None, not {name!r}.")
        self.name = name
        self._pump: Any = None
        self._forward: Callable[[T], None] | None = None
        self._readers: list[Callable[[T], None]] = []
        self._closed = False
        self._error: BaseException | None = None

    def push(self, item: T) -> None:
        if self._closed and self._readers:
            raise RuntimeError("Cannot push to a StreamChannel that is closed.")
        for take in self._readers:
            take(item)
        if self._forward is not None:
            self._forward(item)

    def close(self) -> None:
        self._closed = True

    def fail(self, err: BaseException) -> None:
        """Its reader gets the error after the items."""
        if not self._closed:
            self._closed, self._error = True, err

    def _check(self, is_async: bool) -> None:
        if self._pump is None:
            raise TypeError("This StreamChannel belongs to no run. Return it from a transformer's init().")
        if self._pump.is_async != is_async:
            raise TypeError(f"Read this StreamChannel with {'for' if is_async else 'async for'}, like its run.")
        if self._readers:
            raise RuntimeError("This StreamChannel already has a subscriber. Use tee(n) or atee(n) to make several.")

    def _cursors(self, n: int, is_async: bool) -> tuple[Any, ...]:
        if n < 1:
            raise ValueError(f"A StreamChannel needs at least one reader, not {n}.")
        self._check(is_async)
        queues = [deque[T]() for _ in range(n)]
        self._readers += [queue.append for queue in queues]
        return tuple(_cursor(self._pump, queue, [self]) for queue in queues)

    def tee(self, n: int = 2) -> tuple[Iterator[T], ...]:
        return self._cursors(n, False)

    def atee(self, n: int = 2) -> tuple[AsyncIterator[T], ...]:
        return self._cursors(n, True)

    def __iter__(self) -> Iterator[T]:
        return self.tee(1)[0]

    def __aiter__(self) -> AsyncIterator[T]:
        return self.atee(1)[0]


Channels = Sequence[StreamChannel[Any]]


def interleaved(pump: Any, channels: Mapping[str, StreamChannel[Any]]) -> Any:
    """The items of several channels in the order of their arrival, each with its channel's key."""
    queue = deque[tuple[str, Any]]()
    for channel in channels.values():
        channel._check(pump.is_async)
    for key, channel in channels.items():
        channel._readers.append(lambda item, key=key: queue.append((key, item)))  # type: ignore[misc]
    return _cursor(pump, queue, [*channels.values()])


def _cursor(pump: Any, queue: deque[Any], channels: Channels) -> Any:
    pump.keep_for(cursor := (_aread if pump.is_async else _read)(pump, queue, channels))
    return cursor


def _is_open(channels: Channels) -> bool:
    """Raises the error of one that has failed."""
    is_open = False
    for channel in channels:
        if channel._error is not None:
            raise channel._error
        is_open |= not channel._closed
    return is_open


def _read(pump: Any, queue: deque[T], channels: Channels) -> Iterator[T]:
    while queue or (_is_open(channels) and pump.more()):
        if queue:
            yield queue.popleft()


async def _aread(pump: Any, queue: deque[T], channels: Channels) -> AsyncIterator[T]:
    while queue or (_is_open(channels) and await pump.more()):
        if queue:
            yield queue.popleft()
