"""What the current top-level step has asked and recorded, at any depth, by key."""

from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple, TypeVar

from signoff.engine import records
from signoff.engine.records import Record, TaskRecord
from signoff.errors import GraphChanged
from signoff.model import keys
from signoff.model.control import Interrupt
from signoff.model.encoding import codec
from signoff.model.encoding.classes import Classes
from signoff.model.encoding.fields import from_stored
from signoff.model.questions import StoredQuestion, rules
from signoff.model.secrets import masked_everywhere
from signoff.model.values import Change
from signoff.storage.commit.journal import Journal
from signoff.storage.tables.outcomes import Outcome

R = TypeVar("R", bound=Record)


class Outdated(NamedTuple):
    """A question that was set aside in this run because it no longer shows what would happen."""

    question: StoredQuestion
    scope: str
    """Where the question that takes its place will be asked."""
    by_itself: bool
    """It had been answered, and no edit explains the change."""
    input_changes: Sequence[Change]


class Ledger:
    """The step's questions and records as they now stand. What it changes, it stages in the journal."""

    follows_decision = False
    follows_yes = False
    """Somebody has let the run go ahead with something."""
    any_code_may_act = False
    """On a decision, since that was not about calls which a tool node makes and records."""
    refusal: BaseException | None = None
    """Why a node gave an answer back. It reaches the caller once the run has paused."""
    blamed: Sequence[tuple[str, str]] = ()
    """The node and scope of each top-level task that has failed, the one whose error is raised first."""

    def __init__(self, journal: Journal, round: int, asked: Iterable[StoredQuestion], kept: dict[str, bytes]) -> None:
        self._journal, self.round, self.records = journal, round, kept
        self.questions: dict[str, StoredQuestion] = {}
        self._under: dict[str, dict[str, StoredQuestion]] = {}
        self._failed: set[str] = set()
        self._outdated: list[Outdated] = []
        self.earlier: list[StoredQuestion] = []
        """The questions that the run's earlier steps had decided."""
        for question in asked:
            if question.place.round == round:
                self.add(question)
            elif question.is_decided:
                self.earlier.append(question)

    def add(self, question: StoredQuestion) -> None:
        self.questions[question.key] = question
        for scope in keys.scopes_around(question.key):
            self._under.setdefault(scope, {})[question.key] = question

    def decisions(self) -> list[StoredQuestion]:
        """The questions that have been answered, or have expired, since the run's input."""
        return [*self.earlier, *(each for each in [*self.questions.values()] if each.is_decided)]

    def masked(self, value: Any) -> Any:
        """For the audit trail: plain data that quotes no credential among the decided actions' arguments."""
        return masked_everywhere(value, [one.final_args for each in self.decisions() for one in each.subject.actions])

    def take_up_decisions(self, *, is_unfinished: bool) -> None:
        """Look at the decisions, with those that came with the call, and record that the run goes on."""
        decisions = self.decisions()
        self.follows_decision, now = bool(decisions), self._journal.now()
        if is_unfinished:
            self._journal.outcomes([Outcome.of(each, now, progress="went_on") for each in decisions])
        self.follows_yes = any(each.approved or each.subject.hides_who_acts(each) for each in decisions)
        self.any_code_may_act = not all(each.subject.is_bound for each in decisions)

    def ask(self, question: StoredQuestion) -> None:
        with self._journal.lock:
            self.add(question)
            self._journal.ask(question)

    def under(self, scope: str) -> Sequence[StoredQuestion]:
        """The questions asked inside a task or call, oldest first; for the empty scope, all."""
        found = self._under.get(scope) if scope else self.questions
        return list(found.values()) if found else ()

    def decided_in(self, scope: str) -> list[StoredQuestion]:
        """The questions that the code of a task or call has itself asked, and that are answered or expired."""
        return [each for each in self.under(scope) if each.is_decided and keys.parent(each.key) == scope]

    def revisions(self, scope: str) -> int:
        """Grows when an answer inside a scope is replaced."""
        return sum(question.revision for question in self.under(scope) if question.subject.is_replaceable)

    def supersede(self, asked: Iterable[StoredQuestion], reason: str) -> None:
        """Close those of these questions that are still pending."""
        for question in asked:
            if question.status == "pending":
                self._journal.change(question, partial(rules.close, status="superseded", reason=reason))

    def void(self, question: StoredQuestion, reason: str) -> None:
        """Close a question, with any answer that it has, because another takes its place."""
        self._journal.change(question, partial(rules.void, reason=reason))

    def outdate(self, question: StoredQuestion, scope: str, reason: str, input_changes: Sequence[Change] = ()) -> None:
        """Void a question that has changed. The next that is asked at its node, inside `scope`, says how."""
        by_itself = question.status != "pending" and not question.editors
        self._outdated.append(Outdated(question, scope, by_itself, input_changes))
        self.void(question, reason)

    def take_outdated(self, new: StoredQuestion) -> Outdated | None:
        """The question whose place a new one takes."""
        if not self._outdated:
            return None
        with self._journal.lock:
            alike = [
                o
                for o in self._outdated
                if keys.is_within(new.key, o.scope) and o.question.place.path == new.place.path
            ]
            found = max(alike, key=lambda old: _names(old.question) == _names(new), default=None)
            self._outdated = [old for old in self._outdated if old is not found]
        return found

    def give_back(self, question: StoredQuestion, error: BaseException) -> None:
        faults, self.refusal = _faults(error), error
        # Pydantic's own text repeats the input, which may be a password.
        text = "; ".join(": ".join(filter(None, fault)) for fault in faults) if _is_pydantics(error) else str(error)
        self._journal.change(question, lambda stored, _: rules.refuse(stored, text[:2000], faults))

    def note_outcome(self, scope: str, *, failed: bool) -> None:
        (self._failed.add if failed else self._failed.discard)(scope)

    def blame(self, tasks: Sequence[tuple[str, str]]) -> None:
        self.blamed = tasks

    def replaceable_answers(self) -> list[str]:
        """The ids of the answers that the failed tasks took last.

        Code that finished with its answer has a kept result, on which another answer would have no effect.
        """
        taken = ([each for each in self.under(scope) if each.status == "answered"] for _, scope in self.blamed)
        return [asked[-1].id for asked in taken if asked and keys.parent(asked[-1].key) in self._failed]

    def find(self, key: str, kind: type[R]) -> R | None:
        body = self.records.get(key)
        return None if body is None else from_stored(kind, codec.unpack(body))

    def has_result(self, task: str) -> bool:
        """Whether a task's node has finished."""
        return (record := self.find(task, TaskRecord)) is not None and record.writes is not None

    def records_in(self, scope: str = "") -> Iterator[Record]:
        inside = (item for item in [*self.records.items()] if not scope or keys.is_within(item[0], scope))
        return (records.decode(*item) for item in inside)

    def record(self, key: str, record: Record) -> None:
        self.records[key] = body = records.encode(record)
        self._journal.record(self.round, key, body)

    def forget(self, key: str) -> None:
        if self.records.pop(key, None) is not None:
            self._journal.record(self.round, key, b"")

    def turn(self, round: int, ended: bool) -> None:
        """Move to another top-level step. One that has `ended` no longer needs its records."""
        if self.records:
            if ended:
                self._journal.drop_records(self.round)
            self.records = {}
        if self.questions:
            self.earlier = self.decisions() if ended else self.earlier
            self.questions, self._under, self._outdated = {}, {}, []
        self.round = round


