"""A step whose tasks run beside each other, or beside the stream."""

from collections import deque
from contextlib import suppress
from functools import partial
from typing import Any

from signoff.engine.drivers import sync
from signoff.engine.drivers.bell import Bell
from signoff.engine.drivers.effects import INLINE, Steps
from signoff.engine.frames import Run
from signoff.engine.observe import streams
from signoff.engine.tasks.task import Task
from signoff.errors import SignoffError


class Parallel:
    """Runs tasks on threads or, if they have something to await, on the loop. Each is committed as it ends."""

    def __init__(self, run: Run, tasks: list[Task], alone: bool) -> None:
        limit: int | None = run.settings.config.get("max_concurrency")
        self._run, self._alone, self._limit, self._lanes = run, alone, limit or len(tasks), run.settings.new_lanes()
        self._bell = run.outlet.reader.bell if run.outlet.reader else Bell()
        self._queue, self._ended = deque(tasks), deque[Task]()
        self._on_loop: dict[Task, Any] = {}
        self._running = 0
        self._aborting = False

    def steps(self) -> Steps[None]:
        """Whatever stops the step is raised only once every task that was started has ended."""
        stopped: BaseException | None = None
        while self._running or self._queue:
            try:
                yield from self._turn(quiet=stopped is not None)
            except GeneratorExit:
                raise
            except BaseException as error:
                if stopped is not None and not isinstance(error, SignoffError):
                    raise
                stopped = stopped or error
                self._abort(spare_effects=isinstance(error, Exception))
        if stopped is not None:
            raise stopped

    def _turn(self, quiet: bool) -> Steps[None]:
        run = self._run
        if fresh := [self._queue.popleft() for _ in range(min(len(self._queue), self._limit - self._running))]:
            yield self._start, self._start_on_loop if any(map(self._awaits, fresh)) else INLINE, (fresh,), None
        if not self._ended:
            yield self._bell.wait()
        finished = [self._ended.popleft() for _ in range(len(self._ended))]
        self._running -= len(finished)
        if any(task.error is not None for task in finished):
            self._abort(spare_effects=True)
        if finished and (self._running or self._queue):
            if any(task.frame.pause.paused for task in finished):
                yield run.thread.commit()
            elif not run.journal.lazy:
                yield from run.thread.commit_behind()

            streams.report_done(run, finished)
        if quiet:
            run.outlet.discard()
        else:
            yield from streams.deliver(run)

    def _awaits(self, task: Task) -> bool:
        return self._run.settings.options.loop is not None and any(work.afn for work in task.node.works)

    def _start(self, tasks: list[Task]) -> None:
        self._count(tasks)
        if tasks:
            self._lanes.add([partial(sync.proceed, self._job(task)) for task in tasks])

    async def _start_on_loop(self, tasks: list[Task]) -> None:
        import asyncio

        from signoff.engine.drivers import aio

        self._count(awaiting := [task for task in tasks if self._awaits(task)])
        self._on_loop |= {task: asyncio.create_task(aio.drive(self._job(task))) for task in awaiting}
        self._start([task for task in tasks if task not in self._on_loop])

    def _count(self, tasks: list[Task]) -> None:
        self._running += len(tasks)
        self._run.journal.work_begins(tasks)

    def _job(self, task: Task) -> Steps[None]:
        journal = self._run.journal
        try:
            if journal.stop or journal.needs_check():
                yield self._run.thread.check_claim()
            if not self._aborting:
                yield from task.perform(self._alone)
                task.keep()
        except GeneratorExit:
            raise
        except BaseException as error:
            task.stop(error)
        finally:
            journal.work_ends(task)
            self._ended.append(task)
            self._bell.ring()

    def _abort(self, spare_effects: bool) -> None:
        """Start nothing more, and cancel the tasks on the loop. Those on threads cannot be stopped."""

        def cancel(task: Task) -> None:
            if task in self._on_loop and not (spare_effects and task.frame.attempt.acting):
                self._on_loop.pop(task).cancel()

        self._aborting = True
        self._queue.clear()
        for task, running in list(self._on_loop.items()):
            # Queued behind the task's first turn, so that even a task that has not begun reports back.
            with suppress(RuntimeError):
                running.get_loop().call_soon_threadsafe(cancel, task)
