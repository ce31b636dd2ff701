"""Lists of chat messages in a state, as a conversation."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from signoff.model.language import Phrase, verbatim

MAX_MESSAGES = 300

_USER, _MODEL, _TOOL, _SYSTEM = Phrase("User"), Phrase("Model"), Phrase("Tool"), Phrase("System")
_SPEAKERS = {"human": _USER, "user": _USER, "ai": _MODEL, "assistant": _MODEL, "tool": _TOOL, "system": _SYSTEM}


class Message(NamedTuple):
    speaker: Phrase
    is_users: bool
    name: Any
    parts: list[Any]
    """Its texts, and any other blocks of content."""
    calls: list[Any]


class Conversation(NamedTuple):
    messages: list[Message]
    earlier: int
    """How many are left out before them."""


def _part(block: Any) -> Any:
    if isinstance(block, Mapping) and block.get("type") == "text":
        block = block.get("text", "")
    return block


def _message(item: Any) -> Message | None:
    match item:
        case [str(role), str(content)] if role in _SPEAKERS:
            item = {}
        case {"role": str(role), "content": content}:
            pass
        case {"type": str(role), "content": content} if role in _SPEAKERS:
            pass
        case _:
            return None
    speaker, calls = _SPEAKERS.get(role, verbatim(role)), item.get("tool_calls")
    parts = [part for part in map(_part, content if isinstance(content, list) else [content]) if part]
    return Message(speaker, speaker is _USER, item.get("name"), parts, calls if isinstance(calls, list) else [])


def conversation_in(value: Any) -> Conversation | None:
    """The latest messages of a value that is a list of them: LangChain's, OpenAI's or pairs."""
    if not isinstance(value, list) or not value:
        return None
    latest = value[-MAX_MESSAGES:]
    messages = [message for message in map(_message, latest) if message]
    return Conversation(messages, len(value) - len(latest)) if len(messages) == len(latest) else None
