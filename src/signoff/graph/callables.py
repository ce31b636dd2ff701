"""Looking at the user's functions and runnables once, at build time, to learn how to call them."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, Literal, NoReturn, get_args, get_origin

from signoff.engine.program import Program, Work
from signoff.graph.schemas import hints_of
from signoff.graph.signatures import annotations_of, function_of, signature_of
from signoff.model.control import Command

_INJECTED = {"config": "RunnableConfig", "writer": "", "store": "Store", "runtime": "Runtime", "previous": ""}
"""Parameter names, each with a word that its annotation has if it is meant for injection."""


def name_of(action: Any) -> str:
    if isinstance(action, Program):
        return action.name
    if _is_runnable(action) and hasattr(action, "get_name"):
        return str(action.get_name())
    inner = action.func if isinstance(action, partial) else action
    return str(getattr(action, "__name__", None) or getattr(inner, "__name__", None) or type(action).__name__)


def _is_runnable(action: Any) -> bool:
    return isinstance(action, Program) or (hasattr(type(action), "invoke") and hasattr(type(action), "ainvoke"))


def is_async(action: Any) -> bool:
    return inspect.iscoroutinefunction(action) or inspect.iscoroutinefunction(function_of(action))


def _parameters(action: Any) -> list[inspect.Parameter]:
    try:
        return list(signature_of(action).parameters.values())
    except (TypeError, ValueError):
        return []


def positional_names(action: Any) -> list[str]:
    return [each.name for each in _parameters(action) if each.kind <= each.POSITIONAL_OR_KEYWORD]


def _wants(action: Any) -> tuple[tuple[str, str, int], ...]:
    bound = action.keywords if isinstance(action, partial) else ()
    wants = []
    for position, parameter in enumerate(_parameters(action)):
        annotation = "" if parameter.annotation is parameter.empty else str(parameter.annotation)
        what = (
            "error" if "NodeError" in annotation or (parameter.name == "error" and not annotation) else parameter.name
        )
        foreign = annotation and _INJECTED.get(what, "") not in annotation and parameter.default is not parameter.empty
        named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        if (what in _INJECTED or what == "error") and named and not foreign and parameter.name not in bound:
            wants.append((parameter.name, what, 1 << 30 if parameter.kind is parameter.KEYWORD_ONLY else position))
    return tuple(wants)


def _needs_await(name: str, *_: Any, **__: Any) -> NoReturn:
    raise TypeError(f"No synchronous function provided to {name!r}: it is async. Use ainvoke() or astream().")


def as_work(name: str, action: Any, *, handles_errors: bool = False) -> Work:
    if isinstance(action, Program):
        return Work(name, action.invoke, action.ainvoke, source=action)  # type: ignore[attr-defined]
    if _is_runnable(action):
        async_only = hasattr(action, "afunc") and not hasattr(action, "func")
        return Work(name, action.invoke, action.ainvoke, async_only, (("config", "config", 1),), action)
    if not callable(action):
        raise TypeError(f"{name!r} must be a function, a runnable or a compiled graph, not {action!r:.100}.")
    wants = tuple(want for want in _wants(action) if handles_errors or want[1] != "error")
    if is_async(action):
        return Work(name, partial(_needs_await, name), action, True, wants, action)
    return Work(name, action, None, False, wants, action)


def input_schema_of(action: Any) -> Any:
    """The schema that a function's first parameter is annotated with, if it is one."""
    parameters = [] if _is_runnable(action) else _parameters(action)
    hint = annotations_of(action).get(parameters[0].name) if parameters else None
    try:
        return hint if isinstance(hint, type) and hints_of(hint) else None
    except ValueError:
        return None


def declared_targets(action: Any, *, commands: bool) -> list[Any]:
    """The names in a return annotation: `Literal[...]` for a router, `Command[Literal[...]]` for a node."""
    hint = None if _is_runnable(action) else annotations_of(action).get("return")
    if commands:
        inside = [get_args(part)[0] for part in (hint, *get_args(hint)) if get_origin(part) is Command]
        hint = inside[0] if inside else None
    return list(get_args(hint)) if get_origin(hint) is Literal else []


def _mentioned(action: Any) -> Iterator[Any]:
    """The objects that a node's code names."""
    if _is_runnable(action):
        fields = vars(action)
        parts = [fields.get(name) for name in ("func", "afunc", "bound", "first", "last")] + fields.get("middle", [])
        for part in filter(None, parts):
            yield from [part] if isinstance(part, Program) else _mentioned(part)
    elif inspect.isfunction(function := getattr(found := function_of(action), "__func__", found)):
        owner = getattr(getattr(action, "__self__", action), "__dict__", {})
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # The variable has no value yet.
                yield cell.cell_contents
        yield from (owner.get(name, function.__globals__.get(name)) for name in function.__code__.co_names)


def subgraph_finder(action: Any) -> Callable[[], list[Program]]:
    """Looks when asked, because a function may name a graph that is compiled after it."""
    if isinstance(action, Program):
        return lambda: [action]
    return lambda: [found for found in _mentioned(action) if isinstance(found, Program)]
