"""The threads on which blocking work runs."""

import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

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
