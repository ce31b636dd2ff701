"""A run's chunks as server-sent events, kept so that no reader can hold the run up."""

import asyncio
import json
from collections import deque
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import suppress
from typing import Any

from langchain_core.messages import BaseMessageChunk

from signoff.model.values import jsonable
from signoff.server.sdk import responses

MAX_KEPT_BYTES = 16 << 20
HEARTBEAT_SECONDS = 5.0
HEARTBEAT = b": heartbeat\n\n"


def encoded(name: str, data: Any, number: int | None = None) -> bytes:
    # A name holds the names of nodes, and a line break in one would end the field.
    name, text = " ".join(name.splitlines()), json.dumps(jsonable(data), separators=(",", ":"))
    return f"event: {name}\ndata: {text}\n{'' if number is None else f'id: {number}'}".rstrip().encode() + b"\n\n"


GAP = encoded("gap", {"reason": "expired"})


class Feed:
    """The latest events of one run, numbered from 0, for any number of readers."""

    def __init__(self, modes: Collection[str]) -> None:
        self.modes = modes
        self.ended = asyncio.Event()
        self._kept: deque[tuple[str | None, bytes]] = deque()
        self._size = self._count = 0
        self._changed = asyncio.Event()
        self._messages: dict[str, Any] = {}

    def put(self, name: str, data: Any, mode: str | None = None) -> None:
        """Add an event. One of no `mode` goes to every reader."""
        self._kept.append((mode, event := encoded(name, data, self._count)))
        self._size, self._count = self._size + len(event), self._count + 1
        while self._size - len(event) > MAX_KEPT_BYTES:
            self._size -= len(self._kept.popleft()[1])
        self._wake()

    def put_chunk(self, path: tuple[str, ...], mode: str, data: Any) -> None:
        """Add what one of the engine's chunks means in the modes that were asked for."""
        where = "".join(f"|{part}" for part in path)
        if mode != "messages":
            if mode in self.modes:
                self.put(mode + where, responses.output_of(data) if mode in ("values", "updates") else data, mode)
            return
        if "messages-tuple" in self.modes:
            self.put(mode + where, data, "messages-tuple")
        for name, told in self._so_far(*data) if mode in self.modes else ():
            self.put(name + where, told, mode)

    def _so_far(self, message: Any, metadata: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        """The "messages" mode repeats a message as it grows."""
        if (earlier := self._messages.get(message.id)) is None:
            yield "messages/metadata", {message.id: {"metadata": metadata}}
        partial = isinstance(message, BaseMessageChunk)
        whole = self._messages[message.id] = earlier + message if partial and earlier is not None else message
        yield "messages/partial" if partial else "messages/complete", [whole]

    def end(self) -> None:
        self.ended.set()
        self._wake()

    def _wake(self) -> None:
        changed, self._changed = self._changed, asyncio.Event()
        changed.set()

    async def read(self, after: int = -1, modes: Collection[str] = ()) -> AsyncIterator[bytes]:
        """The events that follow number `after`, to the run's end. A reader that has missed some is told so."""
        wanted = min(after + 1, self._count)
        while wanted < self._count or not self.ended.is_set():
            if wanted < (oldest := self._count - len(self._kept)):
                wanted = oldest
                yield GAP
            elif wanted < self._count:
                mode, event = self._kept[wanted - oldest]
                wanted += 1
                if not modes or mode is None or mode in modes:
                    yield event
            else:
                with suppress(TimeoutError):
                    async with asyncio.timeout(HEARTBEAT_SECONDS):
                        await self._changed.wait()
                    continue
                yield HEARTBEAT
