"""A tool's arguments that come from the run, and never from the model."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from types import UnionType
from typing import Annotated, Any, Generic, NamedTuple, Union, get_args, get_origin

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolArg, InjectedToolCallId
from langchain_core.tools.base import _DirectlyInjectedToolArg, get_all_basemodel_annotations
from pydantic_core import CoreSchema, core_schema
from typing_extensions import TypeVar

from signoff.engine.runtime import Runtime
from signoff.graph.signatures import annotations_of, signature_of
from signoff.langchain.tool_events import report_progress
from signoff.model.runtime import ExecutionInfo, StreamWriter
from signoff.store.base import BaseStore

ContextT = TypeVar("ContextT", default=Any)
StateT = TypeVar("StateT", default=Any)


class InjectedState(InjectedToolArg):
    """`Annotated[T, InjectedState]` gives a tool the graph's state, and `InjectedState("key")` one key of it."""

    def __init__(self, field: str | None = None) -> None:
        self.field = field


class InjectedStore(InjectedToolArg):
    """`Annotated[BaseStore, InjectedStore]` gives a tool the graph's store."""


@dataclass
class ToolRuntime(_DirectlyInjectedToolArg, Generic[ContextT, StateT]):
    """Given to a tool's parameter that is annotated with it."""

    state: StateT
    context: ContextT
    config: RunnableConfig
    stream_writer: StreamWriter
    tool_call_id: str | None
    store: BaseStore | None
    tools: list[BaseTool] = field(default_factory=list)
    execution_info: ExecutionInfo | None = None
    server_info: None = None
    """What LangGraph's own server would say of itself."""

    def emit_output_delta(self, delta: Any) -> None:
        """Send a part of the tool's output to the `tools` stream, if anybody reads that."""
        report_progress(self.tool_call_id, delta)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> CoreSchema:
        """LangChain validates and dumps every argument of a tool, which would walk the whole state."""
        return core_schema.any_schema(serialization=core_schema.plain_serializer_function_ser_schema(lambda _: None))


class Injection(NamedTuple):
    """A parameter that is hidden from the model."""

    provide: Callable[[ToolRuntime], Any] | None
    """None if somebody else fills it in: a wrapper, or its default."""
    optional: bool


def _marks(hint: Any) -> Iterator[Any]:
    """An annotation's types and notes."""
    origin = get_origin(hint)
    if origin in (Annotated, Union, UnionType):
        for part in get_args(hint):
            yield from _marks(part)
    else:
        yield origin or hint


def _state_key(key: str, runtime: ToolRuntime) -> Any:
    state = runtime.state
    if isinstance(state, Mapping):
        return state[key]
    if not hasattr(state, key):
        raise KeyError(key)
    return getattr(state, key)


def _store(runtime: ToolRuntime) -> BaseStore:
    if runtime.store is None:
        raise ValueError("Cannot inject store into a tool: the graph has none. Compile it with store=InMemoryStore().")
    return runtime.store


def _provider(mark: Any) -> Callable[[ToolRuntime], Any] | None:
    # By name, because `langchain.tools` exports LangGraph's classes under these names.
    kind = mark if isinstance(mark, type) else type(mark)
    names = {base.__name__ for base in kind.__mro__}
    if "InjectedState" in names:
        key = getattr(mark, "field", None)
        return lambda runtime: _state_key(key, runtime) if key else runtime.state
    if "InjectedStore" in names:
        return _store
    if "ToolRuntime" in names:
        shared = {each.name for each in fields(ToolRuntime)} & {each.name for each in fields(kind)}
        return lambda runtime: kind(**{name: getattr(runtime, name) for name in shared})
    if issubclass(kind, InjectedToolCallId):
        return lambda runtime: runtime.tool_call_id
    return None


def _whole_runtime(runtime: ToolRuntime) -> ToolRuntime:
    return runtime


def _is_untyped(hint: Any, parameter: inspect.Parameter | None) -> bool:
    """Whether a parameter called `runtime` is not plainly the model's to fill in, as a film's `runtime: int` is."""
    if parameter is not None and isinstance(parameter.annotation, str):
        return parameter.annotation in ("Any", "object") or "Runtime" in parameter.annotation
    return any(mark in (Any, object, Runtime) for mark in _marks(hint))


def _hides(mark: Any) -> bool:
    return issubclass(mark if isinstance(mark, type) else type(mark), InjectedToolArg | _DirectlyInjectedToolArg)


def injections_of(tool: BaseTool) -> dict[str, Injection]:
    """The hidden parameters in a tool's schema and in its function, which may have more."""
    hints: dict[str, Any] = {}
    parameters: dict[str, inspect.Parameter] = {}
    if function := getattr(tool, "func", None) or getattr(tool, "coroutine", None):
        with suppress(TypeError, ValueError):  # It has no signature, so its schema must do.
            parameters |= signature_of(function).parameters
        hints = annotations_of(function, include_extras=True)
    declared = {} if isinstance(tool.args_schema, dict) else get_all_basemodel_annotations(tool.get_input_schema())
    found = {}
    for name, hint in [*(dict.fromkeys(parameters, Any) | hints).items(), *declared.items()]:
        optional = name in parameters and parameters[name].default is not inspect.Parameter.empty
        if marks := list(filter(_hides, _marks(hint))):
            by_name = _whole_runtime if name == "runtime" else None
            found[name] = Injection(next(filter(None, map(_provider, marks)), by_name), optional)
        elif name == "runtime" and _is_untyped(hints.get(name, hint), parameters.get(name)):
            found.setdefault(name, Injection(_whole_runtime, optional))
    return found


def injected(injections: Mapping[str, Injection], runtime: ToolRuntime, tool: str) -> dict[str, Any]:
    """The values of a tool's hidden parameters."""
    values = {}
    for name, (provide, optional) in injections.items():
        try:
            if provide is not None:
                values[name] = provide(runtime)
        except KeyError as missing:
            if not optional:
                raise KeyError(
                    f"Tool {tool!r} takes {missing} from the state, which does not have it. The tool did not run. "
                    f"Put the key in the state, or give parameter {name!r} a default."
                ) from None
    return values
