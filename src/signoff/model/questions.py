"""A question as it is stored, and as people and nodes see it."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple

from signoff.model import keys
from signoff.model.people import OPEN_TO_ALL, Policy
from signoff.model.requests import Action
from signoff.model.values import Change

Kind = Literal["interrupt", "approval", "breakpoint"]
Status = Literal["pending", "answered", "expired", "cancelled", "superseded"]
Verdict = Literal["approve", "reject", "answer"]
Outcome = Literal["approved", "rejected", "expired"]
Role = Literal["decider", "voter", "requester"]


class NewEvent(NamedTuple):
    """An audit event about to be written. Bytes in its detail are encoded values."""

    kind: str
    actor: str | None
    detail: dict[str, Any]


class Context(NamedTuple):
    """Why an agent wants to act."""

    user: str
    """The person's last message."""
    model: str
    """What the model said with its call."""


class Refusal(NamedTuple):
    """An answer that the node could not use."""

    value: Any
    """The answer, or the edited arguments, as JSON."""
    faults: tuple[tuple[str, str], ...]
    """What is wrong, each with the path of its field, as in `address.zip`; empty for the whole."""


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
    changes: list[list[Any]] = field(default_factory=list)
    """If it is asked in the place of another: each `Change` from what that one showed."""
    unsteady: bool = False
    """It is asked because the one before it changed by itself after it was answered."""
    editors: list[str | None] = field(default_factory=list)
    """Who has edited the thread's state since it was asked; None for a caller who gave no name."""
    covers_edits: bool = False
    """It was answered by whoever made those edits, so the answer holds for what they make of its value."""
    takes_response: bool = False
    """It is about a tool call, for which a person may answer the model."""
    response: str | None = None
    entered: Any = None
    """An edit as it was entered, if `args` are what the tool's validators made of it."""
    request: list[Any] | None = None
    """If its value is one of LangChain's requests, the stored `Request`."""
    context: list[str] | None = None
    """For an agent's question, a `Context`."""
    refused: list[Any] | None = None
    """If it was reopened because the node refused its answer, a `Refusal`."""
    calls: list[list[str]] | None = None
    """If it is about calls that a tool node makes: each action's ids of message and call."""
    policy: Policy = OPEN_TO_ALL
    votes: list[StoredVote] = field(default_factory=list)

    @property
    def deadline(self) -> float | None:
        return None if self.policy.timeout is None else self.asked_at + self.policy.timeout

    @property
    def is_decided(self) -> bool:
        return self.status in ("answered", "expired")

    @property
    def is_withdrawn(self) -> bool:
        return self.status in ("cancelled", "superseded")

    @property
    def takes_yes_or_no(self) -> bool:
        plain = self.kind == "interrupt" and self.request is None
        return plain and (self.schema is None or self.schema.get("type") == "boolean")

    @property
    def is_approval(self) -> bool:
        """Whether it is about actions, as an `approve()` and LangChain's requests are."""
        return self.kind == "approval" or self.request is not None

    @property
    def is_recovery(self) -> bool:
        """Whether signoff asks it, about a `once()` call whose fate is in doubt."""
        return keys.is_doubt(self.key)

    @property
    def hides_who_acts(self) -> bool:
        """Whether it was answered in a way that does not tell which code acts on it, as a plain question is."""
        names_calls = self.kind == "approval" or self.calls is not None or self.is_recovery
        return self.status == "answered" and not names_calls and self.outcome != "rejected"

    @property
    def for_operators(self) -> bool:
        """Whether only operators may see and decide it. A call's arguments, or the state, are not for just anybody."""
        return self.policy.approvers is None and (self.kind == "breakpoint" or self.is_recovery)

    @property
    def outcome(self) -> Outcome | None:
        """How an approval ended, if it was decided or ran out of time."""
        if self.status == "expired":
            return "expired"
        if self.status != "answered" or not self.is_approval:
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
    changes: tuple[Change, ...] = ()
    """If it is asked again because it changed: each part's `path`, and its value `before` and `after`."""
    takes_yes_or_no: bool = False
    """It is a plain question that `approve` and `reject` can answer."""
    for_operators: bool = False
    """The server shows it to operators only."""
    actions: tuple[Action, ...] = ()
    """For one of LangChain's requests, which `approve` and `reject` decide: each action's `name` and `args`."""
    context: Context | None = None
    refused: Refusal | None = None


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
    response: str | None = None
    """What a person who rejected a tool call said in the tool's place."""

    def __bool__(self) -> bool:
        return self.approved
