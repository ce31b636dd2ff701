"""A run's events, kept so that no reader holds the run up and no connected reader misses one."""

import asyncio
import json
import struct
import tempfile
from collections import deque
from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from typing import IO, Any, NamedTuple

from signoff.model.values import jsonable

MAX_KEPT_BYTES = 16 << 20
"""In memory, for each run."""
MAX_BACKLOG_BYTES = 1 << 30
"""On disk, for each reader that has fallen further behind."""
_HEADER = struct.Struct("qq")


class Event(NamedTuple):
    text: bytes
    """Its `event` and `data` fields."""
    number: int | None = None

    def encoded(self) -> bytes:
        return self.text + (b"\n" if self.number is None else b"id: %d\n\n" % self.number)


def event(name: str, data: Any) -> Event:
    # A name holds the names of nodes, and a line break in one would end the field.
    name, text = " ".join(name.splitlines()), json.dumps(jsonable(data), separators=(",", ":"))
    return Event(f"event: {name}\ndata: {text}\n".encode())


GAP = event("gap", {"reason": "expired"})


class _Backlog:
    """A queue of numbered events in a temporary file that has no name."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._start = self._end = 0

    def add(self, told: Event) -> bool:
        """False if there is no room for it."""
        if self._end + len(told.text) > MAX_BACKLOG_BYTES:
            return False
        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            self._file.seek(self._end)
            self._file.writelines([_HEADER.pack(told.number, len(told.text)), told.text])
            self._file.flush()
        except OSError:
            return False
        self._end = self._file.tell()
        return True

    def take(self) -> Event | None:
        if self._file is None or self._start == self._end:
            self.close()
            return None
        self._file.seek(self._start)
        number, size = _HEADER.unpack(self._file.read(_HEADER.size))
        self._start += _HEADER.size + size
        return Event(self._file.read(size), number)

    def close(self) -> None:
        if self._file is not None:
            with suppress(OSError):  # It tries a write that failed once more.
                self._file.close()
        self._file, self._start, self._end = None, 0, 0


class Feed:
    """The events of one run, numbered from 0, for any number of readers. It belongs to one event loop."""

    def __init__(self) -> None:
        self.ended, self.changed = asyncio.Event(), asyncio.Event()
        self.count = 0
        self.readers: set[Cursor] = set()
        self._kept: deque[tuple[str | None, Event]] = deque()
        self._size = 0

    @property
    def oldest(self) -> int:
        """The number of the first event that is still in memory."""
        return self.count - len(self._kept)

    def at(self, number: int) -> tuple[str | None, Event]:
        return self._kept[number - self.oldest]

    def put(self, told: Event, mode: str | None = None) -> None:
        """Add an event. One of no `mode` goes to every reader."""
        self._kept.append((mode, told._replace(number=self.count)))
        self._size, self.count = self._size + len(told.text), self.count + 1
        while self._size - len(told.text) > MAX_KEPT_BYTES:
            for reader in self.readers:
                reader.set_aside(*self._kept[0])
            self._size -= len(self._kept.popleft()[1].text)
        self._wake()

    def end(self) -> None:
        self.ended.set()
        self._wake()

    def _wake(self) -> None:
        changed, self.changed = self.changed, asyncio.Event()
        changed.set()


class Cursor:
    """One reader's place in a feed. Until it is closed, the events that follow number `after` are kept for it."""

    def __init__(self, feed: Feed, after: int = -1, modes: Collection[str] = ()) -> None:
        self._feed, self._modes, self._backlog = feed, modes, _Backlog()
        self._next = min(after + 1, feed.count)
        """The first event that it has neither read nor set aside."""
        feed.readers.add(self)

    def _wants(self, mode: str | None) -> bool:
        return not self._modes or mode is None or mode in self._modes

    def set_aside(self, mode: str | None, told: Event) -> None:
        """Keep an event that is about to leave the feed's memory, if it is still to be read."""
        if told.number == self._next and (not self._wants(mode) or self._backlog.add(told)):
            self._next += 1

    async def __aiter__(self) -> AsyncIterator[Event]:
        """The events to the run's end. A reader that has missed some is told so."""
        feed = self._feed
        while True:
            if told := self._backlog.take():
                yield told
            elif self._next < feed.oldest:
                self._next = feed.oldest
                yield GAP
            elif self._next < feed.count:
                mode, told = feed.at(self._next)
                self._next += 1
                if self._wants(mode):
                    yield told
            elif feed.ended.is_set():
                return
            else:
                await feed.changed.wait()

    def close(self) -> None:
        self._feed.readers.discard(self)
        self._backlog.close()
