"""Why a request about a thread is refused. Clients match these names."""

from collections.abc import Iterator
from contextlib import contextmanager

from signoff.errors import NotAllowed, SignoffError


class ApprovalRequired(NotAllowed):
    """The request could get round an approval."""


class UnknownGraph(SignoffError):
    """No graph of that name is served."""


class WrongGraph(SignoffError):
    """The thread belongs to another graph."""


class NoGraph(SignoffError):
    """The thread has not run, and nothing says which graph it is for."""


class ThreadExists(SignoffError):
    """A thread already has that id."""


class RunEnded(SignoffError):
    """The run has paused or ended, so there is nothing to cancel."""


class InvalidInput(SignoffError):
    """The graph cannot take the values that were sent."""


@contextmanager
def blaming_the_request() -> Iterator[None]:
    """For work that stores nothing if it fails: what a schema or a reducer raises is the fault of the values sent."""
    try:
        yield
    except SignoffError:
        raise
    except Exception as error:
        detail = f"The graph cannot take this, and nothing was changed. {type(error).__name__}: {error!s:.2000}"
        raise InvalidInput(detail) from error
