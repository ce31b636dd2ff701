"""`Command(resume=)`: which questions an answer is for, and deciding them by the common rules."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from signoff.constants import END
from signoff.engine.drivers.effects import Steps, io
from signoff.engine.history import forks
from signoff.engine.history.forks import Trip
from signoff.engine.questions.asking import put
from signoff.engine.run.opening import Found, turn_away
from signoff.engine.run.run import Run
from signoff.engine.tasks.task import as_list, node_name
from signoff.errors import InvalidAnswer, SignoffError, UnknownQuestion
from signoff.model import addressing, keys, rules
from signoff.model.answers import Reply
from signoff.model.control import Command, Send
from signoff.model.people import Actor, as_actor
from signoff.model.questions import StoredQuestion, Verdict
from signoff.model.yes_no import says_no
from signoff.storage import decisions
from signoff.storage.commit.batch import Stale
from signoff.storage.encoding import codec
from signoff.storage.tables import questions, threads


def _by_id(run: Run, resume: Any, asked: Sequence[StoredQuestion]) -> Steps[Mapping[Any, Any] | None]:
    """The answers by question, if that is what `resume` is. A misspelt id may be that of any question of the thread."""
    answers = addressing.by_id(resume, (question.id for question in asked), run.nonce)
    if answers is None and addressing.id_like_keys(resume):
        assert run.journal is not None
        db = run.journal.db
        answers = addressing.by_id(resume, (yield io(db, db.read, questions.ids_on, run.thread_id)), run.nonce)
    return answers


def _reply(command: Command[Any], value: Any) -> Reply:
    return Reply("answer", actor_of(command), value, codec.dumps_answer(value))


def actor_of(command: Command[Any]) -> Actor | None:
    return None if command.actor is None else as_actor(command.actor)


def _refusal(run: Run, found: Found, question_id: Any = None) -> Steps[SignoffError]:
    """Why there is nothing to answer."""
    assert run.journal is not None
    db, question = run.journal.db, None
    if question_id is None:
        question = yield io(db, db.read, questions.latest_on, run.thread_id)
    elif addressing.is_id(question_id):
        question = yield io(db, db.read, questions.find, question_id)
    if question is not None and question.thread_id == run.thread_id and question.status != "pending":
        return rules.closed_error(question)
    if found.held or (question is not None and question.thread_id == run.thread_id):
        return threads.busy(run.thread_id)
    what = "no question that waits" if question_id is None else f"no question {question_id!r:.80}"
    return UnknownQuestion(
        f"Thread {run.thread_id!r} has {what}. Nothing ran and nothing was stored. "
        "Check the thread id, and get_state(config).interrupts for what is open."
    )


def answer(run: Run, found: Found, command: Command[Any]) -> Steps[None]:
    """Decide questions at the thread's present. They are committed with the claim."""
    journal, asked = run.journal, list(run.ledger.questions.values())
    assert journal is not None
    now, answers = journal.db.now(), run.addressed or (yield from _by_id(run, command.resume, asked))
    if answers is None:
        meant = addressing.meant(asked, now, threads.replaceable_answers(found.thread))
        if meant is None and any(question.status == "pending" for question in asked):
            return  # Only breakpoints wait.
        if meant is None:
            raise (yield from _refusal(run, found))
        targets = (target.node if isinstance(target, Send) else target for target in as_list(command.goto))
        addressing.check_goto(meant, {node_name(target) for target in targets} - {END})
        answers = run.addressed = {meant.id: command.resume}
    known, decided = {question.id: question for question in asked}, []
    for question_id, value in answers.items():
        if (question := known.get(question_id)) is None:
            raise (yield from _refusal(run, found, question_id))
        replacing = question.status == "answered" and threads.may_replace(found.thread, question.id)
        journal.decided(
            question, rules.decide(question, _reply(command, value), now, replace=replacing, node_checks=True)
        )
        decided.append(question)
    run.decided, journal.owed = decided, True


