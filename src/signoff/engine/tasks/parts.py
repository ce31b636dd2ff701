"""The parts of a frame that change while its code runs. Each is changed only through its own methods."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextvars import Context, ContextVar
from itertools import count
from typing import Any, Protocol

from signoff.engine import hooks
from signoff.engine.drivers.pool import Lanes
from signoff.engine.records import RepliesRecord
from signoff.engine.state import Writes
from signoff.errors import NodeError
from signoff.model import keys
from signoff.model.control import Interrupt
from signoff.model.questions import StoredQuestion

PASSED: ContextVar[list[tuple[Any, str]] | None] = ContextVar("signoff_passed", default=None)
"""While it holds a list, each attempt adds itself and the kind of each question or call that it reaches."""


class Replies(Protocol):
    """What a library has answered to some code, which a pause keeps."""

    has_fresh: bool
    """Some of it is new, and nobody may have seen it."""
    has_asked_model: bool
    """Some of what is new is a model's."""

    def record(self) -> RepliesRecord: ...


class Attempt:
    """How far one attempt at some code has got among its questions and calls."""

    number = 1
    first_at: float | None = None
    prefix = ""
    """Sets apart the keys of a task's conditional edges, or of its error handler, from its node's."""
    failure: NodeError | None = None
    """What its error handler is handling."""
    generation = 0
    """For a `once()` call, how often a person has had it run afresh."""
    acting = False
    """It has begun a call with an outside effect, so it is not cancelled from outside."""
    replies: Replies | None = None
    begun: int | None = None
    """If it has recorded that it begins to act on a decision, the generation of that record."""
    began_at: float | None = None
    _approvals: Sequence[StoredQuestion] = ()
    _has_acted = False
    calls_in_doubt = False
    """Its node was cut short, so each of its tool calls may have acted."""
    has_made_call = False
    """It is a tool call whose tool has ended, so a wrapper that asks now is trying it again."""
    _last_answer = ""

    def __init__(self) -> None:
        self._counters: dict[str, Iterator[int]] = {}
        self._reached: list[str] = []
        self.visited: set[str] = set()
        """The segments of the questions, calls and subgraphs that it has reached."""
        self.sent: Writes = []
        """What it, and the calls in it that have ended, have written to the state on their way."""

    def send(self, writes: Writes) -> None:
        self.sent += writes

    def next_segment(self, kind: str) -> str:
        if (passed := PASSED.get()) is not None:
            passed.append((self, kind))
        self._reached.append(kind)
        kind = self.prefix + kind
        self.visit(segment := keys.counted(kind, next(self._counters.setdefault(kind, count()))))
        return segment

    def visit(self, segment: str) -> None:
        self.visited.add(segment)

    def meet(self, question: StoredQuestion) -> None:
        self._last_answer = f"{question.id}.{question.revision}"

    @property
    def stage(self) -> str:
        """Differs once the code has passed another question or call, or has passed one with another answer."""
        passed = [each for each in [*self.visited] if each.startswith(self.prefix)]
        return f"{self.prefix}{len(passed)} {self._last_answer}"

    def keep_replies_in(self, make: Callable[[], Replies]) -> Any:
        # setdefault, because threads that call models side by side must get the same one.
        return self.replies or vars(self).setdefault("replies", make())

    def mark(self) -> list[str]:
        """How far it has got, for `again`."""
        return [*self._reached]

    def begin(self, now: float) -> None:
        self.first_at = now

    def again(self, mark: Sequence[str] = ()) -> None:
        """Begin the next attempt, in which questions and calls count from the start, or from a mark."""
        self._counters, self._reached, self.visited, self.number = {}, [], set(), self.number + 1
        self.sent, self._last_answer, self._approvals = [], "", ()
        vars(self).pop("replies", None)
        for kind in mark:
            self.next_segment(kind)

    def begin_routing(self) -> None:
        self.prefix, self._last_answer = keys.ROUTING, ""

    def begin_handling(self, failure: NodeError) -> None:
        self.prefix, self._last_answer, self.number, self.failure = keys.HANDLING, "", 1, failure
        self.sent = []

    def begin_generation(self, generation: int) -> None:
        self.generation = generation

    def note_begun(self, generation: int) -> None:
        self.begun = generation

    def note_call_made(self) -> None:
        self.has_made_call = True

    def note_start(self, now: float) -> None:
        self.began_at = now

    def pass_approval(self, question: StoredQuestion) -> None:
        self._approvals, self._has_acted = [*(() if self._has_acted else self._approvals), question], False

    def take_approvals(self) -> Sequence[StoredQuestion]:
        """Those that it passed last with no call between them."""
        self._has_acted = True
        return self._approvals

    def doubt_calls(self) -> None:
        self.calls_in_doubt = True

    def begin_effect(self) -> None:
        self.acting = True


