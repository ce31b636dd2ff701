"""Reading a thread as `StateSnapshot`s. These functions block; they take no claim and change nothing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from signoff.checkpoint.tuples import config_of, metadata_of, points
from signoff.constants import PULL, PUSH
from signoff.engine.program import Program, subgraph_at
from signoff.engine.questions.ledger import Ledger, as_interrupt, open_interrupts
from signoff.engine.records import TaskRecord, decode_writes
from signoff.engine.state import Layout, View, Writes, as_update
from signoff.model import ids, keys
from signoff.model.snapshots import PregelTask, StateSnapshot
from signoff.model.text import moment
from signoff.model.threads import ThreadRow
from signoff.storage.commit import claims
from signoff.storage.commit.journal import Journal
from signoff.storage.db.database import Database, Tx
from signoff.storage.encoding import deltas
from signoff.storage.tables import checkpoints, rounds, threads
from signoff.storage.tables.checkpoints import Checkpoint, Planned


def in_listing_order(program: Program | None, point: Checkpoint) -> list[Planned]:
    """Tasks as they are listed: sends, then nodes in the order in which they were added."""
    if len(point.tasks) < 2 or program is None:
        return point.tasks
    place = {name: position for position, name in enumerate(program.blueprint.nodes)}
    return sorted(point.tasks, key=lambda task: -1 if task.input is not None else place.get(task.node, 0))


def subgraph_config(program: Program | None, thread_id: str, ns: str, name: str, task_id: str) -> dict[str, Any] | None:
    node = program and program.blueprint.nodes.get(name)
    if not node or not (inner := node.subgraphs()) or inner[0].checkpointer is False:
        return None
    inner_ns = ids.task_ns(ns, name, task_id)
    inner_ns = ids.without_tasks(inner_ns) if inner[0].checkpointer is True else inner_ns
    return {"configurable": {"thread_id": thread_id, "checkpoint_ns": inner_ns}}


class Snapshots:
    """One namespace of one thread."""

    def __init__(self, root: Program, db: Database, thread: ThreadRow, ns: str, window: rounds.Window) -> None:

        self._root, self._db, self._thread, self._ns = root, db, thread, ns
        self._program = subgraph_at(root, ns)
        self._classes = (self._program or root).blueprint.classes
        self._window = window
        self._ledger: Ledger | None = None

    def _read(self, query: Any, *args: Any) -> Any:
        return self._db.read(query, self._thread.thread_id, *args)

    def latest(self, point: Checkpoint | None, subgraphs: bool) -> StateSnapshot | None:
        """Where it stands now: finished tasks' writes count, and only open questions are listed."""

        return None if point is None else self._snapshot(point, None, live=True, subgraphs=subgraphs)

    def at(self, checkpoint_id: str, subgraphs: bool) -> StateSnapshot | None:
        """A checkpoint as a record: the state before its tasks, and what they then asked and wrote."""
        seq = ids.seq_of(self._thread.nonce, checkpoint_id)
        point = seq and self._read(checkpoints.find, self._ns, seq)
        return self._snapshot(point, self._read(checkpoints.successor, point), False, subgraphs) if point else None

    def history(self, only: Any, before: Any, match: Mapping[str, Any]) -> Iterator[StateSnapshot]:
        nonce = self._thread.nonce
        if only:
            if (snapshot := self.at(only, subgraphs=False)) and match.items() <= (snapshot.metadata or {}).items():
                yield snapshot
            return
        children: dict[int, Checkpoint] = {}
        for point in points(self._db, self._thread, self._ns, before):
            child = children.pop(point.seq, None)
            if point.results and point.parent:
                children[point.parent] = point
            if not match or match.items() <= metadata_of(nonce, point).items():
                if child is None and before:
                    child = self._read(checkpoints.successor, point)
                yield self._snapshot(point, child, live=False, subgraphs=False)

    def _ledger_of(self, point: Checkpoint) -> Ledger:
        round = keys.top_round(point.owner) if point.owner else point.round
        if self._ledger is None or self._ledger.round != round:
            if round not in self._window.rounds:
                self._window = self._read(rounds.reaching, round, round)
            self._ledger = Ledger(Journal(), round, self._window.questions(round, round), self._window.records(round))
        return self._ledger

    def _shape(self, point: Checkpoint) -> tuple[Layout, View]:
        if self._program is not None:
            return self._program.blueprint.layout, self._program.blueprint.whole
        names = tuple(key for key in point.blobs if key != checkpoints.META)
        return Layout(dict.fromkeys(names)), View(names)

    def _snapshot(self, point: Checkpoint, child: Checkpoint | None, live: bool, subgraphs: bool) -> StateSnapshot:
        thread, (layout, view) = self._thread, self._shape(point)
        values = layout.empty()
        values.update(
            decode_writes([[k, blob] for k, blob in point.blobs.items() if k in layout.reducers], self._classes)
        )
        listed = [] if live and thread.status == "cancelled" else in_listing_order(self._program, point)
        writes, finished, errors = self._outcomes(point, child, layout)
        if live and self._program is not None and finished:
            with suppress(Exception):  # The step raises it when it ends.
                applied = [write for index, _, _ in point.tasks if index in finished for write in writes[index]]
                values = layout.apply(values, applied, preview=True)
        tasks = []
        for position, (index, name, arg) in enumerate(listed):
            sent = arg is not None and name != (self._program or self._root).blueprint.entry
            task = self._task(point, index, name, (PUSH, position, False) if sent else (PULL, name), live, subgraphs)
            result = as_update(view, writes[index]) if index in writes else None
            if result is None and index in writes and view.single is None:
                result = {}
            tasks.append(task._replace(error=errors.get(index), result=result))
        waiting = [name for index, name, _ in listed if not live or index not in finished]
        return StateSnapshot(
            values=view.pick(values),
            next=tuple(waiting or (name for _, name, _ in listed)),
            config=config_of(thread.thread_id, thread.nonce, point, point.seq),
            metadata=metadata_of(thread.nonce, point),
            created_at=moment(point.at).isoformat(),
            parent_config=point.parent and config_of(thread.thread_id, thread.nonce, point, point.parent),
            tasks=tuple(tasks),
            interrupts=tuple(interrupt for task in tasks for interrupt in task.interrupts),
        )

    def _outcomes(
        self, point: Checkpoint, child: Checkpoint | None, layout: Layout
    ) -> tuple[dict[int, Writes], set[int], dict[int, str | None]]:
        """By task: what it wrote, whether it is done, and its error; from the next checkpoint or the records."""
        stored: dict[int, list[list[Any]]] = {}
        finished, errors = set(), {}
        if child is not None:
            for index, written in child.results:
                stored[index] = [[key, deltas.from_ending(write, child.blobs[key])] for key, write in written]
        elif point.tasks:
            for index, _, _ in point.tasks:
                if record := self._ledger_of(point).find(keys.task(point.owner, point.round, index), TaskRecord):
                    errors[index] = record.error
                    if record.routes is not None:
                        stored[index] = record.writes or []
                        finished.add(index)
        known = {i: [item for item in items if item[0] in layout.reducers] for i, items in stored.items()}
        return {index: decode_writes(items, self._classes) for index, items in known.items()}, finished, errors

    def _task(
        self, point: Checkpoint, index: int, name: str, path: tuple[Any, ...], live: bool, subgraphs: bool
    ) -> PregelTask:
        thread = self._thread
        task_id = ids.task_id(thread.nonce, point.round, index)
        asked = self._ledger_of(point).under(keys.task(point.owner, point.round, index))
        interrupts = open_interrupts(asked, self._classes)
        if not live and not interrupts:
            interrupts = [as_interrupt(question, self._classes) for question in asked if question.subject.is_interrupt][
                -1:
            ]
        state: Any = subgraph_config(self._program, thread.thread_id, self._ns, name, task_id)
        if inner := [
            question.place.ns for question in asked if question.status == "pending" and question.place.ns != self._ns
        ]:
            own = state["configurable"]["checkpoint_ns"] if state else "\0"
            if not any(
                ns == own or (ns.startswith(f"{own}|") and not ns[len(own) + 1 :].partition("|")[0].isdigit())
                for ns in inner
            ):
                state = {"configurable": {"thread_id": thread.thread_id, "checkpoint_ns": min(inner, key=len)}}
        if state is not None and subgraphs:
            state = state_of(self._root, self._db, state["configurable"], subgraphs=True)
        return PregelTask(task_id, name, path, None, tuple(interrupts), state)


