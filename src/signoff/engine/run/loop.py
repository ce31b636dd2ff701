"""The superstep loop: run a step's tasks, apply their writes, commit, and go on."""

from contextlib import nullcontext, suppress
from typing import Any

from signoff.constants import DEFAULT_RECURSION_LIMIT, START
from signoff.engine.drivers.effects import Steps, io
from signoff.engine.observe import streams
from signoff.engine.questions.asking import new_question, put, terms_in
from signoff.engine.questions.ledger import open_interrupts
from signoff.engine.run.parallel import Parallel
from signoff.engine.run.planning import plan
from signoff.engine.run.run import Run, StillFailed
from signoff.engine.tasks.frame import Frame
from signoff.engine.tasks.task import Task, perform
from signoff.errors import GraphDrained, GraphRecursionError, ParentCommand
from signoff.model import keys
from signoff.model.control import UNSET
from signoff.model.people import Policy
from signoff.storage.commit.batch import Ending
from signoff.storage.encoding import codec
from signoff.storage.tables import threads

_PAUSED, _DONE = Ending("paused"), Ending("done")
_ENDED_AT_BREAKPOINT = Ending("done")
"""Stored like `_DONE`, and told from it by identity: the caller sees a pause."""


def tasks_of(run: Run) -> list[Task]:
    """The head's tasks, each as far as earlier runs took it."""
    head, nodes, ledger = run.head, run.blueprint.nodes, run.ledger
    scope, args = keys.step(run.owner, head.round), run.args
    tasks = []
    for index, name, _ in head.tasks:
        tasks.append(Task(run, head, nodes[name], index, args.get(index, UNSET), f"{scope}{index}"))
    if run.resumed and (ledger.records or run.top.options.worker):
        for task in tasks:
            failed = task.scope in ledger.records and task.restore(ledger.records[task.scope])
            if run.top.options.worker and task.routes is None:
                asked = ledger.under(task.scope)
                if failed and run.journal is not None and threads.waits_for_retry(run.journal.thread):
                    task.error, task.kept = StillFailed(), True
                elif not failed and asked and all(question.status == "pending" for question in asked):
                    task.pause(open_interrupts(asked, run.blueprint.classes))
    return tasks


def supersteps(run: Run) -> Steps[bool]:
    """Run from the head to the end or to a pause; say whether it paused.

    At the top, the claim is released by the transaction that ends the run, before its last chunks go out.
    """
    journal = run.journal
    tasks: list[Task] = []
    ending = _waiting(run) if run.resumed else None
    while True:
        head = run.head
        if ending is None and not head.tasks:
            ending = _DONE
        paused = ending is not None and ending is not _DONE
        # Taking in the input runs none of the user's code, so it shares a transaction with the step that follows.
        takes_input = head.source == "input" and _only_takes_input(run)
        if journal is not None and (ending or not takes_input):
            release = None if run.caller else ending
            if not release and journal.postpone():
                pass
            elif release or paused or not (journal.claimed and (journal.lazy or _only_asks(run, tasks))):
                yield io(journal.db, journal.flush, release)
            elif journal.needs_check():
                yield io(journal.db, journal.check)
        if run.modes:
            streams.report_step(run, tasks, paused)
            if journal is None or journal.claimed:
                yield from streams.deliver(run)
        if journal is not None and journal.stop is not None and not ending:
            raise journal.stop
        if head.step >= run.stop_step and not paused:
            raise _too_many_steps(run)
        if ending:
            return paused
        if run.control.drain_reason is not None and not takes_input:
            raise GraphDrained(run.control.drain_reason)
        tasks = tasks_of(run)
        if run.modes:
            streams.report_start(run, tasks)
            if journal is None or journal.claimed:
                yield from streams.deliver(run)
        if len(tasks) == 1 and not run.eager:
            if (task := tasks[0]).routes is None and not (task.paused or task.error):
                yield from perform(task, True)
        else:
            yield from _perform_all(run, tasks)
        if run.before or run.after:
            policy = _breakpoint_policy(run, tasks)
            # The head and its breakpoint share a transaction, so that no crash can skip the breakpoint.
            with journal.lock if journal and journal.db.durable else nullcontext():
                complete = _conclude(run, tasks)
                ending = _breakpoint(run, tasks, policy) if complete else None
        else:
            complete = _conclude(run, tasks)
        if not complete:
            yield from _halt(run, tasks)
            return True


def _only_takes_input(run: Run) -> bool:
    tasks = run.head.tasks
    return len(tasks) == 1 and tasks[0][1] == START and not run.blueprint.nodes[START].routers


def _only_asks(run: Run, last: list[Task]) -> bool:
    """Whether the coming step can do nothing but put a question, so that one commit serves the `last` step and it."""
    if len(run.head.tasks) != 1 or run.modes or run.watchers or not last or last[0].node.only_asks:
        return False
    return run.blueprint.nodes[run.head.tasks[0][1]].only_asks


def _too_many_steps(run: Run) -> GraphRecursionError:
    limit = run.config.get("recursion_limit", DEFAULT_RECURSION_LIMIT)
    return GraphRecursionError(
        f"Recursion limit of {limit} reached without hitting a stop condition. "
        "The steps so far are kept. Check the loop's exit, or raise `recursion_limit` in the config."
    )


