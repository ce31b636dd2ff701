"""The state's keys: reading updates, applying them through reducers, and showing the result."""

import operator
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

from signoff.constants import ROOT_KEY
from signoff.engine import hooks
from signoff.errors import InvalidUpdateError
from signoff.model.control import UNSET, Overwrite
from signoff.model.yes_no import TypedNo, YesOrNo

Values = dict[str, Any]
Writes = list[tuple[str, Any]]
Reducer = Callable[[Any, Any], Any]


@dataclass(slots=True)
class View:
    """The part of the state that a node, or a caller, gets."""

    keys: tuple[str, ...] = ()
    single: str | None = None
    """The one key whose bare value stands for the whole."""
    build: Any = None
    """The dataclass or pydantic model to hand over in place of a dict."""
    managed: tuple[tuple[str, Callable[[int], Any]], ...] = ()
    """Keys worked out from the number of steps that remain."""
    required: frozenset[str] = frozenset()
    """The keys that its schema neither marks as optional nor gives a default."""

    def pick(self, values: Values) -> Any:
        if self.single is not None:
            return values.get(self.single)
        return {key: values[key] for key in self.keys if key in values}

    def read(self, values: Values, remaining: int) -> Any:
        if self.single is not None:
            return values.get(self.single)
        state = {}
        for key in self.keys:
            if key in values:
                state[key] = values[key]
        for key, compute in self.managed:
            state[key] = compute(remaining)
        return state if self.build is None else self.make(state)

    def make(self, state: Values) -> Any:
        if hasattr(self.build, "model_validate"):
            model = self.build.model_validate(state, by_name=True)
            for key, value in state.items():
                # Validation has made a plain string or dict of a person's no, which would be true in an `if`.
                if (
                    type(value) in (TypedNo, YesOrNo)
                    and type(now := vars(model).get(key)) in (str, dict)
                    and now == value
                ):
                    vars(model)[key] = value
            return model
        late = {f.name: state.pop(f.name) for f in fields(self.build) if not f.init and f.name in state}
        made = self.build(**state)
        for name, value in late.items():
            object.__setattr__(made, name, value)
        return made

    def check(self, values: Values) -> None:
        """Raise pydantic's error if the model refuses a value. Keys that are still missing are no fault yet."""
        if self.build is not None and hasattr(self.build, "model_validate"):
            from pydantic import ValidationError

            try:
                self.read(values, 1)
            except ValidationError as error:
                if any(fault["type"] != "missing" or len(fault["loc"]) > 1 for fault in error.errors()):
                    raise

    def shows(self, writes: Writes) -> bool:
        for key, _ in writes:  # noqa: SIM110
            if key in self.keys or key == self.single:
                return True
        return False


@dataclass(slots=True)
class Layout:
    """Every key of a graph's state."""

    reducers: dict[str, Reducer | None] = field(default_factory=dict)
    empties: dict[str, Callable[[], Any]] = field(default_factory=dict)
    """What a key with a reducer holds before it is written."""
    ephemeral: set[str] = field(default_factory=set)
    """Keys that last for the one step after they are written."""
    untracked: set[str] = field(default_factory=set)
    """Keys that are never stored."""
    unguarded: set[str] = field(default_factory=set)
    """Keys without a reducer that take several writes in a step, of which the last wins."""

    def carried_on(self, values: Values) -> Values:
        """What is left of the state when a step ends, before its writes apply."""
        return {key: value for key, value in values.items() if key not in self.ephemeral} if self.ephemeral else values

    def tracked(self, writes: Writes) -> Writes:
        return [write for write in writes if write[0] not in self.untracked] if self.untracked else writes

    def storable(self, input: Any, depth: int = 2) -> Any:
        """A task's input without the untracked keys that a copy of the state in it may have."""
        if not (self.untracked and depth and type(input) is dict):
            return input
        return {key: self.storable(item, depth - 1) for key, item in input.items() if key not in self.untracked}

    def empty(self) -> Values:
        return {key: make() for key, make in self.empties.items()} if self.empties else {}

    def writes(self, update: Any, author: str) -> Writes:
        """What an update writes. Keys that the state lacks are dropped."""
        known = self.reducers
        if update is None:
            return []
        if ROOT_KEY in known:
            hooks.plugged.check_value(update, author)
            return [(ROOT_KEY, update)]
        if type(update) is dict and update.keys() <= known.keys():
            return [*update.items()]
        return [item for item in items_of(update, author) if item[0] in known]

    def apply(self, values: Values, writes: Writes, *, preview: bool = False) -> Values:
        """The state after one step's writes.

        A preview leaves `values` alone even if a reducer works in place, and lets the last of two rival writes win.
        """
        after = values.copy()
        written: dict[str, bool] = {}
        for key, value in writes:
            reducer, overwritten = self.reducers[key], written.get(key)
            if type(value) is Overwrite or (type(value) is dict and len(value) == 1 and "__overwrite__" in value):
                if overwritten and not preview:
                    raise InvalidUpdateError(f"At key {key!r}: Can receive only one Overwrite value per super-step.")
                after[key], written[key] = value["__overwrite__"] if isinstance(value, dict) else value.value, True
                continue
            if reducer is None:
                if overwritten is not None and not preview and key not in self.unguarded:
                    raise InvalidUpdateError(
                        f"At key {key!r}: two tasks wrote it in the same step, and it can take one value. The step "
                        "was not applied. Give the key a reducer, as in Annotated[list, operator.add]."
                    )
                after[key] = value
            elif overwritten:
                continue
            elif (current := after.get(key, UNSET)) is UNSET:
                after[key] = copy(value) if preview else value
            elif (
                overwritten is False
                and key in values
                and reducer is operator.add
                and type(current) is type(value) is list
            ):
                current.extend(value)  # The list is this step's own, so n branches cost n and not n squared.
            else:
                after[key] = reducer(copy(current) if preview and overwritten is None else current, value)
            written[key] = False
        return after


def items_of(update: Any, author: str) -> Iterable[tuple[str, Any]]:
    if isinstance(update, Mapping):
        return update.items()
    hooks.plugged.check_value(update, author)
    if hasattr(update, "model_fields_set"):
        # A None that was never set is the model's default, not a wish to clear the key.
        return [(key, value) for key, value in update if value is not None or key in update.model_fields_set]
    if is_dataclass(update):
        return [(f.name, getattr(update, f.name)) for f in fields(update)]
    if isinstance(update, list | tuple):
        for item in update:
            hooks.plugged.check_value(item, author)
    if isinstance(update, list | tuple) and all(type(item) is tuple and len(item) == 2 for item in update):
        return update
    raise InvalidUpdateError(
        f"Expected dict, got {update!r:.200} from {author}. Nothing was written. "
        "Give a dict of the keys to change, a Command, or None."
    )


def as_update(view: View, writes: Writes) -> Any:
    """A task's writes as streams and snapshots show them."""
    if view.single is not None:
        values = [value for key, value in writes if key == view.single]
        return values if len(values) > 1 else next(iter(values), None)
    shown = [item for item in writes if item[0] in view.keys]
    update = dict(shown)
    return [dict([item]) for item in shown] if len(update) < len(shown) else update or None
