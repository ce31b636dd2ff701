"""What each stream mode says, and how chunks reach their readers."""

from __future__ import annotations

import time
from collections.abc import Sequence
from pprint import pformat
from typing import Any, NamedTuple

from signoff.checkpoint.tuples import config_of, metadata_of
from signoff.constants import INTERRUPT, START
from signoff.engine.drivers.effects import Emit, Steps
from signoff.engine.drivers.pool import Mailbox
from signoff.engine.history.snapshots import in_listing_order, subgraph_config
from signoff.engine.run.config import plain_entries
from signoff.engine.run.run import Run
from signoff.engine.state import Values, View, as_update
from signoff.engine.tasks.frame import Frame
from signoff.engine.tasks.task import Task
from signoff.model import ids
from signoff.model.control import UNSET, Interrupt
from signoff.model.text import moment
from signoff.storage.commit.batch import lost

MODES = ("values", "updates", "messages", "custom", "tasks", "checkpoints", "debug")


class Shown(NamedTuple):
    """The data of a `values` chunk."""

    values: Any
    interrupts: tuple[Interrupt, ...] = ()


class Sink:
    """One reader, with the modes and the shape that it asked for."""

    def __init__(
        self, modes: Sequence[str], *, several: bool, subgraphs: bool, version: str, printed: bool = False
    ) -> None:
        if unknown := [mode for mode in modes if mode not in MODES]:
            raise ValueError(f"There is no stream mode {unknown[0]!r}. Choose from {', '.join(MODES)}.")
        self.modes = frozenset(modes)
        self.subgraphs = subgraphs
        self.mailbox = None if printed else Mailbox()
        self._several, self._version = several, version

    def put(self, run: Run, mode: str, data: Any, ns: str | None = None) -> None:
        if mode not in self.modes:
            return
        ns = run.ns if ns is None else ns
        path = tuple(ns.split("|")) if ns else ()
        chunk = self._v2(run, path, mode, data) if self._version == "v2" else self._v1(path, mode, data)
        if self.mailbox is None:
            print(f"[{mode}]", *([f"[graph={path}]"] if path else []), pformat(_bare(data)))
        else:
            self.mailbox.put(Emit(chunk))

    def _v1(self, path: tuple[str, ...], mode: str, data: Any) -> Any:
        data = _bare(data)
        if self.subgraphs:
            return (path, mode, data) if self._several else (path, data)
        return (mode, data) if self._several else data

    def _v2(self, run: Run, path: tuple[str, ...], mode: str, data: Any) -> dict[str, Any]:
        if type(data) is not Shown:
            return {"type": mode, "ns": path, "data": data}
        return {
            "type": mode,
            "ns": path,
            "data": typed(run.blueprint.state, data.values),
            "interrupts": data.interrupts,
        }


def _bare(data: Any) -> Any:
    if type(data) is not Shown:
        return data
    if not data.interrupts:
        return data.values
    return {**(data.values if isinstance(data.values, dict) else {}), INTERRUPT: data.interrupts}


def typed(view: View, values: Any) -> Any:
    """Values as an instance of their schema, where that is a class and they are complete enough for one."""
    if view.build is None or not isinstance(values, dict):
        return values
    try:
        return view.make(view.pick(values))
    except (TypeError, ValueError):
        return values


def connect(run: Run, own: list[Sink]) -> None:
    """Give a run its readers: its caller's, and those further out that asked for subgraphs."""
    run.sinks = [*own, *(sink for sink in (run.caller.run.sinks if run.caller else ()) if sink.subgraphs)]
    run.modes = {mode for sink in run.sinks for mode in sink.modes}
    for sink in own:
        if sink.mailbox is not None:
            run.mailbox = sink.mailbox
            run.eager = sink.subgraphs or run.blueprint.entry != START or bool(sink.modes & {"messages", "custom"})


def deliver(run: Run) -> Steps[None]:
    """Hand the reader what has arrived. While it has the floor, a newer call may take the thread."""
    if run.mailbox is None:
        return
    arrived, run.unread = [*run.unread, *run.mailbox.take()], ()
    journal = None if run.caller or run.options.served else run.journal
    run.unread = [item for item in arrived if type(item) is not Emit]
    for item in arrived:
        if type(item) is Emit:
            if journal is not None:
                journal.suspended_at = time.monotonic()
            yield item  # If the stream is closed here, it stays suspended while it winds up.
            if journal is not None:
                journal.resume()
    if journal is not None and journal.gave_way:
        raise lost(run.thread_id)


def _view(run: Run) -> View:
    return run.options.output or run.blueprint.whole


def _detail(run: Run, mode: str, kind: str, step: int, payload: dict[str, Any]) -> None:
    run.emit(mode, payload)
    run.emit("debug", {"step": step, "timestamp": moment(run.now()).isoformat(), "type": kind, "payload": payload})


def _wants(run: Run, mode: str) -> bool:
    return mode in run.modes or "debug" in run.modes


