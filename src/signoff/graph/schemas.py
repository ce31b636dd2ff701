"""Reading state schemas: their keys, reducers and empty values."""

import inspect
from collections import abc
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from typing import Annotated, Any, ClassVar, get_args, get_origin, get_type_hints

from signoff.constants import ROOT_KEY
from signoff.engine.state import Layout, Reducer, View

_CONCRETE: dict[Any, Any] = {
    **dict.fromkeys([abc.Sequence, abc.MutableSequence], list),
    **dict.fromkeys([abc.Set, abc.MutableSet], set),
    **dict.fromkeys([abc.Mapping, abc.MutableMapping], dict),
}


@dataclass(frozen=True)
class Managed:
    """Marks a key whose value is worked out from the number of steps that remain."""

    compute: Callable[[int], Any]


def hints_of(schema: Any) -> dict[str, Any]:
    """The keys of a class with annotations; none for anything else."""
    schema = get_origin(schema) or schema
    if not isinstance(schema, type) or schema is Annotated:
        return {}
    if hasattr(schema, "model_fields"):
        return {
            name: Annotated[field.annotation, *field.metadata] if field.metadata else field.annotation
            for name, field in schema.model_fields.items()
        }
    try:
        hints = get_type_hints(schema, include_extras=True)
    except NameError as error:
        raise ValueError(f"Cannot read the keys of {schema.__name__}: {error}. Define it at module level.") from None
    if is_dataclass(schema):
        return {field.name: hints[field.name] for field in fields(schema)}
    return {name: hint for name, hint in hints.items() if get_origin(hint) is not ClassVar}


def unwrapped(hint: Any) -> tuple[Any, list[Any]]:
    """A hint without Annotated, Required, NotRequired and ReadOnly, and what Annotated said."""
    notes: list[Any] = []
    while (origin := get_origin(hint)) is Annotated or getattr(origin, "_name", "") in (
        "Required",
        "NotRequired",
        "ReadOnly",
    ):
        hint, *more = get_args(hint)
        notes = more + notes
    return hint, notes


def _reducer(key: str, notes: list[Any]) -> Reducer | None:
    reducer = next((note for note in reversed(notes) if callable(note) and not isinstance(note, type)), None)
    if reducer is not None:
        try:
            inspect.signature(reducer).bind(None, None)
        except TypeError:
            raise ValueError(f"Invalid reducer for key {key!r}: {reducer!r} must take (current, update).") from None
        except ValueError:
            pass  # Built-ins such as max() have no signature to check.
    for note in notes:
        if (note if isinstance(note, type) else type(note)).__module__.startswith("langgraph."):
            raise ValueError(f"Key {key!r} uses LangGraph's {note!r}. Use a reducer, or a type from signoff.managed.")
    return reducer


def _empty(hint: Any) -> Callable[[], Any] | None:
    make = _CONCRETE.get(get_origin(hint) or hint, get_origin(hint) or hint)
    try:
        make()
    except Exception:
        return None
    return None if make is object else make


def add_schema(layout: Layout, schema: Any) -> View:
    """Add a schema's keys to a layout. Returns how the state looks through it."""
    hints = hints_of(schema)
    cls = get_origin(schema) or schema
    is_record = bool(hints) or hasattr(cls, "__total__") or hasattr(cls, "model_fields") or is_dataclass(cls)
    keys, managed = [], []
    for key, annotated in (hints if is_record else {ROOT_KEY: schema}).items():
        hint, notes = unwrapped(annotated)
        if marker := next((note for note in notes if isinstance(note, Managed)), None):
            managed.append((key, marker.compute))
            continue
        keys.append(key)
        reducer, known = _reducer(key, notes), layout.reducers.setdefault(key, None)
        if reducer is not None and known is None:
            layout.reducers[key] = reducer
            if (empty := _empty(hint)) is not None:
                layout.empties[key] = empty
        elif reducer is not None and getattr(reducer, "__name__", "") != getattr(known, "__name__", ""):
            raise ValueError(f"Key {key!r} has two different reducers in this graph's schemas. Give it one.")
    if not is_record:
        return View(single=ROOT_KEY)
    return View(tuple(keys), None, cls if hasattr(cls, "model_fields") or is_dataclass(cls) else None, tuple(managed))
