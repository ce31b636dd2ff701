"""Bringing every thread and item over, a thread or a page at a time, so that it can stop anywhere."""

import time
from collections.abc import Collection, Iterator, Sequence
from typing import Literal, NamedTuple

from signoff.checkpoint.base import BaseCheckpointSaver, database_of
from signoff.engine.program import Program
from signoff.errors import TakeoverError, ThreadBusy, UnknownThread
from signoff.model.text import checked_name
from signoff.storage.db.database import Conflict, Tx
from signoff.storage.langgraph import ledger
from signoff.storage.langgraph.items import Items
from signoff.storage.langgraph.refusals import diverged, reading
from signoff.storage.langgraph.source import Source, through
from signoff.storage.langgraph.source import open_source as open_source
from signoff.storage.langgraph.tables import Saved, Tables
from signoff.storage.langgraph.values import Unreadable
from signoff.storage.upkeep import deleting
from signoff.takeover.steps import nodes_in
from signoff.takeover.storing import store
from signoff.takeover.threads import Conversion, Converted


class Outcome(NamedTuple):
    thread_id: str
    status: Literal["imported", "present", "refused"]
    """A thread is present if it has come over before, even if it was then deleted, or if its name is in use."""
    questions: int = 0
    """How many are open."""
    reason: str = ""


def _graph_of(history: Sequence[Saved], graphs: Sequence[Program]) -> Program:
    """The rows name no graph, so it is the one that has all the nodes of the thread's latest run."""
    top = [saved for saved in history if not saved.ns]
    start = max((n for n, saved in enumerate(top) if saved.metadata.get("source") == "input"), default=0)
    nodes = nodes_in(top[start + 1 :] or top[start:])
    fitting = [graph for graph in graphs if nodes <= graph.blueprint.nodes.keys()]
    if not fitting:
        raise Unreadable(f"none of the graphs that were given has its nodes {sorted(nodes)}")
    if len(fitting) > 1:
        names = " and ".join(repr(graph.name) for graph in fitting)
        raise Unreadable(f"it fits the graphs {names} alike. Have its own graph read it, with get_state()")
    return fitting[0]


def _replace(tx: Tx, converted: Converted, version: str) -> bool:
    deleting.delete(tx, converted.thread.thread_id)
    ledger.forget(tx, converted.thread.thread_id)
    return store(tx, converted, version)


class Import:
    """`target` is a saver. For a dry run it may be a bare database, or None if there is none yet."""

    def __init__(self, source: Source, target: BaseCheckpointSaver | Source | None, *, dry_run: bool = False) -> None:
        self._tables, self._items = Tables(source), Items(source)
        self._db = database_of(target) if isinstance(target, BaseCheckpointSaver) and not dry_run else None
        if isinstance(target, BaseCheckpointSaver):
            target = through(database_of(target), afresh=True)
        self._target = target if target and target.columns("signoff_imported_threads") else None

    @staticmethod
    def is_possible(source: Source) -> bool:
        return Tables(source).exist or Items(source).exist

    def counts(self) -> tuple[int, int]:
        """How many threads and items the source has."""
        return self._tables.count() if self._tables.exist else 0, self._items.summary()[0]

    def _now(self) -> float:
        return self._db.now() if self._db else time.time()

    def items(self) -> Iterator[tuple[int, int]]:
        return self._items.copy(self._db, self._now())

    def threads(self, graphs: Sequence[Program], replace: Collection[str] = ()) -> Iterator[Outcome]:
        """A thread that is named in `replace` takes the place of signoff's."""
        for thread_id in replace:
            if not (self._tables.exist and self._tables.version(thread_id)):
                raise UnknownThread(f"LangGraph's tables have no thread {thread_id!r:.80}. Nothing was imported.")
        for thread_id in self._tables.thread_ids() if self._tables.exist else ():
            try:
                yield self._thread(thread_id, graphs, replaces=thread_id in replace)
            except (TakeoverError, ThreadBusy) as error:
                yield Outcome(thread_id, "refused", reason=str(error))

    def _thread(self, thread_id: str, graphs: Sequence[Program], *, replaces: bool) -> Outcome:
        version = self._tables.version(thread_id)
        if self._target and not replaces:
            standing = ledger.standing(self._target, thread_id)._replace(theirs=version)
            if standing.has_diverged:
                raise diverged(thread_id)
            if not standing.is_waiting:
                return Outcome(thread_id, "present")
        with reading(f"thread {thread_id!r}"):
            history = self._tables.read(checked_name(thread_id, "thread_id"))
            converted = Conversion(thread_id, history, _graph_of(history, graphs), self._now()).run()
        try:
            is_new = not self._db or self._db.write(_replace if replaces else store, converted, str(version))
        except Conflict:
            is_new = False
        waiting = sum(question.status == "pending" for question in converted.batch.new)
        return Outcome(thread_id, "imported", waiting) if is_new else Outcome(thread_id, "present")
