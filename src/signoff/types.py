"""The types that graphs are written with, under LangGraph's names."""

from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from signoff.model.control import UNSET, Command, Interrupt, Overwrite, Send
from signoff.model.options import CachePolicy, RetryPolicy, TimeoutPolicy, TracePolicy, default_retry_on, omit_payload
from signoff.model.runtime import StreamWriter
from signoff.model.snapshots import GraphOutput, PregelTask, StateSnapshot, StateUpdate, StreamPart
from signoff.model.terms import Approvers
from signoff.model.text import Duration

if TYPE_CHECKING:
    from signoff.checkpoint.base import BaseCheckpointSaver

    Checkpointer: TypeAlias = BaseCheckpointSaver | bool | None
else:
    Checkpointer = object

All: TypeAlias = Literal["*"]
Durability: TypeAlias = Literal["sync", "async", "exit"]
StreamMode: TypeAlias = Literal["values", "updates", "messages", "custom", "tools", "tasks", "checkpoints", "debug"]

__all__ = [
    "All",
    "CachePolicy",
    "Checkpointer",
    "Command",
    "Durability",
    "GraphOutput",
    "Interrupt",
    "Overwrite",
    "PregelTask",
    "RetryPolicy",
    "Send",
    "StateSnapshot",
    "StateUpdate",
    "StreamMode",
    "StreamPart",
    "StreamWriter",
    "TimeoutPolicy",
    "TracePolicy",
    "default_retry_on",
    "interrupt",
    "omit_payload",
]


def interrupt(
    value: Any,
    *,
    response_schema: Any = None,
    timeout: Duration | None = None,
    default: Any = UNSET,
    approvers: Approvers | None = None,
    on_change: Literal["ask", "warn"] = "ask",
) -> Any:
    """Pause with a question. When the node is resumed it runs again from its start, and this returns the answer.

    `response_schema` is a JSON Schema, or a pydantic model, dataclass or TypedDict. Once `timeout` has passed this
    returns `default`, or without one raises `InterruptTimeout`. `approvers` are the names and `group:NAME`s that may
    answer. If the resumed node comes here with another value than was shown, the question is asked again;
    `on_change="warn"` takes the answer all the same.
    """
    from signoff.engine.questions.interrupt import ask  # The engine is loaded with the first compiled graph.

    return ask(value, response_schema, timeout, default, approvers, on_change)
