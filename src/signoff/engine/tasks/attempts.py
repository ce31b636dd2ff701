"""Calling the user's code, a node or a call inside one: injection, caching, retries, and the checks at its end."""

import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

from signoff.engine.drivers.effects import INLINE, Call, Steps, io, sleep, wait_for
from signoff.engine.program import Work
from signoff.engine.questions.asking import raised_by_hand
from signoff.engine.tasks.frame import ROUTING, Frame
from signoff.errors import GraphChanged, GraphDrained, GraphInterrupt, NodeInterrupt, ParentCommand, QuestionChanged
from signoff.model import keys
from signoff.model.options import retry_delay
from signoff.model.questions import NewEvent, StoredQuestion
from signoff.model.yes_no import says_no
from signoff.storage.encoding import codec

NO_KWARGS: Mapping[str, Any] = {}


def call_of(frame: Frame, work: Work, args: tuple[Any, ...], kwargs: Mapping[str, Any] = NO_KWARGS) -> Call:
    fn, afn = work.fn, work.afn
    if work.quick and frame.run.saves and frame.parent is None:
        return fn, INLINE, args, frame.context()
    if work.timeout is not None:
        from signoff.engine.tasks.timeouts import Timer

        afn = Timer(frame, work).run
    if work.wants or kwargs:
        injected = {name: frame.provide(what) for name, what, position in work.wants if position >= len(args)}
        fn, afn = partial(fn, **{**injected, **kwargs}), afn and partial(afn, **{**injected, **kwargs})
    return fn, afn, args, frame.context()


def is_fault(frame: Frame, error: BaseException) -> bool:
    """Whether an error is the code's own, as opposed to the run being stopped around it."""
    journal = frame.run.journal
    stopped = journal is not None and journal.stop is not None
    return isinstance(error, Exception) and not stopped and not isinstance(error, GraphDrained | GraphChanged)


def check_claim(frame: Frame) -> Steps[None]:
    """Raise unless the run still holds its thread and has not been cancelled."""
    if (journal := frame.run.journal) is not None:
        yield io(journal.db, journal.check)


def run_work(frame: Frame, work: Work, args: tuple[Any, ...], kwargs: Mapping[str, Any] = NO_KWARGS) -> Steps[Any]:
    """Call `work` until it returns, pauses or runs out of attempts."""
    if work.retry:
        frame.first_attempt_at = frame.run.now()
    while True:
        value = error = None
        try:
            value = yield call_of(frame, work, args, kwargs)
        except GeneratorExit:
            raise
        except BaseException as raised:
            error = raised
        if frame.children:
            yield from _join(frame, error)
        if error is None and not frame.paused:
            return value
        error = _outcome(frame, error)
        delay = retry_delay(work.retry, error, frame.attempt) if isinstance(error, Exception) else None
        if delay is None or frame.paused or not is_fault(frame, error):
            try:
                raise error
            finally:
                del error  # Its traceback holds this frame.
        yield sleep(delay)
        yield from check_claim(frame)
        frame.restart()


def _outcome(frame: Frame, error: BaseException | None) -> BaseException:
    """What a call that paused or raised comes to. A pause stands even if the code caught it."""
    if not frame.paused and isinstance(error, NodeInterrupt | GraphInterrupt):
        return raised_by_hand(frame, error)
    if isinstance(error, Exception):
        paused = frame.halted
    else:
        paused = frame.paused and isinstance(error, (BaseExceptionGroup, ParentCommand))
    if error is None or paused:
        return GraphInterrupt(tuple(frame.interrupts))
    return error


def _join(frame: Frame, error: BaseException | None) -> Steps[None]:
    """Wait for what the code started and did not wait for. If it was itself cancelled, cancel those first."""
    children, frame.children = frame.children, ()
    if not isinstance(error, Exception | GraphInterrupt | ParentCommand | None):
        for child in children:
            child.stop()
    yield from wait_for([child.ended for child in children])
    for child in children:
        if error is None and (failure := child.unseen_failure()):
            raise failure


