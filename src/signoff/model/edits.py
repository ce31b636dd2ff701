"""An edit of plain values: what it has to fit, and how it gets their types back."""

import json
from collections.abc import Callable, Iterable, Mapping
from datetime import date
from decimal import Decimal
from enum import Enum, Flag
from functools import lru_cache
from typing import Any
from uuid import UUID

from signoff.model.values import as_json, same_json

_JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string"}
_SPELLED: dict[type, dict[str, Any]] = {
    Decimal: {"type": ["string", "number"], "pattern": r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"},
    date: {"type": "string", "format": "date"},
    UUID: {"type": "string", "format": "uuid"},
}


def schema_like(value: Any) -> dict[str, Any]:
    """The JSON Schema of values with the same keys and types."""
    if value is None:
        return {}
    if type(value) in _JSON_TYPES:
        return {"type": _JSON_TYPES[type(value)]}
    if type(value) in _SPELLED:
        return _SPELLED[type(value)]
    if isinstance(value, Enum) and not isinstance(value, Flag):
        return {"enum": as_json(list(type(value)))}
    if isinstance(value, Mapping):
        properties = dict(zip(as_json(dict.fromkeys(value)), map(schema_like, value.values()), strict=True))
        return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
    if isinstance(value, list | tuple | set | frozenset):
        kinds = list({repr(schema): schema for schema in map(schema_like, value)}.values())
        return {"type": "array", "items": {"anyOf": kinds} if len(kinds) > 1 else next(iter(kinds), {})}
    return schema_like(as_json(value))


def typed_like(original: Any, edit: Any) -> Any:
    """An edit in the original's types. What was not touched is the original itself."""
    if original is None:
        return edit
    if same_json(as_json(original), edit):
        return original
    if isinstance(original, Mapping):
        names = as_json(dict.fromkeys(original))
        return {key: typed_like(original[key], edit[name]) for key, name in zip(original, names, strict=True)}
    if type(original) in (list, tuple, set, frozenset):
        return type(original)(_items_like(original, edit))
    if type(original) is int and type(edit) is float and not edit.is_integer():
        return edit  # An amount that happened to be round says nothing against 99.50.
    cls: type = type(original)
    return _converter(cls)(edit)


@lru_cache(maxsize=256)
def _converter(cls: Any) -> Callable[[Any], Any]:
    from pydantic import TypeAdapter

    return TypeAdapter(cls).validate_python


def _items_like(originals: Iterable[Any], edit: list[Any]) -> list[Any]:
    """Each edited item as the original that it equals, or else in the types of the first one of its shape."""
    by_value: dict[str, Any] = {}
    by_shape: dict[object, Any] = {}
    for original in originals:
        shown = as_json(original)
        by_value.setdefault(json_key(shown), original)
        by_shape.setdefault(_shape(shown), original)
    first = next(iter(originals), None)
    return [
        by_value[key] if (key := json_key(item)) in by_value else typed_like(by_shape.get(_shape(item), first), item)
        for item in edit
    ]


def _shape(shown: Any) -> object:
    return frozenset(shown) if type(shown) is dict else type(shown)


def json_key(shown: Any) -> str:
    """Equal for two JSON values exactly if `same_json` holds."""
    return json.dumps(shown, sort_keys=True)
