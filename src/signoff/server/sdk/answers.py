"""Binding a resume to the questions that it is for, as they stand when the request arrives."""

from collections.abc import Mapping
from copy import copy
from typing import Any, NamedTuple

from signoff.errors import UnknownQuestion
from signoff.model import addressing, ids, keys, rules
from signoff.model.answers import Reply
from signoff.model.questions import StoredQuestion
from signoff.server.people import Principal
from signoff.storage.db.database import Tx
from signoff.storage.tables import checkpoints, questions, threads


class Bound(NamedTuple):
    answers: Mapping[str, Any]
    """By question id."""
    guessed: StoredQuestion | None
    """The question that was taken to be meant, if the resume named none."""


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
    return questions.of_round(tx, thread_id, keys.top_round(point.owner) if point.owner else point.round)


def breakpoints(tx: Tx, place: Mapping[str, str]) -> dict[str, bool]:
    """The answers that pass the breakpoints at which a thread waits. None are for a replay of an earlier checkpoint."""
    thread_id = place["thread_id"]
    if "checkpoint_id" in place:
        thread, head = threads.find(tx, thread_id), checkpoints.latest(tx, thread_id, place.get("checkpoint_ns", ""))
        if thread is None or head is None or ids.seq_of(thread.nonce, place["checkpoint_id"]) != head.seq:
            return {}
    return {ask.id: True for ask in questions.pending_on(tx, thread_id) if ask.kind == "breakpoint"}


def _meant(asks: list[StoredQuestion], now: float) -> StoredQuestion:
    """The question that a bare answer is for. If none is open it is the last, whose refusal says who decided it."""
    pending = [ask for ask in asks if ask.status == "pending"]
    return addressing.meant(asks, now) or (pending or asks)[-1]


def bind(tx: Tx, who: Principal, place: Mapping[str, str], resume: Any) -> Bound:
    """A question that is not for this person's eyes is as unknown as one never asked."""
    now, thread = tx.db.now(), threads.find(tx, place["thread_id"])
    asks = [ask for ask in _asked_at(tx, place) if rules.may_see(ask, who.actor, now)]
    if thread is None or not asks:
        raise _nothing_open(place["thread_id"])
    known = {ask.id: ask for ask in asks}
    # Any of the thread's ids marks a resume as addressed, even one of another step or for other eyes.
    every_id = (ask.id for ask in _asked_at(tx, {"thread_id": thread.thread_id}))
    answers, guessed = addressing.by_id(resume, every_id, thread.nonce), None
    if answers is None:
        guessed = _meant(asks, now)
        answers = {guessed.id: resume}
    for question_id, value in answers.items():
        if (ask := known.get(question_id)) is None:
            raise _nothing_open(place["thread_id"])
        if ask.typed:
            # The engine leaves such an answer to the node, whose refusal would come after the response has begun.
            rules.decide(copy(ask), Reply("answer", who.actor, value), now)
    return Bound(answers, guessed)