class Pause:
    """Whether some code, or something that it called, has paused, and at which questions."""

    paused = False
    """Its result does not count."""
    halted = False
    """The pause was raised into its own code, which may ask and do nothing more even if it caught that."""
    stop: BaseException | None = None
    """What stopped the run and was raised into its code. Like a pause, it stands even if the code caught it."""
    elder: Future[None] | None = None
    """For a tool call, the end of the call before it, whose questions are listed first."""
    held: Sequence[StoredQuestion] = ()
    """Its questions that wait for that."""

    def __init__(self) -> None:
        self._interrupts: dict[str, Interrupt] = {}

    @property
    def interrupts(self) -> tuple[Interrupt, ...]:
        return tuple(self._interrupts.values())

    def add(self, interrupts: Sequence[Interrupt]) -> None:
        """One that it has already moves to the end."""
        self.paused = True
        for interrupt in interrupts:
            self._interrupts[interrupt.id] = self._interrupts.pop(interrupt.id, interrupt)

    def halt(self) -> None:
        self.halted = True

    def stop_with(self, error: BaseException) -> None:
        self.stop = self.stop or error

    def overrule(self) -> None:
        """A failure beside the pause goes to the error handler, whose result counts."""
        self.paused = False

    def follow(self, elder: Future[None]) -> None:
        self.elder = elder

    def hold(self, question: StoredQuestion) -> None:
        self.held = [*self.held, question]

    def release(self) -> Sequence[StoredQuestion]:
        held, self.held = self.held, ()
        return held


class Started(Protocol):
    """A call or subgraph that runs beside the code that started it."""

    ended: Future[None]

    def stop(self) -> None: ...

    def stop_if_abandoned(self) -> None: ...

    def unseen_failure(self) -> BaseException | None: ...


class Children:
    """What some code has started. It ends only when they have."""

    def __init__(self) -> None:
        self.started: list[Started] = []

    def add(self, child: Started) -> None:
        self.started.append(child)

    def take(self) -> list[Started]:
        started, self.started = self.started, []
        return started

    def lanes(self, make: Callable[[], Lanes]) -> Lanes:
        """The threads on which they run."""
        found: Lanes = vars(self).setdefault("_lanes", make())
        return found


class Environment:
    """What the user's code finds around it: context variables, callbacks and a config."""

    hooks: Sequence[Callable[[], object]] = ()
    """Called in the code's context, before it."""
    on_progress: Callable[[bool], None] | None = None
    """Tells an idle timeout of progress. The argument says whether it was a heartbeat."""
    context: Context | None = None
    config: dict[str, Any] | None = None
    ended = False

    def __init__(self, base: Context, callbacks: Any) -> None:
        self.base, self.callbacks = base, callbacks

    def add_hook(self, hook: Callable[[], object]) -> None:
        self.hooks = [*self.hooks, hook]

    def add_handler(self, handler: Any) -> None:
        self.callbacks = hooks.plugged.merged_callbacks(self.callbacks, [handler])

    def enter_chain(self, child_callbacks: Any) -> None:
        self.callbacks = child_callbacks

    def watch_progress(self, on_progress: Callable[[bool], None]) -> None:
        self.on_progress = on_progress

    def new_context(self) -> Context:
        self.context, self.ended = self.base.copy(), False
        return self.context

    def keep_config(self, config: dict[str, Any]) -> dict[str, Any]:
        self.config = config
        return config

    def end(self) -> None:
        """The context and config point back at the frame, so dropping them spares the garbage collector."""
        self.ended, self.context, self.config = True, None, None
