"""The async driver.

A cancellation never takes a reply away from a generator. What was under way ends, the generator gets its outcome and
stores it, and only then is it stopped. That goes on apart from the caller, who may be cancelled again and again.
"""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import suppress
from contextvars import Context
from typing import Any

from signoff.engine.drivers import pool, sync
from signoff.engine.drivers.bell import resolve
from signoff.engine.drivers.effects import INLINE, WAIT, Abandoned, Done, Emit, Steps, T, advance, attempt

_TURN_SECONDS = 0.002
"""How long a run that has nothing to await may keep the loop to itself."""
_apart: set[asyncio.Task[Any]] = set()
"""The loop refers to its tasks only weakly."""


def run_apart(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    task = asyncio.create_task(work)
    _apart.add(task)
    task.add_done_callback(_apart.discard)
    return task


def _may_be_cut_short(request: Any) -> bool:
    return type(request) is not tuple or request[3] is not None


class _Detour:
    """Drives a generator on a thread for as long as its requests would block the loop.

    A stretch of sync nodes and database writes thus costs one switch of threads, not one for each.
    """

    def __init__(self, steps: Steps[Any], request: Any) -> None:
        self._steps, self._loop, self._lock = steps, asyncio.get_running_loop(), threading.Lock()
        self._takes_code = self._in_code = request[3] is not None
        self._cancel: BaseException | None = None
        self._is_over = False
        self.back = self._loop.create_future()
        self._request, self._failure = request, None
        (pool.CODE if self._takes_code else pool.DATABASE).submit(self._work)

    def next_request(self) -> Any:
        if self._failure is not None:
            raise self._failure
        return self._request

    def cancel(self, cancel: BaseException) -> bool:
        """Have it stop early. True if it is in sync code, which cannot be stopped: its thread then winds up."""
        with self._lock:
            self._cancel = cancel
            self.back = self._loop.create_future()
            if self._is_over:
                self.back.set_result(None)
            self._takes_code = self._in_code and not self._is_over
            return self._takes_code

    def _goes_on(self) -> bool:
        request = self._request
        with self._lock:
            blocks = type(request) is tuple and (request[1] is None or request[1] is INLINE)
            self._in_code = blocks and request[3] is not None and self._takes_code and self._cancel is None
            self._is_over = not (self._in_code or (blocks and request[3] is None))
            return not self._is_over

    def _work(self) -> None:
        try:
            while self._goes_on():
                self._request = advance(self._steps, *attempt(self._request))
            if self._cancel is not None and self._takes_code:
                sync.finish_and_wind_up(self._steps, self._request, self._cancel)
        except BaseException as error:
            with self._lock:
                self._failure, self._is_over = error, True  # type: ignore[assignment]
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(lambda: resolve(self.back))


class _Awaited:
    """A request's async function, as a task whose outcome outlasts a cancellation of whoever waits for it."""

    def __init__(
        self, steps: Steps[Any], twin: Callable[..., Awaitable[Any]], args: Any, context: Context | None
    ) -> None:
        self._steps, self._is_code, self._outcome = steps, context is not None, (None, None)
        self.back = asyncio.get_running_loop().create_future()
        self._task = asyncio.create_task(self._run(twin, args), context=context)
        self._task.add_done_callback(lambda _: resolve(self.back))

    async def _run(self, twin: Callable[..., Awaitable[Any]], args: Any) -> None:
        try:
            self._outcome = await twin(*args), None
        except BaseException as error:  # asyncio would let a SystemExit end the application's loop.
            self._outcome = None, error  # type: ignore[assignment]
        resolve(self.back)

    @property
    def was_cancelled(self) -> bool:
        return self._task.cancelled() or isinstance(self._outcome[1], asyncio.CancelledError)

    def next_request(self) -> Any:
        return advance(self._steps, *((None, asyncio.CancelledError()) if self._task.cancelled() else self._outcome))

    def cancel(self, cancel: BaseException) -> bool:
        self.back = self._task.get_loop().create_future()
        if self._task.done():
            self.back.set_result(None)
        elif self._is_code:
            self._task.cancel()
        return False


def _begin(steps: Steps[Any], request: Any) -> _Detour | _Awaited:
    _, twin, args, context = request
    return (
        _Detour(steps, request) if twin is None else _Awaited(steps, twin, args, None if context is WAIT else context)
    )


async def _proceed(steps: Steps[Any]) -> Any:
    """Carry out requests up to the next chunk or the end."""
    request, turn_ends = advance(steps, None, None), time.monotonic() + _TURN_SECONDS
    while type(request) is tuple:
        under_way = None
        try:
            if request[1] is INLINE:
                if time.monotonic() > turn_ends:
                    await asyncio.sleep(0)
                    turn_ends = time.monotonic() + _TURN_SECONDS
            elif request[3] is WAIT:
                await request[1](*request[2])
            else:
                await (under_way := _begin(steps, request)).back
        except asyncio.CancelledError as cancel:
            if under_way is None or not under_way.cancel(cancel):
                await asyncio.wait([run_apart(_wind_up(steps, request, under_way, cancel))])
            raise
        if under_way is not None:
            request = under_way.next_request()
        else:
            request = advance(steps, *(attempt(request) if request[1] is INLINE else (None, None)))
    return request


async def _outlast(under_way: _Detour | _Awaited) -> Any:
    """A loop that shuts down cancels every task once more, and then waits for them."""
    while not under_way.back.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([under_way.back])
    return under_way.next_request()


async def _wind_up(
    steps: Steps[Any], request: Any, under_way: _Detour | _Awaited | None, reason: BaseException
) -> None:
    """Stop a generator, letting it store what has ended and clean up. Its chunks and its error have no reader."""
    with suppress(BaseException):
        if under_way is not None:
            request = await _outlast(under_way)
        is_told = isinstance(under_way, _Awaited) and under_way.was_cancelled
        while type(request) is not Done:
            if not is_told and _may_be_cut_short(request):
                request, is_told = advance(steps, None, reason), True
            elif type(request) is Emit:
                request = advance(steps, None, None)
            elif request[1] is INLINE:
                request = advance(steps, *attempt(request))
            else:
                request = await _outlast(_begin(steps, request))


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
            await asyncio.wait([run_apart(_wind_up(steps, request, None, Abandoned()))])
            raise
