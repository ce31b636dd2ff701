"""`Worker`: carries out decisions, deadlines and the work of runs that died."""

import asyncio
import os
import signal
import threading
import warnings
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future, wait
from typing import Any, Protocol

from signoff.checkpoint.base import BaseCheckpointSaver, database_of, is_postgres, open_saver
from signoff.constants import DEFAULT_GRAPH_NAME
from signoff.engine.program import Program
from signoff.engine.run import entry
from signoff.errors import NoCheckpointer
from signoff.model.runtime import RunControl
from signoff.storage.db.database import Database
from signoff.worker.loops import on_thread, shared_loop
from signoff.worker.polling import Poller
from signoff.worker.runner import Observe, Runner


class Sender(Protocol):
    """What a worker needs of a notifier."""

    def run(self, db: Database, stopping: threading.Event) -> None:
        """Send notices until `stopping` is set. It raises nothing."""

    def run_until_idle(self, db: Database) -> None:
        """Send the notices that are due now."""


class Worker:
    """Finishes the decided, expired and crashed threads of these graphs, which it knows by `compile(name=)`.

    `context` is the runs' context, or a function of the thread id that gives it. `notifier` sends notices of
    questions. `db` adds a database whose deadlines and notices it minds even with no graph on it.
    """

    def __init__(
        self,
        *graphs: Program,
        concurrency: int = 4,
        context: Any = None,
        notifier: Sender | None = None,
        db: BaseCheckpointSaver | str | os.PathLike[str] | None = None,
    ) -> None:
        if type(concurrency) is not int or concurrency < 1:
            raise ValueError(f"concurrency is a whole number of at least 1, not {concurrency!r}.")
        if not graphs and db is None:
            raise ValueError("A worker needs at least one compiled graph.")
        _check_names(graphs)
        self._concurrency, self._notifier = concurrency, notifier
        self._control, self._stopping = RunControl(), threading.Event()
        homes: dict[object, tuple[Database, dict[str, Program]]] = {}
        extra = [] if db is None else [database_of(db if isinstance(db, BaseCheckpointSaver) else open_saver(db))]
        for graph, home in [*((graph, _database(graph)) for graph in graphs), *((None, home) for home in extra)]:
            _, named = homes.setdefault(home.location if home.durable else home, (home, {}))
            named.update({} if graph is None else {graph.name: graph})
        self._runners = [Runner(home, named, context, self._control) for home, named in homes.values()]

    def run(self) -> None:
        """Work until `stop()`, or SIGTERM or Ctrl-C if called on the main thread. Runs then stop at a step's end."""
        self._wait(self._start(shared_loop, until_idle=False))

    def run_until_idle(self) -> None:
        """Do all that is due now, and what that makes due, and return."""
        self._wait(self._start(shared_loop, until_idle=True))

    async def arun(self) -> None:
        """`run()` for an async application: async nodes run on its loop. Cancelling this stops the worker."""
        await self._await(until_idle=False)

    async def arun_until_idle(self) -> None:
        await self._await(until_idle=True)

    def stop(self) -> None:
        """Ask it to stop, for good, from any thread. What is unfinished stays due for the next worker."""
        self._control.request_drain("the worker is stopping")
        self._stopping.set()

    def _start(self, loop: Callable[[], asyncio.AbstractEventLoop], *, until_idle: bool) -> Future[None]:
        """The worker has a thread and a loop to itself, so that a node which blocks cannot hold up a deadline."""
        done: Future[None] = Future()
        done.set_running_or_notify_cancel()

        def work() -> None:
            try:
                # psycopg cannot use the loop that Windows makes by default.
                with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as own:
                    own.run(self._work(loop, until_idle))
                done.set_result(None)
            except BaseException as error:
                done.set_exception(error)

        threading.Thread(target=work, name="signoff-worker", daemon=True).start()
        return done

    async def _work(self, loop: Callable[[], asyncio.AbstractEventLoop], until_idle: bool) -> None:
        for runner in self._runners:
            runner.begin(loop)
        if until_idle:
            await Poller(self._runners, self._concurrency, self._stopping).run(until_idle=True)
            for runner in self._runners if self._notifier else ():
                self._notifier.run_until_idle(runner.db)  # type: ignore[union-attr]
            return
        local = [runner for runner in self._runners if not is_postgres(runner.db.location)]
        parts: list[Awaitable[None]] = [Poller(local, self._concurrency, self._stopping).run(until_idle=False)]
        for runner in self._runners:
            if runner not in local:
                from signoff.worker.fleet import serve

                parts.append(serve(runner, self._concurrency, self._stopping))
            if self._notifier is not None:
                parts.append(on_thread(self._notifier.run, runner.db, self._stopping))
        tasks = list(map(asyncio.ensure_future, parts))
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        self.stop()
        await asyncio.wait(tasks)
        for task in tasks:
            task.result()

    async def _await(self, *, until_idle: bool) -> None:
        loop = asyncio.get_running_loop()
        done = asyncio.wrap_future(self._start(lambda: loop, until_idle=until_idle))
        try:
            await asyncio.shield(done)
        except asyncio.CancelledError:
            self.stop()
            await asyncio.wait([done])
            raise

    def _wait(self, done: Future[None]) -> None:
        def on_signal(number: int, _: object) -> None:
            for each in before:
                signal.signal(each, signal.SIG_DFL)  # A second one ends the process at once.
            self.stop()

        numbers = (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()
        before = {number: signal.getsignal(number) for number in numbers}
        try:
            for number in numbers:
                signal.signal(number, on_signal)
            # A signal that the kernel hands to another thread does not wake this one, where its handler has to run.
            while not done.done():
                wait([done], timeout=0.2)
            done.result()
        except BaseException:
            if not done.done():
                self.stop()
            raise
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


def observed(worker: Worker, observe: Observe) -> Worker:
    """Let a server listen to the runs of its own worker."""
    for runner in worker._runners:
        runner.observe = observe
    return worker


def _database(graph: Program) -> Database:
    if (db := entry.database(graph)) is None:
        raise NoCheckpointer(f"Graph {graph.name!r} has no checkpointer, so it has no threads for a worker to finish.")
    return db


def _check_names(graphs: Sequence[Program]) -> None:
    for graph in graphs:
        if not isinstance(graph, Program):
            raise TypeError(f"A worker takes compiled graphs, not {graph!r:.100}. Call compile() on it.")
    names = [graph.name for graph in graphs]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(
                f"Two graphs are called {name!r}, so their threads cannot be told apart. Use compile(name=)."
            )
    if DEFAULT_GRAPH_NAME in names:
        warnings.warn(
            "This worker's graph has no name, so it knows its threads only by the module that builds it and by its "
            "functions and tools. Use compile(name=) or create_agent(name=).",
            stacklevel=3,
        )
