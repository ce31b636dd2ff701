"""Running one due thread. It is the same whatever told the worker of it."""

import asyncio
import logging
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from signoff.engine.drivers import aio, sync
from signoff.engine.program import NodeMissing, Program, needs_loop
from signoff.engine.run.entry import Invocation
from signoff.engine.run.loop import StillFailed
from signoff.engine.run.opening import crashes_of
from signoff.engine.run.settings import Options
from signoff.errors import GraphChanged, GraphDrained, StorageError, ThreadBusy, ThreadCancelled
from signoff.model.runtime import RunControl
from signoff.model.threads import ThreadRow
from signoff.storage import decisions
from signoff.storage.commit import claims
from signoff.storage.db.database import Database
from signoff.storage.tables import checkpoints, threads

logger = logging.getLogger("signoff.worker")

MAX_CRASHES = 3
_SHUN_SECONDS = 60.0
_BACK_OFF_SECONDS = 1.0


class _Gate:
    """Lets runs go side by side, or one of them alone."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._inside, self._reserved = 0, False

    @contextmanager
    def passage(self, alone: bool) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._reserved)
            self._reserved = alone
            self._changed.wait_for(lambda: not (alone and self._inside))
            self._inside += 1
        try:
            yield
        finally:
            with self._changed:
                self._inside -= 1
                self._reserved = self._reserved and not alone
                self._changed.notify_all()


class Runner:
    """The graphs of one database."""

    def __init__(self, db: Database, graphs: Mapping[str, Program], context: Any, control: RunControl) -> None:
        self.db, self.graphs = db, graphs
        self._context, self._control = context, control
        self._gate = _Gate()
        self._shunned: dict[str, tuple[int, float]] = {}
        """Threads that it could not run: their stamp then, and when to try again."""
        self._loop: asyncio.AbstractEventLoop | None = None
        self._lock = threading.Lock()

    def can_run(self, thread: ThreadRow) -> bool:
        stamp, until = self._shunned.get(thread.thread_id, (-1, 0.0))
        shunned = stamp == thread.stamp and time.monotonic() < until
        return (
            thread.due_at is not None
            and thread.graph in self.graphs
            and not shunned
            and not claims.is_held(self.db, thread)
        )

    def shunned_for(self, thread_id: str) -> float:
        """Seconds since it found that it cannot run a thread."""
        return time.monotonic() + _SHUN_SECONDS - self._shunned.get(thread_id, (0, 0.0))[1]

    def runnable(self, graph: str, wanted: int) -> list[ThreadRow]:
        """Up to `wanted` of a graph's due threads that nobody holds, longest waiting first."""
        found: list[ThreadRow] = []
        offset, size = 0, wanted + 32
        while len(found) < wanted and (page := self.db.read(threads.due, graph, size, offset)):
            found += filter(self.can_run, page)
            if len(page) < size:
                break
            offset, size = offset + size, size * 2
        return found[:wanted]

    def run(self, thread_id: str) -> bool:
        """Take a thread on if it is due and free. False means that it needs other code than this worker's.

        A failure of the run is stored on the thread and logged, not raised.
        """
        thread = self.db.read(threads.find, thread_id)
        if thread is None or not self.can_run(thread):
            return thread is None or thread.due_at is None or claims.is_held(self.db, thread)
        crashes = thread.holder and crashes_of(thread, self.db.read(checkpoints.latest, thread_id, ""))
        if crashes and crashes >= MAX_CRASHES:
            self._fail(thread, f"Its process died {crashes} times while running the same step.")
            return True
        # Whatever kills a process takes the runs beside it along, so a suspect's last attempt is made alone.
        with self._gate.passage(alone=crashes == MAX_CRASHES - 1):
            return self._control.drain_requested or self._attempt(thread)

    def _attempt(self, thread: ThreadRow) -> bool:
        call = None
        try:
            call = self._prepare(thread)
            if (loop := call.settings.options.loop) is None:
                sync.drive(call.steps())
            else:
                asyncio.run_coroutine_threadsafe(aio.drive(call.steps()), loop).result()
        except StillFailed:
            logger.info("Thread %r still waits for `signoff retry`.", thread.thread_id)
        except (GraphDrained, ThreadCancelled) as stopped:
            logger.info("%s", stopped)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            claimed = call is not None and call.claimed
            if isinstance(error, NodeMissing) or (isinstance(error, GraphChanged) and not claimed):
                logger.warning("Leaving thread %r to other code: %s", thread.thread_id, error)
                self._shun(thread, _SHUN_SECONDS)
                return False
            if isinstance(error, StorageError | ThreadBusy):
                logger.warning("Thread %r stopped: %s", thread.thread_id, error)
                self._shun(thread, _BACK_OFF_SECONDS)
            elif claimed and isinstance(error, Exception):
                logger.error("Thread %r failed and waits for `signoff retry`.", thread.thread_id, exc_info=error)
            elif latest := self.db.read(threads.find, thread.thread_id):
                self._fail(latest if latest.holder is None else thread, f"{type(error).__name__}: {error}")
        return True

    def _prepare(self, thread: ThreadRow) -> Invocation:
        program, config = self.graphs[thread.graph], threads.settings_of(thread)
        options = Options(control=self._control, worker=True)
        options.context = self._context(thread.thread_id) if callable(self._context) else self._context
        if config.pop("async", False) or needs_loop(program):
            options.loop = self._event_loop()
        config.pop("withheld", None)
        if breakpoints := config.pop("breakpoints", None):
            options.before, options.after = map(frozenset, breakpoints)
        config["configurable"] = {**config.get("configurable", {}), "thread_id": thread.thread_id}
        return Invocation(program, None, config, options)

    def _event_loop(self) -> asyncio.AbstractEventLoop:
        """One loop for all runs, since async clients are bound to the loop that first uses them."""
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=_serve, args=(self._loop,), name="signoff-loop", daemon=True).start()
            return self._loop

    def _shun(self, thread: ThreadRow, seconds: float) -> None:
        now = time.monotonic()
        with self._lock:
            self._shunned = {name: entry for name, entry in self._shunned.items() if entry[1] > now}
            self._shunned[thread.thread_id] = (thread.stamp, now + seconds)

    def _fail(self, thread: ThreadRow, error: str) -> None:
        logger.error("Thread %r failed and waits for `signoff retry`: %s", thread.thread_id, error)
        self.db.write(decisions.fail, thread, error)

    def close(self) -> None:
        with self._lock:
            loop, self._loop = self._loop, None
        if loop is not None:
            loop.call_soon_threadsafe(loop.stop)


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        try:
            loop.run_forever()
        except SystemExit:
            continue  # asyncio lets it out of the loop as well as handing it to the run.
        loop.close()
        return
