"""Threads, states and runs as the SDK expects them."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any

from signoff.constants import INTERRUPT
from signoff.errors import GraphChanged, UnknownQuestion
from signoff.model import ids, keys
from signoff.model.control import Interrupt
from signoff.model.questions.showing import shown
from signoff.model.snapshots import PregelTask, StateSnapshot
from signoff.model.text import moment
from signoff.server.problems import Problem
from signoff.server.services import Services
from signoff.threads.reader import ThreadReader
from signoff.threads.runs import Listed, RunRow

Shape = dict[str, Any]


def time_of(timestamp: float) -> str:
    return moment(timestamp).isoformat()


def _with_buttons(threads: ThreadReader, question_id: str, value: Any) -> Any:
    with suppress(UnknownQuestion):
        return threads.stored_question(question_id).subject.for_chat_pages(value)
    return value


def interrupts_of(threads: ThreadReader, interrupts: Iterable[Interrupt]) -> list[Shape]:
    """It reads the database."""
    return [
        {"id": each.id, "value": _with_buttons(threads, each.id, each.value)}
        | ({"response_schema": schema} if (schema := each.response_schema) else {})
        for each in interrupts
    ]


def has_interrupts(values: Any) -> bool:
    return isinstance(values, dict) and INTERRUPT in values


def output_of(threads: ThreadReader, values: Any) -> Any:
    """A run's output, or a chunk of its stream. If that holds interrupts, it reads the database."""
    return {**values, INTERRUPT: interrupts_of(threads, values[INTERRUPT])} if has_interrupts(values) else values


def checkpoint_of(config: Mapping[str, Any] | None) -> Shape | None:
    return {"checkpoint_ns": "", "checkpoint_id": None, **config["configurable"]} if config else None


def _task_of(threads: ThreadReader, task: PregelTask) -> Shape:
    inner = task.state if isinstance(task.state, StateSnapshot) else None
    return {
        "id": task.id,
        "name": task.name,
        "path": task.path,
        "error": task.error,
        "interrupts": interrupts_of(threads, task.interrupts),
        "checkpoint": checkpoint_of(task.state if inner is None else inner.config),
        "state": inner and state_of(threads, inner),
        "result": task.result,
    }


def state_of(threads: ThreadReader, snapshot: StateSnapshot) -> Shape:
    checkpoint, parent = checkpoint_of(snapshot.config), checkpoint_of(snapshot.parent_config)
    return {
        "values": snapshot.values,
        "next": snapshot.next,
        "tasks": [_task_of(threads, task) for task in snapshot.tasks],
        "interrupts": interrupts_of(threads, snapshot.interrupts),
        "metadata": snapshot.metadata or {},
        "created_at": snapshot.created_at,
        "checkpoint": checkpoint,
        "parent_checkpoint": parent,
        "checkpoint_id": checkpoint and checkpoint["checkpoint_id"],
        "parent_checkpoint_id": parent and parent["checkpoint_id"],
    }


def selected(shape: Shape, select: Collection[str] | None) -> Shape:
    """Only the fields asked for. `values.KEY` is one key of the state."""
    chosen: Shape = {}
    for field in select or shape:
        name, _, key = field.partition(".")
        if field in shape:
            chosen[field] = shape[field]
        elif name != "values" or not isinstance(values := shape.get(name), dict):
            raise Problem(422, "NotSupported", f"`select` names {field!r:.80}. The fields are {', '.join(shape)}.")
        else:
            chosen.setdefault(name, {}).update({key: values[key]} if key in values else {})
    return chosen


def _without_code(threads: ThreadReader, thread_id: str) -> Shape:
    """The stored state as plain data, for a thread whose graph or classes this server lacks."""
    if (thread := threads.find(thread_id)) is None or (head := next(threads.steps(thread, 2), None)) is None:
        return {"values": None, "interrupts": {}}
    waiting: dict[str, list[Shape]] = {}
    for question in threads.questions_on(thread_id):
        if question.status == "pending" and question.subject.is_interrupt:
            task = ids.task_id(thread.nonce, question.place.round, int(keys.top_task(question.key).partition(".")[2]))
            value = question.subject.for_chat_pages(shown(question, threads.now()).value)
            waiting.setdefault(task, []).append({"id": question.id, "value": value})
    return {"values": head.values(), "interrupts": waiting}


def contents_of(services: Services, thread: Listed) -> Shape:
    """A thread's `values`, and its `interrupts` by task. It reads the database."""
    if graph := services.graphs.get(thread.graph or ""):
        with suppress(GraphChanged):
            state = graph.get_state({"configurable": {"thread_id": thread.thread_id}})
            waiting = {
                task.id: interrupts_of(services.threads, task.interrupts) for task in state.tasks if task.interrupts
            }
            return {"values": state.values, "interrupts": waiting}
    return _without_code(services.threads, thread.thread_id)


def present_values(services: Services, thread_id: str) -> Any:
    """A thread's values as they are now, with its open questions. It reads the database."""
    contents = contents_of(services, services.threads.labelled(thread_id))
    values, waiting = contents["values"], [each for task in contents["interrupts"].values() for each in task]
    return {**(values if isinstance(values, dict) else {}), INTERRUPT: waiting} if waiting else values


def thread_of(services: Services, thread: Listed, select: Collection[str] | None = None) -> Shape:
    shape = {
        "thread_id": thread.thread_id,
        "created_at": time_of(thread.created_at),
        "updated_at": time_of(thread.updated_at),
        "metadata": thread.metadata,
        "status": thread.status,
    }
    if not select or "values" in select or "interrupts" in select:
        shape |= contents_of(services, thread)
    return selected(shape, select)


def run_of(run: RunRow, graph: str | None) -> Shape:
    return {
        "run_id": run.run_id,
        "thread_id": run.thread_id,
        "assistant_id": graph,
        "created_at": time_of(run.created_at),
        "updated_at": time_of(run.updated_at),
        "status": run.status,
        "metadata": run.metadata,
        "multitask_strategy": "reject",
    }
