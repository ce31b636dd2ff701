"""The superstep loop: plan a step's tasks, run them, apply their writes, and commit."""

from collections.abc import Sequence
from contextlib import suppress

from signoff.constants import DEFAULT_RECURSION_LIMIT, START
from signoff.engine import hooks
from signoff.engine.drivers.effects import Steps, is_stop
from signoff.engine.frames import Result, Run
from signoff.engine.observe import streams
from signoff.engine.questions.ledger import open_interrupts
from signoff.engine.records import TaskRecord
from signoff.engine.run import breakpoints, handover
from signoff.engine.run.parallel import Parallel
from signoff.engine.run.planning import plan
from signoff.engine.run.position import NextTask
from signoff.engine.state import Writes
from signoff.engine.tasks import restarts
from signoff.engine.tasks.task import Task
from signoff.errors import GraphDrained, GraphRecursionError, ParentCommand, ThreadCancelled
from signoff.model.control import UNSET, Interrupt
from signoff.model.questions import NewEvent
from signoff.storage.commit.batch import Ending
from signoff.storage.tables import threads
from signoff.storage.tables.audit import FINISHED

_PAUSED, _DONE = Ending("paused"), Ending("done")


class StillFailed(Exception):
    """A task failed in an earlier run, and a worker that came for one of its siblings may not try it again."""


def tasks_of(run: Run) -> list[Task]:
    """The head's tasks, each as far as earlier runs took it."""
    position, tasks = run.position, []
    for number, node, _ in position.head.tasks:
        tasks.append(task := Task(run, run.blueprint.nodes[node], number, position.args.get(number, UNSET)))
        if position.resumed:
            _take_up(run, task)
    return tasks


def _take_up(run: Run, task: Task) -> None:
    if record := run.ledger.find(task.frame.scope, TaskRecord):
        task.restore(record)
    if run.top.settings.options.worker and not task.is_done:
        _leave_to_people(run, task, failed=bool(record and record.error))
    if task.is_waiting and task.writes is None and (doubt := restarts.doubt_about_node(task.frame)):
        task.fail(doubt)


def _leave_to_people(run: Run, task: Task, failed: bool) -> None:
    """A worker does not run a task that waits for a retry, or for nothing but answers."""
    asked = run.ledger.under(task.frame.scope)
    if failed and threads.waits_for_retry(run.thread.found.thread):
        task.stop(StillFailed())
    elif not failed and asked and all(question.status == "pending" for question in asked):
        task.frame.stop_at(open_interrupts(asked, run.blueprint.classes))


