"""What callers read back from a graph, and the edits they hand in."""

from dataclasses import dataclass
from typing import Any, NamedTuple, NotRequired, TypedDict

from signoff.constants import INTERRUPT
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

    def _items(self) -> dict[str, Any]:
        fields = self.value if isinstance(self.value, dict) else getattr(self.value, "__dict__", {})
        return {**fields, INTERRUPT: self.interrupts} if self.interrupts else fields

    def __getitem__(self, key: str) -> Any:
        return self._items()[key]

    def __contains__(self, key: object) -> bool:
        return key in self._items()


class StreamPart(TypedDict):
    """A chunk of `stream(version="v2")`."""

    type: str
    ns: tuple[str, ...]
    data: Any
    interrupts: NotRequired[tuple[Interrupt, ...]]
