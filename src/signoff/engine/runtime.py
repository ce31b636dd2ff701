"""What a node can ask to be told about the run that it is part of."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from signoff.model.runtime import ExecutionInfo, RunControl, StreamWriter

if TYPE_CHECKING:
    import typing_extensions

    from signoff.store.base import BaseStore

    ContextT = typing_extensions.TypeVar("ContextT", default=Any)
else:
    ContextT = TypeVar("ContextT")


def _ignore(*_: Any) -> None:
    """Stands in for a writer or heartbeat outside a run, where nobody listens."""


@dataclass(frozen=True, kw_only=True)
class Runtime(Generic[ContextT]):
    """Given to a node that has a `runtime` parameter."""

    context: ContextT = None  # type: ignore[assignment]
    store: BaseStore | None = None
    stream_writer: StreamWriter = _ignore
    heartbeat: Callable[[], None] = _ignore
    previous: Any = None
    execution_info: ExecutionInfo | None = None
    control: RunControl | None = None
    server_info: None = None
    """For code that looks for a hosted platform. It is always None."""

    @property
    def drain_reason(self) -> str | None:
        return None if self.control is None else self.control.drain_reason

    @property
    def drain_requested(self) -> bool:
        return self.drain_reason is not None

    def override(self, **overrides: Any) -> Runtime[ContextT]:
        return replace(self, **overrides)

    def merge(self, other: Runtime[ContextT]) -> Runtime[ContextT]:
        """This runtime with whatever `other` has set."""
        given = {f.name: getattr(other, f.name) for f in fields(other) if getattr(other, f.name) is not f.default}
        return replace(self, **given)
