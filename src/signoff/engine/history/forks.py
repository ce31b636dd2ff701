"""Going back to an earlier checkpoint, at the top or inside a subgraph."""

from typing import NamedTuple

from signoff.engine.drivers.effects import Steps
from signoff.engine.frames import Run
from signoff.engine.run.opening import leave
from signoff.engine.run.thread import Found
from signoff.model import ids, keys
from signoff.model.encoding import codec
from signoff.storage.db.database import Tx
from signoff.storage.tables import checkpoints
from signoff.storage.tables.checkpoints import META, Checkpoint


class Lineage(NamedTuple):
    """A checkpoint, after those of the graphs around it from the top down."""

    levels: list[Checkpoint]
    live: int
    """How many of the levels are where the thread stands now."""

    @property
    def target(self) -> Checkpoint:
        return self.levels[-1]

    @property
    def is_present(self) -> bool:
        return self.live == len(self.levels)


def locate(tx: Tx, found: Found, ns: str, seq: int | None) -> Lineage | None:
    thread_id = found.thread.thread_id
    target = checkpoints.latest(tx, thread_id, ns) if seq is None else checkpoints.find(tx, thread_id, ns, seq)
    if target is None:
        return None
    around = (checkpoints.find(tx, thread_id, *place) for place in target.meta.get("parents", {}).items())
    levels = [*filter(None, around), target]
    for depth, level in enumerate(levels):
        head = checkpoints.latest_of(tx, thread_id, level.ns, level.owner, 0) if depth else found.head
        if head is None or (head.seq != level.seq if level is target else head.round != level.round):
            return Lineage(levels, depth)
        levels[depth] = head
    return Lineage(levels, len(levels))


def named(run: Run) -> Steps[Lineage | None]:
    """The checkpoint that the config names, if it names one."""
    thread, configurable = run.thread, run.settings.configurable
    ns, given = configurable.get("checkpoint_ns") or "", configurable.get("checkpoint_id")
    if not ns and not given:
        return None
    seq = ids.seq_of(thread.nonce, given) if given else None
    lineage: Lineage | None = None if given and seq is None else (yield thread.read(locate, thread.found, ns, seq))
    if lineage is None:
        raise ids.no_checkpoint(thread.id, ns, given)
    return lineage


def past_named(run: Run) -> Steps[Lineage | None]:
    """The same, unless the thread stands there."""
    lineage = yield from named(run)
    return None if lineage is None or lineage.is_present else lineage


def branch_off(run: Run, point: Checkpoint) -> None:
    leave(run.thread, "", "the thread was taken back to an earlier checkpoint")
    run.position.branch_off(point)


def copy_of(run: Run, point: Checkpoint, ns: str, owner: str, meta: bytes, parent: int | None) -> Checkpoint:
    """Stage a full copy of a checkpoint whose tasks are new ones."""
    journal, blobs = run.journal, {**point.blobs, META: meta}
    seq, at = journal.next_seq(), journal.now()
    copy = Checkpoint(ns, owner, seq, seq, point.step + 1, "fork", at, point.tasks, point.trace, blobs, [], parent)
    journal.checkpoint(copy, None)
    journal.pin()
    return copy


class Fork(NamedTuple):
    head: Checkpoint
    """The new head at the top."""
    copy: Checkpoint
    """Of the checkpoint that was named."""


def moved(key: str, old: Checkpoint, new: Checkpoint) -> str:
    """What becomes of a key inside a checkpoint's step when the checkpoint is copied."""
    return keys.moved(key, keys.step(old.owner, old.round), keys.step(new.owner, new.round))


def fork(run: Run, lineage: Lineage) -> Fork:
    """Make a checkpoint the present, by copying every level of its lineage that is not."""
    past, present, nonce = lineage.levels[lineage.live :], lineage.levels[: lineage.live], run.thread.nonce
    if present:
        leave(run.thread, past[0].owner, "its subgraph was taken back to an earlier checkpoint")
        for scope in keys.scopes_around(past[0].owner):  # So that the tasks and calls around it call it again.
            run.ledger.forget(scope)
    else:
        branch_off(run, past[0])
    copied: list[tuple[Checkpoint, Checkpoint]] = []
    for level in past:
        ns, owner = level.ns, moved(level.owner, *copied[-1]) if copied else level.owner
        for old, new in copied:
            ns = ns.replace(ids.stem(nonce, old.round), ids.stem(nonce, new.round))
        place = {"parents": {point.ns: point.seq for point in present}} if present else {"skips": run.position.skips}
        present.append(
            copy_of(run, level, ns, owner, codec.pack(level.meta | place), level.seq if ns == level.ns else None)
        )
        copied.append((level, present[-1]))
    if not lineage.live:
        run.ledger.turn(present[0].round, ended=False)
    return Fork(present[0], present[-1])
