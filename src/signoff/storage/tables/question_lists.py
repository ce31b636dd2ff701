"""Finding questions for the inbox. Each page is read from an index, so its cost does not grow with the backlog."""

from heapq import merge
from itertools import groupby, islice
from typing import Any

from signoff.errors import UnknownQuestion
from signoff.model import rules
from signoff.model.people import Actor, principals
from signoff.model.questions import StoredQuestion
from signoff.model.threads import ThreadRow
from signoff.storage.db.database import Row, Tx
from signoff.storage.tables import questions, threads


def unknown(question_id: str) -> UnknownQuestion:
    return UnknownQuestion(f"There is no question {question_id!r:.80}. Nothing was changed. Check the id in the inbox.")


def resolve(tx: Tx, prefix: str) -> StoredQuestion:
    """The one question whose id is, or starts with, `prefix`."""
    prefix = str(prefix).strip().lower()
    if not prefix or prefix.strip("0123456789abcdef"):
        raise unknown(prefix)
    found = questions.select(tx, "id >= ? AND id <= ? ORDER BY id LIMIT 5", prefix, prefix.ljust(32, "f"))
    if len(found) > 1:
        ids = ", ".join(question.id for question in found)
        raise UnknownQuestion(f"Several questions start with {prefix!r}: {ids}. Nothing was changed. Give more digits.")
    if not found:
        raise unknown(prefix)
    return found[0]


def _position(tx: Tx, question_id: str) -> Row:
    rows = tx.rows("SELECT n, closed_at FROM signoff_questions WHERE id = ?", (resolve(tx, question_id).id,))
    return rows[0]


def _audiences(actor: Actor | None) -> list[int]:
    """The values of `restricted` under which every question is for this actor."""
    if actor is None:
        return [questions.ANYBODY, questions.NAMED, questions.OPERATORS]
    return [questions.ANYBODY, questions.OPERATORS] if actor.is_operator else [questions.ANYBODY]


def _sources(actor: Actor | None, thread_id: str | None, now: float) -> list[tuple[str, str, tuple[Any, ...]]]:
    """Index scans that together hold every candidate: what to scan, the column that orders it, and parameters."""
    table = "signoff_questions q WHERE"
    if thread_id is not None:
        return [(f"{table} thread_id = ? AND status = 'pending'", "q.n + 0", (thread_id,))]
    scans: list[tuple[str, str, tuple[Any, ...]]] = [
        (f"{table} restricted = {audience} AND closed_at IS NULL", "q.n", ()) for audience in _audiences(actor)
    ]
    if actor is None:
        return scans
    named = "signoff_audience a CROSS JOIN signoff_questions q WHERE q.n = a.n AND principal = ? AND since <= ?"
    return scans + [(named, "a.n", (principal, now)) for principal in principals(actor)]


def pending(
    tx: Tx, actor: Actor | None, thread_id: str | None, graph: str | None, limit: int, after: str | None
) -> list[StoredQuestion]:
    """Questions that can still be answered, oldest first."""
    now = tx.db.now()
    found: list[StoredQuestion] = []
    position = 0 if after is None else _position(tx, after)[0]
    also, also_params = ("", ()) if graph is None else ("AND graph = ?", (graph,))
    while len(found) < limit:
        scans = [
            tx.rows(
                f"SELECT q.n, body FROM {source} AND {order} > ? AND (deadline IS NULL OR deadline > ?) {also}"
                f" ORDER BY {order} LIMIT ?",
                (*params, position, now, *also_params, limit),
            )
            for source, order, params in _sources(actor, thread_id, now)
        ]
        rows = [row for row, _ in islice(groupby(merge(*scans)), limit)]
        asked = (questions.from_body(body) for _, body in rows)
        found += [question for question in asked if actor is None or rules.waits_for(question, actor, now)]
        if len(rows) < limit:
            break
        position = rows[-1][0]
    return found[:limit]


def closed(
    tx: Tx, actor: Actor | None, thread_id: str | None, graph: str | None, limit: int, after: str | None
) -> list[StoredQuestion]:
    """Questions that have ended, latest first; with `actor`, those that were open to them."""
    now = tx.db.now()
    found: list[StoredQuestion] = []
    number, closed_at = (0, None) if after is None else _position(tx, after)
    position = (now + 1e9 if closed_at is None else closed_at, number)
    filters = {name: value for name, value in {"thread_id": thread_id, "graph": graph}.items() if value is not None}
    also = "".join(f" AND {name} = ?" for name in filters)
    sources = [("q", "signoff_questions q WHERE restricted = ?", audience) for audience in _audiences(actor)]
    named = "signoff_past_audience a CROSS JOIN signoff_questions q WHERE q.n = a.n AND principal = ?"
    sources += [("a", named, principal) for principal in (principals(actor) if actor else ())]  # type: ignore[misc]
    if thread_id is not None:
        sources = [("q", "signoff_questions q WHERE restricted + 0 >= ?", 0)]
    while len(found) < limit:
        scans = [
            tx.rows(
                f"SELECT {t}.closed_at, {t}.n, body FROM {source} AND {t}.closed_at <= ?"
                f" AND ({t}.closed_at < ? OR {t}.n < ?){also} ORDER BY {t}.closed_at DESC, {t}.n DESC LIMIT ?",
                (param, position[0], *position, *filters.values(), limit),
            )
            for t, source, param in sources
        ]
        rows = [row for row, _ in islice(groupby(merge(*scans, reverse=True)), limit)]
        asked = ((at, questions.from_body(body)) for at, _, body in rows)
        found += [question for at, question in asked if actor is None or rules.is_approver(question, actor, at)]
        if len(rows) < limit:
            break
        position = rows[-1][:2]
    return found[:limit]


def failed(tx: Tx, graph: str | None, limit: int, after: str) -> list[ThreadRow]:
    """Threads that have failed and wait for a retry, in the order of their ids."""
    where = "status = 'failed' AND due_at IS NULL AND graph = coalesce(?, graph) AND thread_id > ?"
    return threads.select(tx, f"{where} ORDER BY thread_id LIMIT ?", graph, after, limit)
