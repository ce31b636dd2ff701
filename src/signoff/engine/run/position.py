"""Where a run stands: its head checkpoint and the state there."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from signoff.constants import DEFAULT_RECURSION_LIMIT
from signoff.engine.program import lacks_node
from signoff.engine.records import EncodedWrites
from signoff.engine.run.settings import Settings
from signoff.engine.run.thread import OpenThread
from signoff.engine.state import Layout, Values, Writes
from signoff.model.config import stored_entries
from signoff.model.control import UNSET
from signoff.model.encoding import codec
from signoff.model.takeover import UNFOLDED
from signoff.storage.encoding import deltas, pieces
from signoff.storage.tables.checkpoints import META, NO_META, NO_TRACE, Checkpoint, Planned, Results, Trace

NOWHERE = Checkpoint("", "", 0, 0, -2, "input", 0.0, [], NO_TRACE, {}, [])
"""The head of a thread that has no checkpoint."""


class Place(NamedTuple):
    """Where in its thread a run keeps its checkpoints."""

    saves: bool
    """False without a checkpointer. A subgraph that saves nothing can still ask questions."""
    ns: str = ""
    owner: str = ""
    """For a subgraph, the key of its call."""
    parents: dict[str, int] = {}  # noqa: RUF012
    """The checkpoints at which the graphs around it stand, by namespace."""
    input: dict[str, bytes] | None = None
    """A digest of each key of a subgraph's input, so that a later call can tell what has changed."""
    contents: dict[str, bytes] | None = None
    """The same without the ids of new messages."""


@dataclass(slots=True)
class NextTask:
    number: int
    node: str
    arg: Any = UNSET
    """Its input, if it was sent one."""


@dataclass(eq=False)
class Written:
    """What a task or an edit wrote."""

    writes: Writes | None
    number: int = -1
    """The task's index. Without one, the writes do not count as the result of a task."""
    encoded: EncodedWrites | None = None


