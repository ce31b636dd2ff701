"""Writes take turns, so that those which wait for a lock leave threads and connections for reads."""

import re
from collections.abc import AsyncIterator, Callable

import anyio
from fastapi import Request

MAX_WRITERS = 6
_NEEDS_NO_TURN = re.compile(r"/runs(/|$)|/(search|history|checkpoint)$")
"""The SDK's runs, which last as long as their graph does, and its reads that are POSTs."""


def write_turns() -> Callable[[Request], AsyncIterator[None]]:
    """A dependency for all the routes of one application."""
    turns = anyio.Semaphore(MAX_WRITERS)

    async def take_turn(request: Request) -> AsyncIterator[None]:
        if request.method in ("GET", "HEAD") or _NEEDS_NO_TURN.search(request.scope["path"]):
            yield
        else:
            async with turns:
                yield

    return take_turn
