"""The types that graphs are written with, under LangGraph's names."""

from typing import TYPE_CHECKING, Literal, TypeAlias

from signoff.engine.questions.interrupt import interrupt
from signoff.model.control import Command, Interrupt, Overwrite, Send
from signoff.model.options import CachePolicy, RetryPolicy, TimeoutPolicy, TracePolicy, default_retry_on, omit_payload
from signoff.model.runtime import StreamWriter
from signoff.model.snapshots import GraphOutput, PregelTask, StateSnapshot, StateUpdate, StreamPart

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
