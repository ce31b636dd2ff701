"""Telling whether a library's node has to be awaited.

Libraries give every node and tool a sync and an async function, even if the sync one can only raise. A worker has to
know before it starts a run, and what decides it is to be found only in those functions' closures.
"""

import inspect
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from langchain_core.runnables import RunnableBinding
from langchain_core.tools import StructuredTool

from signoff.engine.program import Program, needs_loop

_LIBRARIES = ("langchain", "langsmith", "deepagents", "langgraph_supervisor")
_UNWRITTEN_HOOKS = ("AgentMiddleware.wrap_model_call", "AgentMiddleware.wrap_tool_call")
"""`create_agent` calls these, which raise, for a middleware that has only their async twins."""


def must_await(function: Any) -> bool:
    """Whether a library's sync function leads to a middleware hook or an agent that is only async."""
    seen, due = {}, [function]
    while due:
        if id(found := due.pop()) in seen:
            continue
        seen[id(found)] = found
        if isinstance(found, Program) and needs_loop(found):
            return True
        if inspect.ismethod(found) and found.__qualname__ in _UNWRITTEN_HOOKS:
            return True
        due += _held_by(found)
    return False


def _held_by(holder: Any) -> Iterable[Any]:
    match holder:
        case list() | tuple():
            yield from holder
        case dict():
            yield from holder.values()
        case StructuredTool():
            yield holder.func
        case RunnableBinding():
            yield holder.bound
        # A decorator's wrapper takes on the `__module__` of what it wraps, but keeps its own globals.
        case _ if inspect.isfunction(holder) and holder.__globals__.get("__name__", "").split(".")[0] in _LIBRARIES:
            for cell in holder.__closure__ or ():
                with suppress(ValueError):  # The variable has no value yet.
                    yield cell.cell_contents
