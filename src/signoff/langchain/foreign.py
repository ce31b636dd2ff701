"""Graphs of the real LangGraph that a node calls. They run, but keep no pause where a resume would find it."""

import sys
from contextvars import ContextVar
from functools import cache
from typing import Any

from signoff.engine.frames import Frame
from signoff.errors import GraphChanged, InvalidUpdateError
from signoff.model.modules import loaded

_TASK_KEY = "__pregel_task_id"
"""In the config of a task that LangGraph runs."""


def is_loaded() -> bool:
    return getattr(loaded("langgraph.pregel"), "__name__", None) == "langgraph.pregel" and (
        "langgraph.pregel._loop" in sys.modules
    )


def _refusal(how: str) -> GraphChanged:
    return GraphChanged(
        f"A graph of the real LangGraph runs inside a signoff node, and {how}. Nobody was asked and the step was not "
        "committed. Call signoff.install() before anything imports langgraph, so that it is a signoff graph."
    )


@cache
def _listener() -> tuple[ContextVar[Any], Any]:
    """A callback handler, and the variable through which LangChain adds it to all that some code calls."""
    from langchain_core.callbacks import BaseCallbackHandler
    from langchain_core.tracers.context import register_configure_hook

    class RefusePauses(BaseCallbackHandler):
        raise_error = run_inline = ignore_llm = ignore_chat_model = True

        def on_chain_error(self, error: BaseException, **_: Any) -> None:
            if any(
                (cls.__module__, cls.__name__) == ("langgraph.errors", "GraphInterrupt") for cls in type(error).__mro__
            ):
                raise _refusal("has paused, which would be lost")

    variable: ContextVar[Any] = ContextVar("signoff_foreign", default=None)
    register_configure_hook(variable, inheritable=True)
    return variable, RefusePauses()


def watch() -> None:
    """Have a pause in such a graph raise, in the current context."""
    if is_loaded():
        variable, handler = _listener()
        variable.set(handler)


def refuse_pause_through(frame: Frame) -> None:
    """A resume would start such a graph again, and give the answer to whatever it then asked."""
    config = sys.modules["langchain_core.runnables.config"].var_child_runnable_config.get() if is_loaded() else None
    task = (config or {}).get("configurable", {}).get(_TASK_KEY)
    if task is not None and task != frame.run.top.settings.configurable.get(_TASK_KEY):
        raise _refusal("code in it has asked a question, after which it would start again")


def refuse_value(value: Any, source: str) -> None:
    """One import left unchanged would otherwise turn an answer into new input, or a command into nothing."""
    if type(value).__module__.startswith("langgraph."):
        raise InvalidUpdateError(
            f"LangGraph's {type(value).__name__} came from {source}. Nothing was written. "
            f"Import it from signoff.{type(value).__module__.partition('.')[2]} instead, or call signoff.install()."
        )
