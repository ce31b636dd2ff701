"""Graphs written as functions: `@entrypoint` and `@task`."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial, update_wrapper
from types import MethodType
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, overload

from signoff.constants import OUTPUT_KEY
from signoff.engine.program import Blueprint, Node, Work
from signoff.engine.questions.asking import asking_frame
from signoff.engine.state import Layout, View, Writes
from signoff.engine.tasks import calls
from signoff.engine.tasks.children import TaskFuture
from signoff.engine.tasks.injection import PREVIOUS_KEY
from signoff.graph import callables
from signoff.graph.compiled import CompiledStateGraph
from signoff.graph.compiler import work_with
from signoff.graph.renamed import formerly
from signoff.graph.signatures import annotations_of, signature_of
from signoff.graph.spec import NodeOptions
from signoff.model.encoding.classes import Classes
from signoff.model.options import CachePolicy, RetryPolicy, TimeoutPolicy
from signoff.model.takeover import FUNCTION_NAMES
from signoff.model.text import Duration

if TYPE_CHECKING:
    from signoff.cache.base import BaseCache
    from signoff.checkpoint.base import BaseCheckpointSaver
    from signoff.store.base import BaseStore

P = ParamSpec("P")
T = TypeVar("T")
S = TypeVar("S")


class TaskFunction(Generic[P, T]):
    """Calling it starts the function beside its caller, and gives a future."""

    def __init__(self, work: Work) -> None:
        update_wrapper(self, work.source)
        self._work = work
        FUNCTION_NAMES.add(work.name)
        work.parameters = callables.positional_names(work.source)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> TaskFuture[T]:
        return calls.start(asking_frame(f"Task {self._work.name!r}"), self._work, args, kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def clear_cache(self, cache: BaseCache) -> None:
        cache.clear([self._work.cache_space])

    async def aclear_cache(self, cache: BaseCache) -> None:
        self.clear_cache(cache)


@overload
def task(func: Callable[P, Awaitable[T]], /, *, name: str | None = None) -> TaskFunction[P, T]: ...
@overload
def task(func: Callable[P, T], /, *, name: str | None = None) -> TaskFunction[P, T]: ...
@overload
def task(
    func: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    retry_policy: RetryPolicy | Sequence[RetryPolicy] | None = None,
    cache_policy: CachePolicy | None = None,
    timeout: Duration | TimeoutPolicy | None = None,
) -> Callable[..., Any]: ...
@formerly(retry="retry_policy")
def task(
    func: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    retry_policy: RetryPolicy | Sequence[RetryPolicy] | None = None,
    cache_policy: CachePolicy | None = None,
    timeout: Duration | TimeoutPolicy | None = None,
) -> Any:
    """Make a function whose result is kept, so that a resumed entrypoint or node does not run it again."""
    if func is None:
        return partial(task, name=name, retry_policy=retry_policy, cache_policy=cache_policy, timeout=timeout)
    options = NodeOptions(retry_policy, cache_policy, None, timeout)
    return TaskFunction(work_with(name or callables.name_of(func), func, options))


class entrypoint:
    """Make a graph of one function, which takes the input and, if it asks for it, `previous`."""

    @dataclass(kw_only=True)
    class final(Generic[T, S]):
        """Return `value` to the caller, and keep `save` as the next call's `previous`."""

        value: T
        save: S

    @formerly(config_schema="context_schema", retry="retry_policy")
    def __init__(
        self,
        checkpointer: BaseCheckpointSaver | None = None,
        store: BaseStore | None = None,
        cache: BaseCache | None = None,
        context_schema: Any = None,
        cache_policy: CachePolicy | None = None,
        retry_policy: RetryPolicy | Sequence[RetryPolicy] | None = None,
        timeout: Duration | TimeoutPolicy | None = None,
    ) -> None:
        if inspect.isfunction(checkpointer):
            raise TypeError("Write @entrypoint() with its parentheses.")
        self._attached = (checkpointer, store, cache)
        self._context_schema = context_schema
        self._options = NodeOptions(retry_policy, cache_policy, None, timeout)

    def __call__(self, func: Callable[..., Any]) -> CompiledStateGraph[Any, Any, Any, Any]:
        if inspect.isgeneratorfunction(func) or inspect.isasyncgenfunction(func):
            raise NotImplementedError("An entrypoint cannot be a generator. Stream with get_stream_writer().")
        name, output = callables.name_of(func), View(single=OUTPUT_KEY)
        if not signature_of(func).parameters:
            raise ValueError(f"Entrypoint {name!r} must have a parameter for its input.")
        node = Node(name, work_with(name, func, self._options), View(), to_end=True, to_writes=_as_writes)
        FUNCTION_NAMES.add(name)
        node.subgraphs = callables.subgraph_finder(func)
        layout = Layout(dict.fromkeys([OUTPUT_KEY, PREVIOUS_KEY]))
        classes = Classes(annotations_of(func).values())
        blueprint = Blueprint(
            {name: node}, layout, View(), output, output, output, classes, {}, name, self._context_schema
        )
        return CompiledStateGraph(blueprint, name, *self._attached)


def _as_writes(result: Any) -> Writes:
    value, save = (result.value, result.save) if isinstance(result, entrypoint.final) else (result, result)
    return [(OUTPUT_KEY, value), (PREVIOUS_KEY, save)]