def _names(question: StoredQuestion) -> list[str]:
    return [action.name for action in question.subject.actions]


def _is_pydantics(error: BaseException | None) -> bool:
    return callable(getattr(error, "errors", None)) and type(error).__name__ == "ValidationError"


def _faults(error: BaseException) -> tuple[tuple[str, str], ...]:
    """What pydantic found, by field, if it was pydantic that refused."""
    cause: Any = error if _is_pydantics(error) else error.__context__
    if not _is_pydantics(cause):
        return (("", f"{error!s:.2000}"),)
    return tuple((".".join(map(str, f["loc"])), f["msg"].removeprefix("Value error, ")) for f in cause.errors()[:50])


def shown_schema(question: StoredQuestion) -> dict[str, Any] | None:
    """A copy, since the caller may change it."""
    return deepcopy(question.subject.schema)


def as_interrupt(question: StoredQuestion, classes: Classes) -> Interrupt:
    try:
        value = codec.loads(question.value, classes)
    except GraphChanged:
        value = codec.loads_plain(question.value)
    return Interrupt(question.subject.shown_value(value), question.id, shown_schema(question))


def open_interrupts(asked: Iterable[StoredQuestion], classes: Classes) -> list[Interrupt]:
    return [
        as_interrupt(question, classes)
        for question in asked
        if question.status == "pending" and question.subject.is_interrupt
    ]
