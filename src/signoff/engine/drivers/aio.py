"""The async driver."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Any

from signoff.engine.drivers import pool, sync
from signoff.engine.drivers.bell import resolve
from signoff.engine.drivers.effects import INLINE, Abandoned, Call, Done, Emit, Steps, T, advance, attempt

_TURN_SECONDS = 0.002
"""How long a run that has nothing to await may keep the loop to itself."""


class _Detour:
    """Drives a generator on a thread for as long as its requests would block the loop.

    A stretch of sync nodes and database writes thus costs one switch of threads, not one for each.
    """

    def __init__(self, steps: Steps[Any]) -> None:
        self._steps = steps
        self._loop = asyncio.get_running_loop()
        self._back = self._loop.create_future()
        self._lock = threading.Lock()
        self._cancel: BaseException | None = None
        self._in_user_code = False
        self._outcome: tuple[Any, BaseException | None] | None = None

    async def take(self, request: Call) -> Any:
        pool.submit(self._work, request)
        try:
            await self._back
        except asyncio.CancelledError as cancel:
            with self._lock:
                self._cancel, handed_back, stuck = cancel, self._outcome, self._in_user_code
                self._back = self._loop.create_future()
            if handed_back is None:
                # A sync node cannot be stopped. Its thread keeps the claim, saves its result and then winds up.
                if not stuck:
                    await self._back
            elif handed_back[1] is None and type(handed_back[0]) is not Done:
                await _wind_up(self._steps, cancel)
            raise
        assert self._outcome is not None
        if self._outcome[1] is not None:
            raise self._outcome[1]
        return self._outcome[0]

    def _may_block_on(self, request: Any) -> bool:
        if type(request) is not tuple or not (request[1] is None or request[1] is INLINE):
            return False
        with self._lock:
            self._in_user_code = request[3] is not None and self._cancel is None
            return request[3] is None or self._cancel is None

    def _work(self, request: Any) -> None:
        failure = None
        try:
            while self._may_block_on(request):
                request = advance(self._steps, *attempt(request))
        except BaseException as error:
            failure = error
        with self._lock:
            self._outcome, cancel = (request, failure), self._cancel
        try:
            if cancel is not None and failure is None and type(request) is not Done:
                sync.wind_up(self._steps, cancel)
        finally:
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(resolve, self._back)


async def _awaited(work: Callable[..., Awaitable[T]], args: tuple[Any, ...]) -> T:
    return await work(*args)


async def _proceed(steps: Steps[Any], error: BaseException | None = None) -> Any:
    request, turn_ends = advance(steps, None, error), time.monotonic() + _TURN_SECONDS
    while type(request) is tuple:
        work, twin, args, context = request
        if twin is None:
            request = await _Detour(steps).take(request)
            continue
        reply, error = None, None
        try:
            if twin is INLINE:
                if context is not None and time.monotonic() > turn_ends:
                    await asyncio.sleep(0)
                    turn_ends = time.monotonic() + _TURN_SECONDS
                reply = work(*args) if context is None else context.run(work, *args)
            elif context is None:
                reply = await twin(*args)
            else:
                reply = await asyncio.create_task(_awaited(twin, args), context=context)
        except BaseException as raised:
            error = raised
        request = advance(steps, reply, error)
    return request


async def _wind_up(steps: Steps[Any], reason: BaseException) -> None:
    with suppress(type(reason)):
        request = await _proceed(steps, reason)
        while type(request) is Emit:
            request = await _proceed(steps)


async def drive(steps: Steps[T]) -> T:
    """Run a generator that emits nothing."""
    done: Done = await _proceed(steps)
    result: T = done.value
    return result


async def stream(begin: Callable[[asyncio.AbstractEventLoop], Steps[Any]]) -> AsyncIterator[Any]:
    """Takes a function, so that nothing happens until the stream is read."""
    steps = begin(asyncio.get_running_loop())
    while type(request := await _proceed(steps)) is Emit:
        try:
            yield request.chunk
        except BaseException:
            await _wind_up(steps, Abandoned())
            raise
