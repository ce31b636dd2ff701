"""`Run` and `Frame`: a call of a graph, and a piece of the user's code in it. A frame may call a graph in turn.

Neither changes once it is made. What changes is in their parts, each of which has a module of its own.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from typing import Any, Final, Literal, NamedTuple

from signoff.engine import hooks
from signoff.engine.drivers.effects import Steps
from signoff.engine.observe.events import Custom, Event
from signoff.engine.observe.outlet import Outlet
from signoff.engine.program import Node
from signoff.engine.run.position import Place, Position
from signoff.engine.run.settings import Settings
from signoff.engine.run.thread import OpenThread
from signoff.engine.tasks.parts import Attempt, Children, Environment, Pause
from signoff.errors import (
    GraphChanged,
    GraphDrained,
    GraphInterrupt,
    MayHaveActed,
    StorageError,
    ThreadBusy,
    ThreadCancelled,
)
from signoff.model import ids, keys
from signoff.model.config import FRAME_KEY
from signoff.model.control import Interrupt
from signoff.model.takeover import IMPORTED
from signoff.storage.tables.checkpoints import Checkpoint

CURRENT: ContextVar[Frame | None] = ContextVar("signoff_frame", default=None)


class Result(NamedTuple):
    """What a call of a graph comes to."""

    output: Any = None
    interrupts: Sequence[Interrupt] = ()
    cancelled: bool = False
    """Its thread was cancelled during its last step."""


class Watcher:
    """Wraps the generator of a run, and that of each node or call in it."""

    inherited = False
    """It watches the run's subgraphs too."""

    def run(self, settings: Settings, env: Environment, input: Any, steps: Steps[Result]) -> Steps[Result]:
        return steps

    def work(self, frame: Frame, name: str, input: Any, steps: Steps[Any]) -> Steps[Any]:
        return steps


class Audience(NamedTuple):
    """Who hears of a run."""

    outlet: Outlet
    watchers: Sequence[Watcher]
    env: Environment


class Run:
    __slots__ = (
        "blueprint",
        "caller",
        "env",
        "journal",
        "ledger",
        "outlet",
        "position",
        "settings",
        "thread",
        "watchers",
    )

    def __init__(
        self, settings: Settings, audience: Audience, thread: OpenThread, place: Place, caller: Frame | None = None
    ) -> None:
        self.settings: Final = settings
        self.blueprint: Final = settings.program.blueprint
        self.thread: Final = thread
        self.journal: Final = thread.journal
        self.ledger: Final = thread.ledger
        self.position: Final = Position(settings, thread, place)
        self.outlet: Final = audience.outlet
        self.watchers: Final = audience.watchers
        self.env: Final = audience.env
        self.caller: Final = caller
        """For a subgraph, the frame that calls it."""

    @property
    def top(self) -> Run:
        return self if self.caller is None else self.caller.run.top

    @property
    def anchor(self) -> Run:
        """The nearest run, from this one outwards, that stores checkpoints."""
        return self if self.position.place.saves or self.caller is None else self.caller.run.anchor

    def emit(self, event: Event, *, hold: bool = False) -> None:
        self.outlet.emit(self.position.place.ns, event, hold)


@dataclass(slots=True)
class Site:
    """A task's place in its step, which the calls inside it share."""

    head: Checkpoint
    node: Node
    number: int
    arg: Any


class Nesting(NamedTuple):
    """A call's place in the frame that makes it."""

    parent: Frame
    label: str
    """Its part of a namespace."""
    hidden: bool
    """It is part of how its node works, so callbacks and streams see only the node."""


