"""Which waiting tasks live on when an edit has edges followed again."""

import warnings
from collections.abc import Collection
from typing import Any

from signoff.engine.frames import Run
from signoff.engine.program import Node
from signoff.engine.run.planning import plan
from signoff.engine.run.position import NextTask
from signoff.engine.state import Layout
from signoff.engine.tasks.task import Task
from signoff.model.control import UNSET
from signoff.model.encoding import codec
from signoff.storage.tables.checkpoints import Trace


def _may_lead_to(node: Node, task: Task) -> bool:
    name, sent = task.node.name, task.frame.site.arg is not UNSET
    return name in node.edges or any(sent or r.paths is None or name in r.paths.values() for r in node.routers)


def _outlasts(task: Task, edits: list[Task]) -> bool:
    """Whether a task owes its place to something other than the edges that these edits follow again."""
    blueprint, trace = task.frame.run.blueprint, task.frame.site.head.trace
    others = {*trace.ran} - {edit.node.name for edit in edits}
    if task.number in trace.pinned:
        waited = task.node.defer or any(target == task.node.name for _, target in blueprint.joins.values())
        return waited or bool(others) or not any(edit.gotos for edit in edits)
    return any(_may_lead_to(blueprint.nodes[name], task) for name in others if name in blueprint.nodes)


def _identity(layout: Layout, name: str, arg: Any, ignored: Collection[str]) -> tuple[str, bytes | None]:
    def rest(value: Any) -> Any:
        return {key: rest(item) for key, item in value.items() if key not in ignored} if type(value) is dict else value

    return name, None if arg is UNSET else codec.dumps(layout.storable(rest(arg)), "the input to", name)


def _twins(layout: Layout, tasks: list[Task], planned: list[NextTask], edited: Collection[str]) -> dict[int, Task]:
    """The waiting task that each planned entry stands for, by the entry's position: one with its node and input.

    A `Send` often carries a copy of the state. It stays the same task if it differs only in the `edited` keys.
    """
    found: dict[int, Task] = {}
    for ignored in ((), edited):
        taken, free = set(found.values()), dict[tuple[str, bytes | None], list[Task]]()
        for task in tasks:
            if task not in taken:
                free.setdefault(_identity(layout, task.node.name, task.frame.site.arg, ignored), []).append(task)
        for entry in planned:
            if entry.number not in found and (alike := free.get(_identity(layout, entry.node, entry.arg, ignored))):
                twin = found[entry.number] = alike.pop(0)
                if ignored and twin.routes is not None:
                    message = f"The update changes what {entry.node!r} was sent, but it has run and keeps its result."
                    warnings.warn(message, stacklevel=1)
    return found


def reroute(
    run: Run, tasks: list[Task], edits: list[Task], *, keeps_all: bool, present: bool
) -> tuple[dict[int, NextTask], Trace]:
    """The tasks that come next, by index, once the edits' edges have been followed. One that stays keeps its index."""
    old = run.position.head.trace
    again = all(edit.node.name in old.ran for edit in edits)
    planned, trace = plan(run.blueprint, old, edits, again=again)
    kept = tasks if keeps_all else [task for task in tasks if again and _outlasts(task, edits)]
    coming = {task.number: NextTask(task.number, task.node.name, task.frame.site.arg) for task in kept}
    edited = {key for edit in edits for key, _ in edit.writes or ()} if again and present else set()
    twins, pinned, spare = _twins(run.blueprint.layout, tasks, planned, edited), [*coming], old.spare
    for task in planned:
        number, spare = (twins[task.number].number, spare) if task.number in twins else (spare, spare + 1)
        coming[number] = NextTask(number, task.node, task.arg)
        pinned += [number] if task.number in trace.pinned else []
    return coming, trace._replace(ran=old.ran if keeps_all else trace.ran, pinned=pinned, spare=spare)
