"""Running one due thread. It is the same whatever told the worker of it."""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, Protocol

from signoff.engine.drivers import aio, sync
from signoff.engine.drivers.effects import is_stop
from signoff.engine.observe.outlet import Reader
from signoff.engine.program import NodeMissing, Program, needs_loop
from signoff.engine.run.entry import Invocation
from signoff.engine.run.loop import StillFailed
from signoff.engine.run.opening import crashes_of
from signoff.engine.run.settings import Options
from signoff.engine.run.thread import Found
from signoff.errors import GraphChanged, GraphDrained, StorageError, ThreadBusy, ThreadCancelled
from signoff.model.runtime import RunControl
from signoff.model.secrets import error_text
from signoff.model.threads import ThreadRow
from signoff.storage import decisions
from signoff.storage.commit import claims
from signoff.storage.db.database import Database
from signoff.storage.tables import checkpoints, thread_lists, threads
from signoff.worker.loops import on_thread, shared_loop, with_database

logger = logging.getLogger("signoff.worker")

MAX_CRASHES = 3
_SHUN_SECONDS = 60.0
_BACK_OFF_SECONDS = 1.0
_WATCH_SECONDS = 0.4


class Observer(Protocol):
    """Listens to one run, as a server does for those who follow its thread."""

    reader: Reader

    def admit(self, found: Found) -> None:
        """The run is about to claim the thread as it was `found`."""

    def end(self) -> None: ...


Observe = Callable[[str], Observer | None]
"""Is asked, with its thread's id, before each run."""


class _Gate:
    """Lets runs go side by side, or one of them alone."""

    def __init__(self) -> None:
        self._changed = asyncio.Condition()
        self._inside, self._reserved = 0, False

    @asynccontextmanager
    async def passage(self, alone: bool) -> AsyncIterator[None]:
        async with self._changed:
            await self._changed.wait_for(lambda: not self._reserved)
            self._reserved = alone
            await self._changed.wait_for(lambda: not (alone and self._inside))
            self._inside += 1
        try:
            yield
        finally:
            async with self._changed:
                self._inside -= 1
                self._reserved = self._reserved and not alone
                self._changed.notify_all()


