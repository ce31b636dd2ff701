"""How a key of the state takes its writes, for `Annotated[type, channel]`. A class may stand for its instance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any


class BaseChannel:
    """The type of the channels here. It is not for subclassing: a reducer does what a channel of your own would."""

    def __class_getitem__(cls, _: object) -> type:
        return cls


@dataclass(frozen=True)
class LastValue(BaseChannel):
    """Takes one write a step, as a key without a channel does."""

    typ: Any = None
    key: str = ""


@dataclass(frozen=True)
class BinaryOperatorAggregate(BaseChannel):
    """Combines writes with `operator(current, update)`, as a reducer does."""

    typ: Any
    operator: Callable[[Any, Any], Any]


@dataclass(frozen=True)
class EphemeralValue(BaseChannel):
    """Holds a value for the one step after it was written. Without `guard`, the last of a step's writes wins."""

    typ: Any = None
    guard: bool = True


@dataclass(frozen=True)
class UntrackedValue(BaseChannel):
    """Holds any object, and is never stored: after a pause or a crash the key is absent."""

    typ: Any = None
    guard: bool = True


@dataclass(frozen=True)
class DeltaChannel(BaseChannel):
    """Combines writes with `reducer(current, [update, ...])`.

    Every key is stored as its changes, with a full copy whenever that is cheaper to load, so `snapshot_frequency`,
    which bounds the same cost in LangGraph, has nothing left to tune.
    """

    reducer: Callable[[Any, Sequence[Any]], Any]
    typ: Any = None
    snapshot_frequency: int = field(default=100, kw_only=True, compare=False)
