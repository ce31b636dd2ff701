"""What operators have declared that Yes and No send to a node."""

from collections.abc import Sequence

from signoff.model.encoding import codec
from signoff.model.questions import NewEvent, StoredQuestion
from signoff.model.questions.input import Answers, Input
from signoff.storage.db.database import Tx
from signoff.storage.tables import audit


def of(tx: Tx, graph: str, node: str) -> Answers:
    rows = tx.rows("SELECT answers FROM signoff_answers WHERE graph = ? AND node = ?", (graph, node))
    return dict(codec.unpack(rows[0][0])) if rows else {}


def declare(tx: Tx, graph: str, node: str, answers: Answers, actor: str, seen: StoredQuestion | None) -> None:
    """Its event is on no thread, unless it was declared at a question that the operator had `seen`."""
    tx.run(
        "INSERT INTO signoff_answers VALUES (?, ?, ?)"
        " ON CONFLICT (graph, node) DO UPDATE SET answers = excluded.answers",
        (graph, node, codec.pack(answers)),
    )
    event = NewEvent("declared", actor, {"graph": graph, "node": node, **answers})
    audit.record(tx, seen.thread_id if seen else "", seen.id if seen else None, [event])


def fill_in(tx: Tx, asked: Sequence[StoredQuestion]) -> None:
    """Tell plain questions what has been declared for their nodes."""
    found: dict[tuple[str, str], Answers] = {}
    for question in () if tx.db.is_old else asked:
        if isinstance(subject := question.subject, Input) and subject.takes_declaration:
            if (place := (question.graph, "|".join(question.place.path))) not in found:
                found[place] = of(tx, *place)
            subject.declared_by_operator = found[place]
