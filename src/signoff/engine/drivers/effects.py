"""What the engine's generators ask of a driver."""

import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, wait
from contextvars import Context
from dataclasses import dataclass
from typing import Any, Final, TypeVar

from signoff.storage.db.database import Database

T = TypeVar("T")

INLINE: Final[Any] = object()
"""In place of an async function: the sync one is quick enough for the event loop."""


class _Waiting:
    def run(self, work: Callable[..., T], *args: Any) -> T:
        return work(*args)


WAIT: Final = _Waiting()
"""In place of a context: the call only waits, so a cancellation may cut it short."""

Call = tuple[Callable[..., Any], Any, tuple[Any, ...], Context | _Waiting | None]
"""A sync function, its async twin, arguments, and the context to run in if it is the user's code.

The async driver awaits the twin; if that is None, it calls the sync function on a thread. The reply is the result,
and an exception is thrown into the generator. A call without a context is never cut short.
It is a bare tuple because several are made in every step.
"""


@dataclass(slots=True)
class Emit:
    """Hand a chunk to the stream's reader."""

    chunk: Any


@dataclass(slots=True)
class Done:
    value: Any


Steps = Generator[Call | Emit, Any, T]


class Abandoned(BaseException):
    """Thrown into a run whose reader has closed its stream."""


def is_stop(error: BaseException) -> bool:
    """Whether an error stops a run from outside, and so is no failure of the code that it passes through."""
    if isinstance(error, BaseExceptionGroup):
        return all(map(is_stop, error.exceptions))
    by_name = not isinstance(error, Exception) and type(error).__name__ in ("CancelledError", "GreenletExit")
    return by_name or isinstance(error, KeyboardInterrupt | SystemExit | GeneratorExit | Abandoned)


def io(db: Database, work: Callable[..., Any], *args: Any) -> Call:
    """A call that uses the database."""
    return work, None if db.durable else INLINE, args, None


async def _sleep(seconds: float) -> None:
    import asyncio

    await asyncio.sleep(seconds)


def sleep(seconds: float) -> Call:
    return time.sleep, _sleep, (seconds,), WAIT


def advance(steps: Steps[Any], reply: Any, error: BaseException | None) -> Any:
    """The generator's next request: a `Call`, an `Emit` or, at its end, `Done`."""
    try:
        return steps.send(reply) if error is None else steps.throw(error)
    except StopIteration as end:
        return Done(end.value)


def attempt(call: Call) -> tuple[Any, BaseException | None]:
    """Make a call with its sync function: the result, or what it raised."""
    work, _, args, context = call
    try:
        return work(*args) if context is None else context.run(work, *args), None
    except BaseException as error:
        return None, error


async def _await_all(futures: Sequence[Future[Any]], timeout: float | None) -> None:
    import asyncio

    await asyncio.wait([asyncio.wrap_future(future) for future in futures], timeout=timeout)


def wait_for(futures: Sequence[Future[Any]], timeout: float | None = None) -> Steps[None]:
    """Wait until these are done, or the time is up."""
    if waiting := [future for future in futures if not future.done()]:
        yield wait, _await_all, (waiting, timeout), WAIT
