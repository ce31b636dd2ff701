"""Which nodes of a graph can call `approve()`, worked out before they have run.

It follows what a node's code names and what those objects hold, without calling any of it. Naming `approve` counts,
whether or not the call is reached. Code that is looked up by a computed name, as with `eval`, is not seen.
"""

import dis
import gc
import sys
from collections.abc import Iterator, Mapping
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, NamedTuple

from signoff.approvals.approve import approve, request
from signoff.engine.program import Program
from signoff.graph.schemas import hints_of, unwrapped
from signoff.prebuilt.tool_approval import Rule
from signoff.server.services import Graph
from signoff.storage.db.database import Database

_MAX_OBJECTS = 300_000
_LIBRARIES = sys.stdlib_module_names | {
    *("anthropic", "anyio", "httpcore", "httpx", "langchain", "langchain_core", "langsmith", "numpy", "openai"),
    *("pandas", "pydantic", "pydantic_core", "requests", "signoff", "sqlalchemy", "typing_extensions", "urllib3"),
}
"""Their own code never asks for approval, though their objects may hold code that does."""
_HUBS = frozenset(["_thread", "asyncio", "logging", "threading", "weakref"])
"""Their objects lead to everything in the process."""
_LEAVES = (str, bytes, int, float, ModuleType, CodeType, FrameType, Database)


class Gates(NamedTuple):
    """What is known of a graph's approvals."""

    nodes: frozenset[str]
    """The nodes that can call `approve()`."""
    in_context: bool
    """The runs' context can, so any node might."""
    flags: Mapping[str, bool]
    """The state's keys that those nodes name, each with whether it is a bool. Empty if there is an input schema."""


def _package(module: object) -> str:
    return module.partition(".")[0] if isinstance(module, str) else ""


def _is_library(module: object) -> bool:
    return _package(module) in _LIBRARIES and not str(module).startswith("signoff.demo")


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _imported(function: FunctionType, code: CodeType) -> Iterator[Any]:
    """The modules that a function imports as it runs. One that is not loaded yet might do anything."""
    parts = (function.__globals__.get("__package__") or "").split(".")
    around = [".".join(parts[:depth]) for depth in range(len(parts) + 1)]
    for name in (step.argval for step in dis.get_instructions(code) if step.opname == "IMPORT_NAME"):
        candidates = [_package(name), *(f"{package}.{name}".strip(".") for package in around)]
        loaded: list[Any] = [sys.modules[candidate] for candidate in candidates if candidate in sys.modules]
        yield from loaded or ([] if _is_library(name) else [approve])


def _named_by(function: FunctionType, words: set[str]) -> Iterator[Any]:
    """The globals that a function names, and the attributes that it may take from modules."""
    codes = list(_nested(function.__code__))
    names = {name for code in codes for name in code.co_names}
    constants = [c for code in codes for given in code.co_consts for c in (given if type(given) is tuple else [given])]
    names.update(constant for constant in constants if isinstance(constant, str))
    words |= names
    found = [function.__globals__[name] for code in codes for name in code.co_names if name in function.__globals__]
    found += gc.get_referents(*function.__closure__ or ())
    found += [module for code in codes for module in _imported(function, code)]
    opened = set()
    while found:
        yield (item := found.pop())
        if isinstance(item, ModuleType) and item not in opened:
            opened.add(item)
            found += [vars(item)[name] for name in names & vars(item).keys()]
            found += [approve] if item.__name__ == "signoff" and "approve" in names else []  # It loads on first use.


def _parts(item: Any, words: set[str]) -> list[Any]:
    kind = type(item)
    if issubclass(kind, Program):
        return [work.source for node in item.blueprint.nodes.values() for work in node.works]
    if kind is FunctionType:
        held = [item.__closure__, item.__defaults__, item.__kwdefaults__, vars(item)]
        return held if _is_library(item.__globals__.get("__name__")) else [*held, *_named_by(item, words)]
    if issubclass(kind, type):
        return [] if _is_library(item.__module__) else [*vars(item).values(), *item.__bases__]
    return [] if _package(kind.__module__) in _HUBS else gc.get_referents(item)


def _scan(roots: list[Any]) -> tuple[bool, set[str]]:
    """Whether `approve()` can be reached from these objects, and the names and strings in the code on the way."""
    seen: dict[int, Any] = {}
    words: set[str] = set()
    while roots and len(seen) < _MAX_OBJECTS:
        item = roots.pop()
        if id(item) not in seen and not issubclass(type(item), _LEAVES):
            seen[id(item)] = item
            roots += _parts(item, words)
    asks = any(item is approve or item is request or type(item) is Rule for item in seen.values())
    return asks or bool(roots), words


def gates_of(graph: Graph, context: Any) -> Gates:
    scans = {name: _scan([work.source for work in node.works]) for name, node in graph.blueprint.nodes.items()}
    nodes = frozenset(name for name, (asks, _) in scans.items() if asks)
    builder, named = graph.builder, {word for name in nodes for word in scans[name][1]}
    hints = hints_of(builder.state_schema) if builder and builder.input_schema is builder.state_schema else {}
    flags = {key: unwrapped(hint)[0] in (bool, bool | None) for key, hint in hints.items() if key in named}
    return Gates(nodes, _scan([context])[0], flags)
