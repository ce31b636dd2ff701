"""Lists of chat messages in a state, as a conversation."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from signoff.model.language import Phrase, verbatim
from signoff.server.web.values import one_line

_USER, _MODEL, _TOOL, _SYSTEM = Phrase("User"), Phrase("Model"), Phrase("Tool"), Phrase("System")
_SPEAKERS = {"human": _USER, "user": _USER, "ai": _MODEL, "assistant": _MODEL, "tool": _TOOL, "system": _SYSTEM}


class Message(NamedTuple):
    speaker: Phrase
    is_prompt: bool
    """It has the user's role, in which agents also write to each other."""
    id: Any
    name: Any
    parts: list[Any]
    """Its texts, and any other blocks of content."""
    calls: list[Any]

    @property
    def is_users(self) -> bool:
        return self.speaker is _USER

    @property
    def is_models(self) -> bool:
        return self.speaker is _MODEL

    @property
    def text(self) -> str:
        return "".join(part for part in self.parts if isinstance(part, str))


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
    is_prompt, name = speaker is _USER, item.get("name")
    if is_prompt and name:
        speaker = Phrase("From {name}", name=one_line(name))
    return Message(speaker, is_prompt, item.get("id"), name, parts, calls if isinstance(calls, list) else [])


def conversation_in(value: Any) -> list[Message]:
    """The messages of a value that is a list of them: LangChain's, OpenAI's or pairs. Any other has none."""
    items = value if isinstance(value, list) else []
    messages = [message for message in map(_message, items) if message]
    return messages if len(messages) == len(items) else []
