"""Calls with outside effects: `once()`, `at_most_once()` and `idempotency_key()`."""

import inspect
import threading
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from hashlib import sha256
from typing import Any, NamedTuple, ParamSpec, TypeVar

from signoff.approvals import recovery
from signoff.engine.drivers import sync
from signoff.engine.drivers.effects import Steps, io
from signoff.engine.frames import Frame, current, running
from signoff.engine.program import Work
from signoff.engine.questions import asking
from signoff.engine.records import CallRecord
from signoff.engine.tasks import calls
from signoff.engine.tasks.children import Child
from signoff.errors import GraphBubbleUp, GraphInterrupt, QuestionChanged, UnstorableValue
from signoff.graph.callables import is_async
from signoff.model import keys
from signoff.model.questions import NewEvent
from signoff.model.secrets import MASK, is_secret, is_secret_name, secret_names, without_secrets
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
    frame.run.journal.fix_keys()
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
    frame = caller.call("once", name)
    if is_async(fn):
        return _awaited(caller, frame, _guarded(frame, Work(name, fn, fn, source=fn), args, kwargs, at_most))

    def plain(*args: Any, **kwargs: Any) -> Any:
        if inspect.isawaitable(value := fn(*args, **kwargs)):
            raise _MustAwait(value)
        return value

    try:
        value = sync.drive(_halting(caller, _guarded(frame, Work(name, plain, source=fn), args, kwargs, at_most)))
    except _MustAwait as signal:
        pending, record = signal.args
        return _awaited(
            caller, frame, _run(frame, Work(name, fn, lambda: pending), (), {}, record._replace(awaited=True), at_most)
        )
    return _ready(value) if (record := calls.recorded(frame)) and record.awaited else value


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
    """A pause inside the call is the caller's too, even if it catches it."""
    try:
        return (yield from steps)
    except GraphInterrupt:
        caller.pause.halt()
        raise


class Argument(NamedTuple):
    """What is stored of an argument, to tell whether the call is the same next time."""

    name: str
    """Or its place."""
    fingerprint: bytes | None
    """None for a credential, and for a value that cannot be stored. Those are not compared."""
    glimpse: str
    content: bytes | None = None
    """Its fingerprint without the ids of new messages."""

    def differs_from(self, other: "Argument") -> bool:
        comparable = self.fingerprint and other.fingerprint
        return bool(comparable) and self.fingerprint != other.fingerprint and self.content != other.content


def _arguments(record: CallRecord) -> list[Argument]:
    return [Argument(*stored) for stored in record.arguments or ()]


def _parameter_names(fn: Callable[..., Any]) -> list[str]:
    """The names of the parameters that take a function's positional arguments, as far as it has any."""
    try:
        parameters = inspect.signature(fn).parameters.values()
    except (TypeError, ValueError):
        return []
    return [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]


def _describe(fn: Callable[..., Any], args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> list[Argument]:
    described = []
    names: dict[Any, str] = dict(enumerate(_parameter_names(fn) if args else ()))
    for name, value in [*enumerate(args), *sorted(kwargs.items())]:
        if is_secret_name(names.get(name, name)) or is_secret(value):
            described.append(Argument(str(name), None, MASK))
            continue
        try:
            encoded = codec.dumps(value)
        except UnstorableValue:
            described.append(Argument(str(name), None, f"<{type(value).__name__}>"))
        else:
            plain = codec.loads_plain(encoded)
            shown = without_secrets(plain) if secret_names(plain) else value
            content = codec.fingerprint(codec.without_made_up_ids(encoded))
            described.append(Argument(str(name), codec.fingerprint(encoded), f"{shown!r:.300}", content))
    return described


def _differ(old: list[Argument], new: list[Argument]) -> bool:
    return [each.name for each in old] != [each.name for each in new] or any(map(Argument.differs_from, old, new))


def _glimpse(arguments: list[Argument]) -> dict[str, str]:
    return {each.name: each.glimpse for each in arguments}


def _ask(
    frame: Frame, segment: str, value: dict[str, Any], schema: dict[str, Any], subject: bytes | None = None
) -> Steps[Any]:
    """Ask about a call, and return the answer. An answer of "run" holds only for the `subject` that was shown."""
    key = keys.inside(frame.scope, segment)
    frame.attempt.visit(segment)
    question = asking.recall(frame, key)
    if question is not None and question.subject != subject and question.answer == codec.dumps("run"):
        frame.run.ledger.void(question, "the call's arguments have changed again")
        question = None
    if question is None:
        if subject is not None:
            warnings.warn(QuestionChanged(f"{value['message']} {asking.REPEAT_ADVICE}"), stacklevel=1)
        encoded, policy = codec.dumps_brief(value, "the question"), (yield from recovery.policy_for(frame))
        question = asking.new_question(frame.run, key, frame.path, "interrupt", encoded, policy)
        question.schema, question.subject = schema, subject
        raise asking.pose(frame, question, value)
    return asking.answer_to(frame, question)


def _guarded(frame: Frame, work: Work, args: tuple[Any, ...], kwargs: Mapping[str, Any], at_most: bool) -> Steps[Any]:
    if not frame.run.journal.keeps:
        return (yield from _run(frame, work, args, kwargs, CallRecord(), at_most))
    described, record = _describe(work.source, args, kwargs), calls.recorded(frame)
    if record is not None and record.result is None:
        message = f"The call {work.name!r} was started and left no result. Did it happen? If not, it runs again."
        value = {"message": message, "call": work.name, "args": _glimpse(_arguments(record))}
        if (said := (yield from _ask(frame, keys.doubt("unsure", record.generation), value, _DID_IT_HAPPEN)))[
            "happened"
        ]:
            record = record._replace(result=codec.dumps(said.get("result")))
            yield from calls.keep(frame.run, frame.scope, record)
    if record is not None and record.result is not None:
        if not _differ(_arguments(record), described):
            return calls.result_of(frame, record)
        message = f"The call {work.name!r} has run with other arguments. Keep its result, or run it with these?"
        value = {
            "message": message,
            "call": work.name,
            "recorded": _glimpse(_arguments(record)),
            "args": _glimpse(described),
        }
        subject = codec.fingerprint(codec.pack([[each.name, each.content] for each in described]))
        if (yield from _ask(frame, keys.doubt("changed", record.generation), value, _KEEP_OR_RUN, subject)) == "keep":
            return calls.result_of(frame, record)
    record = CallRecord(None, list(map(list, described)), 0 if record is None else record.generation + 1)
    return (yield from _run(frame, work, args, kwargs, record, at_most))


def _run(
    frame: Frame, work: Work, args: tuple[Any, ...], kwargs: Mapping[str, Any], record: CallRecord, at_most: bool
) -> Steps[Any]:
    run = frame.run
    frame.attempt.begin_generation(record.generation)
    frame.begin_effect()
    if at_most:
        yield run.thread.check_claim()
        yield from calls.keep(run, frame.scope, record)
    if run.journal.lazy:
        yield io(run.journal.db, run.journal.fix_keys)
    ran = NewEvent("ran", None, {"node": frame.node.name, "call": work.name, "args": _glimpse(_arguments(record))})
    try:
        return (yield from calls.execute(frame, work, args, kwargs, record, [ran]))[0]
    except _MustAwait as signal:
        raise _MustAwait(signal.args[0], record) from None
    except UnstorableValue as error:
        yield from calls.keep(frame.run, frame.scope, record, [ran])
        error.add_note(f"The call {work.name!r} has run. A retry asks in the inbox what it returned.")
        raise
