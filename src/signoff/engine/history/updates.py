"""What a caller's input does to the head: new input, and the `update` and `goto` of a `Command`."""

from collections.abc import Mapping, Sequence
from typing import Any

from signoff.constants import INTERRUPT, ROOT_KEY
from signoff.engine import hooks
from signoff.engine.frames import Run
from signoff.engine.program import Node
from signoff.engine.run.position import NextTask, Written
from signoff.engine.state import Values, View
from signoff.engine.tasks.results import as_list, checked_targets
from signoff.engine.tasks.task import Task
from signoff.errors import InvalidUpdateError
from signoff.model import keys
from signoff.model.control import UNSET, Command
from signoff.model.questions import StoredQuestion, rules
from signoff.storage.tables.checkpoints import META, NO_TRACE, Checkpoint

NOBODY = Node("the update", None, View())
"""The author of an update that is no node's."""


def closed(run: Run, input: Any) -> tuple[Values, Written]:
    """The state once the head's step has been given up for `input`, and the writes that lead to it."""
    writes = hooks.plugged.closing_writes(run, run.position.values, input)
    return run.blueprint.layout.apply(run.position.values, writes), Written(writes)


def begin(run: Run, input: Any) -> None:
    """Start from the top with new input, on the state as it stands."""
    position = run.position
    # Nodes of a run that is being abandoned must not count at this one's joins: one of them may have been an approval.
    trace = NO_TRACE._replace(joins={} if position.head.tasks else position.head.trace.joins, spare=1)
    values, closing = closed(run, input)
    if not position.place.ns:
        run.ledger.earlier.clear()
    position.move(values, [closing], [NextTask(0, run.blueprint.entry, input)], trace, "input")


def as_task(run: Run, node: Node, values: Any, number: int = -1) -> Task:
    """A task whose node has, as it were, returned `values`."""
    known, update = run.blueprint.layout.reducers, values.update if isinstance(values, Command) else values
    computed = {INTERRUPT, *dict(run.blueprint.state.managed)}  # They come along when a result is sent back whole.
    plain = isinstance(update, Mapping) and ROOT_KEY not in known and node.to_writes is None
    if plain and (unknown := [key for key in update if key not in known and key not in computed]):
        raise InvalidUpdateError(
            f"The state has no key {unknown[0]!r}; its keys are {list(known)}. Nothing was changed or answered."
        )
    task = Task(run, node, number)
    task.take(values)
    return task


def applied(run: Run, edits: Sequence[Task]) -> Values:
    """The state after edits, which must leave it fit for the nodes."""
    values = run.blueprint.layout.apply(run.position.values, [write for edit in edits for write in edit.writes or ()])
    run.blueprint.state.check(values)
    return values


def in_order(coming: Sequence[NextTask]) -> list[NextTask]:
    return sorted(coming, key=lambda task: (0, task.node) if task.arg is UNSET else (1, ""))


def unused_answers(run: Run) -> list[StoredQuestion]:
    """The plain questions and breakpoints that have been answered, and whose code has yet to go on from them."""
    asked = [question for question in run.ledger.under("") if not question.is_withdrawn]
    lasts = {keys.top_task(question.key): question for question in asked}.items()
    return [
        question
        for task, question in lasts
        if question.status == "answered" and question.subject.rests_on_state
        if not run.ledger.has_result(task) and (question.subject.is_interrupt or _is_untouched(run, question, asked))
    ]


def _is_untouched(run: Run, stop: StoredQuestion, asked: Sequence[StoredQuestion]) -> bool:
    """Whether nothing has happened since a breakpoint was let go."""
    return stop is asked[-1] and bool(run.thread.found.thread.woken)


def note_edit(run: Run, before: Checkpoint, editor: str | None, unused: Sequence[StoredQuestion]) -> None:
    """Tell the questions that live on if the head differs from what it was. `unused` answers were not for this."""

    if before is run.position.head:
        return
    live = [each for each in run.ledger.questions.values() if each.status in ("pending", "answered")]
    for question in live if live and _content(before) != _content(run.position.head) else ():
        is_void = any(question is each for each in unused)
        events = rules.reopen(question, "the state was edited after it was answered") if is_void else []
        rules.note_edit(question, editor)
        run.journal.decided(question, events)


def _content(point: Checkpoint) -> Any:
    return {key: bytes(blob) for key, blob in point.blobs.items() if key != META}, point.tasks


def amend(run: Run, command: Command[Any]) -> None:
    """Apply a command's `update`, and add its `goto` to the tasks that wait."""
    if command.graph is not None:
        raise InvalidUpdateError("Command(graph=) is for nodes of a subgraph, not for a graph's input. Nothing ran.")
    if command.update is None and not command.goto:
        return
    edit, coming, trace = as_task(run, NOBODY, command.update), run.position.next_tasks(), run.position.head.trace
    for target in checked_targets(run.blueprint, "Command(goto=)", as_list(command.goto)):
        name, arg = (target, UNSET) if isinstance(target, str) else (target.node, target.arg)
        if arg is not UNSET or not any(task.node == name and task.arg is UNSET for task in coming):
            coming.append(NextTask(trace.spare, name, arg))
            trace = trace._replace(pinned=[*trace.pinned, trace.spare], spare=trace.spare + 1)
    done = [Written(edit.writes)]
    run.position.move(applied(run, [edit]), done, in_order(coming), trace, "update", step=0, same_round=True)
    run.journal.pin()
