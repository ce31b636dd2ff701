"""Which events a run emits, and when."""

from collections.abc import Sequence
from typing import Any

from signoff.checkpoint.tuples import config_of, metadata_of
from signoff.constants import START
from signoff.engine.drivers.effects import Emit, Steps
from signoff.engine.frames import Frame, Run
from signoff.engine.history.snapshots import in_listing_order, subgraph_config
from signoff.engine.observe.events import Checkpointed, Paused, State, TaskEnded, TaskStarted, Update
from signoff.engine.state import Values, View, as_update
from signoff.engine.tasks.injection import triggers_of
from signoff.engine.tasks.task import Task
from signoff.model import ids
from signoff.model.config import stored_entries
from signoff.model.control import UNSET


def deliver(run: Run) -> Steps[None]:
    """Hand the reader what has arrived, once the run has its thread. While it reads, a newer call may take that."""
    if (reader := run.outlet.reader) is None or not run.journal.claimed:
        return
    gives_way = run.caller is None and not run.settings.options.served
    for _ in range(len(reader.chunks)):
        if gives_way:
            run.journal.suspend()
        yield Emit(reader.chunks.popleft())  # If the stream is closed here, it stays suspended while it winds up.
        if gives_way:
            run.journal.resume()


def _view(run: Run) -> View:
    return run.settings.options.output or run.blueprint.whole


def report_begun(frame: Frame, task_id: str, name: str, input: Any) -> None:
    run, config = frame.run, frame.run.settings.config
    if TaskStarted in run.outlet.kinds:
        metadata = stored_entries(config.get("metadata", {})) | ({"tags": config["tags"]} if config.get("tags") else {})
        step, now = frame.site.head.step + 1, run.journal.now()
        run.emit(TaskStarted(step, now, task_id, name, input, triggers_of(frame), metadata))


def report_ended(frame: Frame, task_id: str, name: str, result: Any, error: Any, hold: bool = False) -> None:
    step, now = frame.site.head.step + 1, frame.run.journal.now()
    frame.run.emit(TaskEnded(step, now, task_id, name, result, error, frame.pause.interrupts), hold=hold)


def report_start(run: Run, tasks: Sequence[Task]) -> None:
    run.outlet.begin_step()
    report_done(run, [task for task in tasks if task.is_done], restored=True)
    for task in tasks if TaskStarted in run.outlet.kinds else ():
        node, arg = task.node, task.frame.site.arg
        if not task.is_done and node.work is not None:
            state = node.view.pick(run.position.values) if arg is UNSET else arg
            report_begun(task.frame, task.frame.task_id, node.name, state)


def _report_result(run: Run, task: Task, hold: bool = False) -> None:
    if TaskEnded in run.outlet.kinds:
        result = as_update(_view(run), task.writes or []) or {}
        report_ended(task.frame, task.frame.task_id, task.node.name, result, task.error, hold)


def report_done(run: Run, tasks: Sequence[Task], restored: bool = False) -> None:
    """Report the tasks that have finished or failed, each once, in the order in which they ended."""
    for task in sorted(tasks, key=lambda task: task.arrival) if run.outlet.kinds else ():
        if task.is_waiting or task.frame.pause.paused or task.node.work is None or not run.outlet.is_news(task):
            continue
        if task.error is None:
            run.emit(Update(task.name, as_update(_view(run), task.writes or []), task.cached))
        if not restored:
            _report_result(run, task)


def report_step(run: Run, done: Sequence[Task], *, has_state: bool, at_breakpoint: bool) -> None:
    """Report a new head and the tasks that led to it. With no tasks, it is where the run begins."""
    report_done(run, done)
    view, position = _view(run), run.position
    if any(view.shows(task.writes or []) for task in done) or (has_state and not done):
        run.emit(State(view.pick(position.values), run.blueprint.state))
    if position.place.saves and Checkpointed in run.outlet.kinds:
        run.emit(Checkpointed(position.head.step, run.journal.now(), _checkpoint_payload(run)))
    if at_breakpoint and run.caller is None:
        run.outlet.release()
        run.emit(Paused(()))


def _checkpoint_payload(run: Run) -> dict[str, Any]:
    head, thread, program, tasks = run.position.head, run.thread, run.settings.program, []
    for number, name, _ in in_listing_order(program, head):
        task_id = ids.task_id(thread.nonce, head.round, number)
        state = subgraph_config(program, thread.id, head.ns, name, task_id)
        tasks.append({"id": task_id, "name": name, "interrupts": (), "state": state})
    return {
        "config": config_of(thread.id, thread.nonce, head, head.seq),
        "parent_config": head.parent and config_of(thread.id, thread.nonce, head, head.parent),
        "values": run.blueprint.whole.pick(run.position.values),
        "metadata": metadata_of(thread.nonce, head),
        "next": [task["name"] for task in tasks],
        "tasks": tasks,
    }


def report_pause(run: Run, tasks: Sequence[Task], before: Values) -> None:
    """Report a paused step. People resume from inside the stream's loop, so no question goes out under the claim."""
    report_done(run, tasks)
    if not (hold := run.caller is not None):
        run.outlet.release()
    values = _view(run).pick(before) if run.blueprint.entry == START else None
    for task in tasks:
        if task.frame.pause.paused:
            if (interrupts := task.frame.pause.interrupts) or not hold:
                run.emit(Paused(interrupts), hold=hold)
            if interrupts:
                run.emit(State(values, run.blueprint.state, interrupts), hold=hold)
            _report_result(run, task, hold)
    if run.position.values is not before:
        run.emit(State(_view(run).pick(run.position.values), run.blueprint.state), hold=hold)
