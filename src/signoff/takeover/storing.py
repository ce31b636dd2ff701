"""The transaction that takes a thread over."""

import os

from signoff.model.questions import NewEvent
from signoff.storage.commit import batch
from signoff.storage.db.database import Tx
from signoff.storage.langgraph import ledger
from signoff.storage.tables import audit, questions
from signoff.takeover.threads import Converted


def store(tx: Tx, converted: Converted, version: str) -> bool:
    """Write a thread, unless somebody else just has. Nobody is notified of questions that were asked long ago."""
    thread, rows, places = converted
    if not ledger.note_taken(tx, thread.thread_id, version, places):
        return False
    rows.events = audit.event_rows(thread.thread_id, None, [NewEvent("imported", None, {})], tx.db.now())
    sql, used = "SELECT 1 FROM signoff_questions WHERE id = ?", set()
    holders = {question.id: tx.later(sql, (question.id,)) for question in rows.new}
    for question in reversed(rows.new):
        # A thread that was copied in LangGraph's tables has the ids of its original.
        if question.id in used or holders[question.id]():
            question.id = os.urandom(16).hex()
        used.add(question.id)
        if question.status == "pending":
            (row,) = audit.event_rows(
                thread.thread_id, question.id, [questions.asked_event(question)], question.asked_at
            )
            rows.events.insert(0, (*row[:-1], None))
    batch.write_as_usual(tx, thread, "", rows)
    return True
