"""What a run tells its readers. `signoff.graph.streams` encodes these for each stream mode and version."""

from dataclasses import dataclass
from typing import Any, ClassVar

from signoff.engine.state import View
from signoff.model.control import Interrupt


class Event:
    __slots__ = ()
    from_inside_task: ClassVar[bool] = False


@dataclass(slots=True)
class State(Event):
    """The state, where a run begins, after a step, or at a pause."""

    values: Any
    schema: View
    interrupts: tuple[Interrupt, ...] = ()


@dataclass(slots=True)
class Update(Event):
    """What a node or a `@task` has returned."""

    name: str
    update: Any
    cached: bool


@dataclass(slots=True)
class Paused(Event):
    """A task's questions. A breakpoint has none."""

    interrupts: tuple[Interrupt, ...]


@dataclass(slots=True)
class TaskStarted(Event):
    step: int
    at: float
    id: str
    name: str
    input: Any
    triggers: tuple[str, ...]
    metadata: dict[str, Any]


@dataclass(slots=True)
class TaskEnded(Event):
    step: int
    at: float
    id: str
    name: str
    result: Any
    error: BaseException | None
    interrupts: tuple[Interrupt, ...]


@dataclass(slots=True)
class Checkpointed(Event):
    step: int
    at: float
    snapshot: dict[str, Any]


@dataclass(slots=True)
class Custom(Event):
    """What a node has given its stream writer."""

    from_inside_task: ClassVar[bool] = True
    data: Any