class Frame:
    """A node's task, or a call made inside one: what `interrupt()`, `once()` and subgraphs look up."""

    __slots__ = ("__weakref__", "attempt", "children", "env", "nesting", "pause", "run", "scope", "site")

    def __init__(self, run: Run, site: Site, scope: str, nesting: Nesting | None = None) -> None:
        self.run: Final = run
        self.site: Final = site
        self.scope: Final = scope
        self.nesting: Final = nesting
        self.attempt: Final = Attempt()
        self.pause: Final = Pause()
        self.children: Final = Children()
        if nesting is None:
            self.env: Environment = Environment(run.env.base, run.env.callbacks)
        else:
            self.env = Environment(copy_context(), nesting.parent.env.callbacks)

    @property
    def node(self) -> Node:
        return self.site.node

    @property
    def parent(self) -> Frame | None:
        return self.nesting.parent if self.nesting else None

    @property
    def hidden(self) -> bool:
        return self.nesting is not None and self.nesting.hidden

    @property
    def is_imported(self) -> bool:
        return keys.inside(self.scope, IMPORTED) in self.run.ledger.records

    def outwards(self) -> Iterator[Frame]:
        """This frame, and the calls and tasks around it."""
        frame: Frame | None = self
        while frame is not None:
            yield frame
            frame = frame.parent or frame.run.caller

    def next_key(self, kind: str) -> str:
        """The key of its next question, call or subgraph of a kind."""
        return keys.inside(self.scope, self.attempt.next_segment(kind))

    def call(self, family: Literal["task", "once"], name: str, *, hidden: bool = False) -> Frame:
        """The frame of its next call of this name. Make it from the caller's own context."""
        if family == "task" and self.is_imported:
            nth = keys.nth(self.attempt.next_segment(family))
            self.attempt.visit(segment := keys.counted(self.attempt.prefix + keys.call(family, name), nth))
            scope = keys.inside(self.scope, segment)
        else:
            scope = self.next_key(keys.call(family, name))
        return Frame(self.run, self.site, scope, Nesting(self, f"{keys.escaped(name)}:{keys.nth(scope)}", hidden))

    def may_have_run(self) -> bool:
        """Whether an earlier attempt or run could have got this far."""
        return any(frame.attempt.number > 1 or frame.run.position.resumed for frame in self.outwards())

    def stop_at(self, interrupts: Sequence[Interrupt]) -> GraphInterrupt:
        """Mark it, and the frames of its graph that called it, as paused. Returns the signal to raise."""
        frame: Frame | None = self
        while frame is not None:
            frame.pause.add(interrupts)
            frame = frame.parent
        self.pause.halt()
        return GraphInterrupt(tuple(interrupts))

    def note_stop(self, error: BaseException) -> None:
        """An error of a call or subgraph is about to be raised into its code. If it stops the run, it stands."""
        lost = self.run.journal.stop is not None and isinstance(error, StorageError | ThreadBusy | ThreadCancelled)
        if lost or isinstance(error, GraphDrained | GraphChanged | MayHaveActed):
            self.pause.stop_with(error)

    def check_going(self) -> None:
        """Code that caught its pause, or a stop, and went on gets it again."""
        if self.pause.stop is not None:
            raise self.pause.stop
        if self.pause.halted:
            raise GraphInterrupt(self.pause.interrupts)

    def keep_replies(self) -> None:
        """Stage what models and tools have replied to code that is pausing."""
        if (replies := self.attempt.replies) is not None:
            self.run.ledger.record(keys.inside(self.scope, keys.REPLIES), replies.record())

    def progress(self, heartbeat: bool = False) -> None:
        for frame in self.outwards():
            if frame.env.on_progress is not None:
                frame.env.on_progress(heartbeat)

    def begin_effect(self) -> None:
        for frame in self.outwards():
            frame.attempt.begin_effect()

    def write(self, chunk: Any) -> None:
        """Send a chunk to the `custom` stream."""
        self.progress()
        self.run.emit(Custom(chunk))

    @property
    def task_id(self) -> str:
        return ids.task_id(self.run.thread.nonce, self.site.head.round, self.site.number)

    @property
    def ns(self) -> str:
        """The namespace of the first subgraph that it calls."""
        if self.nesting is not None:
            parent, label, hidden = self.nesting
            return parent.ns + (f".{label.replace(':', '.')}" if hidden else f"|{label}")
        return ids.task_ns(self.run.position.place.ns, self.node.name, self.task_id)

    @property
    def path(self) -> list[str]:
        """The names of the nodes that it is in, from the top-level graph's down."""
        return [*self.run.caller.path, self.node.name] if self.run.caller else [self.node.name]

    def __deepcopy__(self, memo: object) -> Frame:
        return self


def running(configurable: Mapping[str, Any] | None = None) -> Frame | None:
    """The frame of the calling code; failing that, the one that a config carries."""
    frame = CURRENT.get()
    if frame is None and (around := hooks.plugged.config_around()):
        frame = around.get("configurable", {}).get(FRAME_KEY)
    if configurable is not None and (frame is None or frame.env.ended):
        frame = configurable.get(FRAME_KEY)
    return None if frame is None or frame.env.ended else frame


def current(what: str) -> Frame:
    """The frame of the calling code. `what` names the function that needs one."""
    if (frame := running()) is None:
        raise RuntimeError(
            f"{what} was called outside a running graph. Call it from a node, a tool or an entrypoint; "
            "to use it on a thread of your own, start that thread in contextvars.copy_context()."
        )
    return frame
