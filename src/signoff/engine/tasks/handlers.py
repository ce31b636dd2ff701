"""A node's error handler, which may pause like the node itself."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from signoff.engine.drivers.effects import Steps
from signoff.engine.program import Work
from signoff.engine.tasks.attempts import run_work, settle
from signoff.engine.tasks.frame import HANDLING
from signoff.errors import GraphChanged, GraphInterrupt, NodeError
from signoff.storage.encoding import codec
from signoff.storage.encoding.classes import remember

if TYPE_CHECKING:
    from signoff.engine.tasks.task import Task


def handle(task: Task, handler: Work, error: BaseException, state: Any) -> Steps[Any]:
    """Run the error handler. If it pauses, the failure is recorded, so that a resume does not run the node again."""
    task.failure, task.handled, task.paused = NodeError(task.node.name, error), True, False
    task.attempt, task.prefix, task.last_answer = 1, HANDLING, ""
    try:
        result = yield from run_work(task, handler, (state,))
    except GraphInterrupt:
        task.run.ledger.record(f"{task.scope}/{HANDLING}", codec.pack([remember(type(error)), str(error)]))
        raise
    settle(task, complete=False)
    return result


def recorded_failure(task: Task) -> BaseException | None:
    """An error of the recorded class and text, made without its constructor."""
    if not (record := task.run.ledger.records.get(f"{task.scope}/{HANDLING}")):
        return None
    name, text = codec.unpack(record)
    with suppress(GraphChanged, TypeError):
        if issubclass(cls := task.run.blueprint.classes.find(name), Exception):
            builtin: Any = next(base for base in cls.__mro__ if base.__module__ == "builtins")
            error: Exception = builtin.__new__(cls)
            error.args = (text,)
            return error
    return Exception(text)
