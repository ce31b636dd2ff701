"""A graph as its builder has it, before it is compiled."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import TYPE_CHECKING, Any, TypeVar

from signoff.engine.state import Layout, View
from signoff.graph.provenance import calling_module
from signoff.graph.schemas import add_schema
from signoff.model.channels import BaseChannel, BinaryOperatorAggregate, EphemeralValue, LastValue, UntrackedValue

if TYPE_CHECKING:
    import typing_extensions

    from signoff.model.options import CachePolicy, RetryPolicy, TimeoutPolicy, TracePolicy
    from signoff.model.text import Duration

    StateT = typing_extensions.TypeVar("StateT", default=Any)
    ContextT = typing_extensions.TypeVar("ContextT", default=Any)
    InputT = typing_extensions.TypeVar("InputT", default=Any)
    OutputT = typing_extensions.TypeVar("OutputT", default=Any)
else:
    StateT, ContextT, InputT, OutputT = map(TypeVar, ("StateT", "ContextT", "InputT", "OutputT"))


@dataclass
class NodeOptions:
    retry_policy: RetryPolicy | Sequence[RetryPolicy] | None = None
    cache_policy: CachePolicy | None = None
    error_handler: Any = None
    timeout: Duration | TimeoutPolicy | None = None

    def over(self, defaults: NodeOptions) -> NodeOptions:
        return replace(defaults, **{name: value for name, value in vars(self).items() if value is not None})


@dataclass
class NodeSpec:
    action: Any
    view: View
    options: NodeOptions
    defer: bool
    metadata: dict[str, Any] | None
    destinations: dict[str, str | None]
    trace_policy: TracePolicy | None


@dataclass
class BranchSpec:
    source: str
    path: Any
    view: View
    paths: dict[Any, str] | None


def plain_name(name: Any) -> str:
    name = name.value if isinstance(name, Enum) else name
    if not isinstance(name, str):
        raise TypeError(f"A node's name is a string, not {name!r:.100}.")
    return str.__str__(name)


class GraphSpec:
    def __init__(self, state_schema: Any, context_schema: Any, input_schema: Any, output_schema: Any) -> None:
        self.state_schema, self.context_schema = state_schema, context_schema
        self.input_schema: Any = input_schema or state_schema
        self.output_schema: Any = output_schema or state_schema
        self.nodes: dict[str, NodeSpec] = {}
        self.edges: set[tuple[str, str]] = set()
        self.waiting_edges: set[tuple[tuple[str, ...], str]] = set()
        self._branches: list[BranchSpec] = []
        self._defaults = NodeOptions()
        self._module = calling_module()
        self._layout = Layout()
        self._views: list[tuple[Any, View]] = []
        for schema in (state_schema, self.input_schema, self.output_schema):
            self._view(schema)

    def _view(self, schema: Any) -> View:
        for known, view in self._views:
            if known is schema:
                return view
        self._views.append((schema, add_schema(self._layout, schema)))
        return self._views[-1][1]

    @property
    def channels(self) -> dict[str, BaseChannel]:
        """Every key of the state, with a channel that says how it takes writes."""
        layout, found = self._layout, dict[str, BaseChannel]()
        for key, reducer in layout.reducers.items():
            if key in layout.ephemeral or key in layout.untracked:
                found[key] = (EphemeralValue if key in layout.ephemeral else UntrackedValue)(
                    Any, key not in layout.unguarded
                )
            else:
                found[key] = LastValue(Any, key) if reducer is None else BinaryOperatorAggregate(Any, reducer)
        return found

    @property
    def schemas(self) -> dict[Any, dict[str, BaseChannel]]:
        """The same for each schema that it has been given."""
        channels = self.channels
        return {
            schema: {key: channels[key] for key in view.keys or [view.single] if key} for schema, view in self._views
        }
