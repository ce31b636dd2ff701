"""`Command(resume=)`: which questions an answer is for, and deciding them by the common rules."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from signoff.checkpoint import codec, questions, threads
from signoff.engine import travel
from signoff.engine.asking import put
from signoff.engine.effects import Steps, io
from signoff.engine.opening import Found, turn_away
from signoff.engine.run import Run
from signoff.engine.travel import Trip
from signoff.errors import AmbiguousAnswer, InvalidAnswer, SignoffError, UnknownQuestion
from signoff.model import ids, rules
from signoff.model.answers import Reply
from signoff.model.control import Command
from signoff.model.people import Actor, as_actor
from signoff.model.questions import Ask

_ID = re.compile("[0-9a-f]{32}")
_LIKE_ID = re.compile(r"\s*([0-9a-fA-F]{6,32})\s*")


def _by_id(resume: Any, asks: Sequence[Ask]) -> Mapping[Any, Any] | None:
    """The answers by question, if that is what `resume` is."""
    if not isinstance(resume, Mapping) or not resume:
        return None
    if all(isinstance(key, str) and _ID.fullmatch(key) for key in resume):
        return resume
    # A cut or padded id must be refused as unknown. As a bare answer, the mapping would count as a yes.
    starts = tuple(match[1].lower() for key in resume if isinstance(key, str) and (match := _LIKE_ID.fullmatch(key)))
    return resume if any(ask.id.startswith(starts) for ask in asks) else None


def _reply(command: Command[Any], value: Any) -> Reply:
    return Reply("answer", actor_of(command), value, codec.dumps_answer(value))


def actor_of(command: Command[Any]) -> Actor | None:
    return None if command.actor is None else as_actor(command.actor)


def _ambiguous(asks: Sequence[Ask]) -> AmbiguousAnswer:
    listed = "; ".join(f"{ask.id} in {ask.path[-1]!r}: {codec.loads_plain(ask.value)!r:.80}" for ask in asks[:20])
    return AmbiguousAnswer(
        "When there are multiple pending interrupts, you must specify the interrupt id when resuming. Nothing was "
        f"stored. Use Command(resume={{id: answer}}). There are {len(asks)}: {listed}"
    )


def _refusal(run: Run, found: Found, question_id: Any = None) -> Steps[SignoffError]:
    """Why there is nothing to answer."""
    assert run.journal is not None
    db, ask = run.journal.db, None
    if question_id is None:
        ask = yield io(db, db.read, questions.latest_on, run.thread_id)
    elif isinstance(question_id, str) and _ID.fullmatch(question_id):
        ask = yield io(db, db.read, questions.find, question_id)
    if ask is not None and ask.thread_id == run.thread_id and ask.status != "pending":
        return rules.closed_error(ask)
    if found.held or (ask is not None and ask.thread_id == run.thread_id):
        return threads.busy(run.thread_id)
    what = "no question that waits" if question_id is None else f"no question {question_id!r:.80}"
    return UnknownQuestion(
        f"Thread {run.thread_id!r} has {what}. Nothing ran and nothing was stored. "
        "Check the thread id, and get_state(config).interrupts for what is open."
    )


def answer(run: Run, found: Found, command: Command[Any]) -> Steps[None]:
    """Decide questions at the thread's present. They are committed with the claim."""
    journal, asks = run.journal, list(run.ledger.asks.values())
    assert journal is not None
    now, answers = journal.db.now(), run.addressed or _by_id(command.resume, asks)
    if answers is None:
        pending = [ask for ask in asks if ask.status == "pending"]
        asking = [ask for ask in pending if ask.kind != "breakpoint"]
        if pending and not asking:
            return
        if len(asking) > 1:
            asking = [ask for ask in asking if not rules.overdue(ask, now)] or asking[:1]
        asking = asking or [ask for ask in asks if rules.replaceable(ask) and threads.may_replace(found.thread, ask.id)]
        if len(asking) > 1:
            raise _ambiguous(asking)
        if not asking:
            raise (yield from _refusal(run, found))
        answers = run.addressed = {asking[0].id: command.resume}
    known, decided = {ask.id: ask for ask in asks}, []
    for question_id, value in answers.items():
        if (ask := known.get(question_id)) is None:
            raise (yield from _refusal(run, found, question_id))
        replacing = ask.status == "answered" and threads.may_replace(found.thread, ask.id)
        journal.decided(ask, rules.decide(ask, _reply(command, value), now, replace=replacing, node_checks=True))
        decided.append(ask)
    run.decided, journal.owed = decided, True


