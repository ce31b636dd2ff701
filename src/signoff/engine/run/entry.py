"""A call of a graph from beginning to end: open the thread, take the input, loop, and leave the thread in order."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from signoff.checkpoint.base import BaseCheckpointSaver, database_of
from signoff.constants import ROOT_KEY, START
from signoff.engine.drivers.effects import Abandoned, Steps, io
from signoff.engine.history import forks
from signoff.engine.history.updates import amend, note_edit
from signoff.engine.observe import streams, watchers
from signoff.engine.observe.streams import Sink
from signoff.engine.program import Program
from signoff.engine.questions import resuming
from signoff.engine.run import subgraphs
from signoff.engine.run.config import plain_entries
from signoff.engine.run.loop import supersteps, tasks_of
from signoff.engine.run.opening import (
    Found,
    begin,
    check_nodes,
    check_nothing_owed,
    leave,
    open_thread,
    remember,
    turn_away,
)
from signoff.engine.run.run import NOWHERE, NodeMissing, Run, StillFailed
from signoff.engine.state import refuse_langgraphs
from signoff.engine.tasks.calls import Child
from signoff.engine.tasks.task import take_input
from signoff.errors import (
    EmptyInputError,
    GraphDrained,
    InvalidUpdateError,
    NoCheckpointer,
    ParentCommand,
    SignoffError,
    StorageError,
)
from signoff.model import rules
from signoff.model.control import UNSET, Command
from signoff.model.questions import NewEvent
from signoff.model.secrets import secret_names
from signoff.storage.commit.batch import Ending, Stale
from signoff.storage.commit.journal import Journal, cancelled
from signoff.storage.db.database import Database
from signoff.storage.tables import threads
from signoff.storage.tables.checkpoints import Checkpoint
from signoff.storage.tables.threads import Failure


def database(program: Program) -> Database | None:
    saver = program.checkpointer
    if isinstance(saver, BaseCheckpointSaver):
        return database_of(saver)
    if saver is True:
        raise NoCheckpointer(
            "checkpointer=True is for subgraphs. Give a top-level graph a saver, such as InMemorySaver()."
        )
    check_saver(saver)
    return None


def check_saver(saver: Any) -> None:
    if not isinstance(saver, BaseCheckpointSaver | bool | None):
        raise TypeError(
            f"{type(saver).__module__}.{type(saver).__qualname__} is not one of signoff's checkpointers, and signoff's "
            "promises are kept inside its own. Use signoff.checkpoint.memory.InMemorySaver, "
            "signoff.checkpoint.sqlite.SqliteSaver or signoff.checkpoint.postgres.PostgresSaver."
        )


def call(run: Run, input: Any, sinks: list[Sink]) -> Steps[Any]:
    """Everything that one `invoke` or `stream` does. Returns the output."""
    if sinks or run.caller is not None:
        streams.connect(run, sinks)
    steps = _nested(run, input, sinks) if run.caller is not None else _top(run, input)
    run.watchers = watchers.watchers_for(run, sinks)
    for watcher in run.watchers:
        steps = watcher.run(run, input, steps)
    return steps


def _output(run: Run, paused: bool) -> Any:
    shown = run.shown or run.interrupts
    return run.output.pick(run.values) if shown and not (paused and run.blueprint.entry != START) else None


def _carry_on(run: Run, input: Command[Any] | None) -> None:
    """Get ready to go on from the head, which has been stood at."""
    if run.head is NOWHERE:
        if input is not None:
            return _take_input(run, replace(input, actor=None))
        raise EmptyInputError(
            f"There is no input, and {f'thread {run.thread_id!r} has' if run.saves else 'without a checkpointer'} "
            "no earlier run to continue. Nothing ran. Pass input, or check the thread id."
        )
    run.take_up_tasks()
    if input is not None:
        amend(run, input)
    run.shown = bool(run.values) and (run.blueprint.entry == START or not run.head.tasks)
    return None


def _take_input(run: Run, input: Any) -> None:
    if type(input) is not dict:
        refuse_langgraphs(input, "the graph's caller")
        if isinstance(input, dict) and run.blueprint.entry == START and ROOT_KEY not in run.blueprint.layout.reducers:
            input = dict(input)
    begin(run, input)
    if run.blueprint.entry == START and run.blueprint.nodes[START].routers:
        # The input is committed before its conditional edges run, so it is tried on the state first.
        writes = take_input(tasks_of(run)[0])
        run.blueprint.input.check(run.blueprint.layout.apply(run.values, writes, preview=True))


def _start_unsaved(run: Run, input: Any) -> None:
    if isinstance(input, Command) and input.resume is not UNSET:
        raise NoCheckpointer(
            "Command(resume=) needs a checkpointer, and this graph has none, so no pause was kept. "
            "Compile it with checkpointer=InMemorySaver() or SqliteSaver(...)."
            if run.caller is None
            else "A subgraph shares its caller's checkpointer, and is resumed through the top-level graph."
        )
    if input is None or isinstance(input, Command):
        _carry_on(run, input)
    else:
        _take_input(run, input)


def _open(run: Run, db: Database, input: Any) -> Steps[bool]:
    """Stage what the input means for the thread. False if a worker has come and there is nothing for it to do."""
    found: Found = yield from open_thread(run, db, continuing=input is None or isinstance(input, Command))
    if run.options.worker and (found.thread.due_at is None or found.held):
        return False
    trip = (yield from forks.plan_trip(run, found)) if len(run.given) > 1 else None
    past = trip if trip is not None and not trip.is_present else None
    command = input if isinstance(input, Command) else None
    head: Checkpoint | None = found.head
    if command is not None and command.resume is not UNSET:
        if past is None:
            yield from resuming.answer(run, found, command)
        else:
            head, past = (yield from resuming.answer_in_the_past(run, found, past, command)), None
    elif command is not None and command.update is None and not command.goto:
        raise EmptyInputError("The Command is empty. Nothing ran. Give it `resume`, `update` or `goto`, or pass None.")
    if found.held:
        yield from turn_away(run, found)
    if found.thread.due_at is not None and (past is not None or (input is not None and command is None)):
        yield io(db, check_nothing_owed, db, found.thread)
    if input is not None and command is None:
        if past is not None:
            forks.branch_off(run, found, head := past.levels[0])
        elif run.ledger.questions:
            leave(run, found, "", "new input replaced it")
        run.stand_at(head)
        _take_input(run, input)
        return True
    if past is not None:
        head = forks.fork(run, found, past)[0]
    elif found.thread.status == "cancelled" and head is found.head:
        raise cancelled(run.thread_id)
    run.stand_at(head)
    if head is None and run.options.worker:
        return True
    check_nodes(run)
    yield from resuming.move_with_the_clock(run, command)
    before = run.head
    _carry_on(run, command)
    if command is not None:
        name = actor.name if (actor := resuming.actor_of(command)) else None
        note_edit(run, before, name)
        for question in run.decided:
            rules.cover_own_edits(question, name, trusted=not run.options.served)
    return True


def _top(run: Run, input: Any) -> Steps[Any]:
    db = database(run.program)
    while True:
        try:
            if db is None:
                run.detach()
                run.stand_at(None)
                _start_unsaved(run, input)
            elif not (yield from _open(run, db, input)):
                return None
            paused = yield from supersteps(run)
            remember(run)
            break
        except Stale:
            if run.mailbox is not None:
                run.mailbox.take()
        except GeneratorExit:
            if run.journal is not None:
                run.journal.abandon()
            raise
        except BaseException as error:
            failure = _orphan(error) if isinstance(error, ParentCommand) else error
            yield from _leave_after(run, failure)
            if failure is error:
                raise
            raise failure from None
    if run.refusal is not None and not run.options.worker:
        raise run.refusal
    return _output(run, paused)


def _orphan(signal: ParentCommand) -> InvalidUpdateError:
    return InvalidUpdateError(f"A node returned {signal.args[0]!r:.200}, but its graph has no parent.")


def _leave_after(run: Run, error: BaseException) -> Steps[None]:
    """Release the claim of a run that has raised, saying on the thread what is to become of it."""
    journal = run.journal
    if journal is not None and journal.claimed and not journal.ended:
        with suppress(SignoffError):  # The first error is the one to raise. The journal tries again by itself.
            yield io(journal.db, journal.flush, _ending(run, journal, error))
    if run.modes and isinstance(error, Exception) and (journal is None or (journal.claimed and not journal.gave_way)):
        streams.report_done(run, run.unreported)
        with suppress(Abandoned):
            yield from streams.deliver(run)


def _ending(run: Run, journal: Journal, error: BaseException) -> Ending:
    if isinstance(error, NodeMissing):
        # A subgraph that a node calls shows its nodes only when it runs. The caller's answers are given back.
        for question in run.decided:
            if run.ledger.questions.get(question.key) is question:
                journal.change(question, lambda stored, _: rules.reopen(stored, str(error)))
        return Ending("paused", due=journal.thread.due_at is not None)
    if isinstance(error, GraphDrained) or isinstance(journal.stop, StorageError):
        return Ending("paused", due=True)
    if journal.stop is not None or not isinstance(error, Exception):
        return Ending("paused", due=journal.owed)
    if isinstance(error, StillFailed):
        return Ending("failed", failure=threads.failure_of(journal.thread))
    node = run.blamed[0].node.name if run.blamed else None
    taken = (
        [question for question in run.ledger.under(task.scope) if question.status == "answered"] for task in run.blamed
    )
    # Code that finished with its answer has a kept result, on which another answer would have no effect.
    replaceable = [asked[-1].id for asked in taken if asked and asked[-1].key.rpartition("/")[0] in run.ledger.failed]
    failure = Failure(f"{type(error).__name__}: {error!s:.2000}{_lacked(run, journal)}", node, replaceable)
    journal.audit(None, [NewEvent("failed", None, {"graph": run.program.name, "node": node, "error": failure.error})])
    return Ending("failed", failure=failure)


def _lacked(run: Run, journal: Journal) -> str:
    """For a failure: the credentials that the run which paused had, and that this one has not."""
    withheld = set(threads.settings_of(journal.thread).get("withheld", ())) - set(
        secret_names(plain_entries(run.given))
    )
    if not withheld:
        return ""
    return (
        f" (This run had no {', '.join(map(repr, sorted(withheld)))} in `configurable`, since credentials are never "
        "stored. If it needs them, pass them as `context`, which a Worker takes too.)"
    )


def _nested(run: Run, input: Any, sinks: list[Sink]) -> Steps[Any]:
    """A graph called inside a node. If the node has called it before, it goes on from there."""
    caller, journal, head = run.caller, run.journal, None
    assert caller is not None
    # Gathered with others, it could outlive a node that one of them has paused. A stream may never be read to its end.
    child = None if any(sink.mailbox for sink in sinks) else Child(caller)
    try:
        if run.saves and journal is not None:
            subgraphs.note_input(run, input)
            if run.stateful or caller.may_have_run():
                head = yield io(journal.db, subgraphs.find_head, run, journal)
        resumes = head is not None and head.owner == run.owner
        if head is not None and resumes and subgraphs.must_start_again(run, head, input):
            head, resumes = (yield io(journal.db, subgraphs.head_before, run, journal)), False  # type: ignore[union-attr]
        run.stand_at(head)
        if head is not None and resumes:
            _carry_on(run, subgraphs.changes(run, head, input))
        else:
            _start_unsaved(run, input)
        if paused := (yield from supersteps(run)):
            raise caller.pause(run.interrupts)
    except (Exception, ParentCommand):
        streams.report_done(run, [task for task in run.unreported if not isinstance(task.error, ParentCommand)])
        raise
    finally:
        if child is not None:
            child.ended.set_result(None)
    return _output(run, paused)
