"""The questions' table."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import fields
from operator import attrgetter
from typing import Any

from signoff.model import requests, rules
from signoff.model.answers import shown_answer
from signoff.model.people import OPEN_TO_ALL, Policy
from signoff.model.questions import Context, NewEvent, Question, Refusal, StoredQuestion, StoredVote, Vote
from signoff.model.text import moment
from signoff.model.values import Change
from signoff.storage.db.database import Row, Tx
from signoff.storage.encoding import codec
from signoff.storage.tables import question_index

ANYBODY, NAMED, OPERATORS = range(3)
"""Who may decide a question, as its `restricted` column says."""

_INSERT = (
    "INSERT INTO signoff_questions (id, thread_id, graph, round, restricted, asked_at, status, deadline, alarm_at,"
    " closed_at, body) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
)
_UPDATE = "UPDATE signoff_questions SET status = ?, deadline = ?, alarm_at = ?, closed_at = ?, body = ? WHERE id = ?"
# A body lists the policy, the ballots and then the other fields in order: add new ones just before `policy`.
_plain_fields = attrgetter(*(field.name for field in fields(StoredQuestion) if field.name not in ("policy", "votes")))


def as_body(question: StoredQuestion) -> bytes:
    policy = None if question.policy is OPEN_TO_ALL else [list(v) if type(v) is tuple else v for v in question.policy]
    return codec.pack([policy, question.votes and list(map(list, question.votes)), *_plain_fields(question)])


def from_body(body: bytes) -> StoredQuestion:
    policy, votes, *plain = codec.unpack(body)
    question = StoredQuestion(*plain)
    if policy is not None:
        question.policy = Policy._make(tuple(v) if type(v) is list else v for v in policy)
    question.votes = list(map(StoredVote._make, votes))
    return question


def _changing(question: StoredQuestion) -> Row:
    if question.policy is OPEN_TO_ALL:
        return question.status, None, None, question.closed_at, as_body(question)
    return (
        question.status,
        question.deadline,
        min(rules.alarms(question).values(), default=None),
        question.closed_at,
        as_body(question),
    )


def _fixed(question: StoredQuestion) -> Row:
    audience = NAMED if question.policy.approvers is not None else OPERATORS if question.for_operators else ANYBODY
    return audience, question.asked_at


def insert(tx: Tx, asked: Sequence[StoredQuestion]) -> None:
    tx.many(_INSERT, [(q.id, q.thread_id, q.graph, q.round, *_fixed(q), *_changing(q)) for q in asked])
    question_index.list_text(tx, asked)
    for question in asked:
        question_index.list_audience(tx, question, is_new=True)


def update(tx: Tx, asked: Sequence[StoredQuestion]) -> None:
    tx.many(_UPDATE, [(*_changing(question), question.id) for question in asked])
    for question in asked:
        question_index.list_audience(tx, question, is_new=False)
        if question.revision or question.editors:
            question_index.list_text(tx, [question])


def move(tx: Tx, question: StoredQuestion) -> None:
    """Store a question whose graph or nodes have been renamed."""
    tx.run(
        "UPDATE signoff_questions SET graph = ?, body = ? WHERE id = ?",
        (question.graph, as_body(question), question.id),
    )


def index_all(tx: Tx) -> None:
    """Fill in, for a migration, all that is worked out from the bodies."""
    after = 0
    while rows := tx.rows("SELECT n, body FROM signoff_questions WHERE n > ? ORDER BY n LIMIT 500", (after,)):
        asked, after = [from_body(body) for _, body in rows], rows[-1][0]
        tx.many(
            "UPDATE signoff_questions SET restricted = ?, asked_at = ? WHERE id = ?",
            [(*_fixed(q), q.id) for q in asked],
        )
        for question in asked:
            if question.status == "pending" and question.kind == "interrupt":
                request = requests.request_in(codec.loads_plain(question.value), question.schema)
                question.request = request and request.stored()
        update(tx, asked)
        question_index.list_text(tx, asked)


def delete_on(tx: Tx, thread_id: str) -> None:
    question_index.delete_on(tx, thread_id)
    tx.run("DELETE FROM signoff_questions WHERE thread_id = ?", (thread_id,))


def select(tx: Tx, where: str, *params: Any) -> list[StoredQuestion]:
    return [from_body(body) for (body,) in tx.rows(f"SELECT body FROM signoff_questions WHERE {where}", params)]


def find(tx: Tx, question_id: str) -> StoredQuestion | None:
    return next(iter(select(tx, "id = ?", question_id)), None)


def all_on(tx: Tx, thread_id: str) -> list[StoredQuestion]:
    return select(tx, "thread_id = ? ORDER BY round, n", thread_id)


def of_round(tx: Tx, thread_id: str, round: int) -> list[StoredQuestion]:
    return select(tx, "thread_id = ? AND round = ? ORDER BY n", thread_id, round)


def ids_on(tx: Tx, thread_id: str) -> list[str]:
    return [id for (id,) in tx.rows("SELECT id FROM signoff_questions WHERE thread_id = ?", (thread_id,))]


def since(tx: Tx, thread_id: str, round: int) -> list[StoredQuestion]:
    return select(tx, "thread_id = ? AND round >= ? ORDER BY round, n", thread_id, round)


def pending_on(tx: Tx, thread_id: str) -> list[StoredQuestion]:
    return select(tx, "thread_id = ? AND status = 'pending' ORDER BY round, n", thread_id)


def latest_on(tx: Tx, thread_id: str) -> StoredQuestion | None:
    return next(iter(select(tx, "thread_id = ? ORDER BY round DESC, n DESC LIMIT 1", thread_id)), None)


def latest_approved(tx: Tx, thread_id: str) -> StoredQuestion | None:
    closed = select(tx, "thread_id = ? AND status IN ('answered', 'expired') ORDER BY round DESC, n DESC", thread_id)
    return next((question for question in closed if question.approved), None)


def asked_event(question: StoredQuestion) -> NewEvent:
    detail: dict[str, Any] = {
        "graph": question.graph,
        "node": question.path[-1],
        "kind": question.kind,
        "value": question.value,
    }
    if question.policy is not OPEN_TO_ALL:
        detail["policy"] = {k: v for k, v in question.policy._asdict().items() if v != getattr(OPEN_TO_ALL, k)}
    if question.for_operators:
        detail["key"] = question.key  # It says so even after the thread is deleted.
    if question.changes:
        detail["changes"] = question.changes
    return NewEvent("asked", None, detail)


def with_edit(question: StoredQuestion, value: Any) -> Any:
    """The decoded value of a question, showing an approval's arguments as they now stand."""
    return {**value, "args": deepcopy(question.args)} if question.edited else value


