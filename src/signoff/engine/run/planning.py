"""Which tasks come next. Pure.

A checkpoint's trace is `[ran, pinned, joins, deferred, spare]`: the nodes of the step before; the indexes of tasks
that no edge of theirs would bring back, if an edit has them routed again; who has arrived at each join; the deferred
nodes that wait; and the first unused task index.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from signoff.engine.program import Blueprint
from signoff.model.control import UNSET

if TYPE_CHECKING:
    from signoff.engine.tasks.task import Task

Entry = tuple[int, str, Any]
"""A task to come: index, node, and its input if it was sent one."""


def plan(
    blueprint: Blueprint, trace: list[Any], done: Sequence[Task], *, again: bool = False
) -> tuple[list[Entry], list[Any]]:
    """The next step's tasks in the order that their writes will apply: nodes by name, then sends.

    `again` says that these nodes have been counted at their joins before.
    """
    if len(done) == 1 and not blueprint.waits and not (task := done[0]).gotos:
        routes = task.routes or ()
        if len(routes) == 1 and type(routes[0]) is str:  # By far the most common step.
            return [(0, routes[0], UNSET)], [[task.node.name], [], {}, [], 1]
    wanted: dict[str, bool] = {}
    sends: list[tuple[Any, bool]] = []
    for task in done:
        for target in task.gotos:
            if type(target) is str:
                wanted[target] = True
            else:
                sends.append((target, True))
        for target in task.routes or ():
            if type(target) is str:
                wanted.setdefault(target, False)
            else:
                sends.append((target, False))
    joins, deferred = trace[2], trace[3]
    if blueprint.waits:
        joins, deferred = _wait(blueprint, joins, deferred, () if again else done, wanted)
    entries: list[Entry] = []
    pinned = []
    for name in sorted(wanted):
        if wanted[name]:
            pinned.append(len(entries))
        entries.append((len(entries), name, UNSET))
    for send, is_pinned in sends:
        if is_pinned:
            pinned.append(len(entries))
        entries.append((len(entries), send.node, send.arg))
    return entries, [[task.node.name for task in done], pinned, joins, deferred, len(entries)]


def _wait(
    blueprint: Blueprint,
    joins: dict[str, list[str]],
    deferred: list[str],
    done: Sequence[Task],
    wanted: dict[str, bool],
) -> tuple[dict[str, list[str]], list[str]]:
    """Add to `wanted` the joins that are complete, and hold deferred nodes back while other nodes are."""
    arrived = {name: set(nodes) for name, nodes in joins.items() if name in blueprint.joins}
    for task in done:
        for name in () if task.handled else task.node.joins:
            arrived.setdefault(name, set()).add(task.node.name)
    complete = {name: blueprint.joins[name][1] for name, nodes in arrived.items() if nodes >= blueprint.joins[name][0]}
    wanted.update(dict.fromkeys([*complete.values(), *(name for name in deferred if name in blueprint.nodes)], True))
    later = [name for name in wanted if blueprint.nodes[name].defer]
    if len(later) == len(wanted):
        later = []
    for name in later:
        del wanted[name]
    return {name: sorted(nodes) for name, nodes in arrived.items() if complete.get(name) not in wanted}, later
