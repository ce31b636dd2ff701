"""Which waiting tasks live on when an edit has edges followed again."""

import warnings
from collections.abc import Collection
from typing import Any

from signoff.engine.program import Node
from signoff.engine.run.planning import Entry
from signoff.engine.tasks.task import Task
from signoff.model.control import UNSET
from signoff.storage.encoding import codec


def _may_lead_to(node: Node, task: Task) -> bool:
    name, sent = task.node.name, task.arg is not UNSET
    return name in node.edges or any(sent or r.paths is None or name in r.paths.values() for r in node.routers)


def outlasts(task: Task, edits: list[Task]) -> bool:
    """Whether a task owes its place to something other than the edges that these edits follow again."""
    blueprint, (ran, pinned, *_) = task.run.blueprint, task.head.trace
    others = {*ran} - {edit.node.name for edit in edits}
    if task.index in pinned:
        waited = task.node.defer or any(target == task.node.name for _, target in blueprint.joins.values())
        return waited or bool(others) or not any(edit.gotos for edit in edits)
    return any(_may_lead_to(blueprint.nodes[name], task) for name in others if name in blueprint.nodes)


def _identity(name: str, arg: Any, ignored: Collection[str]) -> tuple[str, bytes | None]:
    def rest(value: Any) -> Any:
        return {key: rest(item) for key, item in value.items() if key not in ignored} if type(value) is dict else value

    return name, None if arg is UNSET else codec.dumps(rest(arg), "the input to", name)


def twins(tasks: list[Task], planned: list[Entry], edited: Collection[str]) -> dict[int, Task]:
    """The waiting task that each planned entry stands for, by the entry's position: one with its node and input.

    A `Send` often carries a copy of the state. It stays the same task if it differs only in the `edited` keys.
    """
    found: dict[int, Task] = {}
    for ignored in ((), edited):
        taken, free = set(found.values()), dict[tuple[str, bytes | None], list[Task]]()
        for task in tasks:
            if task not in taken:
                free.setdefault(_identity(task.node.name, task.arg, ignored), []).append(task)
        for position, name, arg in planned:
            if position not in found and (alike := free.get(_identity(name, arg, ignored))):
                found[position] = alike.pop(0)
                if ignored and found[position].routes is not None:
                    message = f"The update changes what {name!r} was sent, but it has run and keeps its result."
                    warnings.warn(message, stacklevel=1)
    return found