def _open(
    tx: Tx, thread_id: str, ns: str, with_head: bool
) -> tuple[ThreadRow, Checkpoint | None, rounds.Window] | None:
    read_thread = threads.find_later(tx, thread_id)
    read_head = checkpoints.head_later(tx, thread_id, ns) if with_head else lambda: None
    read_window = rounds.window_later(tx, thread_id)
    return (thread, read_head(), read_window()) if (thread := read_thread()) else None


def reader(
    root: Program, db: Database, place: Mapping[str, Any], with_head: bool = False
) -> tuple[Snapshots, Checkpoint | None] | None:
    """None if the thread is not there."""
    thread_id, ns = place["thread_id"], place.get("checkpoint_ns") or ""
    if (found := db.read(_open, thread_id, ns, with_head)) and claims.catch_up(db, found[0]):
        found = db.read(_open, thread_id, ns, with_head)
    return found and (Snapshots(root, db, found[0], ns, found[2]), found[1])


def state_of(root: Program, db: Database, place: Mapping[str, Any], subgraphs: bool) -> StateSnapshot:
    """The snapshot that a config's `configurable` names. A thread that is not there is empty."""
    snapshot, named = None, place.get("checkpoint_id")
    if found := reader(root, db, place, with_head=not named):
        snapshots, head = found
        snapshot = snapshots.at(named, subgraphs) if named else snapshots.latest(head, subgraphs)
    return snapshot or StateSnapshot({}, (), {"configurable": dict(place)}, None, None, None, (), ())
