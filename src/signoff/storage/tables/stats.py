"""Figures for monitoring, by graph. They come from the database, so every process reports the same."""

from collections import defaultdict

from signoff.model.questions.bodies import from_body
from signoff.storage.db.database import Tx

RECENT_SECONDS = 86_400
RECENT_ROWS = 10_000


def backlog(tx: Tx) -> dict[str, tuple[int, float]]:
    """How many questions can still be answered, and the seconds for which the oldest has waited."""
    now = tx.db.now()
    rows = tx.rows(
        "SELECT q.graph, waiting, body FROM (SELECT count(*) AS waiting, min(n) AS oldest FROM signoff_questions"
        " WHERE closed_at IS NULL AND (deadline IS NULL OR deadline > ?) GROUP BY graph) AS counted"
        " JOIN signoff_questions q ON q.n = oldest",
        (now,),
    )
    return {graph: (count, max(0.0, now - from_body(body).asked_at)) for graph, count, body in rows}


def recent_waits(tx: Tx) -> dict[str, list[float]]:
    """The seconds from question to decision, for the latest decisions of the past day."""
    rows = tx.rows(
        "SELECT graph, closed_at - asked_at FROM signoff_questions WHERE restricted IN (0, 1, 2) AND closed_at > ?"
        " AND status = 'answered' ORDER BY closed_at DESC LIMIT ?",
        (tx.db.now() - RECENT_SECONDS, RECENT_ROWS),
    )
    waits = defaultdict(list)
    for graph, waited in rows:
        waits[graph].append(max(0.0, waited))
    return dict(waits)


def failed(tx: Tx) -> dict[str, int]:
    """How many threads have failed and wait for a retry."""
    sql = "SELECT graph, count(*) FROM signoff_threads WHERE status = 'failed' AND due_at IS NULL GROUP BY graph"
    return dict(tx.rows(sql))


def next_alarm(tx: Tx) -> float | None:
    """When the next reminder, escalation or deadline is."""
    alarm: float | None = tx.rows("SELECT min(alarm_at) FROM signoff_questions")[0][0]
    return alarm


def oldest_due(tx: Tx) -> dict[str, float]:
    """The seconds for which the oldest thread with work to do has waited for it, or has been at it."""
    rows = tx.rows("SELECT graph, min(due_at) FROM signoff_threads WHERE due_at IS NOT NULL GROUP BY graph")
    return {graph: max(0.0, tx.db.now() - since) for graph, since in rows}
