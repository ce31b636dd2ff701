"""Finding where a subgraph's call got to before, and what has become of its input since."""

from hashlib import blake2b
from itertools import count
from typing import Any

from signoff.constants import START
from signoff.engine import records
from signoff.engine.questions import asking
from signoff.engine.records import CallRecord
from signoff.engine.run.run import Run
from signoff.model import keys
from signoff.model.control import Command, Overwrite
from signoff.model.questions import StoredQuestion
from signoff.model.values import Change, as_json
from signoff.storage.commit.journal import Journal
from signoff.storage.encoding import codec
from signoff.storage.tables import checkpoints
from signoff.storage.tables.checkpoints import Checkpoint


def _digest(encoded: bytes) -> bytes:
    return blake2b(encoded, digest_size=12).digest()


def _keys_of(run: Run, input: Any) -> dict[str, Any]:
    if run.blueprint.entry != START or run.blueprint.input.single is not None or isinstance(input, Command):
        return {}
    writes = run.blueprint.layout.writes(input, "the graph's input")
    return {key: value for key, value in writes if key in run.blueprint.input.keys}


def note_input(run: Run, input: Any) -> None:
    encoded = {key: codec.dumps(value, "key", key) for key, value in _keys_of(run, input).items()}
    run.digests = {key: _digest(blob) for key, blob in encoded.items()}
    run.contents = {key: _digest(codec.without_made_up_ids(blob)) for key, blob in encoded.items()}


def _head_of(run: Run, journal: Journal, owner: str) -> Checkpoint | None:
    ns = run.ns_of(owner)
    with journal.lock:
        unsaved = [point for point in journal.unsaved.values() if (point.ns, point.owner) == (ns, owner)]
    return (
        unsaved[-1] if unsaved else journal.db.read(checkpoints.latest_of, run.thread_id, ns, owner, run.ledger.round)
    )


def _after_an_edit(run: Run, head: Checkpoint) -> bool:
    return bool(head.meta.get("parents") != run.parents)


def _had_input(run: Run, head: Checkpoint) -> bool:
    return bool(head.meta.get("input", {}) == run.digests or head.meta.get("contents") == run.contents)


def find_head(run: Run, journal: Journal) -> Checkpoint | None:
    """Where this call of a subgraph got to before; failing that, for one that keeps state, where its last call did."""
    head = _head_of(run, journal, run.owner)
    if head is None and run.stateful:
        with journal.lock:
            unsaved = [point for point in journal.unsaved.values() if point.ns == run.ns]
        return unsaved[-1] if unsaved else journal.db.read(checkpoints.latest, run.thread_id, run.ns, run.top.skips)
    if head is None or _had_input(run, head) or _after_an_edit(run, head):
        return head
    # Calls that run side by side may come in another order than before. Each takes up the one that had its input.
    owners = (f"{run.owner.rpartition('#')[0]}#{nth}" for nth in count())
    while other := _head_of(run, journal, next(owners)):
        if _had_input(run, other):
            run.owner, run.ns = other.owner, other.ns
            return other
    return head


def head_before(run: Run, journal: Journal) -> Checkpoint | None:
    """For a subgraph that keeps its state, where it stood before this call."""
    return journal.db.read(checkpoints.before_call, run.thread_id, run.ns, run.owner) if run.stateful else None


def _leaves(value: Any) -> set[str]:
    if isinstance(value, dict | list):
        return set().union(*map(_leaves, value.values() if isinstance(value, dict) else value))
    return set() if value in (None, "") else {str(value)}


def _went_by(question: StoredQuestion, found: list[Change]) -> bool:
    """Whether a question's answer rests on input that has changed. A mere "Continue?" shows none of it."""
    if question.kind != "interrupt" or question.status != "answered":
        return question.approved
    if not isinstance(shown := codec.loads_plain(question.value), str):
        return True
    return any(leaf in shown for change in found for leaf in _leaves(change.before) - _leaves(change.after))


def must_start_again(run: Run, head: Checkpoint, input: Any) -> bool:
    """Whether a subgraph that a person has let go on is now called with other input. If so its questions are void.

    Its caller would act on the new input, and the answer was for the old.
    """
    before, now = head.meta.get("contents"), run.contents or {}
    if before in (None, now) or (head.tasks and _after_an_edit(run, head)):
        return False
    assert run.caller is not None and before is not None
    given = _keys_of(run, input)
    stored = {key: codec.loads_plain(bytes(blob)) for key, blob in head.blobs.items() if key in before}
    changed = [key for key in {**before, **now} if before.get(key) != now.get(key)]
    found = [Change(key, as_json(stored.get(key)), as_json(given.get(key))) for key in changed]
    asked = [each for each in run.ledger.under(run.owner) if each.status not in ("cancelled", "superseded")]
    if not any(_went_by(question, found) for question in asked):
        return False
    kept = (records.decode(key, body) for key, body in run.ledger.records.items() if keys.is_within(key, run.owner))
    if any(isinstance(record, CallRecord) for record in kept):
        why = "changed in the input of a subgraph that has already made calls, which starting again would repeat"
        raise asking.unstable(run.caller, found, why)
    run.caller.changed_input = found
    for question in asked:
        asking.replace_changed(run.caller, question, "its subgraph is now called with other input")
    return True


def changes(run: Run, head: Checkpoint, input: Any) -> Command[Any] | None:
    """What an edit of the graphs around a waiting subgraph has changed in its input, as an update of its state.

    Until somebody has answered, input that differs for another reason is ignored, as in LangGraph.
    """
    before, now = head.meta.get("input", {}), run.digests or {}
    if before == now:
        return None
    if not head.tasks or not _after_an_edit(run, head):
        run.digests, run.contents = before, head.meta.get("contents")
        return None
    update = {}
    for key, value in _keys_of(run, input).items():
        if before.get(key) != now[key]:
            if run.blueprint.layout.reducers[key] is None:
                update[key] = value
            elif key in head.blobs and _digest(bytes(head.blobs[key])) == before.get(key):
                update[key] = Overwrite(value)  # Only while the subgraph has added nothing of its own.
    return Command(update=update) if update else None
