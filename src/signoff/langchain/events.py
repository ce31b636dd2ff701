"""The events that LangChain's models and tools add to a run's."""

from dataclasses import dataclass
from typing import Any, ClassVar

from signoff.engine.observe.events import Event


@dataclass(slots=True)
class Message(Event):
    """A model's token, or a new message that a node has returned."""

    from_inside_task: ClassVar[bool] = True
    message: Any
    metadata: dict[str, Any]


@dataclass(slots=True)
class MessagePart(Message):
    """One of the protocol events that a model's reply is made of. A reader of these gets no tokens."""


@dataclass(slots=True)
class ToolProgress(Event):
    """A tool call has started, has output to show, or has ended."""

    from_inside_task: ClassVar[bool] = True
    name: str
    tool_call_id: str | None
    data: dict[str, Any]