def _perform_all(run: Run, tasks: list[Task]) -> Steps[None]:
    todo = [task for task in tasks if task.routes is None and not (task.paused or task.error)]
    if len(todo) == 1 and (not run.eager or _only_takes_input(run)):
        yield from perform(todo[0], alone=len(tasks) == 1)
    elif _none_can_block(run, todo):
        for task in todo:
            yield from perform(task, alone=False)
            if task.error is not None:
                break
    elif todo:
        yield from Parallel(run, todo, alone=len(tasks) == 1).steps()


def _none_can_block(run: Run, tasks: list[Task]) -> bool:
    """Such tasks have no wait to overlap and no effect to keep from being repeated, so they may run in turn."""
    if not run.saves or run.eager or run.watchers:
        return False
    nodes = {task.node.name: task.node for task in tasks}
    return all(node.quick for node in nodes.values())


def _conclude(run: Run, tasks: list[Task]) -> bool:
    """If every task is done, apply the step and make the next head."""
    for task in tasks:
        if task.routes is None or task.paused:
            return False
    layout = run.blueprint.layout
    try:
        values = tasks[0].after
        if values is None:
            writes = tasks[0].writes if len(tasks) == 1 else [write for task in tasks for write in task.writes or ()]
            values = layout.apply(run.values, writes or [])
        if tasks[0].node.work is None:
            run.blueprint.input.check(values)
        entries, trace = plan(run.blueprint, run.head.trace, tasks)
        run.move(values, tasks, entries, trace, "loop")
    except Exception as error:
        if len(tasks) == 1:
            tasks[0].fail(error)
        elif not _blame(run, tasks):
            _keep_all(tasks)
            raise
        return False
    if not run.shown:
        for task in tasks:
            run.shown = run.shown or run.output.shows(task.writes or [])
    return True


def _blame(run: Run, tasks: list[Task]) -> bool:
    """Fail the tasks whose writes the state refuses even on their own. Rival writes are nobody's fault."""
    for task in tasks:
        try:
            run.blueprint.layout.apply(run.values, task.writes or [], preview=True)
            task.keep()
        except Exception as error:
            task.fail(error)
    return any(task.error for task in tasks)


def _keep_all(tasks: list[Task]) -> None:
    for task in tasks:
        if not task.kept:
            task.keep()


def _blame_order(task: Task) -> tuple[bool, bool, int]:
    return isinstance(task.error, StillFailed), not isinstance(task.error, Exception | ParentCommand), task.arrival


def _halt(run: Run, tasks: list[Task]) -> Steps[None]:
    """End a step that is not complete: raise what failed, or commit the pause."""
    journal = run.journal
    if journal is None or journal.claimed:
        _keep_all(tasks)
    if failed := [task for task in tasks if task.error is not None]:
        failed.sort(key=_blame_order)
        run.blamed = failed
        run.ledger.failed.update(task.scope for task in failed)
        run.unreported = tasks
        assert failed[0].error is not None
        raise failed[0].error
    if journal is not None:
        yield io(journal.db, journal.flush, None if run.caller else _PAUSED)
    run.interrupts = [interrupt for task in tasks for interrupt in task.interrupts]
    before = run.values
    if writes := [write for task in tasks if task.routes is not None for write in task.writes or ()]:
        with suppress(Exception):  # The step raises it when it ends.
            run.values = run.blueprint.layout.apply(run.values, writes, preview=True)
            run.shown = True
    if run.modes:
        streams.report_pause(run, tasks, before)
        yield from streams.deliver(run)


def stop_key(run: Run) -> str:
    return f"{keys.step(run.owner, run.head.round)}stop"


def _waiting(run: Run) -> Ending | None:
    """Whether the head stands at a breakpoint that nobody has let go."""
    question = run.ledger.questions.get(stop_key(run))
    return _PAUSED if question is not None and question.status == "pending" else None


def list_breakpoint(run: Run, where: dict[str, Any], path: list[str], policy: Policy) -> None:
    value = _breakpoint_value(where, [name for _, name, _ in run.head.tasks])
    put(run, new_question(run, stop_key(run), path, "breakpoint", codec.dumps(value), policy))


def _breakpoint_value(where: dict[str, Any], coming: list[str]) -> dict[str, Any]:
    return {"breakpoint": where, "next": list(dict.fromkeys(coming))}


def _where(run: Run, done: list[Task], coming: list[str]) -> dict[str, list[str]]:
    return {"after": sorted({t.node.name for t in done} & run.after), "before": sorted(run.before.intersection(coming))}


def _breakpoint_policy(run: Run, done: list[Task]) -> Policy:
    """Approvers are chosen before the head moves on, so that a failure to choose them cannot skip the breakpoint."""
    terms = terms_in(run)
    if terms.choose is None or any(task.routes is None or task.paused for task in done):
        return terms.policy
    coming = [name for _, name, _ in plan(run.blueprint, run.head.trace, done)[0]]
    if not coming or not any((where := _where(run, done, coming)).values()):
        return terms.policy
    frame = Frame(run, run.head, done[0].node, done[0].index, done[0].arg, done[0].scope)
    try:
        return frame.context().run(terms.policy_for, _breakpoint_value(where, coming))
    except Exception:
        _keep_all(done)
        raise


def _breakpoint(run: Run, done: list[Task], policy: Policy) -> Ending | None:
    coming = [name for _, name, _ in run.head.tasks]
    if not any((where := _where(run, done, coming)).values()):
        return None
    if stop_key(run) in run.ledger.questions:
        return _waiting(run)
    if run.journal is not None and coming:
        path = [*(run.caller.path if run.caller else ()), (where["before"] or coming)[0]]
        list_breakpoint(run, where, path, policy)
    return _PAUSED if coming or run.caller else _ENDED_AT_BREAKPOINT
