"""The outcomes' table: when each approved action began and how it ended, and what its run did next."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from signoff.model.questions import StoredQuestion
from signoff.model.questions.outcomes import Attempt, Facts, Progress
from signoff.storage.db.database import Tx
from signoff.storage.tables import threads

_RUN = -1
_IS_OUTDATED = (
    "call = '' AND EXISTS (SELECT 1 FROM signoff_outcomes WHERE thread_id = own.thread_id"
    " AND question_id = own.question_id AND action = own.action AND call <> '')"
)
"""An attempt that a migration found in the trail names no call, and any later one takes its place."""
_INSERT = (
    "INSERT INTO signoff_outcomes VALUES"
    " (:thread_id, :question_id, :action, :call, :round, :progress, :began_at, :ended_at, :error)"
    " ON CONFLICT (thread_id, question_id, action, call) DO"
)


class Outcome(NamedTuple):
    """A row."""

    thread_id: str
    question_id: str
    round: int
    began_at: float
    action: int = _RUN
    call: str = ""
    progress: Progress | None = None
    ended_at: float | None = None
    error: str | None = None

    @classmethod
    def of(cls, question: StoredQuestion, began_at: float, **fields: Any) -> "Outcome":
        return cls(question.thread_id, question.id, question.place.round, began_at, **fields)

    def params(self) -> dict[str, Any]:
        return self._asdict() | {"error": self.error and self.error.replace("\0", "").encode(errors="replace").decode()}


def put(tx: Tx, rows: Sequence[Outcome]) -> None:
    changed = ", ".join(f"{name} = excluded.{name}" for name in ("progress", "began_at", "ended_at", "error"))
    tx.many(f"{_INSERT} UPDATE SET {changed}", [row.params() for row in rows])


def end_run(tx: Tx, thread_id: str, since: int, progress: Progress) -> None:
    """Say how the run ended that began at round `since`."""
    tx.run(
        f"UPDATE signoff_outcomes SET progress = :progress WHERE thread_id = :thread_id AND action = {_RUN}"
        " AND round >= :since AND (progress = 'went_on' OR (progress = 'failed' AND :progress <> 'stopped'))",
        {"progress": progress, "thread_id": thread_id, "since": since},
    )


def stop_run(tx: Tx, thread_id: str, since: int) -> None:
    """The same for a cancel, which may come before any run has taken up a decision."""
    end_run(tx, thread_id, since, "stopped")
    tx.run(
        f"INSERT INTO signoff_outcomes SELECT thread_id, id, {_RUN}, '', round, 'never_resumed', :now, NULL, NULL"
        " FROM signoff_questions WHERE thread_id = :thread_id AND round >= :since AND status IN ('answered', 'expired')"
        " ON CONFLICT DO NOTHING",
        {"now": tx.db.now(), "thread_id": thread_id, "since": since},
    )


def facts_later(tx: Tx, decided: Sequence[StoredQuestion]) -> Callable[[], dict[str, Facts]]:
    """What has been recorded of each of these questions, by its id."""
    due, recorded = [], []
    for start in range(0, len(decided), 400):
        ids = [question.id for question in decided[start : start + 400]]
        thread_ids = [question.thread_id for question in decided[start : start + 400]]
        marks = ", ".join("?" * len(ids))
        due.append(threads.select_later(tx, f"due_at IS NOT NULL AND thread_id IN ({marks})", *thread_ids))
        sql = (
            "SELECT question_id, action, progress, began_at, ended_at, error FROM signoff_outcomes"
            f" AS own WHERE thread_id IN ({marks}) AND question_id IN ({marks}) AND NOT ({_IS_OUTDATED})"
        )
        recorded.append(tx.later(sql, [*thread_ids, *ids]))

    def read() -> dict[str, Facts]:
        due_since = {thread.thread_id: threads.began(thread) for some in due for thread in some()}
        progress: dict[str, Progress] = {}
        attempts = defaultdict(list)
        for id, action, said, began_at, ended_at, error in (row for some in recorded for row in some()):
            if action == _RUN:
                progress[id] = said
            else:
                attempts[id].append(Attempt(action, began_at, ended_at, error))
        return {  # A later run on the thread is no work on an earlier one's decisions.
            q.id: Facts(progress.get(q.id), attempts[q.id], q.place.round >= due_since.get(q.thread_id, math.inf))
            for q in decided
        }

    return read


def facts(tx: Tx, decided: Sequence[StoredQuestion]) -> dict[str, Facts]:
    return facts_later(tx, decided)()
