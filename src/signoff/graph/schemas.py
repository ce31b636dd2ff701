"""Reading state schemas: their keys, reducers and empty values."""

from collections import abc
from collections.abc import Callable
from dataclasses import MISSING, dataclass, fields, is_dataclass
from functools import wraps
from typing import Annotated, Any, ClassVar, NotRequired, Required, get_args, get_origin, get_type_hints

from signoff.constants import ROOT_KEY
from signoff.engine.state import Layout, Reducer, View
from signoff.graph.signatures import signature_of
from signoff.model import messages
from signoff.model.channels import (
    BaseChannel,
    BinaryOperatorAggregate,
    DeltaChannel,
    EphemeralValue,
    LastValue,
    UntrackedValue,
)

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
            signature_of(reducer).bind(None, None)
        except TypeError:
            raise ValueError(f"Invalid reducer for key {key!r}: {reducer!r} must take (current, update).") from None
        except ValueError:
            pass  # Built-ins such as max() have no signature to check.
    for note in notes:
        if (note if isinstance(note, type) else type(note)).__module__.startswith("langgraph."):
            raise ValueError(
                f"Key {key!r} uses LangGraph's {note!r}. Import it from signoff, or call signoff.install()."
            )
    return reducer


def _channel(key: str, notes: list[Any]) -> BaseChannel | None:
    for note in reversed(notes):
        if isinstance(note, type) and issubclass(note, LastValue | EphemeralValue | UntrackedValue):
            return note()
        if isinstance(note, LastValue | EphemeralValue | UntrackedValue | BinaryOperatorAggregate | DeltaChannel):
            return note
        if issubclass(note if isinstance(note, type) else type(note), BaseChannel):
            raise ValueError(f"Key {key!r} has the channel {note!r}, which signoff cannot run. Give it a reducer.")
    return None


def _one_at_a_time(reducer: Callable[[Any, Any], Any]) -> Reducer:
    """A delta channel's reducer gives the same result however its writes are batched. Messages must have ids."""
    from uuid import uuid4

    @wraps(reducer)
    def reduce(current: Any, update: Any) -> Any:
        for message in messages.without_ids(update):
            message.id = str(uuid4())
        return reducer(current, [update])

    return reduce


def _add_key(layout: Layout, key: str, hint: Any, notes: list[Any]) -> None:
    channel, reducer, known = _channel(key, notes), _reducer(key, notes), layout.reducers.setdefault(key, None)
    if isinstance(channel, EphemeralValue | UntrackedValue):
        (layout.ephemeral if isinstance(channel, EphemeralValue) else layout.untracked).add(key)
        layout.unguarded.update([] if channel.guard else [key])
    elif isinstance(channel, BinaryOperatorAggregate):
        reducer, hint = channel.operator, channel.typ
    elif isinstance(channel, DeltaChannel):
        reducer, hint = _one_at_a_time(channel.reducer), channel.typ or hint
        layout.empties.setdefault(key, _empty(hint) or type(None))
    if reducer is not None and known is None:
        layout.reducers[key] = reducer
        if (empty := _empty(hint)) is not None:
            layout.empties[key] = empty
    elif reducer is not None and getattr(reducer, "__name__", "") != getattr(known, "__name__", ""):
        raise ValueError(f"Key {key!r} has two different reducers in this graph's schemas. Give it one.")


def _empty(hint: Any) -> Callable[[], Any] | None:
    make = _CONCRETE.get(get_origin(hint) or hint, get_origin(hint) or hint)
    try:
        make()
    except Exception:
        return None
    return None if make is object else make


def _required(cls: Any, hints: dict[str, Any]) -> list[str]:
    if hasattr(cls, "model_fields"):
        return [key for key, field in cls.model_fields.items() if field.is_required()]
    if is_dataclass(cls):
        return [f.name for f in fields(cls) if f.init and f.default is MISSING and f.default_factory is MISSING]
    # A TypedDict's own list overlooks the marks in annotations that are strings.
    marks = {key: get_origin(get_args(h)[0] if get_origin(h) is Annotated else h) for key, h in hints.items()}
    listed = getattr(cls, "__required_keys__", ())
    return [key for key, mark in marks.items() if mark is Required or (key in listed and mark is not NotRequired)]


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
        _add_key(layout, key, hint, notes)
    if not is_record:
        return View(single=ROOT_KEY)
    build = cls if hasattr(cls, "model_fields") or is_dataclass(cls) else None
    return View(tuple(keys), None, build, tuple(managed), frozenset(_required(cls, hints)).intersection(keys))
