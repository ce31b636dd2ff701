"""Binding a resume to the questions that it is for, as they stand when the request arrives."""

import re
from collections.abc import Mapping
from copy import copy
from typing import Any

from signoff.errors import AmbiguousAnswer, UnknownQuestion
from signoff.model import ids, rules
from signoff.model.answers import Reply
from signoff.model.questions import StoredQuestion
from signoff.server.people import Principal, is_open_to
from signoff.storage.db.database import Tx
from signoff.storage.tables import checkpoints, questions, threads

_ID = re.compile("[0-9a-f]{32}")


def _nothing_open(thread_id: str) -> UnknownQuestion:
    return UnknownQuestion(
        f"Thread {thread_id!r:.80} has no such question for you. Nothing ran and nothing was stored. "
        "Check the thread's id and the question's."
    )


def _asked_at(tx: Tx, place: Mapping[str, str]) -> list[StoredQuestion]:
    """The thread's questions, oldest first: all of them, or those of the step of the checkpoint that is named."""
    thread_id, ns = place["thread_id"], place.get("checkpoint_ns", "")
    if "checkpoint_id" not in place or (thread := threads.find(tx, thread_id)) is None:
        return questions.select(tx, "thread_id = ? ORDER BY round, n", thread_id)
    seq = ids.seq_of(thread.nonce, place["checkpoint_id"])
    if seq is None or (point := checkpoints.find(tx, thread_id, ns, seq)) is None:
        return []
    return questions.of_round(tx, thread_id, ids.top_round(point.owner) if point.owner else point.round)


def _meant(asks: list[StoredQuestion], now: float) -> StoredQuestion:
    """The question that a bare answer is for. If none is open it is the last, whose refusal says who decided it."""
    pending = [ask for ask in asks if ask.status == "pending"]
    asking = [ask for ask in pending if ask.kind != "breakpoint" and not rules.overdue(ask, now)]
    if len(asking) > 1:
        raise AmbiguousAnswer(
            f"{len(asking)} questions are open, so nothing was stored. Resume with an object of ids and answers. "
            f"The ids are {', '.join(ask.id for ask in asking[:20])}."
        )
    return (asking or pending or asks)[-1]


def bind(tx: Tx, who: Principal, place: Mapping[str, str], resume: Any) -> dict[str, Any]:
    """The answers by question id. A question that is not for this person's eyes is as unknown as one never asked."""
    now = tx.db.now()
    asks = [a for a in _asked_at(tx, place) if who.is_operator or is_open_to(questions.as_question(copy(a), now), who)]
    if not asks:
        raise _nothing_open(place["thread_id"])
    known = {ask.id: ask for ask in asks}
    by_id = isinstance(resume, dict) and resume and (all(map(_ID.fullmatch, resume)) or resume.keys() & known)
    answers: dict[str, Any] = resume if by_id else {_meant(asks, now).id: resume}
    for question_id, value in answers.items():
        if (ask := known.get(question_id)) is None:
            raise _nothing_open(place["thread_id"])
        if ask.typed:
            # The engine leaves such an answer to the node, whose refusal would come after the response has begun.
            rules.decide(copy(ask), Reply("answer", who.actor, value), now)
    return answers
