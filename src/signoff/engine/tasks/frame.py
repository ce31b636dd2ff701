"""Where a piece of the user's code stands in its run: what `interrupt()`, `once()` and subgraphs look up."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass
from hashlib import sha256
from typing import TYPE_CHECKING, Any, Final

from signoff.constants import PULL, PUSH
from signoff.engine import records
from signoff.engine.records import RepliesRecord
from signoff.engine.tasks.replies import Replies
from signoff.errors import GraphInterrupt, NodeError
from signoff.model import ids, keys
from signoff.model.control import UNSET, Interrupt
from signoff.model.runtime import ExecutionInfo, Runtime
from signoff.model.values import Change
from signoff.storage.encoding import codec

if TYPE_CHECKING:
    from signoff.engine.drivers.pool import Lanes
    from signoff.engine.program import Node
    from signoff.engine.run.run import Run
    from signoff.model.questions import StoredQuestion
    from signoff.storage.tables.checkpoints import Checkpoint

CURRENT: ContextVar[Frame | None] = ContextVar("signoff_frame", default=None)
FRAME_KEY: Final = "__signoff_frame"
"""Carries the frame in a config, to threads that do not inherit the context."""
PREVIOUS_KEY: Final = "__previous__"
LANGCHAIN_CONFIG: Final = "langchain_core.runnables.config"
ROUTING: Final = ">"
"""Starts the segments of a task's conditional edges, which count apart from its node's."""
HANDLING: Final = "^"
"""The same for its error handler."""

_ESCAPES = str.maketrans({character: f"%{ord(character):02X}" for character in "%/|:#>\0"})
_METADATA_KEYS = ("thread_id", "checkpoint_id", "checkpoint_ns", "task_id", "run_id", "assistant_id", "graph_id")


@dataclass(slots=True, weakref_slot=True, eq=False, repr=False)
class Frame:
    """A node's task, or a call made inside one."""

    run: Run
    head: Checkpoint
    node: Node
    index: int
    arg: Any
    scope: str
    parent: Frame | None = None
    """For a call, the frame that made it."""
    label: str = ""
    """For a call, its part of a namespace."""
    hidden: bool = False
    """For a call: it is part of how its node works, so callbacks and streams see only the node."""
    prefix: str = ""
    handed_up: bool = False
    """Its result is a subgraph's `Command(graph=Command.PARENT)`."""
    cached: bool = False
    """Its result was on record or in the cache."""
    counters: dict[str, int] | None = None
    visited: set[str] | frozenset[str] = frozenset()
    interrupts: Sequence[Interrupt] = ()
    paused: bool = False
    """Something in it has paused, so its result does not count."""
    halted: bool = False
    """The pause was raised into its own code, which may ask and do nothing more even if it caught that."""
    acting: bool = False
    """It has begun a call with an outside effect, so a sibling's failure does not cancel it."""
    children: Sequence[Any] = ()
    """Futures of what it has started. It ends only when they have."""
    lanes: Lanes | None = None
    ended: bool = False
    attempt: int = 1
    first_attempt_at: float | None = None
    generation: int = 0
    failure: NodeError | None = None
    consumed: Sequence[StoredQuestion] = ()
    callbacks: Any = None
    hooks: Sequence[Callable[[], object]] = ()
    """Called in the context of the user's code, before it."""
    beat: Callable[[bool], None] | None = None
    """Tells an idle timeout of progress; the argument says whether it was a heartbeat."""
    replies: Replies | None = None
    last_answer: str = ""
    replaced: Sequence[tuple[StoredQuestion, bool]] = ()
    """Questions inside it that were set aside because they changed, and whether each did so by itself."""
    changed_input: Sequence[Change] = ()
    elder: Any = None
    """For a tool call, the future of the one before it, whose questions come first."""
    unstaged: Sequence[StoredQuestion] = ()
    _base: Context | None = None
    _context: Context | None = None
    _config: dict[str, Any] | None = None

    def next_key(self, kind: str) -> str:
        """The key of this frame's next question, call or subgraph of a kind."""
        kind = self.prefix + kind
        with self.run.lock:
            if self.counters is None or not isinstance(self.visited, set):
                self.counters, self.visited = self.counters or {}, {*self.visited}
            nth = self.counters[kind] = self.counters.get(kind, -1) + 1
            self.visited.add(segment := f"{kind}#{nth}")
        return f"{self.scope}/{segment}"

    def call(self, family: str, name: str) -> Frame:
        """The frame of the next call of this name, made from the caller's own context."""
        name = name.translate(_ESCAPES).encode(errors="backslashreplace").decode()
        child = Frame(self.run, self.head, self.node, self.index, self.arg, self.next_key(f"{family}.{name}"))
        child.parent, child._base = self, copy_context()
        child.label, child.callbacks = f"{name}:{child.scope.rpartition('#')[2]}", self.callbacks
        return child

    def end(self) -> None:
        """Its context and config point back at it; dropping them spares the garbage collector."""
        self.ended, self._context, self._config = True, None, None

    def restart(self) -> None:
        """Begin another attempt, in which questions and calls count from the start."""
        self.counters, self.visited, self.attempt = None, frozenset(), self.attempt + 1
        self.replies, self.last_answer = None, ""

    @property
    def stage(self) -> str:
        """How far its code has got among its questions and calls, and with which answer."""
        counts = (self.counters or {}).items()
        own = (n + 1 for kind, n in counts if kind.startswith(self.prefix) and not keys.is_cached_reply(kind))
        return f"{self.prefix}{sum(own)} {self.last_answer}"

    def model_replies(self) -> Replies:
        with self.run.lock:
            if self.replies is None:
                body = self.run.ledger.records.get(keys.inside(self.scope, keys.REPLIES))
                self.replies = Replies(RepliesRecord(*codec.unpack(body)) if body else None, self._input_digest)
        return self.replies

    def _input_digest(self) -> bytes:
        """Of the stored input of the nearest task whose graph stores any."""
        task = next(frame for frame in self.outwards() if frame.run.saves)
        sent = next(arg for index, _, arg in task.head.tasks if index == task.index)
        view, blobs = task.node.view, task.head.blobs
        read = [sent] if sent else [bytes(blobs.get(key, b"")) for key in view.keys or [view.single or ""]]
        return sha256(codec.pack(read)).digest()

    def keep_replies(self) -> None:
        if self.replies is not None:
            self.run.ledger.record(keys.inside(self.scope, keys.REPLIES), records.encode(self.replies.record()))

    def may_have_run(self) -> bool:
        """Whether an earlier attempt or run could have got this far."""
        outer = self.parent or self.run.caller
        return self.attempt > 1 or self.run.resumed or (outer is not None and outer.may_have_run())

    def pause(self, interrupts: Sequence[Interrupt]) -> GraphInterrupt:
        """Mark this frame and its callers as paused. Returns the signal to raise."""
        frame: Frame | None = self
        with self.run.lock:
            while frame is not None:
                if frame.interrupts:
                    known = {interrupt.id for interrupt in frame.interrupts}
                    frame.interrupts = [*frame.interrupts, *(i for i in interrupts if i.id not in known)]
                else:
                    frame.interrupts = interrupts
                frame.paused, frame = True, frame.parent
        self.halted = True
        return GraphInterrupt(tuple(interrupts))

    def put_last(self, interrupts: Sequence[Interrupt]) -> None:
        """Have these of its interrupts come last, in this order."""
        place = {interrupt.id: position for position, interrupt in enumerate(interrupts)}
        with self.run.lock:
            self.interrupts = sorted(self.interrupts, key=lambda interrupt: place.get(interrupt.id, -1))

    def adopt(self, future: Any) -> None:
        with self.run.lock:
            if not isinstance(self.children, list):
                self.children = []
            self.children.append(future)

    def outwards(self) -> Iterator[Frame]:
        """This frame, and the calls and tasks around it."""
        frame: Frame | None = self
        while frame is not None:
            yield frame
            frame = frame.parent or frame.run.caller

    def progress(self, heartbeat: bool = False) -> None:
        for frame in self.outwards():
            if frame.beat is not None:
                frame.beat(heartbeat)

    def begin_effect(self) -> None:
        for frame in self.outwards():
            frame.acting = True

    def context(self) -> Context:
        if (context := self._context) is None:
            context = self._context = (self._base or self.run.context).copy()
            context.run(CURRENT.set, self)
            if self.hooks or LANGCHAIN_CONFIG in sys.modules:
                context.run(self._enter)
        return context

    def _enter(self) -> None:
        if (langchain := sys.modules.get(LANGCHAIN_CONFIG)) and hasattr(langchain, "var_child_runnable_config"):
            langchain.var_child_runnable_config.set(self.config())
        for hook in self.hooks:
            hook()

    @property
    def task_id(self) -> str:
        return ids.task_id(self.run.nonce, self.head.round, self.index)

    @property
    def ns(self) -> str:
        """The namespace of the first subgraph that it calls."""
        if self.parent is not None:
            return self.parent.ns + (f".{self.label.replace(':', '.')}" if self.hidden else f"|{self.label}")
        own = f"{self.node.name}:{self.task_id}"
        return f"{self.run.ns}|{own}" if self.run.ns else own

    @property
    def shown_name(self) -> str:
        if self.parent is None:
            return self.node.name
        return self.parent.shown_name if self.hidden else self.label.partition(":")[0]

    @property
    def path(self) -> list[str]:
        return [*self.run.caller.path, self.node.name] if self.run.caller else [self.node.name]

    @property
    def triggers(self) -> tuple[str, ...]:
        return (f"branch:to:{self.node.name}",) if self.arg is UNSET and self.parent is None else (PUSH,)

    def metadata(self) -> dict[str, Any]:
        config = self.run.config
        given = self.run.given
        return {
            **{key: given[key] for key in _METADATA_KEYS if given.get(key)},
            **config.get("metadata", {}),
            **(self.node.metadata or {}),
            "langgraph_step": self.head.step + 1,
            "langgraph_node": self.shown_name,
            "langgraph_triggers": self.triggers,
            "langgraph_path": (PULL, self.node.name) if self.arg is UNSET else (PUSH, self.index, False),
            "langgraph_checkpoint_ns": self.ns,
            "signoff_ns": self.run.ns,
        }

    def config(self) -> dict[str, Any]:
        """The `RunnableConfig` that the user's code gets."""
        if self._config is None:
            run, metadata = self.run, self.metadata()
            place = {
                ns: ids.checkpoint_id(run.nonce, seq) for ns, seq in {**run.parents, run.ns: self.head.seq}.items()
            }
            self._config = {
                **{key: value for key, value in run.config.items() if key not in ("run_id", "run_name")},
                "metadata": metadata,
                "configurable": {
                    **run.given,
                    "checkpoint_map": place,
                    "checkpoint_id": None,
                    "checkpoint_ns": metadata["langgraph_checkpoint_ns"],
                    FRAME_KEY: self,
                },
                "callbacks": self.callbacks or run.callbacks,
            }
        return self._config

    def write(self, chunk: Any) -> None:
        """Send a chunk to the `custom` stream."""
        self.progress()
        self.run.emit("custom", chunk)

    def runtime(self) -> Runtime[Any]:
        run = self.run
        info = ExecutionInfo(
            checkpoint_id=ids.checkpoint_id(run.nonce, self.head.seq),
            checkpoint_ns=self.ns,
            task_id=self.task_id,
            thread_id=run.thread_id or None,
            run_id=str(run.config["run_id"]) if run.config.get("run_id") else None,
            node_attempt=self.attempt,
            node_first_attempt_time=self.first_attempt_at or run.now(),
        )
        return Runtime(
            context=run.user_context,
            store=run.store,
            stream_writer=self.write,
            heartbeat=lambda: self.progress(heartbeat=True),
            previous=run.values.get(PREVIOUS_KEY),
            execution_info=info,
            control=run.control,
        )

    def provide(self, what: str) -> Any:
        """The value of an injected parameter."""
        match what:
            case "config":
                return self.config()
            case "writer":
                return self.write
            case "error":
                return self.failure
            case "runtime":
                return self.runtime()
            case _:
                return getattr(self.runtime(), what)

    def __deepcopy__(self, memo: object) -> Frame:
        return self


def running(configurable: Mapping[str, Any] | None = None) -> Frame | None:
    """The frame of the calling code; failing that, the one that a config carries."""
    frame = CURRENT.get()
    if frame is None and (langchain := sys.modules.get(LANGCHAIN_CONFIG)):
        frame = (langchain.var_child_runnable_config.get() or {}).get("configurable", {}).get(FRAME_KEY)
    if configurable is not None and (frame is None or frame.ended):
        frame = configurable.get(FRAME_KEY)
    return None if frame is None or frame.ended else frame


def current(what: str) -> Frame:
    """The frame of the calling code. `what` names the function that needs one."""
    if (frame := running()) is None:
        raise RuntimeError(
            f"{what} was called outside a running graph. Call it from a node, a tool or an entrypoint; "
            "to use it on a thread of your own, start that thread in contextvars.copy_context()."
        )
    return frame
