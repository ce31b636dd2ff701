"""The sync driver."""

from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

from signoff.engine.drivers.effects import Abandoned, Done, Emit, Steps, T, advance, attempt


def proceed(steps: Steps[Any], error: BaseException | None = None) -> Any:
    """Carry out requests up to the next chunk or the end."""
    request = advance(steps, None, error)
    while type(request) is tuple:
        reply, error = attempt(request)
        request = advance(steps, reply, error)
    return request


def wind_up(steps: Steps[Any], reason: BaseException) -> None:
    """Stop a generator, letting it clean up. Its chunks have no reader."""
    with suppress(type(reason)):
        request = proceed(steps, reason)
        while type(request) is Emit:
            request = proceed(steps)


def finish_and_wind_up(steps: Steps[Any], request: Any, reason: BaseException) -> None:
    """The same for a generator that has made a request, which is carried out if it may not be cut short."""
    while type(request) is tuple and request[3] is None:
        request = advance(steps, *attempt(request))
    if type(request) is not Done:
        wind_up(steps, reason)


def drive(steps: Steps[T]) -> T:
    """Run a generator that emits nothing."""
    try:
        result: T = proceed(steps).value
    finally:
        steps.close()
    return result


def stream(steps: Steps[Any]) -> Iterator[Any]:
    with closing(steps):
        while type(request := proceed(steps)) is Emit:
            try:
                yield request.chunk
            except BaseException:
                wind_up(steps, Abandoned())
                raise
