"""The parts of a state's values that a person can edit, as JSON, and the values that such an edit makes."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from datetime import date, time
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from signoff.model.control import UNSET
from signoff.model.edits import typed_like
from signoff.model.values import as_json, same_json

_TEXT = "last_message"
_PLAIN = (str, int, bool, type(None))


def _fields(value: Any) -> dict[str, Any] | None:
    if isinstance(value, BaseModel):
        return dict(value)
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in fields(value) if field.init}
    return value if type(value) is dict and all(type(key) is str for key in value) else None


def _message(value: Any) -> dict[str, Any] | None:
    found = _fields(value) or {}
    return (
        found
        if "content" in found and ("role" in found or found.get("type") in ("human", "ai", "tool", "system"))
        else None
    )


def _last_message(value: Any) -> dict[str, Any] | None:
    return _message(value[-1]) if type(value) is list and value and all(map(_message, value)) else None


def _is_call(value: Any) -> bool:
    return type(value) is dict and value.keys() >= {"id", "name", "args"}


def tool_calls_in(input: Any) -> list[dict[str, Any]]:
    """Those that a tool node is sent, in any of LangChain's forms."""
    if type(input) is dict and input.get("__type") == "tool_call_with_context":
        input = input["tool_call"]
    calls = input if type(input) is list else [input]
    return calls if all(_is_call(call) and call.get("type") == "tool_call" for call in calls) else []


def with_calls(value: Any, args: Mapping[str, Any]) -> Any:
    """A tool node's input, or a conversation's last message, with other arguments for the calls that have these ids."""
    if last := _last_message(value):
        edit: dict[str, Any] = {key: with_calls(last[key], args) for key in ("tool_calls", "content") if key in last}
        return [*value[:-1], _copy(value[-1], edit)]
    if type(value) is list:
        return [with_calls(item, args) for item in value]
    if type(value) is not dict:
        return value
    if "tool_call" in value:
        return value | {"tool_call": with_calls(value["tool_call"], args)}
    if isinstance(id := value.get("id"), str) and id in args:  # A block of content may repeat a call as its `input`.
        return value | {key: args[id] for key in ("args", "input") if key in value}
    return value


def _copy(message: Any, edit: dict[str, Any]) -> Any:
    if isinstance(message, BaseModel):
        return message.model_copy(update=edit)
    return message | edit if isinstance(message, dict) else replace(message, **edit)


def _texts(message: Mapping[str, Any]) -> dict[str, tuple[int, str]]:
    """By the name of its field, each text with the place of its block."""
    blocks = message["content"] if isinstance(message["content"], list) else [message["content"]]
    texts = [
        block.get("text") if isinstance(block, dict) and block.get("type") == "text" else block for block in blocks
    ]
    found = [(place, text) for place, text in enumerate(texts) if isinstance(text, str) and text]
    return {_TEXT if len(found) == 1 else f"{_TEXT}_{n}": each for n, each in enumerate(found, 1)}


def _calls(message: Mapping[str, Any], sent: frozenset[str] = frozenset()) -> dict[str, Any]:
    calls = enumerate(filter(_is_call, message.get("tool_calls") or ()), 1)
    return {f"{n}. {call['name']}": call for n, call in calls if call["id"] not in sent}


def editable(value: Any, sent: frozenset[str] = frozenset()) -> Any:
    """A value less what could not be put back, such as secrets and bytes; `UNSET` if that is all of it.

    Of a conversation it is the last message's texts, and the arguments of its tool calls but those `sent` by id.
    """
    if last := _last_message(value):
        texts = {name: text for name, (_, text) in _texts(last).items()}
        value = texts | {name: call["args"] for name, call in _calls(last, sent).items()} or UNSET
    if (parts := _fields(value)) is not None:
        found = {name: shown for name, part in parts.items() if (shown := editable(part, sent)) is not UNSET}
        return found if found or not parts else UNSET
    if type(value) in (list, tuple):
        items = [editable(item, sent) for item in value]
        return UNSET if any(item is UNSET for item in items) else items
    if type(value) in _PLAIN:
        return value
    return as_json(value) if isinstance(value, float | Decimal | date | time | UUID | Enum) else UNSET


def _with_message(value: list[Any], last: Mapping[str, Any], edit: Mapping[str, Any]) -> list[Any]:
    blocks = [*last["content"]] if isinstance(last["content"], list) else [last["content"]]
    for name, (place, text) in _texts(last).items():
        new = edit.get(name, text)
        blocks[place] = blocks[place] | {"text": new} if isinstance(blocks[place], dict) else new
    message = _copy(value[-1], {"content": blocks if isinstance(last["content"], list) else blocks[0]})
    if not (calls := _calls(last)):
        return [*value[:-1], message]
    args = {call["id"]: edited(call["args"], edit[name]) for name, call in calls.items() if name in edit}
    return list(with_calls([*value[:-1], message], args))


def edited(value: Any, edit: Any) -> Any:
    """The value of which `edit` is the `editable` part. Classes check it, and what was not touched stays as it is."""
    if (shown := editable(value)) is UNSET or same_json(shown, edit):
        return value
    if last := _last_message(value):
        return _with_message(value, last, edit)
    if (parts := _fields(value)) is not None and isinstance(edit, dict):
        parts = {name: part for name, part in parts.items() if name in edit or name not in shown}
        parts |= {name: edited(parts.get(name), part) for name, part in edit.items()}
        if isinstance(value, BaseModel):
            return type(value).model_validate(parts, by_alias=False, by_name=True)
        return parts if isinstance(value, dict) else replace(value, **parts)
    if type(value) in (list, tuple) and isinstance(edit, list):
        if len(value) == len(edit):
            return type(value)(map(edited, value, edit))
        if shown != [*value]:
            return typed_like(value, edit)
        return type(value)(edit)
    return edit if type(value) in _PLAIN else typed_like(value, edit)
