"""The `pattern` and `format` keywords, where jsonschema-rs reads them more narrowly than pydantic and people do."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any

import jsonschema_rs
from pydantic_core import SchemaError, SchemaValidator, core_schema

_BACKTRACK_LIMIT = 100_000
_SIZE_LIMIT = 100 * 2**20
_UNICODE_CLASSES = {r"\w": r"[\p{L}\p{M}\p{N}_]", r"\W": r"[^\p{L}\p{M}\p{N}_]", r"\d": r"\p{Nd}", r"\D": r"\P{Nd}"}


@lru_cache(maxsize=256)
def linear_matcher(pattern: str) -> Callable[[str], bool] | None:
    """A search in linear time that knows Unicode, as pydantic's does. None if the pattern allows none."""
    pattern = re.sub(r"\\.", lambda escape: r"\z" if escape[0] == r"\Z" else escape[0], pattern)  # Python's spelling.
    with suppress(SchemaError):
        return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")).isinstance_python
    # A long counted run of Unicode letters is over pydantic's size limit, which cannot be raised.
    with suppress(jsonschema_rs.ValidationError):
        options = jsonschema_rs.RegexOptions(size_limit=_SIZE_LIMIT)
        return jsonschema_rs.validator_for({"pattern": with_unicode_classes(pattern)}, pattern_options=options).is_valid
    return None


def with_unicode_classes(pattern: str) -> str:
    """The pattern for jsonschema-rs, whose own classes of letters and digits are ASCII only."""
    return re.sub(r"\\.", lambda escape: _UNICODE_CLASSES.get(escape[0], escape[0]), pattern)


class Pattern:
    """Linear where it can be. A schema that signoff cannot refuse, such as a tool's, gets limited backtracking."""

    def __init__(self, parent_schema: dict[str, Any], value: Any, schema_path: list[str | int]) -> None:
        self._pattern = value
        self._matches = linear_matcher(value) or self._backtracking(value)

    @staticmethod
    def _backtracking(pattern: str) -> Callable[[str], bool]:
        options = jsonschema_rs.FancyRegexOptions(backtrack_limit=_BACKTRACK_LIMIT)
        return jsonschema_rs.validator_for({"pattern": with_unicode_classes(pattern)}, pattern_options=options).is_valid

    def validate(self, instance: Any) -> None:
        if isinstance(instance, str) and not self._matches(instance):
            raise ValueError(f"{instance!r:.100} does not match {self._pattern!r}")


def _is_date_time(text: str) -> bool:
    """Unlike RFC 3339 this needs no offset, which people and browsers' forms leave out."""
    try:
        datetime.fromisoformat(text.upper())
    except ValueError:
        return False
    return True


_FORMATS: dict[str, Callable[[str], bool]] = {
    "date": jsonschema_rs.validator_for({"format": "date"}, validate_formats=True).is_valid,
    "date-time": _is_date_time,
    "uuid": jsonschema_rs.validator_for({"format": "uuid"}, validate_formats=True).is_valid,
}


class Format:
    """Checks dates, date-times and UUIDs. Any other format is only a description."""

    def __init__(self, parent_schema: dict[str, Any], value: Any, schema_path: list[str | int]) -> None:
        self._name = value

    def validate(self, instance: Any) -> None:
        if isinstance(instance, str) and self._name in _FORMATS and not _FORMATS[self._name](instance):
            raise ValueError(f"{instance!r:.100} is not a {self._name!r}")
