"""Going back to an earlier checkpoint, at the top or inside a subgraph."""

from collections.abc import Callable
from typing import NamedTuple

from signoff.engine.drivers.effects import Steps, io
from signoff.engine.run.opening import Found, leave
from signoff.engine.run.run import Run
from signoff.model import ids, keys
from signoff.storage.db.database import Tx
from signoff.storage.encoding import codec
from signoff.storage.tables import checkpoints
from signoff.storage.tables.checkpoints import META, Checkpoint


class Trip(NamedTuple):
    """The way to a checkpoint: the checkpoints of the graphs around it, from the top, and then itself."""

    levels: list[Checkpoint]
    live: int
    """How many of the levels are where the thread stands now."""

    @property
    def target(self) -> Checkpoint:
        return self.levels[-1]

    @property
    def is_present(self) -> bool:
        return self.live == len(self.levels)


def locate(tx: Tx, found: Found, ns: str, seq: int | None) -> Trip | None:
    thread_id = found.thread.thread_id
    target = checkpoints.latest(tx, thread_id, ns) if seq is None else checkpoints.find(tx, thread_id, ns, seq)
    if target is None:
        return None
    around = (checkpoints.find(tx, thread_id, *place) for place in target.meta.get("parents", {}).items())
    levels = [*filter(None, around), target]
    for depth, level in enumerate(levels):
        head = checkpoints.latest_of(tx, thread_id, level.ns, level.owner, 0) if depth else found.head
        if head is None or (head.seq != level.seq if level is target else head.round != level.round):
            return Trip(levels, depth)
        levels[depth] = head
    return Trip(levels, len(levels))


def plan_trip(run: Run, found: Found) -> Steps[Trip | None]:
    """The way to the checkpoint that the config names, if it names one."""
    ns, given = run.given.get("checkpoint_ns") or "", run.given.get("checkpoint_id")
    if not ns and not given:
        return None
    assert run.journal is not None
    db, seq = run.journal.db, ids.seq_of(run.nonce, given) if given else None
    trip: Trip | None = None if given and seq is None else (yield io(db, db.read, locate, found, ns, seq))
    if trip is None:
        raise ids.no_checkpoint(run.thread_id, ns, given)
    return trip


def branch_off(run: Run, found: Found, point: Checkpoint) -> None:
    """Leave the present for a top-level checkpoint, so that subgraphs that keep state forget what came after it."""
    assert run.journal is not None
    leave(run, found, "", "the thread was taken back to an earlier checkpoint")
    run.skips = [*point.meta.get("skips", ()), [point.seq, run.journal.next_seq()]]
    run.ledger.turn(0, ended=False)


def copy_of(run: Run, point: Checkpoint, ns: str, owner: str, meta: bytes, parent: int | None) -> Checkpoint:
    """Stage a full copy of a checkpoint whose tasks are new ones."""
    journal = run.journal
    assert journal is not None
    seq, blobs = journal.next_seq(), {**point.blobs, META: meta}
    copy = Checkpoint(ns, owner, seq, seq, point.step + 1, "fork", run.now(), point.tasks, point.trace, blobs, [])
    copy.parent = parent
    journal.checkpoint(copy, None)
    journal.pin()
    return copy


def fork(run: Run, found: Found, trip: Trip) -> tuple[Checkpoint, Checkpoint, Callable[[str], str]]:
    """Make the trip's checkpoint the present, by copying every level that is not.

    Returns the new head at the top, the target's copy, and what becomes of a key inside the target's step.
    """
    first, present = trip.levels[trip.live], trip.levels[: trip.live]
    if present:
        leave(run, found, first.owner, "its subgraph was taken back to an earlier checkpoint")
        _unfinish(run, first.owner)
    else:
        branch_off(run, found, first)
    scopes = ("", "")
    stems: list[tuple[str, str]] = []

    def renamed(key: str) -> str:
        return scopes[1] + key.removeprefix(scopes[0])

    for level in trip.levels[trip.live :]:
        ns = level.ns
        for old, new in stems:
            ns = ns.replace(old, new)
        place = {"parents": {point.ns: point.seq for point in present}} if present else {"skips": run.skips}
        copy = copy_of(
            run, level, ns, renamed(level.owner), codec.pack(level.meta | place), level.seq if ns == level.ns else None
        )
        scopes = keys.step(level.owner, level.round), keys.step(copy.owner, copy.round)
        stems.append((ids.stem(run.nonce, level.round), ids.stem(run.nonce, copy.round)))
        present.append(copy)
    if not trip.live:
        run.ledger.turn(present[0].round, ended=False)
    return present[0], present[-1], renamed


def _unfinish(run: Run, owner: str) -> None:
    """Forget the results of the tasks and calls around a subgraph, so that they call it again."""
    while owner := owner.rpartition("/")[0]:
        if run.ledger.records.pop(owner, None) is not None and run.journal is not None:
            run.journal.record(run.ledger.round, owner, b"")
