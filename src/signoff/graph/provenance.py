"""Where a graph comes from, which is all that tells two unnamed ones apart."""

import sys
from collections.abc import Iterable

from signoff.engine.program import Node, Program
from signoff.graph.signatures import function_of
from signoff.model.modules import module_name

_LIBRARIES = ("signoff", "langchain", "langgraph", "deepagents", "langmem")


def _is_library(module: str) -> bool:
    return module.partition(".")[0].partition("_")[0] in _LIBRARIES


def calling_module() -> str:
    """The innermost module on the stack that is the application's own."""
    frame = sys._getframe(1)
    while frame.f_back and _is_library(frame.f_globals.get("__name__", "")):
        frame = frame.f_back
    return module_name(frame.f_globals.get("__name__", ""))


def marks_of(nodes: Iterable[Node]) -> list[str]:
    """The names of some of the application's functions and tools in these nodes."""
    found: set[str] = set()
    for source in (work.source for node in nodes for work in node.works):
        if isinstance(source, Program):
            found.update(source.blueprint.marks)
        elif isinstance(tools := getattr(source, "tools_by_name", None), dict):
            found.update(name for name, tool in tools.items() if not _is_librarys_tool(tool))
        elif callable(source) and not _is_library(getattr(function := function_of(source), "__module__", None) or ""):
            found.add(getattr(function, "__name__", ""))
    return sorted(found)[:32]


def _is_librarys_tool(tool: object) -> bool:
    """One that comes with every agent of its kind, as a deep agent's file tools do."""
    return _is_library(getattr(getattr(tool, "func", None), "__module__", None) or "")
