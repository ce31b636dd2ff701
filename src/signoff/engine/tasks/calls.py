"""Calls inside a node whose results are kept: the one mechanism behind `@task`, `once()` and tool calls."""

from __future__ import annotations

import sys
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Generic, NamedTuple

from signoff.engine.drivers import sync
from signoff.engine.drivers.effects import Steps, T, io, wait_for
from signoff.engine.drivers.pool import Lanes
from signoff.engine.observe import streams
from signoff.engine.program import Work
from signoff.engine.questions.asking import put
from signoff.engine.tasks.attempts import check_claim, run_cached, settle, settle_pause, watched
from signoff.engine.tasks.frame import Frame
from signoff.errors import GraphInterrupt
from signoff.model.questions import NewEvent
from signoff.storage.encoding import codec

_ELDER_SECONDS = 0.5
"""How long a call's question waits to be listed after that of the call before it, which may be slow or ask none."""


class Record(NamedTuple):
    """What is stored of a call."""

    result: bytes | None = None
    """None while it has only been started."""
    arguments: list[Any] | None = None
    generation: int = 0
    """How often a person has had it run afresh."""
    awaited: bool = False
    """It was a plain function that returned something to await, so its caller awaits the replay too."""


def recorded(frame: Frame) -> Record | None:
    body = frame.run.ledger.records.get(frame.scope)
    return None if body is None else Record(*codec.unpack(body))


def result_of(frame: Frame, record: Record) -> Any:
    assert record.result is not None
    return codec.loads(record.result, frame.run.blueprint.classes)


def keep(frame: Frame, record: Record, events: Sequence[NewEvent] = ()) -> Steps[None]:
    """Commit a call's record at once."""
    if (journal := frame.run.journal) is not None:
        with journal.lock:
            frame.run.ledger.record(frame.scope, codec.pack(list(record)))
            journal.audit(None, list(events))
        yield io(journal.db, journal.flush)


def _stage_questions(frame: Frame) -> None:
    held, frame.unstaged = frame.unstaged, ()
    for question in held:
        put(frame.run, question)


def execute(
    frame: Frame,
    work: Work,
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
    record: Record,
    events: Sequence[NewEvent] = (),
) -> Steps[Any]:
    """Make a call in its own frame and commit its result."""
    journal = frame.run.journal

    def body() -> Steps[Any]:
        value, frame.cached = yield from run_cached(frame, work, args, kwargs)
        settle(frame)
        return value

    try:
        yield from check_claim(frame)
        value = yield from watched(frame, work.name, args[0] if len(args) == 1 else args or kwargs, body())
    except GraphInterrupt:
        settle_pause(frame)
        if frame.unstaged:
            yield from wait_for([frame.elder], _ELDER_SECONDS)
            _stage_questions(frame)
        if journal is not None:
            yield io(journal.db, journal.flush)
        raise
    except Exception:
        frame.run.ledger.failed.add(frame.scope)
        raise
    finally:
        _stage_questions(frame)
        frame.end()
    if journal is not None:
        yield from keep(frame, record._replace(result=codec.dumps(value, f"the result of {work.name!r}")), events)
    frame.progress()
    return value


class TaskFuture(Future[T], Generic[T]):
    """The result of a call that runs beside its caller. Use `result()`, or `await` it."""

    seen = False

    def __init__(self, caller: Frame) -> None:
        super().__init__()
        self._caller = caller
        self.ended: Future[None] = Future()
        """Done once the call has stopped, however it did."""
        self.ended.set_running_or_notify_cancel()

    def result(self, timeout: float | None = None) -> T:
        self.exception(timeout)
        return super().result()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        self.seen = True
        if isinstance(error := super().exception(timeout), GraphInterrupt):
            self._caller.halted = True
        return error

    def add_done_callback(self, fn: Callable[[Future[T]], object]) -> None:
        """One that is added on an event loop is called there, as `asyncio.wait` expects."""
        asyncio = sys.modules.get("asyncio")
        loop = asyncio and asyncio._get_running_loop()

        def on_loop(future: Future[T]) -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(fn, future)  # type: ignore[union-attr]

        super().add_done_callback(on_loop if loop else fn)

    def remove_done_callback(self, fn: object) -> int:
        """For `asyncio.wait`, whose callback does nothing once it has returned."""
        return 0

    def __await__(self) -> Generator[Any, None, T]:
        import asyncio

        return asyncio.wrap_future(self).__await__()


