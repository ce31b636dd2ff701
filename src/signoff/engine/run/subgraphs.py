"""Finding where a subgraph's call got to before, and what has become of its input since."""

import warnings
from hashlib import blake2b
from itertools import count
from typing import Any

from signoff.constants import START
from signoff.engine.questions.asking import REPEAT_ADVICE
from signoff.engine.run.run import Run
from signoff.errors import QuestionChanged
from signoff.model.control import Command, Overwrite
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


def digests_of(run: Run, input: Any) -> dict[str, bytes]:
    return {key: _digest(codec.dumps(value, "key", key)) for key, value in _keys_of(run, input).items()}


def _head_of(run: Run, journal: Journal, owner: str) -> Checkpoint | None:
    ns = run.ns_of(owner)
    with journal.lock:
        unsaved = [point for point in journal.unsaved.values() if (point.ns, point.owner) == (ns, owner)]
    return (
        unsaved[-1] if unsaved else journal.db.read(checkpoints.latest_of, run.thread_id, ns, owner, run.ledger.round)
    )


def _after_an_edit(run: Run, head: Checkpoint) -> bool:
    return bool(head.meta.get("parents") != run.parents)


def find_head(run: Run, journal: Journal) -> Checkpoint | None:
    """Where this call of a subgraph got to before; failing that, for one that keeps state, where its last call did."""
    head = _head_of(run, journal, run.owner)
    if head is None and run.stateful:
        with journal.lock:
            unsaved = [point for point in journal.unsaved.values() if point.ns == run.ns]
        return unsaved[-1] if unsaved else journal.db.read(checkpoints.latest, run.thread_id, run.ns, run.top.skips)
    if head is None or head.meta.get("input", {}) == run.digests or _after_an_edit(run, head):
        return head
    # Calls that run side by side may come in another order than before. Each takes up the one that had its input.
    owners = (f"{run.owner.rpartition('#')[0]}#{nth}" for nth in count())
    while other := _head_of(run, journal, next(owners)):
        if other.meta.get("input") == run.digests:
            run.owner, run.ns = other.owner, other.ns
            return other
    return head


def changes(run: Run, head: Checkpoint, input: Any) -> Command[Any] | None:
    """What an edit of the graphs around a waiting subgraph has changed in its input, as an update of its state.

    Input that differs for another reason is ignored, as in LangGraph.
    """
    before, now = head.meta.get("input", {}), run.digests or {}
    if before == now:
        return None
    if not head.tasks or not _after_an_edit(run, head):
        run.digests = before
        if any(question.approved for question in run.ledger.under(run.owner)):
            message = f"Subgraph {run.program.name!r} is now called with other input, and goes on with the old."
            warnings.warn(QuestionChanged(f"{message} Act on what it returns. {REPEAT_ADVICE}"), stacklevel=1)
        return None
    update = {}
    for key, value in _keys_of(run, input).items():
        if before.get(key) != now[key]:
            if run.blueprint.layout.reducers[key] is None:
                update[key] = value
            elif key in head.blobs and _digest(bytes(head.blobs[key])) == before.get(key):
                update[key] = Overwrite(value)  # Only while the subgraph has added nothing of its own.
    return Command(update=update) if update else None
