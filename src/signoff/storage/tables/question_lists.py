"""Finding questions for the inbox. Each page is read from an index, so its cost does not grow with the backlog."""

from collections.abc import Sequence
from heapq import merge
from itertools import groupby, islice
from typing import Any, NamedTuple

from signoff.errors import UnknownQuestion
from signoff.model import rules
from signoff.model.people import Actor, principals
from signoff.model.questions import Role, StoredQuestion
from signoff.storage.db.database import Row, Tx
from signoff.storage.tables import question_index, questions
from signoff.storage.tables.question_index import requester, voter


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


class Wanted(NamedTuple):
    """Which questions a list is of."""

    actor: Actor | None = None
    thread_id: str | None = None
    graph: str | None = None
    search: str | None = None
    role: Role = "decider"
    """With an actor, for open questions: those that wait for them, that they have voted on, or that they asked for."""


class _Source(NamedTuple):
    """An index scan. Together, a list's scans hold every candidate."""

    sql: str
    params: tuple[Any, ...]
    alias: str = "q"
    """The table whose columns order it."""


def _audiences(actor: Actor | None) -> list[int]:
    """The values of `restricted` under which every question is for this actor."""
    if actor is None:
        return [questions.ANYBODY, questions.NAMED, questions.OPERATORS]
    return [questions.ANYBODY, questions.OPERATORS] if actor.is_operator else [questions.ANYBODY]


def _by_principal(table: str, names: Sequence[str], also: str = "", *params: Any) -> list[_Source]:
    sql = f"signoff_{table} a CROSS JOIN signoff_questions q WHERE q.n = a.n AND principal = ?{also}"
    return [_Source(sql, (name, *params), "a") for name in names]


def _open_sources(wanted: Wanted, now: float) -> list[_Source]:
    actor, table = wanted.actor, "signoff_questions q WHERE"
    if actor is not None and wanted.role != "decider":
        return _by_principal("audience", [(voter if wanted.role == "voter" else requester)(actor.name)])
    if wanted.thread_id is not None:
        return [_Source(f"{table} status = 'pending'", ())]
    direct = [_Source(f"{table} restricted = {audience} AND closed_at IS NULL", ()) for audience in _audiences(actor)]
    return direct + _by_principal("audience", principals(actor) if actor else (), " AND since <= ?", now)


def _closed_sources(wanted: Wanted) -> list[_Source]:
    actor, table = wanted.actor, "signoff_questions q WHERE"
    if wanted.thread_id is not None:
        return [_Source(f"{table} status <> 'pending'", ())]
    direct = [_Source(f"{table} restricted = {audience}", ()) for audience in _audiences(actor)]
    return direct + _by_principal("past_audience", [*principals(actor), requester(actor.name)] if actor else ())


def _scan(
    tx: Tx,
    wanted: Wanted,
    sources: list[_Source],
    where: str,
    params: Row,
    order: str,
    limit: int,
    *,
    body: bool = True,
) -> list[Row]:
    """The first rows of all the sources together: the columns of `order`, then the body. `{t}` is a source's alias."""
    filters = {"thread_id": wanted.thread_id, "graph": wanted.graph}
    filters = {name: value for name, value in filters.items() if value is not None}
    # "+ 0" keeps the planner to the index that gives the order, or to the thread's.
    if patterns := question_index.patterns(wanted.search or ""):
        where += f" AND {{t}}.n + 0 IN ({question_index.matching(len(patterns))})"
    where += "".join(f" AND {name} = ?" for name in filters)
    if wanted.thread_id is not None:
        order = order.replace(".n", ".n + 0")
    sql = f"SELECT {order.replace(' DESC', '')}{', body' * body} FROM {{source}} AND {where} ORDER BY {order} LIMIT ?"
    scans = [
        tx.rows(sql.format(t=each.alias, source=each.sql), (*each.params, *params, *patterns, *filters.values(), limit))
        for each in sources
    ]
    return [row for row, _ in islice(groupby(merge(*scans, reverse="DESC" in order)), limit)]


