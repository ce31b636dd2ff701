"""A compiled graph as LangChain's drawable `Graph`."""

from collections.abc import Iterator
from typing import Any

from langchain_core.runnables import (
    Runnable,
    RunnableLambda,
    RunnablePassthrough,
)
from langchain_core.runnables.graph import Edge, Graph

from signoff.constants import END, START
from signoff.engine.program import Blueprint, Node, Program
from signoff.langchain.tools import tools_of


def _declared(node: Node, blueprint: Blueprint) -> Iterator[Edge]:
    """A node's edges. The conditional ones come first, and so prevail over a plain edge to the same node."""
    for router in node.routers:
        for result, target in (router.paths or {}).items():
            yield Edge(node.name, target, None if result == target else str(result), conditional=True)
    for target, label in node.destinations.items():
        yield Edge(node.name, target, label, conditional=True)
    for target in [*node.edges, *(blueprint.joins[name][1] for name in node.joins)]:
        yield Edge(node.name, target)
    if node.to_end:
        yield Edge(node.name, END, conditional=node.name == blueprint.entry != START)


def _guessed(blueprint: Blueprint, declared: list[Edge]) -> Iterator[Edge]:
    """A router that does not declare its paths may lead to END, or to any node that nothing else leads to."""
    led_to = {START, *(edge.target for edge in declared)}
    for node in blueprint.nodes.values():
        if any(router.paths is None for router in node.routers):
            targets = [name for name in blueprint.nodes if name not in led_to and name != node.name]
            yield from (Edge(node.name, target, conditional=True) for target in [*targets, END])


def _edges(blueprint: Blueprint) -> list[Edge]:
    """One edge for each linked pair of nodes, then those that give the picture an end."""
    found = [edge for node in blueprint.nodes.values() for edge in _declared(node, blueprint)]
    if blueprint.entry != START:
        found.append(Edge(START, blueprint.entry))
    pairs = {(edge.source, edge.target): edge for edge in reversed([*found, *_guessed(blueprint, found)])}
    edges = [pairs[pair] for pair in sorted(pairs)]
    reached = [START]
    for name in reached:
        reached += [edge.target for edge in edges if edge.source == name and edge.target not in reached]
    sources = {END, *(edge.source for edge in edges)}
    edges += [Edge(name, END) for name in sorted({edge.target for edge in edges} - sources)]
    if not any(edge.target == END for edge in edges):
        edges.append(Edge(reached[-1], END, conditional=True))
    return edges


def _metadata(node: Node, graph: Program) -> dict[str, Any] | None:
    metadata = {**(node.metadata or {}), **({"defer": True} if node.defer else {})}
    stops = {"before": graph.interrupt_before_nodes, "after": graph.interrupt_after_nodes}
    if where := ",".join(side for side, names in stops.items() if node.name in names):
        metadata["__interrupt"] = where
    if tools := tools_of(node):
        metadata["__tools"] = list(tools)
    return metadata or None


def _runnable(node: Node) -> Runnable[Any, Any]:
    if node.work is None:
        return RunnablePassthrough()
    if isinstance(source := node.work.source, Runnable):
        return source
    return RunnableLambda(node.work.fn, name=node.name)


def _open(picture: Graph, name: str, inner: Graph) -> None:
    """Put a subgraph's picture in the place of its node. Its START and END stay only where they fork or join."""
    first, last = START, END
    if len(entries := [edge.target for edge in inner.edges if edge.source == START]) == 1:
        inner.remove_node(inner.nodes[START])
        first = entries[0]
    exits = [edge.source for edge in inner.edges if edge.target == END]
    if len(exits) == 1 and sum(edge.source == exits[0] for edge in inner.edges) == 1:
        inner.remove_node(inner.nodes[END])
        last = exits[0]
    del picture.nodes[name]
    picture.edges = [
        edge.copy(
            source=f"{name}:{last}" if edge.source == name else None,
            target=f"{name}:{first}" if edge.target == name else None,
        )
        for edge in picture.edges
    ]
    picture.extend(inner, prefix=name)


def drawable(graph: Program, xray: bool | int = False, around: tuple[Blueprint, ...] = ()) -> Graph:
    """The picture of a graph. `xray` opens subgraphs, to a depth if a number; one that calls itself stays shut."""
    blueprint, picture = graph.blueprint, Graph()
    for node in blueprint.nodes.values():
        picture.add_node(_runnable(node), node.name, metadata=_metadata(node, graph))
    for name in (START, END):
        if name not in picture.nodes:
            picture.add_node(None, name)
    picture.edges = _edges(blueprint)
    around = (*around, blueprint)
    for node in blueprint.nodes.values() if xray > 0 else ():
        for inner in node.subgraphs()[:1]:
            if not any(inner.blueprint is outer for outer in around):
                _open(picture, node.name, drawable(inner, xray is True or xray - 1, around))
    return picture