def as_question(question: StoredQuestion, now: float) -> Question:
    """The public view. A question past its deadline shows as expired even before that has been stored."""
    if rules.overdue(question, now):
        rules.tick(question, now)
    value, answer = codec.loads_plain(question.value), question.answer and codec.loads_plain(question.answer)
    if question.answer is not None and question.request is None:
        answer = shown_answer(answer, question.schema)
    return Question(
        id=question.id,
        thread_id=question.thread_id,
        graph=question.graph,
        node=question.path[-1],
        kind=question.kind,
        value=with_edit(question, value),
        status=question.status,
        asked_at=moment(question.asked_at),
        deadline=None if question.deadline is None else moment(question.deadline),
        votes=tuple(Vote(b.actor, b.verdict, moment(b.at), b.comment) for b in question.votes),
        policy=question.policy,
        approvers=question.policy.approvers_after(now - question.asked_at),
        schema=question.schema,
        revision=question.revision,
        original_args=value["args"] if question.kind == "approval" else None,
        outcome=question.outcome,
        answer=answer,
        reason=question.reason,
        closed_at=None if question.closed_at is None else moment(question.closed_at),
        changes=tuple(map(Change._make, question.changes)),
        takes_yes_or_no=question.takes_yes_or_no,
        for_operators=question.for_operators,
        actions=tuple(requests.from_stored(question.request).actions) if question.request else (),
        context=Context(*question.context) if question.context else None,
        refused=Refusal(question.refused[0], tuple(map(tuple, question.refused[1]))) if question.refused else None,
    )
