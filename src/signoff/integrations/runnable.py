"""The runnable in which libraries wrap a node's sync and async functions."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langchain_core.runnables.config import merge_configs, run_in_executor

from signoff.engine.frames import running
from signoff.engine.runtime import Runtime
from signoff.engine.tasks.injection import runtime_of
from signoff.graph.callables import as_work, name_of
from signoff.integrations.awaiting import must_await
from signoff.model.config import CONFIG_KEY_RUNTIME


class _Function:
    """A function that takes `config`, `runtime`, `store` and `writer` as a node does."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._wants = {name: what for name, what, position in as_work(name_of(function), function).wants if position}

    def __call__(self, input: Any, config: RunnableConfig, given: dict[str, Any]) -> Any:
        injected = {name: _provide(what, config) for name, what in self._wants.items() if name not in given}
        return self._function(input, **injected, **given)


def _provide(what: str, config: RunnableConfig) -> Any:
    if what == "config":
        return config
    configurable = config.get("configurable", {})
    frame = running(configurable)
    runtime = runtime_of(frame) if frame else configurable.get(CONFIG_KEY_RUNTIME) or Runtime()
    return runtime if what == "runtime" else getattr(runtime, "stream_writer" if what == "writer" else what)


class RunnableCallable(Runnable[Any, Any]):
    """Calls `func` in `invoke` and `afunc` in `ainvoke`. Without `afunc`, `ainvoke` calls `func` on a thread.

    With `trace` the call is a run of its own in traces. With `recurse` a runnable that it returns is invoked in turn.
    Other keywords are passed on to the function.
    """

    def __init__(
        self,
        func: Callable[..., Any] | None,
        afunc: Callable[..., Awaitable[Any]] | None = None,
        *,
        name: str | None = None,
        tags: Sequence[str] | None = None,
        trace: bool = True,
        recurse: bool = True,
        **kwargs: Any,
    ) -> None:
        if func is None and afunc is None:
            raise ValueError("A RunnableCallable needs func, afunc or both.")
        self.name = name or name_of(func or afunc)
        self.tags, self.trace, self.recurse, self.kwargs = tags, trace, recurse, kwargs
        self._sync_function = None if func is None else _Function(func)
        self._async_function = None if afunc is None else _Function(afunc)
        self.afunc = afunc
        if func is not None and not (afunc and must_await(func)):
            # A runnable with `afunc` and no `func` can only be awaited, which a worker has to know.
            self.func = func

    def _tagged(self, config: RunnableConfig | None) -> RunnableConfig:
        return merge_configs(ensure_config(config), {"tags": list(self.tags or ())})

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        if (function := self._sync_function) is None:
            raise TypeError(f"No synchronous function provided to {self.name!r}. Use ainvoke() or astream().")

        def call(input: Any, config: Any = None) -> Any:
            result = function(input, config, self.kwargs | kwargs)
            return result.invoke(input, config) if self.recurse and isinstance(result, Runnable) else result

        if self.trace:
            return self._call_with_config(call, input, self._tagged(config))
        return call(input, config or ensure_config())

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        if (function := self._async_function) is None:
            return await run_in_executor(None, partial(self.invoke, input, config, **kwargs))

        async def call(input: Any, config: Any = None) -> Any:
            result = await function(input, config, self.kwargs | kwargs)
            return await result.ainvoke(input, config) if self.recurse and isinstance(result, Runnable) else result

        if self.trace:
            return await self._acall_with_config(call, input, self._tagged(config))
        return await call(input, config or ensure_config())
