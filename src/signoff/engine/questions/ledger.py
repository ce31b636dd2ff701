"""What the current top-level step has asked and recorded, at any depth, by key.

A key is a path: the task, then each call, subgraph and task inside it, down to a question or result.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from copy import deepcopy
from functools import partial
from typing import TYPE_CHECKING, Any

from signoff.errors import GraphChanged
from signoff.model import rules
from signoff.model.control import Interrupt
from signoff.model.questions import StoredQuestion
from signoff.storage.encoding import codec
from signoff.storage.encoding.classes import Classes
from signoff.storage.tables import questions

if TYPE_CHECKING:
    from signoff.storage.commit.journal import Journal


class Ledger:
    def __init__(
        self, journal: Journal | None, round: int, asked: Iterable[StoredQuestion], records: dict[str, bytes]
    ) -> None:
        self.journal = journal
        self.round = round
        self.records = records
        self.questions: dict[str, StoredQuestion] = {}
        self.failed: set[str] = set()
        """The scopes of the tasks and calls that have raised in this run, and so would take another answer."""
        self._under: dict[str, dict[str, StoredQuestion]] = {}
        for question in asked:
            self.add(question)

    def add(self, question: StoredQuestion) -> None:
        scope = key = question.key
        self.questions[key] = question
        while scope := scope.rpartition("/")[0]:
            self._under.setdefault(scope, {})[key] = question

    def under(self, scope: str) -> Sequence[StoredQuestion]:
        """The questions asked inside a task or call, oldest first; for the empty scope, all."""
        found = self._under.get(scope) if scope else self.questions
        return list(found.values()) if found else ()

    def breakpoints(self) -> list[StoredQuestion]:
        return [question for question in self.questions.values() if question.kind == "breakpoint"]

    def revisions(self, scope: str) -> int:
        """Grows when an answer inside a scope is replaced."""
        return sum(question.revision for question in self.under(scope) if question.kind == "interrupt")

    def record(self, key: str, body: bytes) -> None:
        if self.journal is not None:
            self.records[key] = body
            self.journal.record(self.round, key, body)

    def supersede(self, asked: Iterable[StoredQuestion], reason: str) -> None:
        """Close those of these questions that are still pending."""
        for question in asked:
            if question.status == "pending" and self.journal is not None:
                self.journal.change(question, partial(rules.close, status="superseded", reason=reason))

    def turn(self, round: int, ended: bool) -> None:
        """Move to another top-level step. One that has `ended` no longer needs its records."""
        if self.records:
            if ended and self.journal is not None:
                self.journal.drop_records(self.round)
            self.records = {}
        if self.questions:
            self.questions, self._under = {}, {}
        self.round = round


def shown_schema(question: StoredQuestion) -> dict[str, Any] | None:
    """A copy, since the caller may change it."""
    return deepcopy(question.schema) if question.schema is not None and question.kind == "interrupt" else None


def as_interrupt(question: StoredQuestion, classes: Classes) -> Interrupt:
    try:
        value = codec.loads(question.value, classes)
    except GraphChanged:
        value = codec.loads_plain(question.value)
    return Interrupt(questions.with_edit(question, value), question.id, shown_schema(question))


def open_interrupts(asked: Iterable[StoredQuestion], classes: Classes) -> list[Interrupt]:
    return [
        as_interrupt(question, classes)
        for question in asked
        if question.status == "pending" and question.kind != "breakpoint"
    ]
