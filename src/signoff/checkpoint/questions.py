"""The questions' table."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import fields
from operator import attrgetter
from typing import Any

from signoff.checkpoint import codec
from signoff.checkpoint.database import Row, Tx, frequent
from signoff.model import rules
from signoff.model.people import OPEN_TO_ALL, Policy
from signoff.model.questions import Ask, Ballot, Note, Question, Vote
from signoff.model.text import moment

_INSERT = frequent(
    "INSERT INTO signoff_questions (id, thread_id, graph, round, restricted, status, deadline, alarm_at, closed_at,"
    " body) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
)
_UPDATE = frequent(
    "UPDATE signoff_questions SET status = ?, deadline = ?, alarm_at = ?, closed_at = ?, body = ? WHERE id = ?"
)
# A body lists the policy, the ballots and then the other fields in order: add new ones just before `policy`.
_plain_fields = attrgetter(*(field.name for field in fields(Ask) if field.name not in ("policy", "ballots")))
_all_fields = attrgetter(*(field.name for field in fields(Ask)))


def copies(asks: Sequence[Ask]) -> list[Ask]:
    """Rules replace a question's fields and never change one in place, so shallow copies do."""
    return [Ask(*_all_fields(ask)) for ask in asks]


def _body(ask: Ask) -> bytes:
    policy = None if ask.policy is OPEN_TO_ALL else [list(v) if type(v) is tuple else v for v in ask.policy]
    return codec.pack([policy, ask.ballots and list(map(list, ask.ballots)), *_plain_fields(ask)])


def as_ask(body: bytes) -> Ask:
    policy, ballots, *plain = codec.unpack(body)
    ask = Ask(*plain)
    if policy is not None:
        ask.policy = Policy._make(tuple(v) if type(v) is list else v for v in policy)
    ask.ballots = list(map(Ballot._make, ballots))
    return ask


def _changing(ask: Ask) -> Row:
    if ask.policy is OPEN_TO_ALL:
        return ask.status, None, None, ask.closed_at, _body(ask)
    return ask.status, ask.deadline, min(rules.alarms(ask).values(), default=None), ask.closed_at, _body(ask)


def insert(tx: Tx, asks: Sequence[Ask]) -> None:
    tx.many(
        _INSERT,
        [(a.id, a.thread_id, a.graph, a.round, int(a.policy.approvers is not None), *_changing(a)) for a in asks],
    )
    _index_audience(tx, asks)


def update(tx: Tx, asks: Sequence[Ask]) -> None:
    tx.many(_UPDATE, [(*_changing(ask), ask.id) for ask in asks])
    _index_audience(tx, asks)


def _index_audience(tx: Tx, asks: Sequence[Ask]) -> None:
    number = "(SELECT n FROM signoff_questions WHERE id = ?)"
    for ask in asks:
        if (approvers := ask.policy.approvers) is None:
            continue
        since = dict.fromkeys(ask.policy.escalate_to, ask.asked_at + (ask.policy.escalate_after or 0))
        since |= dict.fromkeys(approvers, 0.0)
        if ask.status == "pending":
            sql = f"INSERT INTO signoff_audience VALUES (?, {number}, ?) ON CONFLICT DO NOTHING"
            tx.many(sql, [(principal, ask.id, at) for principal, at in since.items()])
        else:
            sql = f"DELETE FROM signoff_audience WHERE principal = ? AND n = {number}"
            tx.many(sql, [(principal, ask.id) for principal in since])


def select(tx: Tx, where: str, *params: Any) -> list[Ask]:
    return [as_ask(body) for (body,) in tx.rows(f"SELECT body FROM signoff_questions WHERE {where}", params)]


def find(tx: Tx, question_id: str) -> Ask | None:
    return next(iter(select(tx, "id = ?", question_id)), None)


def of_round(tx: Tx, thread_id: str, round: int) -> list[Ask]:
    return select(tx, "thread_id = ? AND round = ? ORDER BY n", thread_id, round)


def pending_on(tx: Tx, thread_id: str) -> list[Ask]:
    return select(tx, "thread_id = ? AND status = 'pending' ORDER BY round, n", thread_id)


def latest_on(tx: Tx, thread_id: str) -> Ask | None:
    return next(iter(select(tx, "thread_id = ? ORDER BY round DESC, n DESC LIMIT 1", thread_id)), None)


def latest_approved(tx: Tx, thread_id: str) -> Ask | None:
    closed = select(tx, "thread_id = ? AND status IN ('answered', 'expired') ORDER BY round DESC, n DESC", thread_id)
    return next((ask for ask in closed if ask.approved), None)


def asked_note(ask: Ask) -> Note:
    detail: dict[str, Any] = {"graph": ask.graph, "node": ask.path[-1], "kind": ask.kind, "value": ask.value}
    if ask.policy is not OPEN_TO_ALL:
        detail["policy"] = {k: v for k, v in ask.policy._asdict().items() if v != getattr(OPEN_TO_ALL, k)}
    return "asked", None, detail


def with_edit(ask: Ask, value: Any) -> Any:
    """The decoded value of a question, showing an approval's arguments as they now stand."""
    return {**value, "args": deepcopy(ask.args)} if ask.edited else value


def as_question(ask: Ask, now: float) -> Question:
    """The public view. A question past its deadline shows as expired even before that has been stored."""
    if rules.overdue(ask, now):
        rules.tick(ask, now)
    value = codec.loads_plain(ask.value)
    return Question(
        id=ask.id,
        thread_id=ask.thread_id,
        graph=ask.graph,
        node=ask.path[-1],
        kind=ask.kind,
        value=with_edit(ask, value),
        status=ask.status,
        asked_at=moment(ask.asked_at),
        deadline=None if ask.deadline is None else moment(ask.deadline),
        votes=tuple(Vote(b.actor, b.verdict, moment(b.at), b.comment) for b in ask.ballots),
        policy=ask.policy,
        approvers=ask.policy.approvers_after(now - ask.asked_at),
        schema=ask.schema,
        revision=ask.revision,
        original_args=value["args"] if ask.kind == "approval" else None,
        outcome=ask.outcome,
        answer=None if ask.answer is None else codec.loads_plain(ask.answer),
        reason=ask.reason,
        closed_at=None if ask.closed_at is None else moment(ask.closed_at),
    )
