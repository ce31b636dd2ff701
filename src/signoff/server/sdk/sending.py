"""Responses that last: server-sent events, and waits that end when their client leaves."""

import asyncio
import math
from collections.abc import AsyncIterable, Awaitable, Callable, Mapping
from typing import Any

from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.types import Receive, Scope, Send

from signoff.server.sdk.events import Event

HEARTBEAT_SECONDS = 5.0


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


class EventStream(EventSourceResponse):
    """One that is not `endless` outlasts the server's signal to stop, since its client would take that for its end."""

    left: Callable[[], None] | None = None
    """Called when its client goes away, but not when the server cuts it short."""
    close: Callable[[], None] | None = None
    """Called however it ends."""

    def __init__(
        self, events: AsyncIterable[Event], headers: Mapping[str, str], status_code: int = 200, endless: bool = False
    ) -> None:
        super().__init__(
            (told.encoded() async for told in events),
            status_code,
            headers,
            ping=HEARTBEAT_SECONDS,
            ping_message_factory=lambda: ServerSentEvent(comment="heartbeat", sep="\n"),
            client_close_handler_callable=self._client_left,
            shutdown_grace_period=0 if endless else math.inf,
        )

    async def _client_left(self, _: object) -> None:
        if self.left is not None:
            self.left()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        except OSError as error:  # Some servers tell of a disconnect by failing the next write.
            await self._client_left(error)
        finally:
            if self.close is not None:
                self.close()
