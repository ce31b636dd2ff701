"""Responses that last: server-sent events, and waits that end when their client leaves."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from signoff.server.sdk.events import Event

HEARTBEAT_SECONDS = 5.0
_HEARTBEAT = b": heartbeat\n\n"


async def unless_client_leaves(receive: Receive, work: Awaitable[Any]) -> Any:
    """What `work` gives, or None as soon as nobody waits for it."""

    async def leaving() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass

    tasks = [asyncio.ensure_future(work), asyncio.ensure_future(leaving())]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return tasks[0].result() if tasks[0].done() else None
    finally:
        for task in tasks:
            task.cancel()


async def _with_heartbeats(events: AsyncIterator[Event]) -> AsyncIterator[bytes]:
    while True:
        coming = asyncio.ensure_future(anext(events, None))
        try:
            while not (await asyncio.wait([coming], timeout=HEARTBEAT_SECONDS))[0]:
                yield _HEARTBEAT
        finally:
            coming.cancel()
        if (told := coming.result()) is None:
            return
        yield told.encoded()


class EventStream(StreamingResponse):
    media_type = "text/event-stream"
    left: Callable[[], None] | None = None
    """Called when its client goes away or has read it all, but not when the server cuts it short."""
    close: Callable[[], None] | None = None
    """Called however it ends."""

    def __init__(self, events: AsyncIterable[Event], headers: Mapping[str, str], status_code: int = 200) -> None:
        # The header keeps nginx from holding events back.
        super().__init__(_with_heartbeats(aiter(events)), status_code, {**headers, "X-Accel-Buffering": "no"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            with suppress(OSError):  # Some servers tell of a disconnect by failing the next write.
                await unless_client_leaves(receive, self.stream_response(send))
        finally:
            if self.close is not None:
                self.close()
        if self.left is not None:
            self.left()
