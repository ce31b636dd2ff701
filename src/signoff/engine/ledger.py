"""What the current top-level step has asked and recorded, at any depth, by key.

A key is a path: the task, then each call, subgraph and task inside it, down to a question or result.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from copy import deepcopy
from functools import partial
from typing import TYPE_CHECKING, Any

from signoff.checkpoint import codec, questions
from signoff.checkpoint.classes import Classes
from signoff.errors import GraphChanged
from signoff.model import rules
from signoff.model.control import Interrupt
from signoff.model.questions import Ask

if TYPE_CHECKING:
    from signoff.checkpoint.journal import Journal


class Ledger:
    def __init__(self, journal: Journal | None, round: int, asks: Iterable[Ask], records: dict[str, bytes]) -> None:
        self.journal = journal
        self.round = round
        self.records = records
        self.asks: dict[str, Ask] = {}
        self.failed: set[str] = set()
        """The scopes of the tasks and calls that have raised in this run, and so would take another answer."""
        self._under: dict[str, dict[str, Ask]] = {}
        for ask in asks:
            self.add(ask)

    def add(self, ask: Ask) -> None:
        scope = key = ask.key
        self.asks[key] = ask
        while scope := scope.rpartition("/")[0]:
            self._under.setdefault(scope, {})[key] = ask

    def under(self, scope: str) -> Sequence[Ask]:
        """The questions asked inside a task or call, oldest first; for the empty scope, all."""
        found = self._under.get(scope) if scope else self.asks
        return list(found.values()) if found else ()

    def revisions(self, scope: str) -> int:
        """Grows when an answer inside a scope is replaced."""
        return sum(ask.revision for ask in self.under(scope) if ask.kind == "interrupt")

    def record(self, key: str, body: bytes) -> None:
        if self.journal is not None:
            self.records[key] = body
            self.journal.record(self.round, key, body)

    def supersede(self, asks: Iterable[Ask], reason: str) -> None:
        """Close those of these questions that are still pending."""
        for ask in asks:
            if ask.status == "pending" and self.journal is not None:
                self.journal.change(ask, partial(rules.close, status="superseded", reason=reason))

    def turn(self, round: int, ended: bool) -> None:
        """Move to another top-level step. One that has `ended` no longer needs its records."""
        if self.records:
            if ended and self.journal is not None:
                self.journal.drop_records(self.round)
            self.records = {}
        if self.asks:
            self.asks, self._under = {}, {}
        self.round = round


def shown_schema(ask: Ask) -> dict[str, Any] | None:
    """A copy, since the caller may change it."""
    return deepcopy(ask.schema) if ask.schema is not None and ask.kind == "interrupt" else None


def as_interrupt(ask: Ask, classes: Classes) -> Interrupt:
    try:
        value = codec.loads(ask.value, classes)
    except GraphChanged:
        value = codec.loads_plain(ask.value)
    return Interrupt(questions.with_edit(ask, value), ask.id, shown_schema(ask))


def open_interrupts(asks: Iterable[Ask], classes: Classes) -> list[Interrupt]:
    return [as_interrupt(ask, classes) for ask in asks if ask.status == "pending" and ask.kind != "breakpoint"]
