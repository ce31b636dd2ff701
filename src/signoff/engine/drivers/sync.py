"""The sync driver."""

from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

from signoff.engine.drivers.effects import Abandoned, Done, Emit, Steps, T


def proceed(steps: Steps[Any], error: BaseException | None = None) -> Any:
    """Carry out requests up to the next chunk or the end."""
    # This is `advance` and `attempt` written out, which saves a tenth of a step.
    reply = None
    while True:
        try:
            request: Any = steps.send(reply) if error is None else steps.throw(error)
        except StopIteration as end:
            return Done(end.value)
        if type(request) is Emit:
            return request
        work, _, args, context = request
        try:
            reply, error = work(*args) if context is None else context.run(work, *args), None
        except BaseException as raised:
            error = raised


def wind_up(steps: Steps[Any], reason: BaseException) -> None:
    """Stop a generator, letting it clean up. Its chunks have no reader."""
    with suppress(type(reason)):
        request = proceed(steps, reason)
        while type(request) is Emit:
            request = proceed(steps)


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