def answer_in_the_past(run: Run, found: Found, trip: Trip, command: Command[Any]) -> Steps[Any]:
    """Fork at an earlier checkpoint, where copies of its questions get the new answers. Returns the new head."""
    journal, target = run.journal, trip.target
    assert journal is not None
    db, scope = journal.db, keys.step(target.owner, target.round)
    asked: list[StoredQuestion] = yield io(db, db.read, questions.of_round, run.thread_id, trip.levels[0].round)
    asked = list({question.key: question for question in asked if question.key.startswith(scope)}.values())
    chosen = yield from _chosen(run, found, asked, scope, command.resume)
    if found.held:
        yield from turn_away(run, found)
    if chosen and chosen[0][0].ns != target.ns:
        trip = yield io(db, db.read, forks.locate, found, chosen[0][0].ns, chosen[0][0].checkpoint)
    head, copy, renamed = forks.fork(run, found, trip)
    for old, value in chosen:
        earlier = [
            question
            for question in asked[: asked.index(old)]
            if question.kind == "interrupt" and question.status == "answered"
            if question.key.rpartition("/")[0] == old.key.rpartition("/")[0]
            and renamed(question.key) not in run.ledger.questions
        ]
        replies = [
            (a, Reply("answer", actor_of(command), codec.loads_plain(a.answer or b""), a.answer)) for a in earlier
        ]
        for source, reply in [*replies, (old, _reply(command, value))]:
            question = replace(
                source, id=os.urandom(16).hex(), key=renamed(source.key), round=run.ledger.round, status="pending"
            )
            question.ns, question.checkpoint, question.asked_at = copy.ns, copy.seq, db.now()
            put(run, question)
            journal.audit(question.id, rules.decide(question, reply, question.asked_at, node_checks=True))
    journal.owed = True
    return head


def _chosen(
    run: Run, found: Found, asked: list[StoredQuestion], scope: str, resume: Any
) -> Steps[list[tuple[StoredQuestion, Any]]]:
    """The past questions that an answer is for. A bare one is for a task's first."""
    if (answers := (yield from _by_id(run, resume, asked))) is not None:
        known = {question.id: question for question in asked}
        for question_id, value in answers.items():
            # The same answer to the same id is a second click, not a wish to branch.
            question = known.get(question_id)
            if question is None or (
                question.answer is not None and codec.same(question.answer, codec.dumps_answer(value))
            ):
                raise (yield from _refusal(run, found, question_id))
        chosen = [(question, answers[question.id]) for question in asked if question.id in answers]
    else:
        tasks = {
            question.key[len(scope) :].partition("/")[0]: question
            for question in reversed(asked)
            if question.kind != "breakpoint"
        }
        if len(tasks) > 1:
            raise addressing.ambiguous(list(tasks.values()))
        if not asked:
            raise UnknownQuestion("No question was asked at that checkpoint. Nothing ran. Replay it with invoke(None).")
        chosen = [(question, resume) for question in tasks.values()]
    for question, _ in chosen:
        if question.kind == "approval" and question.status != "pending":
            raise rules.closed_error(question)
        if question.kind == "approval" or (question.ns, question.checkpoint) != (
            chosen[0][0].ns,
            chosen[0][0].checkpoint,
        ):
            raise InvalidAnswer(
                f"Question {question.id} cannot be answered at that earlier checkpoint. Nothing ran. "
                "Leave out checkpoint_id, or replay with invoke(None) and answer what is then asked."
            )
    return chosen


def move_with_the_clock(run: Run, command: Command[Any] | None) -> Steps[None]:
    """Expire what is overdue and, unless a worker is calling, let breakpoints go."""
    journal = run.journal
    assert journal is not None
    now = journal.db.now()
    for question in run.ledger.questions.values():
        if question.status != "pending":
            continue
        if question.kind == "breakpoint" and rules.overdue(question, now):
            yield io(journal.db, journal.db.write, decisions.tick, question.id)
            raise Stale  # That has cancelled the thread.
        if question.kind == "breakpoint" and not run.options.worker:
            verdict: Verdict = "reject" if command and not run.decided and says_no(command.resume) else "approve"
            journal.decided(
                question, rules.decide(question, Reply(verdict, actor_of(command) if command else None), now)
            )
        elif rules.overdue(question, now):
            journal.decided(question, rules.tick(question, now))
            journal.owed = True
