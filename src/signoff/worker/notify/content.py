"""What a notice says of an event."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from signoff.model.people import Policy
from signoff.model.questions import Event, StoredQuestion
from signoff.model.text import moment
from signoff.model.values import Change, as_json
from signoff.storage.db.database import Tx
from signoff.storage.encoding import codec
from signoff.storage.tables import notices, questions

MAX_FIELD_BYTES = 64 * 1024


@dataclass(frozen=True)
class NoticeContent:
    """An event with the question that it is about. For a run's end, `policy` is that of the last question."""

    event: Event
    question: StoredQuestion | None
    policy: Policy

    @classmethod
    def of(cls, tx: Tx, event: Event) -> "NoticeContent":
        question = notices.question_of(tx, event)
        last = question or questions.latest_on(tx, event.thread_id)
        return cls(event, question, last.policy if last else Policy())

    @property
    def graph(self) -> str | None:
        return self.question.graph if self.question else self.event.detail.get("graph")

    @property
    def approvers(self) -> Sequence[str] | None:
        """Who could decide when it happened; None means anybody."""
        if self.question is None:
            return ()
        return self.question.policy.approvers_after(self.event.at.timestamp() - self.question.asked_at)

    def encoded(self, *, brief: bool) -> bytes:
        """The stored form of its notices, which is a webhook's body without the link. See `Destination.is_brief`."""
        event, question = self.event, self.question
        data: dict[str, Any] = {
            "thread_id": event.thread_id,
            "graph": self.graph,
            "actor": event.actor,
            "detail": None if event.kind == "asked" else _bounded(event.detail),
            "question": question and self._question(question),
        }
        kind = f"{'question' if event.question_id else 'thread'}.{event.kind}"
        notice = {"type": kind, "timestamp": event.at.isoformat(), "data": data}
        return json.dumps(notice | {"brief": True} if brief else notice).encode()

    def _question(self, question: StoredQuestion) -> dict[str, Any]:
        value = questions.with_edit(question, codec.loads_plain(question.value))
        shown: dict[str, Any] = {
            "id": question.id,
            "node": question.path[-1],
            "kind": question.kind,
            "open": question.status == "pending",
            "action": value["action"] if question.kind == "approval" else None,
            "value": _bounded(value),
            "approvers": self.approvers,
            "requester": self.policy.requester,
            "deadline": None if question.deadline is None else moment(question.deadline).isoformat(),
        }
        if question.changes:
            shown["changes"] = _bounded([Change(*change)._asdict() for change in question.changes])
        if question.for_operators:
            shown["for_operators"] = True
        return shown


def _bounded(value: Any) -> Any:
    """`value` in JSON's types, or None if it is too large for a notice or has no form in JSON."""
    try:
        plain = as_json(value)
        return plain if len(json.dumps(plain, allow_nan=False)) <= MAX_FIELD_BYTES else None
    except (ValueError, TypeError, RuntimeError):
        return None
