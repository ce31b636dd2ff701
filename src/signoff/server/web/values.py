"""Stored values as a reader sees them: labels, one-line summaries, and what an edit changed."""

import json
import re
from collections.abc import Iterator, Mapping
from hashlib import sha256
from typing import Any, NamedTuple

from signoff.model.values import as_json, same_json
from signoff.server.web.markup import written

MISSING: Any = object()
"""Stands for a key that is not there, as opposed to one that holds None."""

_SNAKE_CASE = re.compile(r"[a-z][a-z0-9]*(_[a-z0-9]+)*")
_SUMMARY_LENGTH = 200


def label(name: object) -> str:
    """`order_id` as "Order id". Any other spelling is kept."""
    text = written(name)
    return text.replace("_", " ").capitalize() if _SNAKE_CASE.fullmatch(text) else text


def digest(value: Any) -> str:
    return sha256(json.dumps(as_json(value)).encode()).hexdigest()[:16]


def sort_of(value: Any) -> str:
    """Which of the templates' ways of showing a value suits this one."""
    if value is MISSING:
        return "missing"
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str | Mapping | list | tuple | set | frozenset) and len(value) == 0:
        return "empty"
    if isinstance(value, Mapping):
        return "fields"
    if isinstance(value, list | tuple | set | frozenset):
        return "list"
    return "text" if isinstance(value, str) else "figure"


def brief(value: Any) -> str:
    """The start of a value, on one line."""
    text = ""
    for piece in _pieces(value):
        text += piece[: _SUMMARY_LENGTH + 1]
        if len(text) > _SUMMARY_LENGTH:
            return text[:_SUMMARY_LENGTH] + "…"
    return text


def _pieces(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        for position, (name, item) in enumerate(value.items()):
            yield f"{' · ' if position else ''}{label(name)}: "
            yield from _pieces(item)
    elif isinstance(value, list | tuple | set | frozenset):
        for position, item in enumerate(value):
            yield ", " if position else ""
            yield from _pieces(item)
    else:
        yield "–" if value is None else written(value)


class Change(NamedTuple):
    place: str
    before: Any
    after: Any


def changes(before: Any, after: Any, path: tuple[str, ...] = ()) -> list[Change]:
    """The fields in which two sets of arguments differ."""
    if before is after:
        return []
    if isinstance(before, Mapping) and isinstance(after, Mapping):
        old, new = as_json(before), as_json(after)
        return [
            change
            for name in {**old, **new}
            for change in changes(old.get(name, MISSING), new.get(name, MISSING), (*path, label(name)))
        ]
    if before is not MISSING and after is not MISSING and same_json(as_json(before), as_json(after)):
        return []
    return [Change(" › ".join(path), before, after)]
