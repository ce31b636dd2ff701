"""A node's error handler, which may pause like the node itself."""

from contextlib import suppress
from typing import Any

from signoff.engine.drivers.effects import Steps
from signoff.engine.frames import Frame
from signoff.engine.program import Work
from signoff.engine.questions.settling import settle
from signoff.engine.records import FailureRecord
from signoff.engine.tasks.attempts import run_work
from signoff.errors import GraphChanged, GraphInterrupt, NodeError
from signoff.model import keys
from signoff.model.encoding.classes import remember


def handle(frame: Frame, handler: Work, error: BaseException, state: Any) -> Steps[Any]:
    """Run the error handler. If it pauses, the failure is recorded, so that a resume does not run the node again."""
    frame.attempt.begin_handling(NodeError(frame.node.name, error))
    frame.pause.overrule()
    try:
        result = yield from run_work(frame, handler, (state,))
    except GraphInterrupt:
        failure = FailureRecord(remember(type(error)), str(error))
        frame.run.ledger.record(keys.inside(frame.scope, keys.HANDLING), failure)
        raise
    settle(frame, complete=False)
    return result


def recorded_failure(frame: Frame) -> BaseException | None:
    """An error of the recorded class and text, made without its constructor."""
    if (record := frame.run.ledger.find(keys.inside(frame.scope, keys.HANDLING), FailureRecord)) is None:
        return None
    with suppress(GraphChanged, TypeError):
        if issubclass(cls := frame.run.blueprint.classes.find(record.cls), Exception):
            builtin: Any = next(base for base in cls.__mro__ if base.__module__ == "builtins")
            error: Exception = builtin.__new__(cls)
            error.args = (record.text,)
            return error
    return Exception(record.text)