def report_begun(frame: Frame, task_id: str, name: str, input: Any) -> None:
    run = frame.run
    if _wants(run, "tasks"):
        payload = {"id": task_id, "name": name, "input": input, "triggers": frame.triggers}
        tags = {"tags": run.config["tags"]} if run.config.get("tags") else {}
        if metadata := plain_entries(run.config.get("metadata", {})) | tags:
            payload["metadata"] = metadata
        _detail(run, "tasks", "task", frame.head.step + 1, payload)


def report_ended(frame: Frame, task_id: str, name: str, result: Any, error: BaseException | None) -> None:
    if _wants(frame.run, "tasks"):
        interrupts = [{"value": i.value, "id": i.id, "response_schema": i.response_schema} for i in frame.interrupts]
        payload = {"id": task_id, "name": name, "error": error, "result": result, "interrupts": interrupts}
        _detail(frame.run, "tasks", "task_result", frame.head.step + 1, payload)


def report_update(run: Run, name: str, update: Any, cached: bool) -> None:
    run.emit("updates", {name: update, "__metadata__": {"cached": True}} if cached else {name: update})


def report_start(run: Run, tasks: Sequence[Task]) -> None:
    report_done(run, [task for task in tasks if task.routes is not None], restored=True)
    for task in tasks if _wants(run, "tasks") else ():
        if task.routes is None and task.node.work is not None:
            state = task.node.view.pick(run.values) if task.arg is UNSET else task.arg
            report_begun(task, task.task_id, task.node.name, state)


def _report_result(run: Run, task: Task) -> None:
    if _wants(run, "tasks"):
        report_ended(task, task.task_id, task.node.name, as_update(_view(run), task.writes or []) or {}, task.error)


def report_done(run: Run, tasks: Sequence[Task], restored: bool = False) -> None:
    """Report the tasks that have finished or failed, each once, in the order in which they ended."""
    for task in sorted(tasks, key=lambda task: task.arrival) if run.modes else ():
        if task.reported or task.paused or task.node.work is None or (task.routes is None and task.error is None):
            continue
        task.reported = True
        if task.error is None:
            report_update(run, task.name, as_update(_view(run), task.writes or []), task.cached)
        if not restored:
            _report_result(run, task)


def report_step(run: Run, done: Sequence[Task], at_breakpoint: bool) -> None:
    """Report a new head and the tasks that led to it. With no tasks, it is where the run begins."""
    report_done(run, done)
    view = _view(run)
    if any(view.shows(task.writes or []) for task in done) or (run.shown and not done):
        run.emit("values", Shown(view.pick(run.values)))
    if run.saves and _wants(run, "checkpoints"):
        _detail(run, "checkpoints", "checkpoint", run.head.step, _checkpoint_payload(run))
    if at_breakpoint and run.caller is None:
        _release_held(run)
        run.emit("updates", {INTERRUPT: ()})


def _checkpoint_payload(run: Run) -> dict[str, Any]:
    head, tasks = run.head, []
    for index, name, _ in in_listing_order(run.program, head):
        task_id = ids.task_id(run.nonce, head.round, index)
        state = subgraph_config(run.program, run.thread_id, run.ns, name, task_id)
        tasks.append({"id": task_id, "name": name, "interrupts": (), "state": state})
    return {
        "config": config_of(run.thread_id, run.nonce, head, head.seq),
        "parent_config": head.parent and config_of(run.thread_id, run.nonce, head, head.parent),
        "values": run.blueprint.whole.pick(run.values),
        "metadata": metadata_of(run.nonce, head),
        "next": [task["name"] for task in tasks],
        "tasks": tasks,
    }


def report_pause(run: Run, tasks: Sequence[Task], before: Values) -> None:
    """Report a paused step. People resume from inside the stream's loop, so no question goes out under the claim."""
    report_done(run, tasks)
    sinks, top = run.sinks, run.top
    if run is top:
        _release_held(run)
    else:
        run.sinks = [_Held(top, sink) for sink in sinks if sink.mailbox is not run.mailbox or sink.mailbox is None]
    values = _view(run).pick(before) if run.blueprint.entry == START else None
    for task in tasks:
        if task.paused:
            if task.interrupts or run is top:
                run.emit("updates", {INTERRUPT: tuple(task.interrupts)})
            if task.interrupts:
                run.emit("values", Shown(values, tuple(task.interrupts)))
            _report_result(run, task)
    if run.values is not before:
        run.emit("values", Shown(_view(run).pick(run.values)))
    run.sinks = sinks


class _Held(Sink):
    """Stands in for a reader further out, keeping its chunks until the top-level run has paused."""

    def __init__(self, top: Run, sink: Sink) -> None:
        self._top, self._sink = top, sink

    def put(self, run: Run, mode: str, data: Any, ns: str | None = None) -> None:
        with run.lock:
            self._top.held = [*self._top.held, (self._sink, run, mode, data)]


def _release_held(top: Run) -> None:
    held, top.held = top.held, ()
    for sink, run, mode, data in held:
        sink.put(run, mode, data)