def answer_in_the_past(run: Run, found: Found, trip: Trip, command: Command[Any]) -> Steps[Any]:
    """Fork at an earlier checkpoint, where copies of its questions get the new answers. Returns the new head."""
    journal, target = run.journal, trip.target
    assert journal is not None
    db, scope = journal.db, ids.step_scope(target.owner, target.round)
    asked: list[Ask] = yield io(db, db.read, questions.of_round, run.thread_id, trip.levels[0].round)
    asked = list({ask.key: ask for ask in asked if ask.key.startswith(scope)}.values())
    chosen = yield from _chosen(run, found, asked, scope, command.resume)
    if found.held:
        yield from turn_away(run, found)
    if chosen and chosen[0][0].ns != target.ns:
        trip = yield io(db, db.read, travel.locate, found, chosen[0][0].ns, chosen[0][0].checkpoint)
    head, copy, renamed = travel.fork(run, found, trip)
    for old, value in chosen:
        earlier = [
            ask
            for ask in asked[: asked.index(old)]
            if ask.kind == "interrupt" and ask.status == "answered"
            if ask.key.rpartition("/")[0] == old.key.rpartition("/")[0] and renamed(ask.key) not in run.ledger.asks
        ]
        replies = [(a, Reply("answer", None, codec.loads_plain(a.answer or b""), a.answer)) for a in earlier]
        for source, reply in [*replies, (old, _reply(command, value))]:
            ask = replace(
                source, id=os.urandom(16).hex(), key=renamed(source.key), round=run.ledger.round, status="pending"
            )
            ask.ns, ask.checkpoint, ask.asked_at = copy.ns, copy.seq, db.now()
            put(run, ask)
            journal.note(ask.id, rules.decide(ask, reply, ask.asked_at, node_checks=True))
    journal.owed = True
    return head


def _chosen(run: Run, found: Found, asked: list[Ask], scope: str, resume: Any) -> Steps[list[tuple[Ask, Any]]]:
    """The past questions that an answer is for. A bare one is for a task's first."""
    if (answers := _by_id(resume, asked)) is not None:
        known = {ask.id: ask for ask in asked}
        for question_id, value in answers.items():
            # The same answer to the same id is a second click, not a wish to branch.
            ask = known.get(question_id)
            if ask is None or (ask.answer is not None and codec.same(ask.answer, codec.dumps_answer(value))):
                raise (yield from _refusal(run, found, question_id))
        chosen = [(ask, answers[ask.id]) for ask in asked if ask.id in answers]
    else:
        tasks = {ask.key[len(scope) :].partition("/")[0]: ask for ask in reversed(asked) if ask.kind != "breakpoint"}
        if len(tasks) > 1:
            raise _ambiguous(list(tasks.values()))
        if not asked:
            raise UnknownQuestion("No question was asked at that checkpoint. Nothing ran. Replay it with invoke(None).")
        chosen = [(ask, resume) for ask in tasks.values()]
    for ask, _ in chosen:
        if ask.kind == "approval" and ask.status != "pending":
            raise rules.closed_error(ask)
        if ask.kind == "approval" or (ask.ns, ask.checkpoint) != (chosen[0][0].ns, chosen[0][0].checkpoint):
            raise InvalidAnswer(
                f"Question {ask.id} cannot be answered at that earlier checkpoint. Nothing ran. "
                "Leave out checkpoint_id, or replay with invoke(None) and answer what is then asked."
            )
    return chosen


def move_with_the_clock(run: Run, actor: Actor | None) -> None:
    """Expire what is overdue and, unless nobody is there, let breakpoints go."""
    journal = run.journal
    assert journal is not None
    now = journal.db.now()
    for ask in run.ledger.asks.values():
        if ask.status != "pending":
            continue
        if ask.kind == "breakpoint" and not run.options.worker:
            journal.decided(ask, rules.decide(ask, Reply("approve", actor), now))
        elif rules.overdue(ask, now):
            journal.decided(ask, rules.tick(ask, now))
            journal.owed = True
