"""Values as JSON, for showing and checking, and what differs between two of them."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

from signoff.model.secrets import MASK, is_secret


class Change(NamedTuple):
    """A part of a value that differs from what was shown before. `path` is as in `args.to`; empty for the whole."""

    path: str
    before: Any
    after: Any


def as_json(value: Any, **options: Any) -> Any:
    """`value` in JSON's types. It loses types, so it serves for showing and checking, never for storing state."""
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(
        value, by_alias=False, bytes_mode="base64", inf_nan_mode="strings", fallback=_as_text, **options
    )


def _as_text(value: Any) -> str:
    return MASK if is_secret(value) else repr(value)


def same_json(one: Any, other: Any) -> bool:
    """Compared as text, because True == 1 in Python."""
    return json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)


def changes(before: Any, after: Any, path: str = "") -> Iterator[Change]:
    """The smallest parts in which two JSON values differ. A key that one of them lacks counts as None."""
    if isinstance(before, Mapping) and isinstance(after, Mapping):
        for key in {**before, **after}:
            yield from changes(before.get(key), after.get(key), f"{path}.{key}" if path else str(key))
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for index, item in enumerate(before):
            yield from changes(item, after[index], f"{path}[{index}]")
    elif before != after or isinstance(before, bool) != isinstance(after, bool):
        yield Change(path, before, after)


def differs(shown: Any, actual: Any) -> bool:
    """Whether a JSON value says something else than was shown. Adding a key does not, nor does 5.0 or "5" for 5."""
    if isinstance(shown, Mapping) and isinstance(actual, Mapping):
        return any(differs(item, actual[key]) for key, item in shown.items() if key in actual)
    if isinstance(shown, list) and isinstance(actual, list):
        return len(shown) != len(actual) or any(map(differs, shown, actual))
    if {type(shown), type(actual)} in ({int, str}, {float, str}):
        with suppress(ArithmeticError):
            return Decimal(str(shown)) != Decimal(str(actual))
    return bool(actual != MASK and next(changes(shown, actual), None))
