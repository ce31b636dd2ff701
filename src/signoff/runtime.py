"""The run as a node sees it."""

from typing import Any, TypeVar

from signoff.engine.tasks.frame import current
from signoff.model.runtime import ExecutionInfo, RunControl, Runtime

__all__ = ["ExecutionInfo", "RunControl", "Runtime", "get_runtime"]

_C = TypeVar("_C")


def get_runtime(context_schema: type[_C] | None = None) -> Runtime[_C]:
    """The calling node's `Runtime`. The argument tells a type checker what its `context` is."""
    runtime: Runtime[Any] = current("get_runtime()").runtime()
    return runtime
