"""signoff's own records as maps with named fields. A field that has its default is left out."""

from collections.abc import Mapping, Sequence
from dataclasses import MISSING, fields
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")


@cache
def _defaults(cls: Any) -> list[tuple[str, Any]]:
    if hasattr(cls, "_fields"):
        return [(name, cls._field_defaults.get(name, MISSING)) for name in cls._fields]
    stored = (field for field in fields(cls) if field.init)
    return [(f.name, f.default if f.default_factory is MISSING else f.default_factory()) for f in stored]


def as_map(record: Any) -> dict[str, Any]:
    """The fields of a dataclass or named tuple."""
    cls: type = type(record)
    return {name: value for name, default in _defaults(cls) if (value := getattr(record, name)) != default}


def from_stored(cls: type[T], stored: Mapping[str, Any] | Sequence[Any]) -> T:
    """Up to schema 5, a record is the list of its fields."""
    return cls(**stored) if isinstance(stored, Mapping) else cls(*stored)
