"""Reading what a node or a conditional edge returns: what it writes, and where it leads."""

from collections.abc import Sequence
from enum import Enum
from typing import Any

from signoff.constants import END, ROOT_KEY, START
from signoff.engine.program import Blueprint, Node, Router
from signoff.engine.state import Writes
from signoff.errors import InvalidUpdateError, ParentCommand
from signoff.model.control import UNSET, Command, Send
from signoff.model.yes_no import YesOrNo

Target = str | Send


def as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, (list, tuple, set)) else [given]


def node_name(given: Any) -> str:
    if not isinstance(given, str):
        raise InvalidUpdateError(f"{given!r:.200} is not a valid destination. Give a node's name, END or a Send.")
    return str.__str__(given.value if isinstance(given, Enum) else given)


def read_result(blueprint: Blueprint, node: Node, result: Any) -> tuple[Writes, Sequence[Target]]:
    """A node's writes, and where its commands go."""
    if node.to_writes is not None:
        return node.to_writes(result), ()
    if type(result) is dict:
        return blueprint.layout.writes(result, node.name), ()
    several = isinstance(result, list | tuple) and any(isinstance(part, Command | Send) for part in result)
    parts = result if several else [result]
    if upward := [part for part in parts if isinstance(part, Command) and part.graph == Command.PARENT]:
        raise ParentCommand(upward[0] if len(upward) == 1 else upward)
    writes: Writes = []
    gotos: list[Any] = []
    for part in parts:
        if isinstance(part, Send):
            gotos.append(part)
            continue
        if isinstance(part, Command):
            if part.resume is not UNSET or part.actor is not None or part.graph is not None:
                raise InvalidUpdateError(
                    f"Node {node.name!r} returned {part!r:.200}. A node's Command takes `update`, `goto` and "
                    "graph=Command.PARENT; `resume` and `actor` are for the graph's caller."
                )
            gotos += as_list(part.goto)
            part = part.update
        writes += blueprint.layout.writes(part, f"node {node.name!r}")
    return writes, checked_targets(blueprint, node.name, gotos)


def read_input(blueprint: Blueprint, input: Any) -> tuple[Writes, Sequence[Target]]:
    """START writes the graph's input, but only the keys of its input schema."""
    if isinstance(input, Command):
        writes, gotos = read_result(blueprint, blueprint.nodes[START], input)
    else:
        writes, gotos = blueprint.layout.writes(input, "the graph's input"), ()
    return [item for item in writes if item[0] in blueprint.input.keys or item[0] == ROOT_KEY], gotos


def read_route(blueprint: Blueprint, node: Node, router: Router, result: Any) -> list[Target]:
    targets = [bool(result)] if type(result) is YesOrNo else as_list(result)
    if router.paths is not None:
        try:
            targets = [target if isinstance(target, Send) else router.paths[target] for target in targets]
        except (KeyError, TypeError):
            raise InvalidUpdateError(
                f"The conditional edge from {node.name!r} returned {result!r:.200}, and its paths are "
                f"{list(router.paths)}. The node's result is kept; mend the edge and call invoke(None)."
            ) from None
    return checked_targets(blueprint, node.name, targets)


def checked_targets(blueprint: Blueprint, source: str, targets: Sequence[Any]) -> list[Target]:
    """The targets without END. One that is not a node is an error."""
    checked: list[Target] = []
    for target in targets:
        if isinstance(target, Send):
            target = Send(name := node_name(target.node), target.arg)
        elif (name := (target := target if type(target) is str else node_name(target))) == END:
            continue
        if name == START or name not in blueprint.nodes:
            raise InvalidUpdateError(
                f"{source!r} leads to {name!r}, which is not a node. The nodes are "
                f"{[other for other in blueprint.nodes if other != START]}. Earlier steps are kept; mend it and retry."
            )
        checked.append(target)
    return checked
