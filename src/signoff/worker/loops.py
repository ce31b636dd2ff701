"""The event loop on which a worker's async runs go, and waiting for blocking work from a loop."""

import asyncio
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

from signoff.engine.drivers import pool

T = TypeVar("T")
_starting = threading.Lock()


@cache
def _loop_of(pid: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="signoff-loop", daemon=True).start()
    return loop


def shared_loop() -> asyncio.AbstractEventLoop:
    """The one loop of a process that has none of its own, since an async client is bound to the first that uses it."""
    with _starting:
        return _loop_of(os.getpid())


def on_thread(work: Callable[..., T], *args: Any) -> asyncio.Future[T]:
    """Call `work` on a thread of its own."""
    return _submit(pool.CODE, True, work, args)


def with_database(work: Callable[..., T], *args: Any) -> asyncio.Future[T]:
    return _submit(pool.DATABASE, False, work, args)


def _submit(threads: pool.Pool, at_once: bool, work: Callable[..., T], args: tuple[Any, ...]) -> asyncio.Future[T]:
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def job() -> None:
        try:
            future.set_result(work(*args))
        except BaseException as error:
            future.set_exception(error)

    threads.submit(job, at_once=at_once)
    return asyncio.wrap_future(future)
