"""Calls inside a node whose results are kept: the one mechanism behind `@task`, `once()` and tool calls."""

from __future__ import annotations

import sys
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Generic

from signoff.engine.drivers import sync
from signoff.engine.drivers.effects import Steps, T, wait_for
from signoff.engine.frames import Frame, Run
from signoff.engine.observe import streams
from signoff.engine.program import Work
from signoff.engine.questions.settling import settle, settle_pause
from signoff.engine.records import CallRecord
from signoff.engine.tasks.attempts import run_cached, watched
from signoff.errors import GraphInterrupt
from signoff.model import keys
from signoff.model.questions import NewEvent
from signoff.storage.encoding import codec

_ELDER_SECONDS = 0.5
"""How long a call's question waits to be listed after that of the call before it, which may be slow or ask none."""


def recorded(frame: Frame) -> CallRecord | None:
    return frame.run.ledger.find(frame.scope, CallRecord)


def result_of(frame: Frame, record: CallRecord) -> Any:
    assert record.result is not None
    return codec.loads(record.result, frame.run.blueprint.classes)


def keep(run: Run, scope: str, record: CallRecord, events: Sequence[NewEvent] = ()) -> Steps[None]:
    """Commit a call's record at once."""
    with run.journal.lock:
        run.ledger.record(scope, record)
        run.journal.audit(None, events)
    yield run.thread.commit()


def _stage_held_questions(frame: Frame) -> None:
    for question in frame.pause.release():
        frame.run.ledger.ask(question)


def execute(
    frame: Frame,
    work: Work,
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
    record: CallRecord,
    events: Sequence[NewEvent] = (),
) -> Steps[tuple[Any, bool]]:
    """Make a call in its own frame and commit its result. Also says whether that came from the cache."""
    run, cached = frame.run, False

    def body() -> Steps[Any]:
        nonlocal cached
        value, cached = yield from run_cached(frame, work, args, kwargs)
        settle(frame)
        return value

    try:
        yield run.thread.check_claim()
        value = yield from watched(frame, work.name, args[0] if len(args) == 1 else args or kwargs, body())
    except GraphInterrupt:
        settle_pause(frame)
        if frame.pause.held and frame.pause.elder:
            yield from wait_for([frame.pause.elder], _ELDER_SECONDS)
            _stage_held_questions(frame)
        yield run.thread.commit()
        raise
    except Exception:
        run.ledger.note_outcome(frame.scope, failed=True)
        raise
    finally:
        _stage_held_questions(frame)
        frame.env.end()
    if run.journal.keeps:
        record = record._replace(result=codec.dumps(value, f"the result of {work.name!r}"))
        yield from keep(run, frame.scope, record, events)
    frame.progress()
    return value, cached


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
            self._caller.pause.halt()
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
        frame.children.add(self)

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
    if frame.hidden or not frame.run.outlet.modes:
        return (yield from execute(frame, work, args, kwargs, CallRecord()))[0]
    call_id = f"{frame.task_id}/{keys.within_task(frame.scope)}"
    streams.report_begun(frame, call_id, work.name, (args, dict(kwargs)))
    try:
        value, cached = yield from execute(frame, work, args, kwargs, CallRecord())
    except Exception as error:
        streams.report_ended(frame, call_id, work.name, {}, error)
        raise
    streams.report_update(frame.run, work.name, value, cached)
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
    frame, settings = caller.call("task", key or work.name, hidden=not shown), caller.run.settings
    if after is not None:
        frame.pause.follow(after.ended)
    child, steps = Child(caller), _replayed_or_run(frame, work, args, kwargs)
    loop = settings.options.loop or (work.async_only and caller.run.top.settings.options.loop)
    if loop and work.afn is not None:
        child.on_loop(steps, loop)
    else:
        lanes = caller.children.lanes(settings.config.get("max_concurrency"))
        lanes.add([lambda: sync.proceed(child.run(steps, cancellable=False))])
    return child.future
