"""Which tasks come next. Pure."""

from collections.abc import Sequence

from signoff.engine.program import Blueprint
from signoff.engine.run.position import NextTask
from signoff.engine.tasks.task import Task
from signoff.model.control import Send
from signoff.storage.tables.checkpoints import Trace


def plan(
    blueprint: Blueprint, trace: Trace, done: Sequence[Task], *, again: bool = False
) -> tuple[list[NextTask], Trace]:
    """The next step's tasks in the order that their writes will apply: nodes by name, then sends.

    `again` says that these nodes have been counted at their joins before.
    """
    wanted: dict[str, bool] = {}
    sends: list[tuple[Send, bool]] = []
    ran = []
    for task in done:
        ran.append(task.node.name)
        for is_pinned, targets in ((True, task.gotos), (False, task.routes or ())):
            for target in targets:
                if isinstance(target, str):
                    wanted[target] = is_pinned or wanted.get(target, False)
                else:
                    sends.append((target, is_pinned))
    joins, deferred = trace.joins, trace.deferred
    if blueprint.waits:
        joins, deferred = _wait(blueprint, joins, deferred, () if again else done, wanted)
    coming: list[NextTask] = []
    pinned = []
    for name in sorted(wanted):
        if wanted[name]:
            pinned.append(len(coming))
        coming.append(NextTask(len(coming), name))
    for send, is_pinned in sends:
        if is_pinned:
            pinned.append(len(coming))
        coming.append(NextTask(len(coming), send.node, send.arg))
    return coming, Trace(ran, pinned, joins, deferred, len(coming))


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
