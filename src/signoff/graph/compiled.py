"""A compiled graph: what users call."""

from __future__ import annotations

import copy
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, Generic, Self, Unpack

from signoff.cache.base import BaseCache
from signoff.constants import DEFAULT_GRAPH_NAME, START
from signoff.engine import hooks
from signoff.engine.drivers import sync
from signoff.engine.drivers.effects import Steps
from signoff.engine.history import snapshots
from signoff.engine.history.update_state import update_state
from signoff.engine.program import Blueprint, Node, Program, Work, programs_at
from signoff.engine.run import entry
from signoff.engine.run.config import merge
from signoff.engine.run.settings import Options
from signoff.engine.state import Layout, View
from signoff.errors import NoCheckpointer
from signoff.graph import calling
from signoff.graph.calling import Breakpoints, CallOptions
from signoff.graph.spec import ContextT, InputT, OutputT, StateT
from signoff.model.config import FRAME_KEY, PLACE_KEYS, thread_id_of
from signoff.model.modules import loaded
from signoff.model.people import Actor
from signoff.model.questions.input import answers_of
from signoff.model.snapshots import StateSnapshot, StateUpdate
from signoff.model.terms import NO_TERMS, Approvers, Names, terms_of
from signoff.model.text import Duration, checked_name
from signoff.storage.db.database import Database
from signoff.storage.db.handle import each_off_loop, off_loop
from signoff.takeover.plugin import WithTakeover

if TYPE_CHECKING:
    from langchain_core.runnables.graph import Graph

    from signoff.checkpoint.base import BaseCheckpointSaver
    from signoff.store.base import BaseStore

Config = Mapping[str, Any]

hooks.plug(WithTakeover())


def _running_loop() -> Any:
    import asyncio

    return asyncio.get_running_loop()


