"""A question as it is stored, and as people and nodes see it."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple

from signoff.model.people import OPEN_TO_ALL, Policy

Kind = Literal["interrupt", "approval", "breakpoint"]
Status = Literal["pending", "answered", "expired", "cancelled", "superseded"]
Verdict = Literal["approve", "reject", "answer"]
Outcome = Literal["approved", "rejected", "expired"]

NewEvent = tuple[str, str | None, dict[str, Any]]
"""An audit event about to be written: kind, actor, detail. Bytes in the detail are encoded values."""


class StoredVote(NamedTuple):
    actor: str | None
    verdict: Verdict
    at: float
    comment: str | None


@dataclass(slots=True)
class StoredQuestion:
    """The stored form of a question. Times are seconds since the epoch; `value` and `answer` are encoded."""

    id: str
    thread_id: str
    graph: str
    round: int
    """The top-level step that it belongs to."""
    key: str
    """Its place within that step: the path of tasks and calls that leads to it."""
    status: Status
    asked_at: float
    kind: Kind
    path: list[str]
    """Node names from the top-level graph down to the node that asks."""
    ns: str
    checkpoint: int
    value: bytes
    schema: dict[str, Any] | None = None
    typed: bool = False
    """The node has a class to check the answer with, so the JSON Schema is only an outline of it."""
    subject: bytes | None = None
    """A fingerprint of what an approval covers."""
    action: str = ""
    args: Any = None
    """An approval's arguments as JSON, with the latest edit."""
    edited: bool = False
    revision: int = 0
    answer: bytes | None = None
    reason: str | None = None
    """Why it was closed without an answer, or why its last answer was refused."""
    closed_at: float | None = None
    reminded_at: float | None = None
    escalated: bool = False
    policy: Policy = OPEN_TO_ALL
    votes: list[StoredVote] = field(default_factory=list)

    @property
    def deadline(self) -> float | None:
        return None if self.policy.timeout is None else self.asked_at + self.policy.timeout

    @property
    def outcome(self) -> Outcome | None:
        """How an approval ended, if it was decided or ran out of time."""
        if self.status == "expired":
            return "expired"
        if self.status != "answered" or self.kind != "approval":
            return None
        return "approved" if self.votes[-1].verdict == "approve" else "rejected"

    @property
    def approved(self) -> bool:
        return self.outcome == "approved" or (self.outcome == "expired" and self.policy.on_timeout == "approve")

    @property
    def deciders(self) -> list[str]:
        """The people whose votes closed it."""
        return [b.actor for b in self.votes if b.actor is not None and b.verdict == self.votes[-1].verdict]


@dataclass(frozen=True)
class Vote:
    """One person's say on a question."""

    actor: str | None
    verdict: Verdict
    at: datetime
    comment: str | None = None


@dataclass(frozen=True)
class Question:
    """A question as the inbox shows it. Instances of the application's classes appear as dicts.

    An approval's `value` is `{"action", "args", "message"}`, with the latest edit; `revision` changes with each edit.
    `schema` is the JSON Schema of an interrupt's answer, or of an approval's arguments.
    """

    id: str
    thread_id: str
    graph: str
    node: str
    kind: Kind
    value: Any
    status: Status
    asked_at: datetime
    deadline: datetime | None
    votes: tuple[Vote, ...]
    policy: Policy
    approvers: tuple[str, ...] | None
    """Who may decide now, escalation included; None means anybody."""
    schema: dict[str, Any] | None
    revision: int
    original_args: Any
    outcome: Outcome | None
    answer: Any
    reason: str | None
    closed_at: datetime | None


@dataclass(frozen=True)
class Event:
    """One line of the audit trail."""

    kind: str
    actor: str | None
    at: datetime
    question_id: str | None
    detail: dict[str, Any]
    thread_id: str


@dataclass(frozen=True)
class Decision:
    """What `approve()` returns. It is falsy unless approved."""

    approved: bool
    outcome: Outcome
    args: Any
    actors: tuple[str, ...] = ()
    comment: str | None = None

    def __bool__(self) -> bool:
        return self.approved
