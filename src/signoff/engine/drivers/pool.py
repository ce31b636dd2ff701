"""Running generators side by side, on threads or on the event loop, and hearing back from them."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from signoff.engine.drivers import sync
from signoff.engine.drivers.effects import INLINE, Call, Steps

if TYPE_CHECKING:
    import asyncio

    from signoff.engine.tasks.frame import Frame

MAX_LANES = 64
"""Threads that one step, or one node's `@task` calls, may occupy unless `max_concurrency` says otherwise."""


def _new_pool() -> None:
    global _pool
    # Tasks wait for tasks, so a small shared pool could deadlock. Each user bounds its own share.
    _pool = ThreadPoolExecutor(1 << 16, thread_name_prefix="signoff")


_pool: ThreadPoolExecutor
_new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_pool)


def submit(work: Callable[..., Any], *args: Any) -> Future[Any]:
    return _pool.submit(work, *args)


def resolve(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)


class Mailbox:
    """Carries finished tasks and stream chunks from any thread to the one generator that reads them."""

    def __init__(self) -> None:
        self._items: SimpleQueue[Any] = SimpleQueue()
        self._waiter: asyncio.Future[None] | None = None

    def put(self, item: Any) -> None:
        self._items.put(item)
        if (waiter := self._waiter) is not None:
            self._waiter = None
            with suppress(RuntimeError):  # The loop has closed.
                waiter.get_loop().call_soon_threadsafe(resolve, waiter)

    def take(self) -> list[Any]:
        """Whatever has arrived."""
        return [self._items.get() for _ in range(self._items.qsize())]

    def wait(self) -> Call:
        """A request whose reply is at least one item."""
        return self._block, self._await, (), None

    def _block(self) -> list[Any]:
        return [self._items.get(), *self.take()]

    async def _await(self) -> list[Any]:
        import asyncio

        while True:
            waiter = self._waiter = asyncio.get_running_loop().create_future()
            if items := self.take():
                self._waiter = None
                return items
            await waiter


class Lanes:
    """Runs jobs on as few threads as keep them all moving.

    A lane calls for one more before it starts a job. Jobs that block thus soon have a thread each, while a thousand
    quick ones are done by a handful.
    """

    def __init__(self, limit: int | None = None) -> None:
        self._jobs: deque[Callable[[], object]] = deque()
        self._limit = limit or MAX_LANES
        self._lock = threading.Lock()
        self._lanes = 0
        self._called = False

    def add(self, jobs: list[Callable[[], object]]) -> None:
        self._jobs += jobs
        self._call()

    def _call(self) -> None:
        with self._lock:
            if self._called or self._lanes >= self._limit:
                return
            self._called, self._lanes = True, self._lanes + 1
        submit(self._lane)

    def _lane(self) -> None:
        self._called = False
        while True:
            if len(self._jobs) > 1 and not self._called:
                self._call()
            with self._lock:
                if not self._jobs:
                    self._lanes -= 1
                    return
                job, forgotten = self._jobs.popleft(), bool(self._jobs) and not self._called
            if forgotten:
                self._call()
            job()


Job = tuple[Steps[None], "Frame", bool]
"""A generator that raises nothing, its task, and whether it has anything to await."""


class Crew:
    """The tasks of one step."""

    def __init__(self, limit: int | None) -> None:
        self._lanes = Lanes(limit)
        self._on_loop: dict[Frame, asyncio.Task[None]] = {}

    def start(self, jobs: list[Job], starting: Callable[[], None]) -> Call:
        """A request to start jobs. A cancellation may come in its place, so `starting` says that it did not."""
        return self._start, self._astart if any(awaits for _, _, awaits in jobs) else INLINE, (jobs, starting), None

    def _start(self, jobs: list[Job], starting: Callable[[], None]) -> None:
        starting()
        if jobs:
            self._lanes.add([partial(sync.proceed, steps) for steps, _, _ in jobs])

    async def _astart(self, jobs: list[Job], starting: Callable[[], None]) -> None:
        import asyncio

        from signoff.engine.drivers import aio

        self._on_loop |= {task: asyncio.create_task(aio.drive(steps)) for steps, task, awaits in jobs if awaits}
        self._start([job for job in jobs if not job[2]], starting)

    def cancel(self, *, spare_effects: bool) -> None:
        """Cancel the tasks on the loop. Those on threads cannot be stopped."""

        def cancel(task: Frame) -> None:
            if task in self._on_loop and not (spare_effects and task.acting):
                self._on_loop.pop(task).cancel()

        for task, running in list(self._on_loop.items()):
            # Queued behind the task's first turn, so that even a task that has not begun reports back.
            with suppress(RuntimeError):
                running.get_loop().call_soon_threadsafe(cancel, task)