def run_cached(
    frame: Frame, work: Work, args: tuple[Any, ...], kwargs: Mapping[str, Any] = NO_KWARGS
) -> Steps[tuple[Any, bool]]:
    """`run_work` through the graph's cache. Also says whether the result came from there."""
    cache, policy = frame.run.cache, work.cache
    if cache is None or policy is None:
        return (yield from run_work(frame, work, args, kwargs)), False
    subject = [list(args), dict(kwargs)] if policy.key_func is None else policy.key_func(*args, **kwargs)
    key = codec.fingerprint(codec.dumps(subject, f"the cache key of {work.name!r}")).hex()
    if (hit := cache.get(work.cache_space, key)) is not None:
        return codec.loads(hit, frame.run.blueprint.classes), True
    value = yield from run_work(frame, work, args, kwargs)
    # A person's answer holds for one run. Reusing what it led to would skip the question next time.
    if not frame.run.ledger.under(frame.scope):
        cache.set(work.cache_space, key, codec.dumps(value, f"the result of {work.name!r}"), policy.ttl)
    return value, False


def watched(frame: Frame, name: str, input: Any, steps: Steps[Any]) -> Steps[Any]:
    for watcher in frame.run.watchers:
        steps = watcher.work(frame, name, input, steps)
    return steps


def _segment(frame: Frame, question: StoredQuestion) -> str:
    return question.key[len(frame.scope) + 1 :].partition("/")[0]


def settle(frame: Frame, *, complete: bool = True) -> None:
    """Square the questions inside code that has returned with what it reached this time.

    `complete` is false if it raised and a handler took over, so that what it did not reach proves nothing.
    """
    ledger = frame.run.ledger
    if ledger.journal is None or not (asked := ledger.under(frame.scope)):
        return
    ledger.failed.discard(frame.scope)
    used, pending, routing = [], [], frame.prefix == ROUTING
    for question in asked:
        segment = _segment(frame, question)
        if segment.startswith(ROUTING) != routing:
            continue
        if question.status not in ("answered", "expired"):
            pending.append(question)
        elif segment in frame.visited:
            if question.key == f"{frame.scope}/{segment}":
                used.append(question)
        elif complete and question.status == "answered" and question.kind == "approval":
            raise GraphChanged(
                f"Node {frame.node.name!r} ended without reaching approval {question.id} ({question.action!r}), which "
                f"was {question.outcome}. The step was not committed and the decision is kept. Restore the code or "
                "state that asked and call invoke(None), or cancel the thread."
            )
        elif complete and question.status == "answered" and question.kind == "interrupt" and segment != keys.RAISED:
            _went_unused(frame, question)
    if pending:
        ledger.supersede(pending, "its node ran again and ended without asking it")
    frame.consumed = used
    for question in used:
        if detail := _what_ran(question):
            ledger.journal.audit(question.id, [NewEvent("ran", None, {"node": frame.node.name, **detail})])


def _what_ran(question: StoredQuestion) -> dict[str, Any] | None:
    """What a question let go ahead, if anything."""
    if question.kind == "approval" and question.approved:
        args = question.args if question.edited else codec.dumps(codec.loads_plain(question.value)["args"])
        return {"action": question.action, "args": args}
    if question.kind == "interrupt" and question.answer is not None and not question.is_recovery:
        return None if says_no(codec.loads_plain(question.answer)) else {"value": question.value}
    return None


def _went_unused(frame: Frame, question: StoredQuestion) -> None:
    """Code may have no more need to ask, as after a sign-in that it waited for. But it may not get round a no."""
    skipped = f"Node {frame.node.name!r} ended without reaching question {question.id}"
    assert question.answer is not None and frame.run.journal is not None
    if says_no(codec.loads_plain(question.answer)) and not question.covers_edits:
        raise GraphChanged(
            f"{skipped}, to which the answer was no. The step was not committed and the answer is kept. Restore the "
            "code or state that asked and call invoke(None), or cancel the thread."
        )
    frame.run.journal.audit(question.id, [NewEvent("unused", None, {"node": frame.node.name})])
    warnings.warn(QuestionChanged(f"{skipped}, so its answer went unused."), stacklevel=1)


def settle_pause(frame: Frame) -> None:
    """Keep the replies that paused code has had, and close the questions that it no longer gets as far as."""
    frame.keep_replies()
    if not frame.may_have_run():
        return
    ledger = frame.run.ledger
    skipped = [
        question
        for question in ledger.under(frame.scope)
        if question.status == "pending"
        and (segment := _segment(frame, question)) not in frame.visited
        and segment[0] in "?!"
    ]
    ledger.supersede(skipped, "its node now stops at another question")
