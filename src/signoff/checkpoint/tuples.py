"""Checkpoints as LangGraph's savers hand them out, for programs that read a saver without its graph."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from signoff.model import ids
from signoff.model.encoding import codec
from signoff.model.text import moment
from signoff.model.threads import ThreadRow
from signoff.storage.db.database import Database
from signoff.storage.tables import checkpoints, threads
from signoff.storage.tables.checkpoints import META, NEWEST, Checkpoint


class CheckpointTuple(NamedTuple):
    config: dict[str, Any]
    checkpoint: dict[str, Any]
    """`id`, `ts` and `channel_values`."""
    metadata: dict[str, Any]
    parent_config: dict[str, Any] | None


def config_of(thread_id: str, nonce: str, point: Checkpoint, seq: int) -> dict[str, Any]:
    place: dict[str, Any] = {"thread_id": thread_id, "checkpoint_ns": point.ns}
    place["checkpoint_id"] = ids.checkpoint_id(nonce, seq)
    if point.ns:
        place["checkpoint_map"] = {**_parents(nonce, point), point.ns: place["checkpoint_id"]}
    return {"configurable": place}


def _parents(nonce: str, point: Checkpoint) -> dict[str, str]:
    return {ns: ids.checkpoint_id(nonce, seq) for ns, seq in point.meta.get("parents", {}).items()}


def metadata_of(nonce: str, point: Checkpoint) -> dict[str, Any]:
    return {**point.meta.get("user", {}), "source": point.source, "step": point.step, "parents": _parents(nonce, point)}


def points(db: Database, thread: ThreadRow, ns: str, before: Any = None) -> Iterator[Checkpoint]:
    """A namespace's checkpoints, newest first, from the one before an id."""
    if (edge := ids.seq_of(thread.nonce, before) if before else NEWEST) is None:
        raise ids.no_checkpoint(thread.thread_id, ns, before)
    size = 16 if db.is_remote else 1

    while page := db.read(checkpoints.page, thread.thread_id, ns, edge, size):
        yield from page
        if len(page) < size:
            return
        edge, size = page[-1].seq, min(size * 4, 64)


def _threads(db: Database, thread_id: Any) -> Iterator[ThreadRow]:
    if thread_id is not None:
        yield from filter(None, [db.read(threads.find, str(thread_id))])
        return
    after = ""
    while page := db.read(threads.page, after, 200):
        yield from page
        after = page[-1].thread_id


def listed(db: Database, place: Mapping[str, Any], match: Mapping[str, Any], before: Any) -> Iterator[CheckpointTuple]:
    """The checkpoints that a `configurable` names; without a thread id, every thread's."""
    for thread in _threads(db, place.get("thread_id")):
        where = (thread.thread_id, thread.nonce)
        for point in points(db, thread, place.get("checkpoint_ns") or "", before):
            own_id, metadata = ids.checkpoint_id(thread.nonce, point.seq), metadata_of(thread.nonce, point)
            if place.get("checkpoint_id") in (None, own_id) and match.items() <= metadata.items():
                values = {key: codec.loads(blob) for key, blob in point.blobs.items() if key != META}
                checkpoint = {"id": own_id, "ts": moment(point.at).isoformat(), "channel_values": values}
                parent = config_of(*where, point, point.parent) if point.parent else None
                yield CheckpointTuple(config_of(*where, point, point.seq), checkpoint, metadata, parent)
