"""Advancing a run by one event whenever any of its readers has nothing left to read."""

import asyncio
import threading
import weakref
from collections.abc import AsyncGenerator, Generator
from contextlib import suppress
from typing import Any

from signoff.engine.drivers.aio import run_apart
from signoff.stream.base import ProtocolEvent

_DROPPED = (
    "The stream was closed when the program let go of it. Its finished steps are kept. "
    "Keep what stream_events() returns in a variable for as long as you read any part of it."
)
_CANCELLED = "The stream was closed when the task that read it was cancelled. Its finished steps are kept."


class Pump:
    """What the sync and the async pump share."""

    is_async = False
    source: Any
    mux: Any

    def __init__(self) -> None:
        self.has_thread = self.has_begun = self.is_over = self.was_aborted = False
        self._holders: list[weakref.ref[Any]] = []

    def keep_for(self, holder: object) -> None:
        """Free the thread once every holder is gone. The parts refer to each other, so their end may come late."""
        self._holders.append(weakref.ref(holder, self._let_go))

    def _let_go(self, holder: weakref.ref[Any]) -> None:
        self._holders.remove(holder)
        if self.has_thread and self.has_begun and not (self._holders or self.is_over):
            self._drop()

    def _drop(self) -> None:
        raise NotImplementedError


class SyncPump(Pump):
    source: Generator[ProtocolEvent, None, None]

    def __init__(self) -> None:
        super().__init__()
        self._lock = threading.RLock()

    def more(self) -> bool:
        """False if the run was over already."""
        with self._lock:
            if self.is_over:
                return False
            self.has_begun = True
            try:
                if (event := next(self.source, None)) is None:
                    self._end(None)
                else:
                    self.mux.push(event)
                    self.mux.observe(event)
            except BaseException as error:
                self._end(error)
                if not isinstance(error, Exception):
                    raise
            return True

    def _end(self, error: BaseException | None) -> None:
        self.is_over = True
        self.source.close()
        self.mux.close() if error is None else self.mux.fail(error)

    def abort(self, error: BaseException | None = None) -> None:
        with self._lock:
            if not self.is_over:
                self.was_aborted = True
                self._end(error)

    def _drop(self) -> None:
        self.abort(RuntimeError(_DROPPED))


class AsyncPump(Pump):
    """Its readers wait for one shared task, so the run goes on if one of several is cancelled."""

    is_async = True
    source: AsyncGenerator[ProtocolEvent, None]

    def __init__(self) -> None:
        super().__init__()
        self.loop = asyncio.get_running_loop()
        self._pulling: asyncio.Task[None] | None = None
        self._ending: asyncio.Task[None] | None = None
        self._waiting = 0

    async def more(self) -> bool:
        if (task := self._ending or self._pulling) is None or task.done():
            if self.is_over:
                return False
            self.has_begun = True
            task = self._pulling = self.loop.create_task(self._pull())
        self._waiting += 1
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            if self._waiting == 1:
                await self.abort(RuntimeError(_CANCELLED))
            raise
        finally:
            self._waiting -= 1
        return True

    async def _pull(self) -> None:
        try:
            if (event := await anext(self.source, None)) is None:
                self._begin_ending(None, None)
            else:
                await self.mux.apush(event)
                self.mux.observe(event)
        except BaseException as error:
            self._begin_ending(error, None)

    def _begin_ending(self, error: BaseException | None, pulling: asyncio.Task[None] | None) -> asyncio.Task[None]:
        if self._ending is None:
            self.is_over, self._ending = True, run_apart(self._end(error, pulling))
        return self._ending

    async def _end(self, error: BaseException | None, pulling: asyncio.Task[None] | None) -> None:
        if pulling is not None and pulling.cancel():
            await asyncio.wait([pulling])
        await self.source.aclose()
        await (self.mux.aclose() if error is None else self.mux.afail(error))

    def _begin_abort(self, error: BaseException | None) -> asyncio.Task[None]:
        self.was_aborted |= not self.is_over
        return self._begin_ending(error, self._pulling)

    async def abort(self, error: BaseException | None = None) -> None:
        await asyncio.wait([self._begin_abort(error)])

    def _drop(self) -> None:
        with suppress(RuntimeError):  # The loop has closed, and has closed its generators.
            self.loop.call_soon_threadsafe(self._begin_abort, RuntimeError(_DROPPED))
