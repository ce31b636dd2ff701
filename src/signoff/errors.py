"""Every error, warning and control signal that signoff raises."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

__all__ = [
    "AlreadyBegun",
    "AlreadyDecided",
    "EmptyInputError",
    "ErrorCode",
    "GraphBubbleUp",
    "GraphChanged",
    "GraphDrained",
    "GraphInterrupt",
    "GraphRecursionError",
    "InterruptTimeout",
    "InvalidAnswer",
    "InvalidUpdateError",
    "KeyInUse",
    "MayHaveActed",
    "MissingConfig",
    "NodeError",
    "NodeInterrupt",
    "NodeTimeoutError",
    "NotAllowed",
    "NotApproved",
    "ParentCommand",
    "QuestionChanged",
    "QuestionEdited",
    "QuestionExpired",
    "SignoffError",
    "StorageError",
    "ThreadBusy",
    "ThreadCancelled",
    "UnclearAnswer",
    "UnknownInterruptError",
    "UnknownQuestion",
    "UnknownThread",
    "UnstableQuestion",
    "UnstorableValue",
    "is_invalid_resume",
]


class ErrorCode(Enum):
    """The codes by which programs written for LangGraph label errors. signoff's own errors carry none."""

    GRAPH_RECURSION_LIMIT = "GRAPH_RECURSION_LIMIT"
    INVALID_CHAT_HISTORY = "INVALID_CHAT_HISTORY"
    INVALID_CONCURRENT_GRAPH_UPDATE = "INVALID_CONCURRENT_GRAPH_UPDATE"
    INVALID_GRAPH_NODE_RETURN_VALUE = "INVALID_GRAPH_NODE_RETURN_VALUE"
    MULTIPLE_SUBGRAPHS = "MULTIPLE_SUBGRAPHS"


class SignoffError(Exception):
    """The base of signoff's errors. A message gives the cause, what was kept and what to do."""


class AlreadyDecided(SignoffError):
    """The question is closed: answered by somebody else, cancelled or superseded."""


class KeyInUse(SignoffError):
    """A request's key already stands for another action, other arguments or weaker terms."""


class NotApproved(SignoffError):
    """A request may not be acted on: it still waits, or was rejected, withdrawn or not decided in time."""

    def __init__(self, message: str, decision: Any = None) -> None:
        super().__init__(message)
        self.decision = decision
        """The `Decision`, unless the question is still open."""


class AlreadyBegun(SignoffError):
    """A request's one yes has been used."""


class UnknownQuestion(SignoffError):
    """No such question waits for an answer."""


UnknownInterruptError = UnknownQuestion


class UnknownThread(SignoffError):
    """The database has no such thread or checkpoint."""


class QuestionExpired(SignoffError):
    """The answer came after the question's deadline."""


class QuestionEdited(SignoffError):
    """The arguments were edited after the approver saw them."""


class InvalidAnswer(SignoffError, ValueError):
    """The answer was refused, and the question is still open."""


class UnclearAnswer(InvalidAnswer):
    """A typed text begins with a no. Its writer has to say whether it stops the run or is sent."""


class AmbiguousAnswer(InvalidAnswer, RuntimeError):
    """An answer without an id met several open questions."""


class NotAllowed(SignoffError):
    """The question's policy does not let this actor decide."""


class ThreadBusy(SignoffError):
    """Another run holds the thread, or a decision on it has yet to be carried out."""


class ThreadCancelled(SignoffError):
    """The thread was cancelled, so nothing more runs until it gets new input."""


class GraphChanged(SignoffError):
    """This code cannot carry on what the thread has stored."""


class UnstableQuestion(GraphChanged):
    """A node asks something else each time that it runs, so no answer can be for what it would do."""


class MissingConfig(GraphChanged):
    """A worker's run needs something that the run's caller had, and that was not stored."""


class MayHaveActed(SignoffError):
    """A node was cut short after a decision, and has not said that it is safe to start again."""


class InterruptTimeout(SignoffError, TimeoutError):
    """Raised in the node when a question without a default has passed its deadline."""


class StorageError(SignoffError):
    """The database could not be opened, read or written."""


class UnstorableValue(SignoffError, TypeError, ValueError):
    """A value is of a type that cannot be stored, or is past a limit of size or nesting."""


class NoCheckpointer(SignoffError, RuntimeError, ValueError):
    """The call needs stored state, and the graph stores none."""


class InvalidUpdateError(SignoffError):
    """A node or a caller wrote something that the state cannot take."""


class EmptyInputError(SignoffError):
    """There is neither input nor an earlier run to continue."""


class GraphRecursionError(SignoffError, RecursionError):
    """The run took more steps than `recursion_limit` allows."""


class NodeTimeoutError(SignoffError):
    """A node ran, or stayed idle, for longer than its `timeout`."""

    def __init__(self, node: str, elapsed: float, kind: str = "run") -> None:
        super().__init__(node, elapsed, kind)
        self.node, self.elapsed, self.kind = node, elapsed, kind

    def __str__(self) -> str:
        return (
            f"Node {self.node!r} passed its {self.kind} timeout after {self.elapsed:.3f}s and was cancelled. "
            "Earlier steps are kept; raise the timeout, or retry with invoke(None)."
        )


class GraphDrained(SignoffError):
    """`RunControl.request_drain()` stopped the run at the end of a step."""

    def __init__(self, reason: str = "shutdown") -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"The run stopped after a step ({self.reason}). That step is kept; invoke(None) or a worker goes on."


class QuestionChanged(UserWarning):
    """A resumed node no longer asks, or calls, what it did before the pause."""


class GraphBubbleUp(BaseException):
    """A signal on its way to the engine. It is no `Exception`, so that `except Exception` lets it pass."""


class GraphInterrupt(GraphBubbleUp):
    """The task has paused. `args[0]` holds its interrupts."""

    def __init__(self, interrupts: Sequence[Any] = ()) -> None:
        super().__init__(interrupts)


class NodeInterrupt(GraphBubbleUp):
    """Raise it to pause without taking an answer: the node runs again, and pauses for as long as it raises."""


class ParentCommand(GraphBubbleUp):
    """Carries `Command(graph=Command.PARENT)` out of a subgraph. `args[0]` is the command."""


@dataclass(frozen=True)
class NodeError:
    """What an `error_handler` is told about the failure."""

    node: str
    error: BaseException


def missing_extra(extra: str, error: ImportError) -> ImportError:
    return ImportError(
        f"This needs signoff's {extra!r} extra, and {error.name or error} is not installed. In a clone of signoff run "
        f'`pip install ".[{extra}]"`, or from anywhere `pip install "signoff[{extra}] @ git+<the repository\'s URL>"`.'
    )


STILL_OPEN = "Nothing was stored and the question is still open."
REFUSED_ANSWER = "signoff: the answer was refused and the question is open again."


def is_invalid_resume(error: BaseException) -> bool:
    """Whether `error` refused an answer and left its question open."""
    return isinstance(error, InvalidAnswer) or REFUSED_ANSWER in getattr(error, "__notes__", ())
