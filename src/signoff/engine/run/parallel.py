"""A step whose tasks do not run inline."""

from collections import deque
from functools import partial
from itertools import count

from signoff.engine.drivers.effects import Steps, io
from signoff.engine.drivers.pool import Crew, Job, Mailbox
from signoff.engine.observe import streams
from signoff.engine.run.run import Run
from signoff.engine.tasks.attempts import check_claim
from signoff.engine.tasks.task import Task, perform
from signoff.errors import SignoffError


class Parallel:
    """Tasks that run beside each other, or beside the stream. What each comes to is committed as it arrives."""

    def __init__(self, run: Run, tasks: list[Task], alone: bool) -> None:
        self._run, self._queue, self._alone = run, deque(tasks), alone
        self._limit: int = run.config.get("max_concurrency") or len(tasks)
        self._crew = Crew(run.config.get("max_concurrency"))
        self._mailbox = run.mailbox = run.mailbox or Mailbox()
        self._running = 0
        self._arrivals = count(1)

    def _job(self, task: Task) -> Steps[None]:
        run, journal = self._run, self._run.journal
        try:
            if journal is not None and (journal.stop or journal.needs_check()):
                yield from check_claim(task)
            if not run.aborting:
                yield from perform(task, self._alone)
                task.keep()
        except GeneratorExit:
            raise
        except BaseException as error:
            task.error = error
        finally:
            if journal is not None:
                journal.working.discard(task)
            self._mailbox.put(task)

    def steps(self) -> Steps[None]:
        stopped: BaseException | None = None
        self._run.aborting = False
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

    def _abort(self, spare_effects: bool) -> None:
        self._run.aborting = True
        self._queue.clear()
        self._crew.cancel(spare_effects=spare_effects)

    def _turn(self, quiet: bool) -> Steps[None]:
        run, journal = self._run, self._run.journal
        if fresh := [self._queue.popleft() for _ in range(min(len(self._queue), self._limit - self._running))]:
            on_loop = run.options.loop is not None
            jobs: list[Job] = [(self._job(t), t, on_loop and any(work.afn for work in t.node.works)) for t in fresh]
            yield self._crew.start(jobs, partial(self._started, fresh))
        arrived = [*run.unread, *(self._mailbox.take() if run.unread else (yield self._mailbox.wait()))]
        finished = [item for item in arrived if type(item) is Task]
        run.unread = [item for item in arrived if type(item) is not Task]
        self._running -= len(finished)
        for task in finished:
            task.arrival = next(self._arrivals)
        if any(task.error is not None for task in finished):
            self._abort(spare_effects=True)
        if finished and (self._running or self._queue):
            if journal is not None and (not journal.lazy or any(task.paused for task in finished)):
                yield io(journal.db, journal.flush)
            streams.report_done(run, finished)
        if quiet:
            run.unread = []
        else:
            yield from streams.deliver(run)

    def _started(self, tasks: list[Task]) -> None:
        self._running += len(tasks)
        if self._run.journal is not None:
            self._run.journal.working.update(tasks)