class Child:
    """Something that a frame has started and must outlive."""

    def __init__(self, frame: Frame) -> None:
        self.future: TaskFuture[Any] = TaskFuture(frame)
        self.ended = self.future.ended
        self.task: Any = None
        """Its asyncio task, if it has one."""
        frame.adopt(self)

    def stop(self) -> None:
        self.future.cancel()

    def unseen_failure(self) -> BaseException | None:
        """An error that nobody has looked at, and that would otherwise be lost."""
        if self.future.seen or not self.future.done() or self.future.cancelled():
            return None
        error = self.future.exception()
        return error if isinstance(error, Exception) else None

    def run(self, steps: Steps[Any], cancellable: bool) -> Steps[None]:
        try:
            if not self.future.cancelled() and (cancellable or self.future.set_running_or_notify_cancel()):
                value = yield from steps
                if not cancellable or self.future.set_running_or_notify_cancel():
                    self.future.set_result(value)
        except GeneratorExit:
            raise
        except BaseException as error:
            if type(error).__name__ == "CancelledError" and cancellable:
                self.future.cancel()
            elif not self.future.cancelled():
                self.future.set_exception(error)
        finally:
            self.ended.set_result(None)

    def on_loop(self, steps: Steps[Any], loop: Any) -> None:
        from signoff.engine.drivers import aio

        def begin() -> None:
            self.task = loop.create_task(aio.drive(self.run(steps, cancellable=True)))
            self.future.add_done_callback(cancel)

        def cancel(future: Future[Any]) -> None:
            if future.cancelled():
                with suppress(RuntimeError):  # The loop has closed.
                    loop.call_soon_threadsafe(self.task.cancel)

        loop.call_soon_threadsafe(begin)


def _replayed_or_run(frame: Frame, work: Work, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Steps[Any]:
    if (record := recorded(frame)) is not None:
        return result_of(frame, record)
    if frame.hidden or not frame.run.modes:
        return (yield from execute(frame, work, args, kwargs, Record()))
    call_id = f"{frame.task_id}/{frame.scope.partition('/')[2]}"
    streams.report_begun(frame, call_id, work.name, (args, dict(kwargs)))
    try:
        value = yield from execute(frame, work, args, kwargs, Record())
    except Exception as error:
        streams.report_ended(frame, call_id, work.name, {}, error)
        raise
    streams.report_update(frame.run, work.name, value, frame.cached)
    streams.report_ended(frame, call_id, work.name, value, None)
    return value


def start(
    caller: Frame,
    work: Work,
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
    *,
    shown: bool = True,
    key: str | None = None,
    after: TaskFuture[Any] | None = None,
) -> TaskFuture[Any]:
    """Start a call beside its caller, unless its result is on record under `key`, which by default is its name.

    It runs on the event loop if it has an async form and the run has a loop, else on a thread. Unless `shown`, it is
    left out of streams and callbacks. Its questions are listed after those of the call that it comes `after`.
    """
    frame = caller.call("task", key or work.name)
    frame.hidden, frame.elder = not shown, after and after.ended
    steps = _replayed_or_run(frame, work, args, kwargs)
    child, loop = Child(caller), caller.run.options.loop or (work.async_only and caller.run.top.options.loop)
    if loop and work.afn is not None:
        child.on_loop(steps, loop)
    else:
        caller.lanes = caller.lanes or Lanes(caller.run.config.get("max_concurrency"))
        caller.lanes.add([lambda: sync.proceed(child.run(steps, cancellable=False))])
    return child.future