class Position:
    def __init__(self, settings: Settings, thread: OpenThread, place: Place) -> None:
        self._settings, self._thread, self.place = settings, thread, place
        head = None if place.ns else thread.found.head
        self.skips: Sequence[Sequence[int]] = head.meta.get("skips", ()) if head else ()
        """The ranges of `seq` that forks have abandoned."""
        self.head = NOWHERE
        self.values: Values = {}
        self.args: dict[int, Any] = {}
        """The inputs that the head's tasks were sent, by index."""
        self.resumed = False
        """The head's tasks may have run before."""
        self.remaining_steps = 0
        """Before the recursion limit, not counting the head's."""
        self._meta: bytes | None = None

    def stand_at(self, head: Checkpoint | None) -> None:
        """Take the state of a stored checkpoint, or an empty one. Keys that the code no longer has stay encoded."""
        blueprint = self._settings.program.blueprint
        self.head, self.values, self.args, self._meta = head or NOWHERE, blueprint.layout.empty(), {}, None
        self.remaining_steps = 1 + self._settings.config.get("recursion_limit", DEFAULT_RECURSION_LIMIT)
        for key, blob in self.head.blobs.items():
            if key in blueprint.layout.reducers:
                self.values[key] = codec.loads(bytes(blob), blueprint.classes)
            elif (name := key.removeprefix(UNFOLDED)) in blueprint.layout.reducers and name not in self.head.blobs:
                for update in codec.loads(bytes(blob), blueprint.classes):
                    self.assume([(name, update)])

    def take_up_tasks(self, resumed: bool = True) -> None:
        """Get ready to run the stored head's tasks."""
        blueprint = self._settings.program.blueprint
        for number, node, input in self.head.tasks:
            if node not in blueprint.nodes:
                raise lacks_node(self._thread.id, node)
            if input is not None:
                self.args[number] = codec.loads(input, blueprint.classes)
        self.resumed = resumed

    def next_tasks(self) -> list[NextTask]:
        return [NextTask(number, node, self.args.get(number, UNSET)) for number, node, _ in self.head.tasks]

    def preview(self, writes: Writes) -> Values:
        """The state with writes that have not been applied."""
        return self._settings.program.blueprint.layout.apply(self.values, writes, preview=True)

    def assume(self, writes: Writes) -> None:
        """Count in the state the writes of tasks whose step has not ended."""
        self.values = self.preview(writes)

    def branch_off(self, point: Checkpoint) -> None:
        """Leave the present for a top-level checkpoint, so that subgraphs that keep state forget what came after it."""
        self.skips = [*point.meta.get("skips", ()), [point.seq, self._thread.journal.next_seq()]]
        self._thread.ledger.turn(0, ended=False)

    def meta(self) -> bytes:
        """The encoded metadata of the checkpoints that it makes."""
        if self._meta is None:
            place, config, configurable = self.place, self._settings.config, self._settings.configurable
            self._meta = NO_META
            if len(configurable) > 1 or place.parents or self.skips or "metadata" in config:
                user = stored_entries(configurable, 0) | stored_entries(config.get("metadata", {}))
                meta: dict[str, Any] = {"user": user, "parents": place.parents, "skips": list(map(list, self.skips))}
                meta |= {"input": place.input, "contents": place.contents}
                self._meta = codec.pack({key: value for key, value in meta.items() if value})
        return self._meta

    def move(
        self,
        values: Values,
        done: Sequence[Written],
        coming: Sequence[NextTask],
        trace: Trace,
        source: str,
        *,
        step: int = 1,
        same_round: bool = False,
    ) -> None:
        """Make a new head: the state after what was `done`, with the tasks that are `coming`.

        Everything is encoded first, so that a value that cannot be stored leaves the run where it was.
        """
        old, place, journal = self.head, self.place, self._thread.journal
        layout, args, tasks, size = self._settings.program.blueprint.layout, {}, [], 0
        for task in coming:
            input = None
            if task.arg is not UNSET:
                args[task.number] = task.arg
                if place.saves:
                    size += len(input := codec.dumps(layout.storable(task.arg), "the input to", task.node))
                    codec.check_row(size, "the inputs of the next step")
            tasks.append(Planned(task.number, task.node, input))
        results: Results = []
        blobs, seq = old.blobs, old.seq + 1
        if place.saves:
            blobs = {**blobs, META: self._meta or self.meta()}
            for key in layout.ephemeral:
                if key not in values:
                    blobs.pop(key, None)
            size += _encode(layout, values, done, blobs, results)
            codec.check_row(sum(map(len, blobs.values()), size), "the state, with what its step wrote and sent")
            seq = journal.next_seq()
        round, at = old.round if same_round else seq, journal.now()
        head = Checkpoint(place.ns, place.owner, seq, round, old.step + step, source, at, tasks, trace, blobs, results)
        if place.saves:
            journal.checkpoint(head, None if old is NOWHERE else old)
        if not same_round and not place.ns:
            self._thread.ledger.turn(round, source == "loop")
        self.head, self.values, self.args, self.resumed = head, values, args, same_round
        self.remaining_steps -= step


def _encode(layout: Layout, values: Values, done: Sequence[Written], blobs: dict[str, Any], results: Results) -> int:
    """Put the keys that were written into `blobs`, and what each task wrote into `results`. Returns their size."""
    fresh, size = set(), 0
    for written in done:
        stored: list[Any] = []
        for key, value in layout.tracked(written.writes or []):
            whole = values[key]
            if key not in fresh:
                fresh.add(key)
                if type(whole) is list and len(whole) > pieces.ITEMS:
                    blobs[key] = pieces.dumps_list(whole, blobs.get(key), key)
                else:
                    blobs[key] = codec.dumps(whole, "key", key)
            if value is whole:
                write = blobs[key]
            else:
                write = written.encoded[len(stored)][1] if written.encoded else codec.dumps(value, "key", key)
            if len(write) >= deltas.SMALL:
                write = deltas.as_ending(write, blobs[key])
            stored.append([key, write])
            size += len(write)
        if written.number >= 0:
            results.append([written.number, stored])
    return size
