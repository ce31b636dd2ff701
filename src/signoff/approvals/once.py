"""Calls with outside effects: `once()`, `at_most_once()` and `idempotency_key()`."""

import inspect
import threading
import warnings
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from hashlib import sha256
from typing import Any, ParamSpec, TypeVar

from signoff.engine.drivers import sync
from signoff.engine.drivers.effects import Steps, io
from signoff.engine.program import Work
from signoff.engine.questions import asking
from signoff.engine.tasks import calls
from signoff.engine.tasks.attempts import check_claim
from signoff.engine.tasks.calls import Record
from signoff.engine.tasks.frame import Frame, current, running
from signoff.errors import GraphBubbleUp, GraphInterrupt, QuestionChanged, UnstorableValue
from signoff.graph.callables import is_async
from signoff.model.questions import NewEvent
from signoff.model.text import checked_name
from signoff.storage.commit import claims
from signoff.storage.encoding import codec

P = ParamSpec("P")
T = TypeVar("T")

_KEEP_OR_RUN = {"type": "string", "enum": ["keep", "run"]}
_DID_IT_HAPPEN = {
    "type": "object",
    "properties": {
        "happened": {"type": "boolean", "description": "True if the call took effect; false to run it again."},
        "result": {"description": "What it returned, if it took effect."},
    },
    "required": ["happened"],
    "additionalProperties": False,
}


