"""Reading the audit trail."""

from collections.abc import Iterator
from dataclasses import replace

from signoff.model.people import Actor
from signoff.model.questions import Event, Question
from signoff.storage.db.database import Database, Tx
from signoff.storage.tables import audit, threads


def events(
    db: Database, terms: audit.Filter, graph: str | None = None, after: int = 0, page_size: int = 1000
) -> Iterator[tuple[int, Event]]:
    """The events of one thread or of all, in order, each with its number."""
    while rows := db.read(audit.page, terms, after, page_size):
        found = [(row[0], audit.as_event(row)) for row in rows]
        if graph is not None:
            graphs = db.read(_graphs_of, {event.thread_id for _, event in found})
            found = [each for each in found if graph == (graphs[each[1].thread_id] or each[1].detail.get("graph"))]
        yield from found
        after = rows[-1][0]


def _graphs_of(tx: Tx, thread_ids: set[str]) -> dict[str, str | None]:
    """Of a thread that is gone, only its trail says."""
    graphs: dict[str, str | None] = {}
    for thread_id, read in [(thread_id, threads.find_later(tx, thread_id)) for thread_id in thread_ids]:
        naming = [] if (thread := read()) else audit.of_kinds(tx, thread_id, ("asked", "failed", "migrated"))
        graphs[thread_id] = thread.graph if thread else naming[-1].detail.get("graph") if naming else None
    return graphs


def history(db: Database, question: Question, actor: Actor) -> list[Event]:
    """A question's events, with the edits of a state that it shows. The text of an error is for operators."""

    def is_about(event: Event) -> bool:
        was_open = question.asked_at <= event.at and (question.closed_at is None or event.at <= question.closed_at)
        return event.question_id == question.id or (question.view.shows_state and event.kind == "updated" and was_open)

    found = [event for _, event in events(db, audit.Filter(question.thread_id)) if is_about(event)]
    if actor.is_operator:
        return found
    return [replace(each, detail=each.detail | {"error": ""}) if "error" in each.detail else each for each in found]
