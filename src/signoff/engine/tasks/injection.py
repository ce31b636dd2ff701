"""What the user's code is given: its context variables, its config, its `Runtime` and its injected parameters."""

from contextvars import Context
from typing import Any, Final

from signoff.constants import PUSH
from signoff.engine import hooks
from signoff.engine.frames import CURRENT, Frame
from signoff.engine.runtime import Runtime
from signoff.model import ids
from signoff.model.control import UNSET
from signoff.model.runtime import ExecutionInfo

PREVIOUS_KEY: Final = "__previous__"


def context_of(frame: Frame) -> Context:
    if (context := frame.env.context) is None:
        context = frame.env.new_context()
        context.run(_enter, frame)
    return context


def _enter(frame: Frame) -> None:
    CURRENT.set(frame)
    hooks.plugged.enter(frame)
    for hook in frame.env.hooks:
        hook()


def triggers_of(frame: Frame) -> tuple[str, ...]:
    return (f"branch:to:{frame.node.name}",) if frame.site.arg is UNSET and frame.nesting is None else (PUSH,)


def runtime_of(frame: Frame) -> Runtime[Any]:
    run, settings = frame.run, frame.run.settings
    info = ExecutionInfo(
        checkpoint_id=ids.checkpoint_id(run.thread.nonce, frame.site.head.seq),
        checkpoint_ns=frame.ns,
        task_id=frame.task_id,
        thread_id=run.thread.id or None,
        run_id=str(settings.config["run_id"]) if settings.config.get("run_id") else None,
        node_attempt=frame.attempt.number,
        node_first_attempt_time=frame.attempt.first_at or run.journal.now(),
    )
    return Runtime(
        context=settings.context,
        store=settings.store,
        stream_writer=frame.write,
        heartbeat=lambda: frame.progress(heartbeat=True),
        previous=run.position.values.get(PREVIOUS_KEY),
        execution_info=info,
        control=settings.control,
    )


def provide(frame: Frame, what: str) -> Any:
    """The value of an injected parameter."""
    match what:
        case "config":
            return hooks.plugged.config_of(frame)
        case "writer":
            return frame.write
        case "error":
            return frame.attempt.failure
        case "runtime":
            return runtime_of(frame)
        case _:
            return getattr(runtime_of(frame), what)
