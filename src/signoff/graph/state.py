"""`StateGraph`, the builder."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any, Generic, Literal, Self

from signoff.constants import END, START
from signoff.graph import callables
from signoff.graph.renamed import formerly
from signoff.graph.spec import (
    BranchSpec,
    ContextT,
    GraphSpec,
    InputT,
    NodeOptions,
    NodeSpec,
    OutputT,
    StateT,
    plain_name,
)

if TYPE_CHECKING:
    from signoff.cache.base import BaseCache
    from signoff.checkpoint.base import BaseCheckpointSaver
    from signoff.graph.compiled import CompiledStateGraph
    from signoff.model.options import CachePolicy, RetryPolicy, TimeoutPolicy, TracePolicy
    from signoff.model.text import Duration
    from signoff.store.base import BaseStore

else:

    def __getattr__(name: str) -> Any:
        if name == "CompiledStateGraph":
            from signoff.graph.compiled import CompiledStateGraph

            return CompiledStateGraph
        raise AttributeError(f"module 'signoff.graph.state' has no attribute {name!r}")


__all__ = ["CompiledStateGraph", "StateGraph"]


class StateGraph(GraphSpec, Generic[StateT, ContextT, InputT, OutputT]):
    """A graph whose nodes read a shared state and return updates to it.

    The state is a TypedDict, dataclass or pydantic model. A key annotated `Annotated[type, reducer]` combines its
    updates with `reducer(current, update)`; any other key takes the last value written.
    """

    if not TYPE_CHECKING:

        def __class_getitem__(cls, _: Any) -> Any:
            return cls

    @formerly(config_schema="context_schema", input="input_schema", output="output_schema")
    def __init__(
        self,
        state_schema: type[StateT] | Any,
        context_schema: type[ContextT] | None = None,
        *,
        input_schema: type[InputT] | None = None,
        output_schema: type[OutputT] | None = None,
    ) -> None:
        super().__init__(state_schema, context_schema, input_schema, output_schema)

    @formerly(retry="retry_policy", input="input_schema")
    def add_node(
        self,
        node: Any,
        action: Any = None,
        *,
        defer: bool = False,
        metadata: dict[str, Any] | None = None,
        input_schema: Any = None,
        retry_policy: RetryPolicy | Sequence[RetryPolicy] | None = None,
        cache_policy: CachePolicy | None = None,
        error_handler: Callable[..., Any] | None = None,
        destinations: Mapping[str, str] | Sequence[str] | None = None,
        timeout: Duration | TimeoutPolicy | None = None,
        trace_policy: TracePolicy | None = None,
    ) -> Self:
        """Add a function, runnable or compiled graph, under a name or under its own.

        `defer` holds it back until no other task is left. `destinations` says where its commands go, for drawings.
        """
        if not isinstance(node, str | Enum):
            node, action = callables.name_of(node), node
        name = plain_name(node)
        if name in self.nodes:
            raise ValueError(f"Node {name!r} is already present. Give the second one another name.")
        if name in (START, END) or not name or "|" in name or ":" in name:
            raise ValueError(f"A node cannot be called {name!r}: START, END, '|' and ':' are reserved.")
        callables.as_work(name, action)
        schema = input_schema or callables.input_schema_of(action) or self.state_schema
        targets = destinations if destinations is not None else callables.declared_targets(action, commands=True)
        labels = {plain_name(t): targets[t] if isinstance(targets, Mapping) else None for t in targets}
        options = NodeOptions(retry_policy, cache_policy, error_handler, timeout)
        self.nodes[name] = NodeSpec(action, self._view(schema), options, defer, metadata, labels, trace_policy)
        return self

    def add_edge(self, start_key: str | Sequence[str], end_key: str) -> Self:
        """Run `end_key` after a node; given a list, after all of them."""
        single = isinstance(start_key, str | Enum)
        starts, end = tuple(map(plain_name, [start_key] if single else start_key)), plain_name(end_key)
        if END in starts or end == START or not starts:
            raise ValueError(f"There can be no edge from {start_key!r} to {end_key!r}: edges lead from START to END.")
        if single:
            self.edges.add((starts[0], end))
        else:
            self.waiting_edges.add((starts, end))
        return self

    def add_conditional_edges(
        self, source: str, path: Any, path_map: Mapping[Any, str] | Sequence[str] | None = None
    ) -> Self:
        """After `source`, go where `path(state)` says: a node, END, a `Send`, or a list of them."""
        callables.as_work(callables.name_of(path), path)
        given = path_map if path_map is not None else callables.declared_targets(path, commands=False) or None
        paths: dict[Hashable, str] | None = None
        if given is not None:
            paths = {key: plain_name(given[key] if isinstance(given, Mapping) else key) for key in given}
        spec = self.nodes.get(plain_name(source))
        schema = callables.input_schema_of(path)
        view = self._view(schema) if schema else spec.view if spec else self._view(self.state_schema)
        self._branches.append(BranchSpec(plain_name(source), path, view, paths))
        return self

    def add_sequence(self, nodes: Sequence[Any]) -> Self:
        """Add nodes, each a function or a (name, function) pair, with an edge from each to the next."""
        if not nodes:
            raise ValueError("A sequence needs at least one node.")
        previous = None
        for node in nodes:
            name, action = node if isinstance(node, tuple) else (callables.name_of(node), node)
            self.add_node(name, action)
            if previous is not None:
                self.add_edge(previous, name)
            previous = name
        return self

    def set_entry_point(self, key: str) -> Self:
        return self.add_edge(START, key)

    def set_conditional_entry_point(self, path: Any, path_map: Mapping[Any, str] | Sequence[str] | None = None) -> Self:
        return self.add_conditional_edges(START, path, path_map)

    def set_finish_point(self, key: str) -> Self:
        return self.add_edge(key, END)

    def set_node_defaults(
        self,
        *,
        retry_policy: RetryPolicy | Sequence[RetryPolicy] | None = None,
        cache_policy: CachePolicy | None = None,
        error_handler: Callable[..., Any] | None = None,
        timeout: Duration | TimeoutPolicy | None = None,
    ) -> Self:
        """Options for every node of this graph that does not set its own."""
        self._defaults = NodeOptions(retry_policy, cache_policy, error_handler, timeout).over(self._defaults)
        return self

    def compile(
        self,
        checkpointer: BaseCheckpointSaver | bool | None = None,
        *,
        cache: BaseCache | None = None,
        store: BaseStore | None = None,
        interrupt_before: Literal["*"] | Sequence[str] | None = None,
        interrupt_after: Literal["*"] | Sequence[str] | None = None,
        debug: bool = False,
        name: str | None = None,
        transformers: Sequence[Any] | None = None,
    ) -> CompiledStateGraph[StateT, ContextT, InputT, OutputT]:
        """Check the graph and make it runnable. Workers find a thread's graph by `name`.

        For a subgraph, `checkpointer=True` keeps its state from call to call, None keeps it for one call, and False
        stores none of it. `transformers` add projections to `stream_events(version="v3")`.
        """
        from signoff.graph.compiled import CompiledStateGraph
        from signoff.graph.compiler import blueprint_of

        graph: CompiledStateGraph[StateT, ContextT, InputT, OutputT] = CompiledStateGraph(
            blueprint_of(self), name, checkpointer, store, cache, interrupt_before, interrupt_after
        )
        graph.builder, graph.debug, graph.stream_transformers = self, debug, tuple(transformers or ())
        return graph
