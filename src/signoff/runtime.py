"""The run as a node sees it."""

from typing import Any, TypeVar

from signoff.engine.frames import current
from signoff.engine.runtime import Runtime
from signoff.engine.tasks.injection import runtime_of
from signoff.model.runtime import ExecutionInfo, RunControl

__all__ = ["ExecutionInfo", "RunControl", "Runtime", "get_runtime"]

_C = TypeVar("_C")


def get_runtime(context_schema: type[_C] | None = None) -> Runtime[_C]:
    """The calling node's `Runtime`. The argument tells a type checker what its `context` is."""
    runtime: Runtime[Any] = runtime_of(current("get_runtime()"))
    return runtime
