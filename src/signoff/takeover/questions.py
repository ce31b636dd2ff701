"""What LangGraph's tasks had asked, and been told."""

import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from signoff.engine.program import Blueprint
from signoff.engine.state import Values
from signoff.langchain import reviews
from signoff.langchain.tools import tools_of
from signoff.model import keys
from signoff.model.control import UNSET, Interrupt
from signoff.model.encoding import codec
from signoff.model.questions import Place, StoredQuestion, Subject, requests, rules
from signoff.model.questions.gate import Gate
from signoff.model.questions.input import Answers, Input
from signoff.model.questions.records import StoredVote
from signoff.model.questions.views import Status
from signoff.model.terms import Terms
from signoff.model.threads import ThreadRow
from signoff.storage.langgraph.values import Decoder
from signoff.storage.tables.checkpoints import Checkpoint
from signoff.takeover import ids
from signoff.takeover.state import ERROR, RESUME
from signoff.takeover.tasks import Progress, interrupts_in

_NOT_KEPT = "LangGraph kept the answer to this question, but not its text."


class Asked(NamedTuple):
    key: str
    path: list[str]
    status: Status
    shown: Interrupt | None
    """LangGraph keeps only a task's last question."""
    answer: Any = UNSET
    is_breakpoint: bool = False


class Asker(NamedTuple):
    """The graph that asked a question."""

    blueprint: Blueprint | None
    terms: Terms
    declared: Answers
    """For the node that asked."""
    state: Callable[[], Values]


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


def _makes_calls(asked: Asked, asker: Asker) -> bool:
    node = asker.blueprint and asker.blueprint.nodes.get(asked.path[-1])
    return bool(node and tools_of(node))


def _subject(asked: Asked, shown: Interrupt, asker: Asker) -> Subject:
    """A decided request stays a plain answer, since nothing recorded what came of its calls."""
    value, schema = shown.value, shown.response_schema
    if asked.is_breakpoint:
        return Gate()
    if asked.status == "answered":
        return Input(schema, answer=codec.dumps(asked.answer))
    if requests.actions_in(value, schema):
        # A tool node that LangGraph began keeps no record of each call, so what it asks is bound to none.
        state = {} if _makes_calls(asked, asker) else asker.state()
        is_nested = not keys.is_task(keys.parent(asked.key))
        if request := reviews.request_in(asker.blueprint, state, value, schema, False, is_nested=is_nested):
            return request
    return Input(schema, declared=asker.declared)


def stored_question(asked: Asked, asker: Asker, thread: ThreadRow, point: Checkpoint, now: float) -> StoredQuestion:
    """The one place that knows how signoff stores a question."""
    shown = asked.shown or Interrupt(_NOT_KEPT, "")
    question = StoredQuestion(
        id=shown.id or os.urandom(16).hex(),
        thread_id=thread.thread_id,
        graph=thread.graph,
        origin=Place(keys.top_round(asked.key), asked.key, asked.path, point.ns, point.seq),
        subject=_subject(asked, shown, asker),
        value=codec.dumps(shown.value, "the question"),
        asked_at=point.at,
        status=asked.status,
        closed_at=None if asked.status == "pending" else point.at,
        answered_by_editor=asked.shown is None,  # The answer is for whatever its code asks at that place.
    )
    if asked.status == "answered":
        question.votes = [StoredVote(None, "answer", point.at)]
    elif asked.status == "superseded":
        question.reason = "its thread went on without an answer"
    else:
        question.policy = asker.terms.policy_for(shown.value)
        if rules.alarms(question):
            question.asked_at = now  # Nobody was told of a deadline, so it cannot have passed.
        if question.is_approval or (not asked.is_breakpoint and _makes_calls(asked, asker)):
            question.context = reviews.context_in(asker.state())
    return question
