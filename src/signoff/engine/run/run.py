"""One call of a graph: its options, its state, and its place among the calls around it."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Collection, Sequence
from contextvars import Context, copy_context
from dataclasses import dataclass, field, is_dataclass
from typing import TYPE_CHECKING, Any

from signoff.constants import DEFAULT_RECURSION_LIMIT
from signoff.engine.program import Blueprint, Program
from signoff.engine.questions.ledger import Ledger
from signoff.engine.run.config import resolve, stored_entries
from signoff.engine.state import Values, View
from signoff.errors import GraphChanged
from signoff.model import ids
from signoff.model.control import UNSET, Interrupt
from signoff.model.runtime import RunControl
from signoff.storage.commit.journal import Journal
from signoff.storage.encoding import codec, deltas, pieces
from signoff.storage.tables.checkpoints import META, NO_META, Checkpoint, Results

if TYPE_CHECKING:
    from signoff.cache.base import BaseCache
    from signoff.engine.drivers.pool import Mailbox
    from signoff.engine.observe.streams import Sink
    from signoff.engine.observe.watchers import Watcher
    from signoff.engine.run.opening import Found
    from signoff.engine.tasks.frame import Frame
    from signoff.engine.tasks.task import Task
    from signoff.model.questions import StoredQuestion
    from signoff.store.base import BaseStore

NO_TRACE: list[Any] = [[], [], {}, [], 0]
NOWHERE = Checkpoint("", "", 0, 0, -2, "input", 0.0, [], NO_TRACE, {}, [])
"""The head of a thread that has no checkpoint."""


@dataclass(slots=True)
class Options:
    """What the caller asked for besides the input and the config."""

    context: Any = None
    before: frozenset[str] | None = None
    after: frozenset[str] | None = None
    lazy: bool = False
    """`durability="exit"`."""
    control: RunControl | None = None
    output: View | None = None
    loop: Any = None
    """The event loop, under the async driver."""
    worker: bool = False
    """Nobody is there: only due work is done, and a breakpoint holds until a person lets it go."""
    actor: str | None = None
    """Who makes an edit, for the audit trail."""
    served: bool = False
    """A server reads the stream: it never gives way, and a run that stops short stays due."""
    admit: Callable[[Found], None] | None = None
    """Sees the thread as it was read, and raises to refuse the call. The claim holds only if it is still so."""


@dataclass(slots=True, eq=False, repr=False)
class Run:
    program: Program
    config: Any
    """As the caller gave it; from then on, merged with the graph's own and what it inherits."""
    options: Options
    alone: bool = False
    """It is no subgraph's run, even if a node makes the call."""
    ns: str = ""
    owner: str = ""
    thread_id: str = ""
    saves: bool = False
    """It stores checkpoints. A subgraph that does not can still ask questions through the journal."""
    stateful: bool = False
    journal: Journal | None = None
    head: Checkpoint = NOWHERE
    resumed: bool = False
    """The head's tasks may have run before."""
    stop_step: int = 0
    shown: bool = False
    """The caller has been shown values."""
    interrupts: Sequence[Interrupt] = ()
    mailbox: Mailbox | None = None
    sinks: Sequence[Sink] = ()
    modes: Collection[str] = ()
    eager: bool = False
    """Chunks come from inside tasks, so tasks run beside the stream and not within it."""
    watchers: Sequence[Watcher] = ()
    callbacks: Any = None
    aborting: bool = False
    refusal: BaseException | None = None
    """Why a node gave an answer back. It reaches the caller once the run has paused."""
    held: Sequence[tuple[Sink, Run, str, Any]] = ()
    """Chunks about pauses in subgraphs, which wait until the claim is released."""
    unread: Sequence[Any] = ()
    """Chunks taken from the mailbox that the reader has yet to get."""
    unreported: Sequence[Task] = ()
    addressed: dict[str, Any] | None = None
    """The question that a bare answer found open. If the call loses a race, it does not go on to the next one."""
    decided: Sequence[StoredQuestion] = ()
    """The questions that this call answered."""
    blamed: Sequence[Task] = ()
    skips: Sequence[Sequence[int]] = ()
    digests: dict[str, bytes] | None = None
    """For a subgraph: of each key of its input, so that a later call can tell what has changed."""
    contents: dict[str, bytes] | None = None
    nonce: str = ""
    blueprint: Blueprint = field(init=False)
    caller: Frame | None = field(init=False)
    given: dict[str, Any] = field(init=False)
    """The config's `configurable`."""
    context: Context = field(init=False)
    before: frozenset[str] = field(init=False)
    after: frozenset[str] = field(init=False)
    user_context: Any = field(init=False)
    store: BaseStore | None = field(init=False)
    cache: BaseCache | None = field(init=False)
    output: View = field(init=False)
    parents: dict[str, int] = field(init=False)
    lock: threading.Lock = field(init=False)
    control: RunControl = field(init=False)
    ledger: Ledger = field(init=False)
    values: Values = field(init=False)
    args: dict[int, Any] = field(init=False)
    """The inputs of the head's `Send` tasks, by index."""
    _top: Run | None = None
    _meta: bytes | None = None

    def __post_init__(self) -> None:
        program, options = self.program, self.options
        self.blueprint = program.blueprint
        self.config, caller = resolve(program, self.config)
        self.caller = None if self.alone else caller
        self.given = self.config["configurable"]
        self.callbacks = self.config.get("callbacks")
        self.context = copy_context()
        self.before = program.interrupt_before_nodes if options.before is None else options.before
        self.after = program.interrupt_after_nodes if options.after is None else options.after
        self.user_context = options.context
        if isinstance(options.context, dict):
            self.user_context = _as_context(self.blueprint.context_schema, options.context)
        self.store, self.cache = program.store, program.cache
        self.output = options.output or self.blueprint.output
        self.parents = {}
        if self.caller is None:
            self.lock = threading.Lock()
            self.control = options.control or RunControl()
        else:
            self._nest(self.caller, self.caller.run)

    def enclose(self, outer: Run) -> None:
        """Share another run's thread and claim."""
        self._top, self.lock, self.nonce, self.thread_id = outer.top, outer.lock, outer.nonce, outer.thread_id
        self.journal, self.ledger = outer.journal, outer.ledger

    def _nest(self, caller: Frame, outer: Run) -> None:
        self.enclose(outer)
        self.control = self.options.control or outer.control
        self.store = outer.store if outer.store is not None else self.store
        self.cache = outer.cache if outer.cache is not None else self.cache
        if self.user_context is None:
            self.user_context = outer.user_context
        self.saves = outer.saves and self.program.checkpointer is not False
        self.stateful = self.program.checkpointer is True
        self.owner = caller.next_key("graph")
        self.ns = self.ns_of(self.owner)
        self.parents = {**outer.parents, outer.ns: caller.head.seq}

    def ns_of(self, owner: str) -> str:
        """The namespace of one of its caller's calls of a subgraph."""
        assert self.caller is not None
        nth = owner.rpartition("#")[2]
        ns = self.caller.ns + ("" if nth == "0" else f"|{nth}")
        return ids.without_tasks(ns) if self.stateful else ns

    @property
    def top(self) -> Run:
        return self._top or self

    @property
    def anchor(self) -> Run:
        """The nearest run, from this one outwards, that stores checkpoints."""
        return self if self.saves or self.caller is None else self.caller.run.anchor

    def now(self) -> float:
        return time.time() if self.journal is None else self.journal.db.now()

    def detach(self) -> None:
        """Set up a top-level run that stores nothing."""
        self.nonce, self.ledger = os.urandom(5).hex(), Ledger(None, 0, (), {})

    def emit(self, mode: str, data: Any) -> None:
        if mode in self.modes:
            for sink in self.sinks:
                sink.put(self, mode, data)

    def stand_at(self, head: Checkpoint | None) -> None:
        """Take the state of a stored checkpoint, or an empty one. Keys that the code no longer has stay encoded."""
        layout, classes = self.blueprint.layout, self.blueprint.classes
        self.head, self.values, self.args, self._meta = head or NOWHERE, layout.empty(), {}, None
        self.stop_step = self.head.step + 2 + self.config.get("recursion_limit", DEFAULT_RECURSION_LIMIT)
        for key, blob in self.head.blobs.items():
            if key in layout.reducers:
                self.values[key] = codec.loads(bytes(blob), classes)

    def take_up_tasks(self) -> None:
        """Get ready to run the stored head's tasks."""
        for index, name, arg in self.head.tasks:
            if name not in self.blueprint.nodes:
                raise lacks_node(self.thread_id, name)
            if arg is not None:
                self.args[index] = codec.loads(arg, self.blueprint.classes)
        self.resumed = True

    def meta(self) -> bytes:
        if len(self.given) == 1 and not (self.parents or self.skips or "metadata" in self.config):
            self._meta = NO_META
        else:
            user = {**stored_entries(self.given, 0), **stored_entries(self.config.get("metadata", {}))}
            meta = {
                "user": user,
                "parents": self.parents,
                "skips": list(map(list, self.skips)),
                "input": self.digests,
                "contents": self.contents,
            }
            self._meta = codec.pack({key: value for key, value in meta.items() if value})
        return self._meta

    def move(
        self,
        values: Values,
        done: Sequence[Task],
        entries: Sequence[tuple[int, str, Any]],
        trace: list[Any],
        source: str,
        *,
        step: int = 1,
        same_round: bool = False,
    ) -> None:
        """Make a new head: the state after `done`, with `entries` (index, node, input) to run next.

        Everything is encoded first, so that a value that cannot be stored leaves the run where it was.
        """
        old, journal = self.head, self.journal if self.saves else None
        args, tasks = {}, []
        for index, name, arg in entries:
            if arg is UNSET:
                tasks.append([index, name, None])
            else:
                args[index] = arg
                tasks.append([index, name, journal and codec.dumps(arg, "the input to", name)])
        results: Results = []
        if journal is None:
            blobs, seq, at = old.blobs, old.seq + 1, 0.0
        else:
            blobs = old.blobs.copy()
            results = _encode(blobs, values, done)
            blobs[META] = self._meta or self.meta()
            seq, at = journal.next_seq(), journal.db.now()
        round = old.round if same_round else seq
        head = Checkpoint(self.ns, self.owner, seq, round, old.step + step, source, at, tasks, trace, blobs, results)
        if journal is not None:
            journal.checkpoint(head, None if old is NOWHERE else old)
        if not same_round and not self.ns:
            self.ledger.turn(round, source == "loop")
        self.head, self.values, self.args, self.resumed = head, values, args, same_round


def _encode(blobs: dict[str, Any], values: Values, done: Sequence[Task]) -> Results:
    """Put the keys that were written into `blobs`, and return what each task wrote."""
    fresh = set()
    results: Results = []
    for task in done:
        stored: list[Any] = []
        for key, value in task.writes or ():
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
                write = task.encoded[len(stored)][1] if task.encoded else codec.dumps(value, "key", key)
            stored.append([key, write if len(write) < deltas.SMALL else deltas.as_ending(write, blobs[key])])
        if task.index >= 0:
            results.append([task.index, stored])
    return results


def _as_context(schema: Any, given: dict[str, Any]) -> Any:
    return schema(**given) if is_dataclass(schema) or hasattr(schema, "model_validate") else given


class NodeMissing(GraphChanged):
    """The code lacks a node that the thread is about to run. Other code may have it, so the thread has not failed."""


class StillFailed(Exception):
    """A task failed in an earlier run, and a worker that came for one of its siblings may not try it again."""


def lacks_node(thread_id: str, name: str) -> NodeMissing:
    return NodeMissing(
        f"Thread {thread_id!r} waits at node {name!r}, which this graph does not have. The thread is as it was. "
        "Resume it with the code that paused it, bring the node back, or cancel the thread."
    )