def once(name: str, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Call `fn` and keep its result, so that no resume, retry or crash calls it again. Await it if `fn` is async.

    If the process dies inside `fn`, it runs again with the same `idempotency_key()`. If the node comes here with other
    arguments than were recorded, a person is asked whether to keep the result or to run with these.
    """
    return _call(name, fn, args, kwargs, at_most=False)  # type: ignore[no-any-return]


def at_most_once(name: str, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Like `once()`, but if `fn` was started and left no result, a person is asked whether it happened."""
    return _call(name, fn, args, kwargs, at_most=True)  # type: ignore[no-any-return]


def idempotency_key() -> str:
    """32 hex digits that are the same in every attempt of the current call or node, and differ for any other."""
    frame = current("idempotency_key()")
    if frame.run.journal is not None:
        frame.run.journal.fix_keys()
    place = f"{frame.run.thread_id}\0{frame.run.nonce}\0{frame.scope}\0{frame.generation}"
    return sha256(place.encode()).hexdigest()[:32]


class _MustAwait(GraphBubbleUp):
    """A plain function has returned something to await, as `lambda: client.pay()` does."""


def _call(name: str, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: Mapping[str, Any], at_most: bool) -> Any:
    checked_name(name, "The name given to once()")
    if running() is None:
        if claims.local and threading.current_thread() is not threading.main_thread():
            warnings.warn(
                f"{name!r} is called on a thread outside any graph, so its result is not kept. If a node started "
                "this thread, start it in contextvars.copy_context() or use @task.",
                stacklevel=3,
            )
        return fn(*args, **kwargs)
    if isinstance(fn, partial):  # What it binds are arguments too, and are compared.
        return _call(name, fn.func, (*fn.args, *args), {**fn.keywords, **kwargs}, at_most)
    caller = asking.asking_frame("once()")
    frame = caller.call("once", name)
    if is_async(fn):
        return _awaited(caller, _guarded(frame, Work(name, fn, fn), args, kwargs, at_most))

    def plain(*args: Any, **kwargs: Any) -> Any:
        if inspect.isawaitable(value := fn(*args, **kwargs)):
            raise _MustAwait(value)
        return value

    try:
        value = sync.drive(_halting(caller, _guarded(frame, Work(name, plain), args, kwargs, at_most)))
    except _MustAwait as signal:
        pending, record = signal.args
        frame.ended = False
        return _awaited(
            caller, _run(frame, Work(name, fn, lambda: pending), (), {}, record._replace(awaited=True), at_most)
        )
    return _ready(value) if (record := calls.recorded(frame)) and record.awaited else value


async def _ready(value: T) -> T:
    return value


def _awaited(caller: Frame, steps: Steps[T]) -> Awaitable[T]:
    from signoff.engine.drivers import aio

    async def drive() -> T:
        child = calls.Child(caller)  # Gathered with others, it could outlive a node that one of them has paused.
        try:
            return await aio.drive(_halting(caller, steps))
        finally:
            child.ended.set_result(None)

    return drive()


def _halting(caller: Frame, steps: Steps[T]) -> Steps[T]:
    """A pause inside the call is the caller's too, even if it catches it."""
    try:
        return (yield from steps)
    except GraphInterrupt:
        caller.halted = True
        raise


def _describe(args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> list[Any]:
    """For each argument: its name, a fingerprint, and a glimpse for people. One that cannot be stored has neither."""
    described: list[Any] = []
    for name, value in [*enumerate(args), *sorted(kwargs.items())]:
        try:
            described.append([str(name), codec.fingerprint(codec.dumps(value)), f"{value!r:.300}"])
        except UnstorableValue:
            described.append([str(name), None, f"<{type(value).__name__}>"])
    return described


def _differ(old: list[Any], new: list[Any]) -> bool:
    if [name for name, _, _ in old] != [name for name, _, _ in new]:
        return True
    return any(a[1] != b[1] and None not in (a[1], b[1]) for a, b in zip(old, new, strict=True))


def _glimpse(described: list[Any]) -> dict[str, str]:
    return {name: text for name, _, text in described}


def _ask(
    frame: Frame, segment: str, value: dict[str, Any], schema: dict[str, Any], subject: bytes | None = None
) -> Any:
    """Ask about a call, and return the answer. An answer of "run" holds only for the `subject` that was shown."""
    key = f"{frame.scope}/{segment}"
    frame.visited = {*frame.visited, segment}
    question = asking.recall(frame, key)
    if question is not None and question.subject != subject and question.answer == codec.dumps("run"):
        asking.set_aside(frame, question, "the call's arguments have changed again")
        question = None
    if question is None:
        if subject is not None:
            warnings.warn(QuestionChanged(f"{value['message']} {asking.REPEAT_ADVICE}"), stacklevel=1)
        question = asking.new_question(
            frame.run, key, frame.path, "interrupt", codec.dumps_brief(value, "the question")
        )
        question.schema, question.subject = schema, subject
        raise asking.pose(frame, question, value)
    return asking.answer_to(frame, question)


def _guarded(frame: Frame, work: Work, args: tuple[Any, ...], kwargs: Mapping[str, Any], at_most: bool) -> Steps[Any]:
    if frame.run.journal is None:
        return (yield from _run(frame, work, args, kwargs, Record(), at_most))
    described, record = _describe(args, kwargs), calls.recorded(frame)
    if record is not None and record.result is None:
        message = f"The call {work.name!r} was started and left no result. Did it happen? If not, it runs again."
        value = {"message": message, "call": work.name, "args": _glimpse(record.arguments or [])}
        if (said := _ask(frame, f"unsure{record.generation}", value, _DID_IT_HAPPEN))["happened"]:
            record = record._replace(result=codec.dumps(said.get("result")))
            yield from calls.keep(frame, record)
    if record is not None and record.result is not None:
        if not _differ(record.arguments or [], described):
            return calls.result_of(frame, record)
        message = f"The call {work.name!r} has run with other arguments. Keep its result, or run it with these?"
        value = {
            "message": message,
            "call": work.name,
            "recorded": _glimpse(record.arguments or []),
            "args": _glimpse(described),
        }
        subject = codec.fingerprint(codec.pack([item[:2] for item in described]))
        if _ask(frame, f"changed{record.generation}", value, _KEEP_OR_RUN, subject) == "keep":
            return calls.result_of(frame, record)
    record = Record(None, described, 0 if record is None else record.generation + 1)
    return (yield from _run(frame, work, args, kwargs, record, at_most))


def _run(
    frame: Frame, work: Work, args: tuple[Any, ...], kwargs: Mapping[str, Any], record: Record, at_most: bool
) -> Steps[Any]:
    if at_most:
        yield from check_claim(frame)
        yield from calls.keep(frame, record)
    if (journal := frame.run.journal) is not None and journal.unsaved:
        yield io(journal.db, journal.fix_keys)
    frame.generation = record.generation
    frame.begin_effect()
    # The questions about its earlier generations have had their effect.
    frame.visited = {
        *frame.visited,
        *(f"{kind}{n}" for kind in ("unsure", "changed") for n in range(record.generation)),
    }
    ran = NewEvent("ran", None, {"node": frame.node.name, "call": work.name, "args": _glimpse(record.arguments or [])})
    try:
        return (yield from calls.execute(frame, work, args, kwargs, record, [ran]))
    except _MustAwait as signal:
        raise _MustAwait(signal.args[0], record) from None
    except UnstorableValue as error:
        yield from calls.keep(frame, record, [ran])
        error.add_note(f"The call {work.name!r} has run. A retry asks in the inbox what it returned.")
        raise
