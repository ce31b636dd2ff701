"""Calls inside a node whose results are kept: the one mechanism behind `@task`, `once()` and tool calls."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from signoff.engine import records
from signoff.engine.drivers import sync
from signoff.engine.drivers.effects import Steps, wait_for
from signoff.engine.frames import Frame, Run
from signoff.engine.observe import streams
from signoff.engine.observe.events import Update
from signoff.engine.program import Work
from signoff.engine.questions.settling import check_not_past_a_no, settle, settle_pause
from signoff.engine.records import CallRecord, Mark
from signoff.engine.tasks import arguments, recovery, restarts
from signoff.engine.tasks.attempts import is_fault, run_cached, watched
from signoff.engine.tasks.children import Child, TaskFuture
from signoff.errors import GraphInterrupt
from signoff.model import keys
from signoff.model.encoding import codec
from signoff.model.questions import NewEvent

_ELDER_SECONDS = 0.5
"""How long a call's question waits to be listed after that of the call before it, which may be slow or ask none."""


def recorded(frame: Frame) -> CallRecord | None:
    return frame.run.ledger.find(frame.scope, CallRecord)


def result_of(frame: Frame, record: CallRecord) -> Any:
    """A recorded call's result. What it wrote is written again."""
    assert record.result is not None
    if record.writes and frame.parent:
        known = [write for write in record.writes if write[0] in frame.run.blueprint.layout.reducers]
        frame.parent.attempt.send(records.decode_writes(known, frame.run.blueprint.classes))
    return codec.loads(record.result, frame.run.blueprint.classes)


def _stage(run: Run, scope: str, record: CallRecord, events: Sequence[NewEvent]) -> None:
    with run.journal.lock:
        run.ledger.record(scope, record)
        run.journal.audit(None, events)


def keep(run: Run, scope: str, record: CallRecord, events: Sequence[NewEvent] = ()) -> Steps[None]:
    """Commit a call's record at once."""
    _stage(run, scope, record, events)
    yield run.thread.commit()


def check_may_start(frame: Frame) -> None:
    """A call that has raised or asked before is no new work, whatever has been decided since."""
    ledger = frame.run.ledger
    if keys.inside(frame.scope, keys.TRIED) not in ledger.records and not ledger.under(frame.scope):
        check_not_past_a_no(frame.parent)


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
    on_return: Callable[[], None] = lambda: None,
) -> Steps[tuple[Any, bool]]:
    """Make a call in its own frame and commit its result. Also says whether that came from the cache."""
    run, cached = frame.run, False

    def body() -> Steps[Any]:
        nonlocal cached
        value, cached = yield from run_cached(frame, work, args, kwargs)
        settle(frame)
        return value

    try:
        # The commit that a call has begun has just checked the claim, and a tool call does one or the other itself.
        if (frame.attempt.begun is None and not frame.hidden) or run.journal.stop is not None:
            yield run.thread.check_claim()
        value = yield from watched(frame, work.name, args[0] if len(args) == 1 else args or kwargs, body())
    except GraphInterrupt:
        recovery.note_known_end(frame)
        settle_pause(frame)
        if frame.pause.held and frame.pause.elder:
            yield from wait_for([frame.pause.elder], _ELDER_SECONDS)
            _stage_held_questions(frame)
        yield run.thread.commit()
        raise
    except Exception as error:
        if is_fault(frame, error) and run.journal.keeps:
            run.ledger.record(keys.inside(frame.scope, keys.TRIED), Mark(run.journal.now()))
        recovery.note_known_end(frame)
        run.ledger.note_outcome(frame.scope, failed=True)
        raise
    finally:
        _stage_held_questions(frame)
        frame.env.end()
    on_return()
    if run.journal.keeps:
        writes = records.encode_writes(run.blueprint.layout, frame.attempt.sent) or None
        record = record._replace(result=codec.dumps(value, f"the result of {work.name!r}"), writes=writes)
        if frame.hidden:  # A tool call's result counts as a step. The loss of an approved one's would trouble a person.
            _stage(run, frame.scope, record, events)
            yield from run.thread.commit_behind(at_once=frame.attempt.begun is not None)
        else:
            yield from keep(run, frame.scope, record, events)

    if frame.parent is not None:
        frame.parent.attempt.send(frame.attempt.sent)
    frame.progress()
    return value, cached


def _replayed_or_run(frame: Frame, work: Work, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Steps[Any]:
    record, fresh = recorded(frame), CallRecord(head=frame.run.anchor.position.head.seq)
    # Arguments that vary by themselves are the same call's. Those that an edit of the state has changed may not be.
    if record is not None and (frame.hidden or record.head in (0, fresh.head)):
        return result_of(frame, record)
    if not frame.hidden and frame.run.journal.keeps:
        described = arguments.describe(work.parameters, args, kwargs)
        if record is not None and recovery.result_stands(frame, work.name, record, described):
            return result_of(frame, record)
        fresh = fresh._replace(arguments=[*map(list, described)], generation=record.generation + 1 if record else 0)
        frame.attempt.begin_generation(fresh.generation)
    check_may_start(frame)
    restarts.check_tool_call(frame)
    if frame.hidden or not frame.run.outlet.kinds:
        return (yield from execute(frame, work, args, kwargs, fresh))[0]
    call_id = f"{frame.task_id}/{keys.within_task(frame.scope)}"
    streams.report_begun(frame, call_id, work.name, (args, dict(kwargs)))
    try:
        value, cached = yield from execute(frame, work, args, kwargs, fresh)
    except Exception as error:
        streams.report_ended(frame, call_id, work.name, {}, error)
        raise
    frame.run.emit(Update(work.name, value, cached))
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
    child, steps = Child(caller, frame), _replayed_or_run(frame, work, args, kwargs)
    loop = settings.options.loop or (work.async_only and caller.run.top.settings.options.loop)
    if loop and work.afn is not None:
        child.on_loop(steps, loop)
    else:
        caller.children.lanes(settings.new_lanes).add([lambda: sync.proceed(child.run(steps, cancellable=False))])
    return child.future
