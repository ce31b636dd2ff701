"""Finding due threads by looking at the database, which needs nothing else installed."""

import asyncio
import threading
from collections.abc import Collection, Sequence
from contextlib import suppress

from signoff.errors import StorageError
from signoff.storage import decisions
from signoff.worker.loops import on_thread, with_database
from signoff.worker.runner import Runner, logger

POLL_SECONDS = 0.05


class Poller:
    def __init__(self, runners: Sequence[Runner], concurrency: int, stopping: threading.Event) -> None:
        self._runners, self._concurrency, self._stopping = runners, concurrency, stopping
        self._active: dict[tuple[Runner, str], asyncio.Task[None]] = {}
        """Running, or next in line for a slot."""
        self._slots, self._has_room = asyncio.Semaphore(concurrency), asyncio.Event()

    async def run(self, *, until_idle: bool) -> None:
        try:
            while not self._stopping.is_set():
                self._has_room.clear()
                was_busy = bool(self._active)
                try:
                    found_work = await self._poll()
                except StorageError as error:
                    if until_idle:
                        raise
                    logger.warning("%s", error)
                    await on_thread(self._stopping.wait, 1)
                    continue
                if until_idle and not (was_busy or found_work):
                    return
                if self._active or not (until_idle or found_work):
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._has_room.wait(), POLL_SECONDS)
        finally:
            await asyncio.gather(*self._active.values())

    async def _poll(self) -> bool:
        """Mind the deadlines and start what is due, oldest first. Says whether there was anything to do."""
        swept, due = await with_database(self._look, set(self._active))
        for runner, thread_id in due:
            self._active[runner, thread_id] = asyncio.create_task(self._run(runner, thread_id))
        return bool(swept or due)

    def _look(self, active: Collection[tuple[Runner, str]]) -> tuple[int, list[tuple[Runner, str]]]:
        swept, room = sum(decisions.sweep(runner.db) for runner in self._runners), 2 * self._concurrency - len(active)
        due = [
            (thread.due_at or 0.0, runner, thread.thread_id)
            for runner in (self._runners if len(active) <= self._concurrency * 1.5 else ())
            for graph in runner.graphs
            for thread in runner.runnable(graph, 2 * self._concurrency)
            if (runner, thread.thread_id) not in active
        ]
        return swept, [item[1:] for item in sorted(due, key=lambda item: item[0])[:room]]

    async def _run(self, runner: Runner, thread_id: str) -> None:
        try:
            async with self._slots:
                await runner.run(thread_id)
        except Exception as error:
            logger.warning("Could not take up thread %r: %s", thread_id, error)
            await on_thread(self._stopping.wait, 1)
        finally:
            del self._active[runner, thread_id]
            if len(self._active) in (0, self._concurrency):
                self._has_room.set()
