"""State that is a conversation."""

import warnings
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, Literal
from uuid import uuid4

from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    BaseMessage,
    BaseMessageChunk,
    ChatMessage,
    RemoveMessage,
    ToolMessage,
    convert_to_messages,
    convert_to_openai_messages,
    message_chunk_to_message,
)
from typing_extensions import TypedDict

from signoff.errors import InvalidUpdateError
from signoff.graph.state import StateGraph

__all__ = ["REMOVE_ALL_MESSAGES", "MessageGraph", "MessagesState", "add_messages"]

REMOVE_ALL_MESSAGES = "__remove_all__"


def _open_calls(history: list[BaseMessage]) -> list[str]:
    """Ids of the latest tool calls that have no reply yet."""
    answered = set()
    for message in reversed(history):
        if isinstance(message, ToolMessage):
            answered.add(message.tool_call_id)
        elif isinstance(message, AIMessage):
            return [call["id"] for call in message.tool_calls if call["id"] and call["id"] not in answered]
    return []


def _tool_reply(given: Mapping[str, Any], history: list[BaseMessage]) -> Any:
    """Place a tool message that does not say which call it answers."""
    calls = _open_calls(history)
    if len(calls) > 1:
        raise InvalidUpdateError(
            f"A tool message has no tool_call_id and could answer any of {calls}. It was not stored. Add the id."
        )
    if calls:
        return {**given, "tool_call_id": calls[0]}
    warnings.warn(
        "A tool message has no tool_call_id and no tool call is open, so it is kept as a plain message with the "
        "role 'tool'. A model's API may refuse it.",
        stacklevel=1,
    )
    return ChatMessage(role="tool", content=given.get("content", ""), id=given.get("id"), name=given.get("name"))


def _as_messages(given: Any, before: list[BaseMessage]) -> list[BaseMessage]:
    messages: list[BaseMessage] = []
    for item in given if isinstance(given, list) else [given]:
        if not isinstance(item, BaseMessage):
            if (
                isinstance(item, Mapping)
                and item.get("role", item.get("type")) == "tool"
                and not item.get("tool_call_id")
            ):
                item = _tool_reply(item, before + messages)
            (item,) = convert_to_messages([item])
        if item.id is None:
            item.id = str(uuid4())
        messages.append(message_chunk_to_message(item) if isinstance(item, BaseMessageChunk) else item)
    return messages


def _are_settled(messages: Any) -> bool:
    """Whether they need no conversion. Asking once for each class keeps a long conversation cheap."""
    return type(messages) is list and all(
        issubclass(cls, BaseMessage) and not issubclass(cls, BaseMessageChunk) for cls in set(map(type, messages))
    )


def add_messages(left: Any = None, right: Any = None, *, format: Literal["langchain-openai"] | None = None) -> Any:
    """The reducer for a list of messages: a new id is appended, a known id is replaced, and `RemoveMessage` removes.

    Dicts, tuples and strings become messages. `add_messages(format="langchain-openai")` gives a reducer that also
    converts contents to OpenAI's format.
    """
    if format not in (None, "langchain-openai"):
        raise ValueError(f"format takes 'langchain-openai' or None, not {format!r}.")
    if left is None and right is None:
        return partial(add_messages, format=format)
    if right is None:
        raise InvalidUpdateError("None is not a message. Nothing was stored. Write [] to add none.")
    if not (_are_settled(left) and all(ids := [message.id for message in left])):
        left = _as_messages([] if left is None else left, [])
        ids = [message.id for message in left]
    right = _as_messages(right, left)
    if len(right) == 1 and not format and not isinstance(right[0], RemoveMessage) and right[0].id not in ids:
        return left + right  # By far the most common, and a long chat needs no index for it.
    merged, removed = dict(zip(ids, left, strict=True)), set()
    for message in right:
        if not isinstance(message, RemoveMessage):
            merged[message.id] = message
            removed.discard(message.id)
        elif message.id == REMOVE_ALL_MESSAGES:
            merged, removed = {}, set()
        elif message.id in merged:
            removed.add(message.id)
        else:
            raise ValueError(f"Attempting to delete a message with an ID that doesn't exist ({message.id!r}).")
    messages = [message for id, message in merged.items() if id not in removed] if removed else list(merged.values())
    return convert_to_messages(convert_to_openai_messages(messages, include_id=True)) if format else messages


class MessagesState(TypedDict):
    """A state with one key, `messages`. Subclass it to add more."""

    messages: Annotated[list[AnyMessage], add_messages]


class MessageGraph(StateGraph):
    """A graph whose whole state is a list of messages, as in older LangGraph programs."""

    def __init__(self) -> None:
        super().__init__(Annotated[list[AnyMessage], add_messages])
