"""Waking a generator that waits, under either driver, from any thread."""

from __future__ import annotations

from contextlib import suppress
from queue import SimpleQueue
from typing import TYPE_CHECKING

from signoff.engine.drivers.effects import WAIT, Call

if TYPE_CHECKING:
    import asyncio


def resolve(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)


class Bell:
    """One generator waits for it. A ring that comes before the wait is not lost."""

    def __init__(self) -> None:
        self._rings: SimpleQueue[None] = SimpleQueue()
        self._waiter: asyncio.Future[None] | None = None

    def ring(self) -> None:
        if self._rings.empty():
            self._rings.put(None)
        if (waiter := self._waiter) is not None:
            self._waiter = None
            with suppress(RuntimeError):  # The loop has closed.
                waiter.get_loop().call_soon_threadsafe(resolve, waiter)

    def wait(self) -> Call:
        return self._rings.get, self._await, (), WAIT

    async def _await(self) -> None:
        import asyncio

        while self._rings.empty():
            waiter = self._waiter = asyncio.get_running_loop().create_future()
            if self._rings.empty():
                await waiter
        self._rings.get()
