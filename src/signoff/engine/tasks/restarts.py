"""One yes, one attempt: whether work that was cut short after a decision may start again by itself."""

from signoff.engine.drivers.effects import Steps
from signoff.engine.frames import Frame
from signoff.engine.program import Program
from signoff.engine.questions.ledger import Ledger
from signoff.engine.records import CallRecord, Mark
from signoff.engine.run.thread import OpenThread
from signoff.errors import MayHaveActed
from signoff.model import keys


def note_cut(thread: OpenThread, at: float) -> None:
    """Record that the step's tasks were stopped half way, knowing the decisions up to a time."""
    thread.ledger.record(keys.cut(thread.ledger.round), Mark(at))


def note_death(thread: OpenThread) -> None:
    """If the thread's last run died, record that with the claim, which wipes the only other sign of it."""
    found, row = thread.found, thread.found.thread
    if row.holder is not None and not found.held and found.head is not None and found.head.tasks:
        # A claim sets `due_at`, so a decision that woke the thread later was unknown to the run.
        note_cut(thread, row.due_at if row.woken and row.due_at else thread.journal.now())


def allow(ledger: Ledger) -> None:
    """Let the step's tasks start again."""
    ledger.forget(keys.cut(ledger.round))


def note_key(frame: Frame) -> Steps[None]:
    """Commit that some code has its idempotency key, before it can use it."""
    run, key = frame.run, keys.inside(frame.scope, keys.KEYED)
    if run.ledger.follows_yes:
        if key not in run.ledger.records:
            run.ledger.record(key, Mark(run.journal.now()))
        yield run.thread.commit()


def note_act(frame: Frame) -> Steps[None]:
    """Commit that a node, after a yes, itself calls something that acts and whose end nobody records."""
    run, key = frame.run, keys.inside(frame.scope, keys.ACTED)
    if run.ledger.follows_yes and keys.is_task(frame.scope) and key not in run.ledger.records:
        run.ledger.record(key, Mark(run.journal.now()))
        yield run.thread.commit()


def _has_own_key(frame: Frame) -> bool:
    """Whether the code, or its node or a call between them, has taken a key."""
    around = (each for each in frame.outwards() if each.run is frame.run)
    return any(keys.inside(each.scope, keys.KEYED) in frame.run.ledger.records for each in around)


def _was_in_keyed_call(frame: Frame) -> bool:
    ledger, task = frame.run.ledger, keys.own_task(frame.scope)
    keyed = (key for key in [*ledger.records] if keys.last(key) == keys.KEYED and keys.is_within(key, frame.scope))
    calls = (ledger.find(keys.parent(key), CallRecord) for key in keyed if keys.own_task(key) == task)
    return any(record is None or record.result is None for record in calls)


def took_key(frame: Frame) -> bool:
    """Whether the code has said that it is safe to repeat, by taking a key there or in the call that it was in."""
    return _has_own_key(frame) or _was_in_keyed_call(frame)


def _may_have_acted(frame: Frame) -> bool:
    ledger = frame.run.ledger
    if (cut := ledger.find(keys.cut(ledger.round), Mark)) is None or _has_own_key(frame):
        return False
    own = [each for each in ledger.under(frame.scope) if keys.parent(each.key) == frame.scope and not each.is_withdrawn]
    if any(each.closed_at is None or each.closed_at > cut.at for each in own):
        return False  # It was waiting at the time.
    if (acted := ledger.find(keys.inside(frame.scope, keys.ACTED), Mark)) is not None and acted.at <= cut.at:
        return True
    return any(each.subject.hides_who_acts(each) and (each.closed_at or 0) <= cut.at for each in ledger.decisions())


def _refusal(frame: Frame) -> MayHaveActed:
    return MayHaveActed(
        f"Node {frame.node.name!r} was cut short after a person had let the run go on, and may have acted. It was not "
        "started again, and the answer is kept. Check what it did, and then run `signoff retry` or call invoke(None). "
        "A node that takes idempotency_key(), or has a retry policy, is started again by itself."
    )


def doubt_about_node(frame: Frame) -> MayHaveActed | None:
    """Why a node may not start again. The nodes of a subgraph, and a node's tool calls, each answer for themselves."""
    work, ledger = frame.node.work, frame.run.ledger
    if work is None or work.retry or isinstance(work.source, Program) or not _may_have_acted(frame):
        return None
    inside = (key for key in [*ledger.records, *ledger.questions] if keys.is_within(key, frame.scope))
    if any(keys.is_tool_call(keys.below(frame.scope, key)) for key in inside):
        frame.attempt.doubt_calls()
        return None
    return None if _was_in_keyed_call(frame) else _refusal(frame)


def check_tool_call(frame: Frame) -> None:
    """The same for a tool call. One that had begun under an approval is asked about instead."""
    is_doubted = frame.parent is not None and frame.parent.attempt.calls_in_doubt
    has_begun = keys.inside(frame.scope, keys.BEGUN) in frame.run.ledger.records
    if is_doubted and not has_begun and _may_have_acted(frame) and not _was_in_keyed_call(frame):
        raise _refusal(frame)
