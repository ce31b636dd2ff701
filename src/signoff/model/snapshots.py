"""What callers read back from a graph, and the edits they hand in."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from signoff.model.control import Interrupt


class PregelTask(NamedTuple):
    """One task of a step. `state` addresses, or holds, the state of the subgraph that it runs."""

    id: str
    name: str
    path: tuple[Any, ...]
    error: Any = None
    interrupts: tuple[Interrupt, ...] = ()
    state: Any = None
    result: Any = None


class StateSnapshot(NamedTuple):
    """A thread between two steps."""

    values: Any
    next: tuple[str, ...]
    config: Any
    metadata: dict[str, Any] | None
    created_at: str | None
    parent_config: Any
    tasks: tuple[PregelTask, ...]
    interrupts: tuple[Interrupt, ...]


class StateUpdate(NamedTuple):
    """An edit for `bulk_update_state`, made as if node `as_node` had returned `values`."""

    values: Any
    as_node: str | None = None
    task_id: str | None = None


@dataclass(frozen=True)
class GraphOutput:
    """What `invoke(version="v2")` returns."""

    value: Any
    interrupts: tuple[Interrupt, ...] = ()