class Loop:
    """Takes a run from its head to the end, or to a pause."""

    def __init__(self, run: Run, *, has_state: bool) -> None:
        self.run = run
        self._has_state = has_state
        """There are values to show the caller."""
        self._at_breakpoint = run.position.resumed and breakpoints.holds(run)

    def supersteps(self) -> Steps[Result]:
        """In a subgraph, a pause is raised into the frame that called it."""
        run = self.run
        yield from self._commit([])
        if run.settings.options.worker and run.position.head.tasks:
            handover.check_store(run.settings, run.thread.found.thread)
        while run.position.head.tasks and not self._at_breakpoint:
            tasks = self._plan()
            if run.outlet.kinds:
                streams.report_start(run, tasks)
                yield from streams.deliver(run)
            yield from self._perform(tasks)
            if not self._apply(tasks):
                return (yield from self._halt(tasks))
            yield from self._commit(tasks)
        return self._result(self._at_breakpoint, [])

    def _plan(self) -> list[Task]:
        run = self.run
        if run.journal.stop is not None:
            raise run.journal.stop
        if (reason := run.settings.control.drain_reason) is not None and not _only_takes_input(run):
            raise GraphDrained(reason)
        return tasks_of(run)

    def _perform(self, tasks: list[Task]) -> Steps[None]:
        run = self.run
        waiting = [task for task in tasks if task.is_waiting] if run.position.resumed else tasks
        if len(waiting) == 1 and (not run.outlet.eager or _only_takes_input(run)):
            return waiting[0].perform(len(tasks) == 1)
        return Parallel(run, waiting, alone=len(tasks) == 1).steps()

    def _apply(self, tasks: list[Task]) -> bool:
        """Make the next head, if every task is done and the state takes their writes."""
        run, position = self.run, self.run.position
        writes: Writes = []
        for task in tasks:
            if not task.is_done:
                return False
            writes += task.writes or ()
        coming, trace = plan(run.blueprint, position.head.trace, tasks)
        stop = self._breakpoint(tasks, coming) if run.settings.before or run.settings.after else None
        try:
            if (values := tasks[0].after) is None:
                values = run.blueprint.layout.apply(run.blueprint.layout.carried_on(position.values), writes)
            if run.ledger.follows_decision:
                values = hooks.plugged.after_decided_step(run, values, writes)
            if tasks[0].node.work is None:
                run.blueprint.input.check(values)
            with run.journal.lock:  # The head and its breakpoint share a transaction, so that no crash can skip it.
                position.move(values, tasks, coming, trace, "loop")
                self._at_breakpoint = stop is not None and breakpoints.stops(run, stop)
        except Exception as error:
            _blame(run, tasks, error)
            return False
        self._has_state = self._has_state or run.settings.output.shows(writes)
        return True

    def _breakpoint(self, tasks: list[Task], coming: Sequence[NextTask]) -> breakpoints.Breakpoint | None:
        try:
            return breakpoints.between(self.run, tasks, coming)
        except Exception:
            _keep(tasks)
            raise

    def _commit(self, done: list[Task]) -> Steps[None]:
        """Commit the head, and then report it. At the top, the transaction that ends the run releases the claim."""
        run, journal, head = self.run, self.run.journal, self.run.position.head
        if run.caller is None and (self._at_breakpoint or not head.tasks):
            had_finished = not done and run.thread.found.thread.status == "done"
            if run.ledger.follows_decision and not (head.tasks or had_finished) and journal.stop is None:
                journal.audit(None, [NewEvent(FINISHED, None, {"graph": run.settings.program.name, "status": "done"})])
            yield run.thread.commit(_PAUSED if head.tasks else _DONE)
        elif journal.lazy and journal.claimed and not self._at_breakpoint:
            if journal.needs_check():
                yield run.thread.check_claim()
        elif self._at_breakpoint:
            yield run.thread.commit()
        elif not _only_takes_input(run):
            yield from run.thread.commit_behind()

        if run.outlet.kinds:
            streams.report_step(run, done, has_state=self._has_state, at_breakpoint=self._at_breakpoint)
            yield from streams.deliver(run)
        if run.position.remaining_steps < 0 and not self._at_breakpoint:
            limit = run.settings.config.get("recursion_limit", DEFAULT_RECURSION_LIMIT)
            raise GraphRecursionError(
                f"Recursion limit of {limit} reached without hitting a stop condition. "
                "The steps so far are kept. Check the loop's exit, or raise `recursion_limit` in the config."
            )

    def _halt(self, tasks: list[Task]) -> Steps[Result]:
        """End a step that is not complete: raise what failed, or commit the pause."""
        run = self.run
        if run.journal.claimed:
            _keep(tasks)
        if failed := sorted((task for task in tasks if task.error is not None), key=_blame_order):
            raise _failure(run, tasks, failed)
        if run.caller is None:
            restarts.allow(run.ledger)
        yield run.thread.commit(None if run.caller else _PAUSED)

        before = run.position.values
        if writes := [write for task in tasks if task.routes is not None for write in task.writes or ()]:
            with suppress(Exception):  # The step raises it when it ends.
                run.position.assume(writes)
                self._has_state = True
        if run.outlet.kinds:
            streams.report_pause(run, tasks, before)
            yield from streams.deliver(run)
        return self._result(True, [interrupt for task in tasks for interrupt in task.frame.pause.interrupts])

    def _result(self, paused: bool, interrupts: list[Interrupt]) -> Result:
        run = self.run
        if paused and run.caller is not None:
            raise run.caller.stop_at(interrupts)
        shown = (self._has_state or interrupts) and not (paused and run.blueprint.entry != START)
        output = run.settings.output.pick(run.position.values) if shown else None
        return Result(output, interrupts, isinstance(run.journal.stop, ThreadCancelled))


def _only_takes_input(run: Run) -> bool:
    """Taking in the input runs none of the user's code, so it shares a transaction with the step that follows."""
    head = run.position.head
    if head.source != "input":
        return False
    return len(head.tasks) == 1 and head.tasks[0].node == START and not run.blueprint.nodes[START].routers


def _keep(tasks: list[Task]) -> None:
    for task in tasks:
        task.keep()


def _blame(run: Run, tasks: list[Task], error: Exception) -> None:
    """Fail the tasks whose writes the state refuses even on their own. Rival writes are nobody's fault: they raise."""
    for task in tasks:
        try:
            if len(tasks) == 1:
                raise error
            run.position.preview(task.writes or [])
            task.keep()
        except Exception as own:
            task.fail(own)
    if not any(task.error for task in tasks):
        raise error


def _blame_order(task: Task) -> tuple[bool, bool, int]:
    return isinstance(task.error, StillFailed), task.error is not None and is_stop(task.error), task.arrival


def _failure(run: Run, tasks: list[Task], failed: list[Task]) -> BaseException:
    """Take note of the tasks that failed. Returns the error to raise."""
    for task in failed:
        run.ledger.note_outcome(task.frame.scope, failed=True)
    if run.caller is None:
        run.ledger.blame([(task.node.name, task.frame.scope) for task in failed])
    assert failed[0].error is not None
    if isinstance(failed[0].error, Exception | ParentCommand):
        streams.report_done(run, [task for task in tasks if not isinstance(task.error, ParentCommand)])
    return failed[0].error
