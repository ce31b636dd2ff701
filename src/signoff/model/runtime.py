"""The plain parts of a node's `Runtime`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

StreamWriter = Callable[[Any], None]


class RunControl:
    """Lets any thread ask a run to stop at the end of its current step."""

    def __init__(self) -> None:
        self.drain_reason: str | None = None

    @property
    def drain_requested(self) -> bool:
        return self.drain_reason is not None

    def request_drain(self, reason: str = "shutdown") -> None:
        self.drain_reason = reason


@dataclass(frozen=True)
class ExecutionInfo:
    """Where and when the current task runs."""

    checkpoint_id: str
    checkpoint_ns: str
    task_id: str
    thread_id: str | None = None
    run_id: str | None = None
    node_attempt: int = 1
    node_first_attempt_time: float | None = None