class CompiledStateGraph(Program, Generic[StateT, ContextT, InputT, OutputT]):
    """A graph that can run. It also has the methods of a LangChain runnable, such as `batch` and `astream_events`."""

    builder: Any = None
    """The `StateGraph` that it was compiled from."""
    debug = False
    stream_transformers: Sequence[Any] = ()
    stream_mode: str | Sequence[str] = "updates"

    if not TYPE_CHECKING:

        def __class_getitem__(cls, _: Any) -> Any:
            return cls

    def __init__(
        self,
        blueprint: Blueprint,
        name: str | None,
        checkpointer: BaseCheckpointSaver | bool | None,
        store: BaseStore | None,
        cache: BaseCache | None,
        interrupt_before: Breakpoints = None,
        interrupt_after: Breakpoints = None,
    ) -> None:
        entry.check_saver(checkpointer)
        if cache is not None and not isinstance(cache, BaseCache):
            raise TypeError(f"{type(cache).__qualname__} is not signoff's. Use signoff.cache.memory.InMemoryCache.")
        self.blueprint, self.config, self.terms, self.answers = blueprint, None, NO_TERMS, {}
        self.name = DEFAULT_GRAPH_NAME if name is None else checked_name(name, "A graph's name")
        self.checkpointer, self.store, self.cache = checkpointer, store, cache
        self.interrupt_before_nodes = calling.breakpoints(blueprint, interrupt_before)
        self.interrupt_after_nodes = calling.breakpoints(blueprint, interrupt_after)
        if base := loaded("langchain_core.runnables.base"):
            base.Runnable.register(CompiledStateGraph)

    def invoke(self, input: Any, config: Config | None = None, **options: Unpack[CallOptions]) -> Any:
        """Run to the end or to a pause, and return the state, with `__interrupt__` if questions wait.

        `input` starts a run, `Command(resume=)` answers a question, and None carries on.
        """
        if options.get("stream_mode") not in (None, "values"):
            return list(self.stream(input, config, **options))
        call = calling.prepare(self, input, config, options, self.debug)
        return calling.returned(call, sync.drive(call.steps()), options)

    async def ainvoke(self, input: Any, config: Config | None = None, **options: Unpack[CallOptions]) -> Any:
        if options.get("stream_mode") not in (None, "values"):
            return [chunk async for chunk in self.astream(input, config, **options)]
        from signoff.engine.drivers import aio

        call = calling.prepare(self, input, config, options, self.debug, loop=_running_loop())
        return calling.returned(call, await aio.drive(call.steps()), options)

    def stream(self, input: Any, config: Config | None = None, **options: Unpack[CallOptions]) -> Iterator[Any]:
        """Like `invoke`, yielding chunks of `stream_mode` on the way. The run advances as the stream is read."""
        modes = options.get("stream_mode") or self.stream_mode
        yield from sync.stream(calling.prepare(self, input, config, options, self.debug, modes).steps())

    def astream(self, input: Any, config: Config | None = None, **options: Unpack[CallOptions]) -> AsyncIterator[Any]:
        from signoff.engine.drivers import aio

        modes = options.get("stream_mode") or self.stream_mode
        return aio.stream(lambda loop: calling.prepare(self, input, config, options, self.debug, modes, loop).steps())

    def stream_events(
        self, input: Any, config: Config | None = None, *, version: str = "v2", transformers: Any = None, **options: Any
    ) -> Any:
        """With `version="v3"`, a `GraphRunStream`: the run advances as any of its projections is read."""
        if version != "v3":
            raise NotImplementedError(f'stream_events() has only version="v3". For {version!r} use astream_events().')
        from signoff.graph import event_streams

        return event_streams.stream(self, input, config, transformers or (), options)

    def astream_events(
        self, input: Any, config: Config | None = None, *, version: str = "v2", transformers: Any = None, **options: Any
    ) -> Any:
        """LangChain's events, to iterate over. With `version="v3"`, await it for an `AsyncGraphRunStream`."""
        if version == "v3":
            from signoff.graph import event_streams

            return event_streams.astream(self, input, config, transformers or (), options)
        if transformers:
            raise TypeError(f'transformers needs version="v3", not {version!r}.')
        return self._runnable().astream_events(input, config, version=version, **options)

    def _database(self) -> Database:
        if (db := entry.database(self)) is None:
            raise NoCheckpointer("No checkpointer set, so no state is kept. Compile with checkpointer=InMemorySaver().")
        return db

    def _place(self, config: Config, *others: dict[str, Any]) -> dict[str, Any]:
        given = merge(self.config, config, add_callbacks=False)["configurable"]
        # A node's config names the namespace of a subgraph that it might call; whoever passes it means the thread.
        place = {} if FRAME_KEY in given else {key: given[key] for key in PLACE_KEYS if key in given}
        place = {"thread_id": thread_id_of(given), **place}
        hooks.plugged.take_over(self._database(), self, place["thread_id"], place, *others)
        return place

    def get_state(self, config: Config, *, subgraphs: bool = False) -> StateSnapshot:
        """The thread as it stands, or as it was at the checkpoint that `config` names."""
        return snapshots.state_of(self, self._database(), self._place(config), subgraphs)

    async def aget_state(self, config: Config, *, subgraphs: bool = False) -> StateSnapshot:
        return await off_loop(self._database(), self.get_state, config, subgraphs=subgraphs)

    def get_state_history(
        self, config: Config, *, filter: Config | None = None, before: Config | None = None, limit: int | None = None
    ) -> Iterator[StateSnapshot]:
        """The thread's checkpoints, newest first. `filter` is matched against their metadata."""
        place = self._place(config, last := dict(before["configurable"]) if before else {})
        found = snapshots.reader(self, self._database(), place)
        edge = last.get("checkpoint_id")
        return islice(found[0].history(place.get("checkpoint_id"), edge, filter or {}) if found else (), limit)

    def aget_state_history(
        self, config: Config, *, filter: Config | None = None, before: Config | None = None, limit: int | None = None
    ) -> AsyncIterator[StateSnapshot]:
        history = partial(self.get_state_history, config, filter=filter, before=before, limit=limit)
        return each_off_loop(self._database(), history)

    def _updating(self, config: Config, supersteps: Sequence[Sequence[Any]], loop: Any) -> Steps[Any]:
        steps = [[StateUpdate(*update) for update in superstep] for superstep in supersteps]
        return update_state(self, self._database(), config, steps, Options(loop=loop))

    def bulk_update_state(self, config: Config, supersteps: Sequence[Sequence[StateUpdate]]) -> Any:
        """Apply several supersteps of edits, all or none. Returns the config of the last checkpoint."""
        return sync.drive(self._updating(config, supersteps, None))

    async def abulk_update_state(self, config: Config, supersteps: Sequence[Sequence[StateUpdate]]) -> Any:
        from signoff.engine.drivers import aio

        return await aio.drive(self._updating(config, supersteps, _running_loop()))

    def update_state(self, config: Config, values: Any, as_node: str | None = None, task_id: str | None = None) -> Any:
        """Edit the state as if `as_node` had returned `values`; by default, the node that ran last."""
        return self.bulk_update_state(config, [[StateUpdate(values, as_node, task_id)]])

    async def aupdate_state(
        self, config: Config, values: Any, as_node: str | None = None, task_id: str | None = None
    ) -> Any:
        return await self.abulk_update_state(config, [[StateUpdate(values, as_node, task_id)]])

    def copy(self, update: Mapping[str, Any] | None = None) -> Self:
        """The same graph with other attributes, such as `checkpointer` or `name`."""
        twin = copy.copy(self)
        for name, value in (update or {}).items():
            if name not in vars(self) and name not in ("stream_mode", "debug"):
                raise ValueError(f"A compiled graph has no attribute {name!r} to update.")
            setattr(twin, name, value)
        return twin

    def with_config(self, config: Config | None = None, **kwargs: Any) -> Self:
        """The same graph with defaults for its calls' config."""
        return self.copy({"config": merge(self.config, {**(config or {}), **kwargs}, add_callbacks=True)})

    def with_policy(
        self,
        *,
        approvers: Approvers | None = None,
        timeout: Duration | None = None,
        remind: Duration | None = None,
        escalate: tuple[Duration, Names] | None = None,
        quorum: int | None = None,
        requester: Actor | str | None = None,
        answers: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> Self:
        """The same graph with terms for its questions and breakpoints, and its subgraphs', wherever they name none.

        The terms are those of `approve()`. `approvers` may be a function of the question's value, or of a tool's
        arguments. A breakpoint that expires cancels its thread. `answers` says, by node, what Yes and No send to its
        plain questions, as in `{"review": {"yes": "确认", "no": "取消"}}`; a subgraph's node is `"outer|inner"`.
        """
        given = terms_of(
            False, approvers, 1 if quorum is None else quorum, requester, timeout, "reject", remind, escalate
        )
        declared = {self._known_node(node): answers_of(each) for node, each in (answers or {}).items()}
        return self.copy({"terms": given.over(self.terms), "answers": self.answers | declared})

    def _known_node(self, path: str) -> str:
        """The nodes of a graph that a node calls without naming it cannot be checked."""
        for depth, name in enumerate(names := path.split("|")):
            nodes = [
                node for each in programs_at(self, names[:depth]) for node in each.blueprint.nodes if node != START
            ]
            if nodes and name not in nodes:
                raise ValueError(f"answers names {path!r}, and there is no node {name!r} there. The nodes are {nodes}.")
        return path

    @property
    def nodes(self) -> Mapping[str, LoneNode]:
        """Its nodes by name. `nodes[name].invoke(state)` runs one on its own, as a test might."""
        return {name: LoneNode(self, node) for name, node in self.blueprint.nodes.items()}

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("step_timeout", "retry_policy", "cache_policy") and value:
            raise AttributeError(f"A compiled graph has no {name}. Set it on nodes, or with set_node_defaults().")
        super().__setattr__(name, value)

    @property
    def channels(self) -> Mapping[str, Any]:
        """The keys of its state, each with its channel."""
        return dict(self.builder.channels) if self.builder else {}

    def get_name(self, suffix: str | None = None, *, name: str | None = None) -> str:
        return (name or self.name) + (suffix or "")

    def get_subgraphs(self, *, namespace: str | None = None, recurse: bool = False) -> Iterator[tuple[str, Any]]:
        """The graphs that its nodes are or name, each with its path of node names."""
        for name, node in self.blueprint.nodes.items():
            for inner in node.subgraphs()[:1]:
                below = inner.get_subgraphs(recurse=True) if recurse and isinstance(inner, CompiledStateGraph) else ()
                found = [(name, inner), *((f"{name}|{path}", graph) for path, graph in below)]
                yield from (item for item in found if namespace in (None, item[0]))

    async def aget_subgraphs(
        self, *, namespace: str | None = None, recurse: bool = False
    ) -> AsyncIterator[tuple[str, Any]]:
        for found in self.get_subgraphs(namespace=namespace, recurse=recurse):
            yield found

    def get_graph(self, config: Config | None = None, *, xray: bool | int = False) -> Graph:
        """A drawable picture, as in `get_graph().draw_mermaid()`. `xray` opens subgraphs, to a depth if a number.

        The picture is the same under every `config`, which LangChain passes.
        """
        from signoff.graph.drawing import drawable

        return drawable(self, xray)

    async def aget_graph(self, config: Config | None = None, *, xray: bool | int = False) -> Graph:
        return self.get_graph(config, xray=xray)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        """A notebook draws the Mermaid text itself, so nothing is sent to a drawing service."""
        return {"text/plain": repr(self), "text/vnd.mermaid": self.get_graph().draw_mermaid()}

    def clear_cache(self, nodes: Sequence[str] | None = None) -> None:
        if self.cache is None:
            raise ValueError("This graph has no cache to clear. Compile it with cache=InMemoryCache().")
        works = (self.blueprint.nodes[name].work for name in nodes or self.blueprint.nodes)
        self.cache.clear([work.cache_space for work in works if work is not None])

    async def aclear_cache(self, nodes: Sequence[str] | None = None) -> None:
        self.clear_cache(nodes)

    def __call__(self, input: Any, config: Config | None = None) -> Any:
        """Lets `runnable | graph` work even if the graph was compiled before LangChain was imported."""
        return self.invoke(input, config)

    def __or__(self, other: Any) -> Any:
        return self._runnable() | other

    def __ror__(self, other: Any) -> Any:
        return other | self._runnable()

    def _runnable(self) -> Any:
        from signoff.graph.runnable import GraphRunnable

        return GraphRunnable(self)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and name != "blueprint" and hasattr(type(runnable := self._runnable()), name):
            return getattr(runnable, name)
        raise AttributeError(f"A compiled graph has no attribute {name!r}.")


class LoneNode:
    """A node that is called by itself, as a graph of one, and returns what its code returns."""

    def __init__(self, graph: CompiledStateGraph[Any, Any, Any, Any], node: Node) -> None:
        self._graph, self._node = graph, node

    def _alone(self) -> CompiledStateGraph[Any, Any, Any, Any]:
        graph, node, result = self._graph, self._node, View(single="result")
        work = node.work or Work(node.name, lambda state: state)
        nodes = {node.name: Node(node.name, work, View(), to_writes=lambda value: [("result", value)])}
        blueprint = replace(graph.blueprint, nodes=nodes, layout=Layout({"result": None}), entry=node.name, waits=False)
        blueprint.output = blueprint.whole = blueprint.state = result
        return CompiledStateGraph(blueprint, graph.name, None, graph.store, None)

    def invoke(self, input: Any, config: Config | None = None, **options: Unpack[CallOptions]) -> Any:
        return self._alone().invoke(input, config, **options)

    async def ainvoke(self, input: Any, config: Config | None = None, **options: Unpack[CallOptions]) -> Any:
        return await self._alone().ainvoke(input, config, **options)
