"""What LangGraph's tasks had asked, and been told."""

import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from signoff.engine.questions import asking
from signoff.engine.state import Values
from signoff.integrations.langgraph_tables import ids
from signoff.integrations.langgraph_tables.state import ERROR, RESUME
from signoff.integrations.langgraph_tables.tasks import Progress, interrupts_in
from signoff.integrations.langgraph_tables.values import Decoder
from signoff.model import keys, requests, rules
from signoff.model.control import UNSET, Interrupt
from signoff.model.questions import Kind, Status, StoredQuestion, StoredVote
from signoff.model.terms import Terms
from signoff.model.threads import ThreadRow
from signoff.storage.encoding import codec
from signoff.storage.tables.checkpoints import Checkpoint

_NOT_KEPT = "LangGraph kept the answer to this question, but not its text."


class Asked(NamedTuple):
    key: str
    path: list[str]
    status: Status
    shown: Interrupt | None
    """LangGraph keeps only a task's last question."""
    answer: Any = UNSET
    kind: Kind = "interrupt"


def asked_by(
    task: Progress, path: list[str], decoder: Decoder, is_own: Callable[[str], bool], *, live: bool
) -> Iterator[Asked]:
    """Its own questions, in order. Its rows also repeat those of its calls and subgraphs."""
    inner = {each.id for call in task.inside for each in interrupts_in(decoder, call.writes)}
    own = [each for each in interrupts_in(decoder, task.writes) if is_own(each.id) and each.id not in inner]
    last = own[0] if own else None
    answers = decoder.load(write.value) if (write := task.find(RESUME)) else []
    is_next = last is not None and last.id == ids.question_id(task.old_ns, len(answers))
    is_open = not answers or is_next or not (task.is_finished or task.find(ERROR))
    for nth, answer in enumerate(answers):
        shown = last if nth == len(answers) - 1 and not is_open else None
        yield Asked(task.key(keys.INTERRUPT, nth), path, "answered", shown, answer)
    if last is not None and is_open:
        yield Asked(task.key(keys.INTERRUPT, len(answers)), path, "pending" if live else "superseded", last)


def stored_question(
    asked: Asked, thread: ThreadRow, point: Checkpoint, terms: Terms, values: Callable[[], Values], now: float
) -> StoredQuestion:
    """The one place that knows how signoff stores a question. `values` gives the state at `point`."""
    shown = asked.shown or Interrupt(_NOT_KEPT, "")
    question = StoredQuestion(
        id=shown.id or os.urandom(16).hex(),
        thread_id=thread.thread_id,
        graph=thread.graph,
        round=keys.top_round(asked.key),
        key=asked.key,
        status=asked.status,
        asked_at=point.at,
        kind=asked.kind,
        path=asked.path,
        ns=point.ns,
        checkpoint=point.seq,
        value=codec.dumps(shown.value, "the question"),
        schema=shown.response_schema,
        closed_at=None if asked.status == "pending" else point.at,
        covers_edits=asked.shown is None,  # The answer is for whatever its code asks at that place.
    )
    if asked.status == "answered":
        question.answer, question.votes = codec.dumps(asked.answer), [StoredVote(None, "answer", point.at, None)]
    elif asked.status == "superseded":
        question.reason = "its thread went on without an answer"
    else:
        question.policy = terms.policy_for(shown.value)
        if rules.alarms(question):
            question.asked_at = now  # Nobody was told of a deadline, so it cannot have passed.
        if request := requests.request_in(shown.value, question.schema):
            question.request, question.context = request.stored(), asking.context_in(values())
            question.calls = asking.calls_reviewed(values(), request) if requests.is_reviewer(asked.path[-1]) else None
    return question
