"""Calling the user's code, a node or a call inside one: with caching and retries."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from signoff.engine.drivers.effects import Call, Steps, is_stop, sleep, wait_for
from signoff.engine.frames import Frame
from signoff.engine.program import Work
from signoff.engine.questions.asking import raised_by_hand
from signoff.engine.tasks.injection import context_of, provide
from signoff.errors import GraphChanged, GraphDrained, GraphInterrupt, MayHaveActed, NodeInterrupt, ParentCommand
from signoff.model.encoding import codec
from signoff.model.options import retry_delay

NO_KWARGS: Mapping[str, Any] = {}


def call_of(frame: Frame, work: Work, args: tuple[Any, ...], kwargs: Mapping[str, Any] = NO_KWARGS) -> Call:
    fn, afn = work.fn, work.afn
    if work.timeout is not None:
        from signoff.engine.tasks.timeouts import Timer

        afn = Timer(frame, work).run
    if work.wants or kwargs:
        injected = {name: provide(frame, what) for name, what, position in work.wants if position >= len(args)}
        fn, afn = partial(fn, **{**injected, **kwargs}), afn and partial(afn, **{**injected, **kwargs})
    return fn, afn, args, context_of(frame)


def is_fault(frame: Frame, error: BaseException) -> bool:
    """Whether an error is the code's own, as opposed to the run being stopped around it."""
    stopped = frame.run.journal.stop is not None or isinstance(error, GraphDrained | GraphChanged | MayHaveActed)
    return isinstance(error, Exception) and not stopped


def run_work(frame: Frame, work: Work, args: tuple[Any, ...], kwargs: Mapping[str, Any] = NO_KWARGS) -> Steps[Any]:
    """Call `work` until it returns, pauses or runs out of attempts."""
    if work.retry:
        frame.attempt.begin(frame.run.journal.now())
    while True:
        value = error = None
        try:
            value = yield call_of(frame, work, args, kwargs)
        except GeneratorExit:
            raise
        except BaseException as raised:
            error = raised
        if frame.children.started:
            yield from _join(frame, error)
        if frame.pause.stop is not None and (error is None or isinstance(error, Exception | ParentCommand)):
            raise frame.pause.stop
        if error is None and not frame.pause.paused:
            return value
        error = _outcome(frame, error)
        delay = retry_delay(work.retry, error, frame.attempt.number) if isinstance(error, Exception) else None
        if delay is None or frame.pause.paused or not is_fault(frame, error):
            try:
                raise error
            finally:
                del error  # Its traceback holds this frame.
        yield sleep(delay)
        yield frame.run.thread.check_claim()
        frame.attempt.again()


def _outcome(frame: Frame, error: BaseException | None) -> BaseException:
    """What a call that paused or raised comes to. A pause stands even if the code caught it."""
    if not frame.pause.paused and isinstance(error, NodeInterrupt | GraphInterrupt):
        return raised_by_hand(frame, error)
    if isinstance(error, Exception):
        paused = frame.pause.halted
    else:
        paused = frame.pause.paused and isinstance(error, (BaseExceptionGroup, ParentCommand))
    if error is None or paused:
        return GraphInterrupt(frame.pause.interrupts)
    return error


def _join(frame: Frame, error: BaseException | None) -> Steps[None]:
    """Wait for what the code has started. If the run is being stopped, so is all of that which has had no effect."""
    children, stop = frame.children.take(), error if error is not None and is_stop(error) else None
    while not all(child.ended.done() for child in children):
        for child in children:
            child.stop_if_abandoned() if stop is None else child.stop()
        try:
            yield from wait_for([child.ended for child in children])
        except GeneratorExit:
            raise
        except BaseException as raised:
            if stop is not None and isinstance(raised, KeyboardInterrupt):
                raise
            stop = raised
    if stop is not None and stop is not error:
        raise stop
    for child in children:
        if error is None and (failure := child.unseen_failure()):
            raise failure


def run_cached(
    frame: Frame, work: Work, args: tuple[Any, ...], kwargs: Mapping[str, Any] = NO_KWARGS
) -> Steps[tuple[Any, bool]]:
    """`run_work` through the graph's cache. Also says whether the result came from there."""
    cache, policy = frame.run.settings.cache, work.cache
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
