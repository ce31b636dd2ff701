"""Running each tool call as a task of its own, with its own kept result and its own questions."""

import asyncio
import warnings
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from typing import Any

from langchain_core.messages import ToolCall
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import get_executor_for_config

from signoff.engine.frames import Frame
from signoff.engine.program import Work
from signoff.engine.questions import asking
from signoff.engine.tasks import calls
from signoff.engine.tasks.children import TaskFuture
from signoff.errors import GraphBubbleUp, GraphInterrupt, QuestionChanged
from signoff.model import keys
from signoff.model.encoding import codec

AsyncMake = Callable[[ToolCall], Coroutine[Any, Any, Any]]


def fingerprint(call: ToolCall) -> str:
    """Differs for another id, tool or arguments."""
    subject = codec.dumps([call["id"], call["name"], call["args"]], f"the arguments of tool {call['name']!r}")
    return codec.fingerprint(subject).hex()[:32]


def _set_aside_others(frame: Frame, family: str, names: Sequence[str]) -> None:
    """Close the questions of calls that have been edited or removed since they were asked."""
    ledger = frame.run.ledger
    for question in ledger.under(frame.scope):
        segment = keys.below(frame.scope, question.key)
        if family not in segment or any(name in segment for name in names) or question.is_withdrawn:
            continue
        if keys.inside(frame.scope, segment) in ledger.records:
            frame.attempt.visit(segment)  # That call has run, so its answer has had its effect.
            continue
        if question.status == "answered":
            message = f"The answer to question {question.id} is void: its tool call has changed."
            warnings.warn(QuestionChanged(f"{message} {asking.REPEAT_ADVICE}"), stacklevel=1)
        frame.run.ledger.outdate(question, frame.scope, "its tool call was changed or removed")


def _start(frame: Frame, made: Sequence[ToolCall], fn: Callable[[ToolCall], Any], afn: Any) -> list[TaskFuture[Any]]:
    frame.check_going()
    round = keys.nth(frame.next_key(keys.TOOLS))
    names = [keys.tool_call(round, fingerprint(call) if frame.run.journal.keeps else "") for call in made]
    _set_aside_others(frame, keys.tool_call(round), names)
    futures: list[TaskFuture[Any]] = []
    for call, name in zip(made, names, strict=True):
        work, before = Work(call["name"], fn, afn), futures[-1] if futures else None
        futures.append(calls.start(frame, work, (call,), {}, shown=False, key=name, after=before))
    return futures


def results(frame: Frame, futures: Sequence[Future[Any]]) -> list[Any]:
    """The results of calls that have all ended. A failure outranks a pause, which outranks a jump to the parent."""
    errors = [error for future in futures if (error := future.exception()) is not None]
    for error in errors:
        if isinstance(error, GraphInterrupt):
            frame.pause.add(error.args[0])  # So that questions come in the order of their calls.
    if errors:
        raise min(errors, key=lambda error: (isinstance(error, GraphBubbleUp), not isinstance(error, GraphInterrupt)))
    return [future.result() for future in futures]


def run_all(
    frame: Frame | None, made: Sequence[ToolCall], make: Callable[[ToolCall], Any], config: RunnableConfig
) -> list[Any]:
    """Make the calls side by side. Outside a graph there is no frame, and nothing is kept."""
    if frame is None:
        with get_executor_for_config(config) as pool:
            return list(pool.map(make, made))
    if frame.is_imported:
        return [make(call) for call in made]
    futures = _start(frame, made, make, None)
    wait(futures)
    return results(frame, futures)


async def _limited(gate: asyncio.Semaphore, make: AsyncMake, call: ToolCall) -> Any:
    async with gate:
        return await make(call)


async def arun_all(frame: Frame | None, made: Sequence[ToolCall], make: AsyncMake, config: RunnableConfig) -> list[Any]:
    limit, loop = config.get("max_concurrency"), asyncio.get_running_loop()
    limited = partial(_limited, asyncio.Semaphore(limit or len(made)), make)
    if frame is None:
        return await asyncio.gather(*map(limited, made))
    if frame.is_imported:
        return [await make(call) for call in made]
    # The run has no loop, or another one, if a sync node has started this loop.
    afn = limited if frame.run.settings.options.loop is loop else None
    futures = _start(frame, made, lambda call: asyncio.run_coroutine_threadsafe(limited(call), loop).result(), afn)
    for future in futures:
        with suppress(Exception, GraphBubbleUp):
            await asyncio.wrap_future(future)
    return results(frame, futures)