class Runner:
    """The graphs of one database. Its coroutines belong to the worker's own loop, where no user code runs."""

    def __init__(self, db: Database, graphs: Mapping[str, Program], context: Any, control: RunControl) -> None:
        self.db, self.graphs = db, graphs
        self.observe: Observe = lambda thread_id: None
        self._context, self._control = context, control
        self._shunned: dict[str, tuple[int, float]] = {}
        """Threads that it could not run: their stamp then, and when to try again."""
        self._lock = threading.Lock()
        self.begin(shared_loop)

    def begin(self, loop: Callable[[], asyncio.AbstractEventLoop]) -> None:
        """Get ready for a spell of work. `loop` gives the event loop for async runs."""
        self._loop, self._gate = loop, _Gate()
        self._running: dict[str, asyncio.Future[bool]] = {}
        self._watcher: asyncio.Task[None] | None = None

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

    async def run(self, thread_id: str) -> bool:
        """Take a thread on if it is due and free. False means that it needs other code than this worker's.

        A failure of the run is stored on the thread and logged, not raised.
        """
        found = await with_database(self._look, thread_id)
        if isinstance(found, bool):
            return found
        thread, crashes = found
        # Whatever kills a process takes the runs beside it along, so a suspect's last attempt is made alone.
        async with self._gate.passage(alone=crashes == MAX_CRASHES - 1):
            if self._control.drain_requested or thread_id in self._running:
                return True
            attempt = self._running[thread_id] = asyncio.ensure_future(self._attempt(thread))
            if self._watcher is None or self._watcher.done():
                self._watcher = asyncio.create_task(self._watch_for_cancels())
            try:
                await asyncio.wait([attempt])
            finally:
                del self._running[thread_id]
            return attempt.cancelled() or attempt.result()

    def _look(self, thread_id: str) -> tuple[ThreadRow, int] | bool:
        """A thread to run, and how often it has crashed. Otherwise, what `run` is to return."""
        thread = self.db.read(threads.find, thread_id)
        if thread is None or not self.can_run(thread):
            return thread is None or thread.due_at is None or claims.is_held(self.db, thread)
        crashes = crashes_of(thread, self.db.read(checkpoints.latest, thread_id, "")) if thread.holder else 0
        if crashes >= MAX_CRASHES:
            self._fail(thread, f"Its process died {crashes} times while running the same step.")
            return True
        return thread, crashes

    async def _watch_for_cancels(self) -> None:
        """A cancelled thread's node is not killed, and may hang. Ceasing to wait for it frees its slot."""
        seen: set[asyncio.Future[bool]] = set()
        while self._running:
            await asyncio.sleep(_WATCH_SECONDS)
            running = dict(self._running)
            with suppress(StorageError):
                found = {
                    running[each] for each in await with_database(self.db.read, threads.cancelled_among, [*running])
                }
                for attempt in found & seen:  # One that ends soon after is still waited for.
                    attempt.cancel()
                seen = found

    async def _attempt(self, thread: ThreadRow) -> bool:
        """If this is cancelled, the run goes on by itself."""
        observer = self.observe(thread.thread_id)
        try:
            call, error = await with_database(self._prepared, thread, observer)
            if call is not None and (loop := call.settings.options.loop) is not None:
                error = await asyncio.shield(
                    asyncio.wrap_future(asyncio.run_coroutine_threadsafe(_error_of_async(call), loop))
                )
            elif call is not None:
                error = await on_thread(_error_of, call)
        finally:
            if observer is not None:
                observer.end()
        return error is None or await with_database(self._after, thread, error, call is not None and call.claimed)

    def _prepared(self, thread: ThreadRow, observer: Observer | None) -> tuple[Invocation | None, BaseException | None]:
        try:
            return self._prepare(thread, observer), None
        except BaseException as error:
            return None, error

    def _after(self, thread: ThreadRow, error: BaseException, claimed: bool) -> bool:
        """Deal with what a run has raised. False if the thread needs other code."""
        if isinstance(error, StillFailed):
            logger.info("Thread %r still waits for `signoff retry`.", thread.thread_id)
        elif isinstance(error, GraphDrained | ThreadCancelled):
            logger.info("%s", error)
        elif isinstance(error, NodeMissing) or (isinstance(error, GraphChanged) and not claimed):
            logger.warning("Leaving thread %r to other code: %s", thread.thread_id, error)
            self._shun(thread, _SHUN_SECONDS)
            self.db.write(thread_lists.note_stuck, thread.thread_id, str(error))
            return False
        elif isinstance(error, StorageError | ThreadBusy) or (is_stop(error) and self._control.drain_requested):
            logger.warning("Thread %r stopped: %s", thread.thread_id, error)
            self._shun(thread, _BACK_OFF_SECONDS)
        elif claimed and not is_stop(error):
            logger.error("Thread %r failed and waits for `signoff retry`.", thread.thread_id, exc_info=error)
        elif latest := self.db.read(threads.find, thread.thread_id):
            self._fail(latest if latest.holder is None else thread, error_text(error))
        return True

    def _prepare(self, thread: ThreadRow, observer: Observer | None) -> Invocation:
        program, config = self.graphs[thread.graph], threads.settings_of(thread)
        options = Options(control=self._control, worker=True, admit=observer.admit if observer else None)
        options.context = self._context(thread.thread_id) if callable(self._context) else self._context
        options.durability = config.pop("durability", "async")
        if config.pop("async", False) or needs_loop(program):
            options.loop = self._loop()
        for note in ("withheld", "keys", "store", "source", "began", "ended"):
            config.pop(note, None)
        if breakpoints := config.pop("breakpoints", None):
            options.before, options.after = map(frozenset, breakpoints)
        config["configurable"] = {**config.get("configurable", {}), "thread_id": thread.thread_id}
        return Invocation(program, None, config, options, [observer.reader] if observer else [])

    def _shun(self, thread: ThreadRow, seconds: float) -> None:
        now = time.monotonic()
        with self._lock:
            self._shunned = {name: entry for name, entry in self._shunned.items() if entry[1] > now}
            self._shunned[thread.thread_id] = (thread.stamp, now + seconds)

    def _fail(self, thread: ThreadRow, error: str) -> None:
        logger.error("Thread %r failed and waits for `signoff retry`: %s", thread.thread_id, error)
        self.db.write(decisions.fail, thread, error)


def _error_of(call: Invocation) -> BaseException | None:
    try:
        sync.drive(call.steps())
    except BaseException as error:
        return error
    return None


async def _error_of_async(call: Invocation) -> BaseException | None:
    try:
        await aio.drive(call.steps())
    except BaseException as error:
        return error
    return None