def _is_wanted(question: StoredQuestion, wanted: Wanted, now: float) -> bool:
    if (actor := wanted.actor) is None:
        return True
    if question.status != "pending":
        return actor.name == question.policy.requester or rules.is_approver(question, actor, now)
    if wanted.role == "decider":
        return rules.waits_for(question, actor, now)
    is_theirs = rules.has_voted(question, actor) if wanted.role == "voter" else actor.name == question.policy.requester
    return is_theirs and rules.may_see(question, actor, now)


def _paged(
    tx: Tx, wanted: Wanted, sources: list[_Source], where: str, edge: Row, order: str, limit: int, *params: Any
) -> list[StoredQuestion]:
    """`where` takes the `edge` of the page before, in the columns of `order`, and then `params`."""
    found: list[StoredQuestion] = []
    while len(found) < limit:
        rows = _scan(tx, wanted, sources, where, (*edge, *params), order, limit)
        asked = (questions.from_body(row[-1]) for row in rows)
        found += [question for question in asked if _is_wanted(question, wanted, tx.db.now())]
        if len(rows) < limit:
            break
        edge = rows[-1][:-1]
    return found[:limit]


def _position(tx: Tx, question_id: str) -> Row:
    return tx.rows("SELECT n, deadline, closed_at FROM signoff_questions WHERE id = ?", (resolve(tx, question_id).id,))[
        0
    ]


_IN_TIME = "({t}.deadline IS NULL OR {t}.deadline > ?)"


def pending(tx: Tx, wanted: Wanted, limit: int, after: str | None, by_deadline: bool = False) -> list[StoredQuestion]:
    """Questions that can still be answered: oldest first, or nearest their deadline first and then the others."""
    now, found = tx.db.now(), []
    sources, (number, deadline, _) = _open_sources(wanted, now), _position(tx, after) if after else (0, now, None)
    if not by_deadline:
        return _paged(tx, wanted, sources, f"{{t}}.n > ? AND {_IN_TIME}", (number,), "{t}.n", limit, now)
    if deadline is not None:
        where, order = "({t}.deadline, {t}.n) > (?, ?) AND {t}.deadline > ?", "{t}.deadline, {t}.n"
        found, number = _paged(tx, wanted, sources, where, (deadline, number), order, limit, now), 0
    rest = "{t}.n > ? AND {t}.deadline + 0 IS NULL"
    return found + _paged(tx, wanted, sources, rest, (number,), "{t}.n", limit - len(found))


def count_pending(tx: Tx, wanted: Wanted, most: int) -> int:
    """How many questions `pending` has, counting no further than `most`."""
    if wanted.role != "decider" or wanted.thread_id is not None:  # A thread's index says nothing of who may see them.
        return len(pending(tx, wanted, most, None))
    now, actor = tx.db.now(), wanted.actor
    own = _by_principal("audience", [voter(actor.name), requester(actor.name)] if actor else ())
    theirs = {*_scan(tx, wanted, own, _IN_TIME, (now,), "{t}.n", 1 << 30, body=False)}
    rows = _scan(tx, wanted, _open_sources(wanted, now), _IN_TIME, (now,), "{t}.n", most + len(theirs), body=False)
    return min(most, len({*rows} - theirs))


def closed(tx: Tx, wanted: Wanted, limit: int, after: str | None) -> list[StoredQuestion]:
    """Questions that have ended, latest first; with an actor, those that were open to them or that they asked for."""
    number, _, closed_at = _position(tx, after) if after else (0, None, None)
    edge = (tx.db.now() + 1e9 if closed_at is None else closed_at, number)
    where = "({t}.closed_at, {t}.n) < (?, ?) AND {t}.closed_at IS NOT NULL"
    return _paged(tx, wanted, _closed_sources(wanted), where, edge, "{t}.closed_at DESC, {t}.n DESC", limit)
