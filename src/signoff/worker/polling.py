"""Finding due threads by looking at the database, which needs nothing else installed."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from signoff.errors import StorageError
from signoff.storage import decisions
from signoff.worker.runner import Runner, logger

POLL_SECONDS = 0.05


class Poller:
    def __init__(self, runners: Sequence[Runner], concurrency: int, stopping: threading.Event) -> None:
        self._runners, self._concurrency, self._stopping = runners, concurrency, stopping
        self._active: set[tuple[Runner, str]] = set()
        self._ended = threading.Event()

    def run(self, *, until_idle: bool) -> None:
        with ThreadPoolExecutor(self._concurrency, thread_name_prefix="signoff-worker") as pool:
            while not self._stopping.is_set():
                self._ended.clear()
                was_busy = bool(self._active)
                try:
                    found_work = self.poll(pool)
                except StorageError as error:
                    if until_idle:
                        raise
                    logger.warning("%s", error)
                    self._stopping.wait(1)
                    continue
                if until_idle and not (was_busy or found_work):
                    return
                if self._active or not (until_idle or found_work):
                    self._ended.wait(POLL_SECONDS)

    def poll(self, pool: ThreadPoolExecutor) -> bool:
        """Mind the deadlines and start what is due, oldest first. Says whether there was anything to do."""
        swept = sum(decisions.sweep(runner.db) for runner in self._runners)
        room = 2 * self._concurrency - len(self._active)
        due = [
            (thread.due_at or 0.0, runner, thread.thread_id)
            for runner in (self._runners if room > 0 else ())
            for graph in runner.graphs
            for thread in runner.runnable(graph, 2 * self._concurrency)
            if (runner, thread.thread_id) not in self._active
        ]
        for _, runner, thread_id in sorted(due, key=lambda item: item[0])[:room]:
            self._start(pool, runner, thread_id)
        return bool(swept or due)

    def _start(self, pool: ThreadPoolExecutor, runner: Runner, thread_id: str) -> None:
        def ended(future: Future[bool]) -> None:
            if error := future.exception():
                logger.warning("Could not take up thread %r: %s", thread_id, error)
                self._stopping.wait(1)
            self._active.discard((runner, thread_id))
            self._ended.set()

        self._active.add((runner, thread_id))
        pool.submit(runner.run, thread_id).add_done_callback(ended)
