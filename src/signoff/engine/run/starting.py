"""Where a run's loop begins: from the top with new input, or from the head."""

from dataclasses import replace
from typing import Any

from signoff.constants import ROOT_KEY, START
from signoff.engine import hooks
from signoff.engine.drivers.effects import Steps, io
from signoff.engine.frames import Run
from signoff.engine.history import forks
from signoff.engine.history.updates import amend, begin, note_edit, unused_answers
from signoff.engine.questions.resuming import Resume, move_with_the_clock
from signoff.engine.run.opening import check_nodes, check_nothing_owed, leave, turn_away
from signoff.engine.run.position import NOWHERE
from signoff.engine.tasks import restarts
from signoff.engine.tasks.results import read_input
from signoff.errors import EmptyInputError, NoCheckpointer
from signoff.model.control import UNSET, Command
from signoff.storage.commit.journal import cancelled
from signoff.storage.tables import threads


def _take_input(run: Run, input: Any) -> None:
    blueprint = run.blueprint
    if type(input) is not dict:
        hooks.plugged.check_value(input, "the graph's caller")
        if isinstance(input, dict) and blueprint.entry == START and ROOT_KEY not in blueprint.layout.reducers:
            input = dict(input)
    begin(run, input)
    if blueprint.entry == START and blueprint.nodes[START].routers:
        # The input is committed before its conditional edges run, so it is tried on the state first.
        blueprint.input.check(run.position.preview(read_input(blueprint, input)[0]))


def carry_on(run: Run, command: Command[Any] | None) -> bool:
    """Get ready to go on from the head. Like the other ways to begin, it says whether there is state to show."""
    position = run.position
    if position.head is not NOWHERE:
        position.take_up_tasks()
        if command is not None:
            amend(run, command)
        return bool(position.values) and (run.blueprint.entry == START or not position.head.tasks)
    if command is None:
        lacking = f"thread {run.thread.id!r} has" if position.place.saves else "without a checkpointer"
        raise EmptyInputError(
            f"There is no input, and {lacking} no earlier run to continue. Nothing ran. Pass input, or check the "
            "thread id."
        )
    _take_input(run, replace(command, actor=None))
    return False


def afresh(run: Run, input: Any) -> bool:
    """Begin a run that has no earlier pause: one without a checkpointer, or a new call of a subgraph."""
    if isinstance(input, Command) and input.resume is not UNSET:
        raise NoCheckpointer(
            "Command(resume=) needs a checkpointer, and this graph has none, so no pause was kept. "
            "Compile it with checkpointer=InMemorySaver() or SqliteSaver(...)."
            if run.caller is None
            else "A subgraph shares its caller's checkpointer, and is resumed through the top-level graph."
        )
    if input is None or isinstance(input, Command):
        return carry_on(run, input)
    _take_input(run, input)
    return False


def with_input(run: Run, input: Any) -> Steps[bool]:
    """Stage new input on a stored thread."""
    head, past = run.thread.found.head, (yield from forks.past_named(run))
    yield from _make_room(run, abandons=True)
    if past is not None:
        forks.branch_off(run, head := past.levels[0])
    else:
        leave(run.thread, "", "new input replaced it")
    run.position.stand_at(head)
    _take_input(run, input)
    return False


def without_input(run: Run, command: Command[Any] | None, resume: Resume | None) -> Steps[bool]:
    """Stage what a command, or None, means for a stored thread."""
    found = run.thread.found
    head, past = found.head, (yield from forks.past_named(run))
    unused = unused_answers(run) if command is not None and command.update is not None else []
    if resume is not None and past is None:
        yield from resume.answer(run)
    elif resume is not None and past is not None:
        head, past = (yield from resume.answer_in_the_past(run, past)), None
    elif command is not None and command.update is None and not command.goto:
        raise EmptyInputError("The Command is empty. Nothing ran. Give it `resume`, `update` or `goto`, or pass None.")
    yield from _make_room(run, abandons=past is not None)
    if past is not None:
        head = forks.fork(run, past).head
    elif found.thread.status == "cancelled" and head is found.head:
        raise cancelled(run.thread.id)
    run.position.stand_at(head)
    if head is None and run.settings.options.worker:
        return False
    check_nodes(run)
    yield from move_with_the_clock(run, command, answered=bool(resume and resume.decided))
    run.ledger.take_up_decisions(is_unfinished=bool(run.position.head.tasks) and past is None)
    is_asked_for = command is None and not run.settings.options.worker
    if is_asked_for or (found.thread.status == "failed" and not threads.waits_for_retry(found.thread)):
        restarts.allow(run.ledger)
    before = run.position.head
    has_state = carry_on(run, command)
    if command is not None:
        note_edit(
            run, before, command.actor_name, [each for each in unused if not resume or each not in resume.decided]
        )
    if resume is not None:
        resume.note_own_edits(run)
    return has_state


def _make_room(run: Run, *, abandons: bool) -> Steps[None]:
    """Refuse a call on a thread that is held, or one that `abandons` a run with a decision to carry out."""
    found, db = run.thread.found, run.journal.db
    if found.held:
        yield from turn_away(run.thread)
    if abandons and found.thread.due_at is not None:
        yield io(db, check_nothing_owed, db, found.thread)
