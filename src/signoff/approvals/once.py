"""Calls with outside effects: `once()`, `at_most_once()` and `idempotency_key()`."""

import inspect
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from hashlib import sha256
from typing import Any, ParamSpec, TypeVar

from signoff.engine.drivers import sync
from signoff.engine.drivers.effects import Steps, io
from signoff.engine.frames import Frame, current, running
from signoff.engine.program import Work
from signoff.engine.questions import asking
from signoff.engine.records import CallRecord, Mark
from signoff.engine.tasks import arguments, calls, recovery, restarts
from signoff.engine.tasks.attempts import is_fault
from signoff.engine.tasks.children import Child
from signoff.engine.tasks.recovery import Allowance
from signoff.errors import GraphBubbleUp, GraphInterrupt, SignoffError, UnstorableValue
from signoff.graph.callables import is_async, positional_names
from signoff.model import keys
from signoff.model.encoding import codec
from signoff.model.questions import NewEvent
from signoff.model.secrets import error_text
from signoff.model.text import checked_name
from signoff.storage.commit import claims

P = ParamSpec("P")
T = TypeVar("T")


def once(name: str, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Call `fn` and keep its result, so that no resume, retry or crash calls it again. Await it if `fn` is async.

    If the process dies inside `fn`, it runs again with the same `idempotency_key()`. After a yes it does so only if
    it, or its node, had taken that key: otherwise a person is asked whether it happened. If the node comes here with
    other arguments than were recorded, a person is asked whether to keep the result or to run with these.
    """
    return _call(name, fn, args, kwargs, at_most=False)  # type: ignore[no-any-return]


def at_most_once(name: str, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Like `once()`, but if `fn` was started and left no result, a person is asked whether it happened."""
    return _call(name, fn, args, kwargs, at_most=True)  # type: ignore[no-any-return]


def idempotency_key() -> str:
    """32 hex digits that are the same in every attempt of the current call or node, and differ for any other.

    Taking it says that the code is safe to start again after a crash.
    """
    frame = current("idempotency_key()")
    try:
        frame.run.journal.confirm()
        sync.drive(restarts.note_key(frame))
    except SignoffError as error:
        frame.note_stop(error)
        raise
    place = f"{frame.run.thread.id}\0{frame.run.thread.nonce}\0{frame.scope}\0{frame.attempt.generation}"
    return sha256(place.encode()).hexdigest()[:32]


class _MustAwait(GraphBubbleUp):
    """A plain function has returned something to await, as `lambda: client.pay()` does."""


def _call(name: str, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: Mapping[str, Any], at_most: bool) -> Any:
    checked_name(name, "The name given to once()")
    if running() is None:
        if claims.local and threading.current_thread() is not threading.main_thread():
            raise RuntimeError(
                f"{name!r} was not called. It is on a thread outside any graph while a graph runs, so its result would "
                "not be kept and a resume would repeat it. If a node started this thread, start it in "
                "contextvars.copy_context() or use @task. If not, call the function directly."
            )
        return fn(*args, **kwargs)
    if isinstance(fn, partial):  # What it binds are arguments too, and are compared.
        return _call(name, fn.func, (*fn.args, *args), {**fn.keywords, **kwargs}, at_most)
    caller = asking.asking_frame("once()")
    frame, allowed_by = caller.call("once", name), recovery.approval_behind(caller)
    if is_async(fn):
        return _awaited(
            caller, frame, _guarded(frame, Work(name, fn, fn, source=fn), args, kwargs, at_most, allowed_by)
        )

    def plain(*args: Any, **kwargs: Any) -> Any:
        if inspect.isawaitable(value := fn(*args, **kwargs)):
            raise _MustAwait(value)
        return value

    try:
        value = sync.drive(
            _halting(caller, _guarded(frame, Work(name, plain, source=fn), args, kwargs, at_most, allowed_by))
        )
    except _MustAwait as signal:
        pending, record = signal.args
        return _awaited(caller, frame, _run_pending(frame, Work(name, fn, lambda: pending), record, allowed_by))
    replayed = calls.recorded(frame)
    is_awaited = (replayed and replayed.awaited) or keys.inside(frame.scope, keys.AWAITED) in frame.run.ledger.records
    return _ready(value) if is_awaited else value


def _run_pending(frame: Frame, work: Work, record: CallRecord, allowed_by: Sequence[Allowance]) -> Steps[Any]:
    """If a person may have to give the call's result, its caller will await that too."""
    run = frame.run
    if keys.inside(frame.scope, keys.BEGUN) in run.ledger.records:
        run.ledger.record(keys.inside(frame.scope, keys.AWAITED), Mark(run.journal.now()))
        yield run.thread.commit()
    return (yield from _run(frame, work, (), {}, record._replace(awaited=True), allowed_by))


async def _ready(value: T) -> T:
    return value


async def _awaited(caller: Frame, frame: Frame, steps: Steps[T]) -> T:
    """The call is a task of its own, so that it can end and be recorded though its caller is cancelled."""
    import asyncio

    child = Child(caller, frame)
    child.on_loop(_halting(caller, steps), asyncio.get_running_loop())
    result: T = await child.future
    return result


def _halting(caller: Frame, steps: Steps[T]) -> Steps[T]:
    """A pause or a stop inside the call is the caller's too, even if it catches it."""
    try:
        return (yield from steps)
    except GraphInterrupt:
        caller.pause.halt()
        raise
    except SignoffError as error:
        caller.note_stop(error)
        raise


def _guarded(
    frame: Frame,
    work: Work,
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
    at_most: bool,
    allowed_by: Sequence[Allowance],
) -> Steps[Any]:
    run = frame.run
    if not run.journal.keeps:
        return (yield from _run(frame, work, args, kwargs, CallRecord(), ()))
    described = arguments.describe(positional_names(work.source) if args else (), args, kwargs)
    if (record := calls.recorded(frame)) is None:
        calls.check_may_start(frame)
    elif record.result is None:
        shown = run.ledger.masked(arguments.glimpse(arguments.recorded_in(record)))
        if happened := recovery.did_it_happen(frame, keys.doubt("unsure", record.generation), work.name, shown):
            recovery.end(frame, allowed_by)
            record = record._replace(result=codec.dumps(happened.result))
            yield from calls.keep(run, frame.scope, record)
    if record is not None and record.result is not None and recovery.result_stands(frame, work.name, record, described):
        return calls.result_of(frame, record)
    record, shown = (
        CallRecord(None, [*map(list, described)], record.generation + 1 if record else 0),
        run.ledger.masked(arguments.glimpse(described)),
    )
    if run.ledger.follows_yes and not at_most and (happened := recovery.check_last_attempt(frame, work.name, shown)):
        recovery.end(frame, allowed_by)
        yield from calls.keep(run, frame.scope, record := record._replace(result=codec.dumps(happened.result)))
        return calls.result_of(frame, record)
    frame.begin_effect()
    if at_most or run.ledger.follows_yes:
        yield run.thread.check_claim()
        if at_most:
            run.ledger.record(frame.scope, record)
        yield from recovery.begin(frame, {"call": work.name, "args": shown}, allowed_by)
    elif run.journal.lazy:
        yield io(run.journal.db, run.journal.confirm)
    return (yield from _run(frame, work, args, kwargs, record, allowed_by))


def _run(
    frame: Frame,
    work: Work,
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
    record: CallRecord,
    allowed_by: Sequence[Allowance],
) -> Steps[Any]:
    frame.attempt.begin_generation(record.generation)
    frame.begin_effect()
    masked = frame.run.ledger.masked
    shown = masked(arguments.glimpse(arguments.recorded_in(record)))
    detail = {"node": frame.node.name, "call": work.name, "args": shown}
    ran = NewEvent("ran", None, detail)
    try:
        return (
            yield from calls.execute(frame, work, args, kwargs, record, [ran], partial(recovery.end, frame, allowed_by))
        )[0]
    except _MustAwait as signal:
        raise _MustAwait(signal.args[0], record) from None
    except UnstorableValue as error:
        yield from calls.keep(frame.run, frame.scope, record, [ran])
        error.add_note(f"The call {work.name!r} has run. A retry asks in the inbox what it returned.")
        raise
    except Exception as error:
        if frame.run.ledger.follows_yes and is_fault(frame, error):
            recovery.end(frame, allowed_by, error_text(error))
            frame.run.journal.audit(None, [NewEvent("ran", None, detail | {"error": masked(error_text(error))})])
        raise
