"""What a database that also has LangGraph's tables does when a thread is used, read, deleted or erased."""

import weakref
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from signoff.checkpoint.tuples import CheckpointTuple
from signoff.engine.program import Program
from signoff.errors import StorageError, TakeoverError
from signoff.integrations.langgraph_tables import ledger, source
from signoff.integrations.langgraph_tables.items import Items
from signoff.integrations.langgraph_tables.refusals import diverged, reading
from signoff.integrations.langgraph_tables.steps import is_wiring
from signoff.integrations.langgraph_tables.tables import Saved, Tables
from signoff.integrations.langgraph_tables.threads import Conversion
from signoff.integrations.langgraph_tables.values import Decoder
from signoff.model.text import moment
from signoff.storage.commit.batch import Stale
from signoff.storage.db.database import Database, Tx
from signoff.storage.encoding.classes import Classes

_NOT_KNOWN = ledger.Standing(None, None, False)


class Takeover:
    def __init__(self, db: Database) -> None:
        self._db: Database = weakref.proxy(db)
        self._tables = Tables(source.through(self._db))

    def _standing(self, thread_id: str) -> ledger.Standing:
        tables = self._tables
        try:
            return ledger.standing(tables.source, thread_id, tables.version_sql) if tables.exist else _NOT_KNOWN
        except StorageError:
            self._tables = Tables(tables.source)  # They may have been dropped, now that nobody needs them.
            if self._tables.exist:
                raise
            return _NOT_KNOWN

    def check(self, thread_id: str) -> ledger.Standing:
        """Refuse a thread with which LangGraph has gone on."""
        if (standing := self._standing(thread_id)).has_diverged:
            raise diverged(thread_id)
        return standing

    def refuse_waiting(self, thread_id: str) -> None:
        """For a reader that does not know the thread's graph, and would show it as empty."""
        if self.check(thread_id).is_waiting:
            raise TakeoverError(
                f"Thread {thread_id!r} is still in LangGraph's tables, which do not name its graph. Nothing was "
                "changed. Run `signoff import SOURCE_DB GRAPH`, or start a run on it."
            )

    def open(self, program: Program, thread_id: str, *places: dict[str, Any]) -> None:
        """Bring a thread over if only LangGraph has it. A place that names a checkpoint by its old id gets the new."""
        standing, db = self.check(thread_id), self._db
        if standing.is_waiting:
            # The version was read first, so whatever LangGraph writes meanwhile shows as a change.
            with reading(f"thread {thread_id!r}"):
                converted = Conversion(thread_id, self._tables.read(thread_id), program, db.now()).run()
            with suppress(Stale):
                db.write(ledger.store, converted, str(standing.theirs))
        for place in places if standing.is_waiting or standing.taken else ():
            if (old := place.get("checkpoint_id")) and (new := db.read(ledger.places, thread_id).get(str(old))):
                place["checkpoint_ns"], place["checkpoint_id"] = new

    def listed(self, place: Mapping[str, Any], match: Mapping[str, Any], before: Any) -> Iterator[CheckpointTuple]:
        """For a saver that is read without a graph: the checkpoints of the threads that have yet to come over."""
        if (named := place.get("thread_id")) is not None:
            waiting = iter([str(named)] if self.check(str(named)).is_waiting else [])
        else:
            waiting = (
                id for id in (self._tables.exist and self._tables.thread_ids()) or () if self._standing(id).is_waiting
            )
        for thread_id in waiting:
            with reading(f"thread {thread_id!r}"):
                history = self._tables.read(thread_id)
            for saved in reversed(history):
                is_here = saved.ns == (place.get("checkpoint_ns") or "") and (not before or saved.id < before)
                if (
                    is_here
                    and place.get("checkpoint_id") in (None, saved.id)
                    and match.items() <= saved.metadata.items()
                ):
                    yield _as_tuple(thread_id, saved)

    def count_waiting(self) -> int:
        return self._db.read(ledger.count_waiting) if self._tables.exist else 0

    def note_deleted(self, tx: Tx, thread_id: str) -> None:
        """LangGraph's rows stay, but the thread does not come back."""
        if self._tables.exist and (
            version := ledger.standing(source.within(tx), thread_id, self._tables.version_sql)[0]
        ):
            ledger.note_deleted(tx, thread_id, version)

    def erase(self, tx: Tx, thread_id: str) -> bool:
        """Remove LangGraph's rows too. Says whether there were any."""
        self.note_deleted(tx, thread_id)
        names = self._tables.names if self._tables.exist else []
        return sum(tx.count(f"DELETE FROM {name} WHERE thread_id = ?", (thread_id,)) for name in names) > 0

    def bring_items(self) -> None:
        Items(self._tables.source).bring(self._db)


def _as_tuple(thread_id: str, saved: Saved) -> CheckpointTuple:
    def config(id: str) -> dict[str, Any]:
        return {"configurable": {"thread_id": thread_id, "checkpoint_ns": saved.ns, "checkpoint_id": id}}

    with reading(f"thread {thread_id!r}"):
        decoder = Decoder(Classes())
        values = {channel: decoder.load(blob) for channel, blob in saved.values.items() if not is_wiring(channel)}
    checkpoint = {"id": saved.id, "ts": moment(saved.at).isoformat(), "channel_values": values}
    return CheckpointTuple(config(saved.id), checkpoint, saved.metadata, config(saved.parent) if saved.parent else None)
