"""A graph as the engine needs it, with signatures, reducers and edge tables worked out beforehand."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from signoff.constants import START
from signoff.engine.state import Layout, View, Writes
from signoff.errors import GraphChanged
from signoff.model.options import CachePolicy, RetryPolicy, TimeoutPolicy, TracePolicy
from signoff.model.terms import Terms

if TYPE_CHECKING:
    from signoff.cache.base import BaseCache
    from signoff.checkpoint.base import BaseCheckpointSaver
    from signoff.model.encoding.classes import Classes
    from signoff.store.base import BaseStore


@dataclass(slots=True)
class Work:
    """A piece of the user's code, and how to call it."""

    name: str
    fn: Callable[..., Any]
    afn: Callable[..., Any] | None = None
    async_only: bool = False
    wants: tuple[tuple[str, str, int], ...] = ()
    """What to inject: the parameter's name, what it gets, and its position."""
    source: Any = None
    """What the user handed in."""
    retry: tuple[RetryPolicy, ...] = ()
    cache: CachePolicy | None = None
    timeout: TimeoutPolicy | None = None
    parameters: Sequence[str] = ()
    """The names of its positional parameters, if its arguments are recorded."""

    @property
    def cache_space(self) -> tuple[str, ...]:
        source = self.source if hasattr(self.source, "__qualname__") else type(self.source)
        return self.name, source.__module__, source.__qualname__


@dataclass(slots=True)
class Router:
    """A conditional edge."""

    work: Work
    view: View
    paths: dict[Any, str] | None
    """Where each result leads, if the user said so."""


@dataclass(slots=True)
class Node:
    name: str
    work: Work | None
    """None for START, which only writes the input."""
    view: View
    edges: list[str] = field(default_factory=list)
    to_end: bool = False
    """It has an edge to END, which only drawings need."""
    routers: list[Router] = field(default_factory=list)
    joins: list[str] = field(default_factory=list)
    defer: bool = False
    handler: Work | None = None
    metadata: dict[str, Any] | None = None
    destinations: dict[str, str | None] = field(default_factory=dict)
    """Where it says that its commands may go, with labels. Only drawings use them."""
    trace_policy: TracePolicy | None = None
    to_writes: Callable[[Any], Writes] | None = None
    """Reads its result, where that is not an update to the state."""
    subgraphs: Callable[[], list[Program]] = list
    """The graphs that it is, or that its code names."""

    @property
    def works(self) -> list[Work]:
        return [work for work in (self.work, self.handler, *(r.work for r in self.routers)) if work is not None]


@dataclass(slots=True)
class Blueprint:
    nodes: dict[str, Node]
    layout: Layout
    input: View
    output: View
    state: View
    """The main schema."""
    whole: View
    """Every key that streams and snapshots show."""
    classes: Classes
    joins: dict[str, tuple[frozenset[str], str]] = field(default_factory=dict)
    """By a stable name: the nodes to wait for, and the node that then runs."""
    entry: str = START
    """The node that takes the input. An entrypoint takes it itself."""
    context_schema: Any = None
    waits: bool = False
    """It has joins or deferred nodes."""
    required_keys: Sequence[str] = ()
    """What any of its schemas requires. The keys of a subgraph that is a node have a `|` in front for each level."""
    module: str = ""
    """The application's module that built it."""
    marks: Sequence[str] = ()
    """The names of the application's functions and tools in it. With `module`, they tell unnamed graphs apart."""


class Program:
    """A blueprint with what it is attached to."""

    blueprint: Blueprint
    name: str
    checkpointer: BaseCheckpointSaver | bool | None
    store: BaseStore | None
    cache: BaseCache | None
    config: dict[str, Any] | None
    terms: Terms
    """For the questions in it whose own code names none."""
    answers: dict[str, dict[str, bytes]]
    """What Yes and No send, by node."""
    interrupt_before_nodes: frozenset[str]
    interrupt_after_nodes: frozenset[str]


def subgraph_at(program: Program, ns: str) -> Program | None:
    """The declared graph that runs in a namespace."""
    called = [program]
    for part in ns.split("|") if ns else ():
        name = part.partition(":")[0]
        node = called[0].blueprint.nodes.get(name)
        if part.isdigit() and (node is None or called[0] is not program):
            called = called[min(int(part), len(called) - 1) :]
        elif node is None or not (called := node.subgraphs()):
            return None
    return called[0]


def programs_at(program: Program, path: Sequence[str]) -> list[Program]:
    """The graphs that the innermost of some nested nodes is or names. Empty where the code does not show any."""
    found = [program]
    for name in path:
        found = [
            inner for each in found if name in each.blueprint.nodes for inner in each.blueprint.nodes[name].subgraphs()
        ]
    return found


def needs_loop(program: Program) -> bool:
    """Whether some node can only be awaited."""
    return any(
        work.async_only or (isinstance(work.source, Program) and needs_loop(work.source))
        for node in program.blueprint.nodes.values()
        for work in node.works
    )


def missing_node(program: Program, path: Sequence[str]) -> str | None:
    """The first of these nested node names that the code is known to lack."""
    node = program.blueprint.nodes.get(path[0])
    if node is None:
        return path[0]
    inner = node.work and node.work.source
    return missing_node(inner, path[1:]) if len(path) > 1 and isinstance(inner, Program) else None


class NodeMissing(GraphChanged):
    """The code lacks a node that the thread is about to run. Other code may have it, so the thread has not failed."""


def lacks_node(thread_id: str, name: str) -> NodeMissing:
    return NodeMissing(
        f"Thread {thread_id!r} waits at node {name!r}, which this graph does not have. The thread is as it was. "
        "Resume it with the code that paused it, bring the node back, or cancel the thread."
    )
