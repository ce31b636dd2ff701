"""Stopping between steps, at `interrupt_before` and `interrupt_after`. A breakpoint is listed like a question."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from signoff.engine.frames import Frame, Run
from signoff.engine.questions.asking import new_question, terms_in
from signoff.engine.run.position import NextTask
from signoff.engine.tasks.injection import context_of
from signoff.engine.tasks.task import Task
from signoff.model import keys
from signoff.model.encoding import codec
from signoff.model.people import Policy
from signoff.model.questions import StoredQuestion
from signoff.model.questions.gate import Gate


class Breakpoint(NamedTuple):
    where: dict[str, list[str]]
    """The nodes that it comes `after` and `before`."""
    path: list[str]
    policy: Policy


def _value(where: dict[str, list[str]], coming: Sequence[str]) -> dict[str, Any]:
    return {"breakpoint": where, "next": list(dict.fromkeys(coming))}


def between(run: Run, done: Sequence[Task], coming: Sequence[NextTask]) -> Breakpoint | None:
    """The breakpoint between two steps. Its approvers are chosen now, so that a failure to choose cannot skip it."""
    names, settings = [task.node for task in coming], run.settings
    after, before = settings.after.intersection(task.node.name for task in done), settings.before.intersection(names)
    if not (after or before):
        return None
    where, terms = {"after": sorted(after), "before": sorted(before)}, terms_in(run)
    path = [*(run.caller.path if run.caller else ()), *(where["before"] or names)[:1]]
    if not names:
        return Breakpoint(where, path, terms.policy)
    context = context_of(Frame(run, done[0].frame.site, done[0].frame.scope))
    return Breakpoint(where, path, context.run(terms.policy_for, _value(where, names)))


def at_head(run: Run) -> StoredQuestion | None:
    head = run.position.head
    return run.ledger.questions.get(keys.breakpoint(head.owner, head.round))


def holds(run: Run) -> bool:
    """Whether the head stands at a breakpoint that nobody has let go."""
    return (question := at_head(run)) is not None and question.status == "pending"


def ask(run: Run, stop: Breakpoint) -> None:
    """List a breakpoint before the head's tasks."""
    head = run.position.head
    value = codec.dumps(_value(stop.where, [task.node for task in head.tasks]))
    run.ledger.ask(new_question(run, keys.breakpoint(head.owner, head.round), stop.path, Gate(), value, stop.policy))


def stops(run: Run, stop: Breakpoint) -> bool:
    """Stop at the new head, unless this breakpoint was let go before, as in a subgraph that stores nothing."""
    if at_head(run) is not None:
        return holds(run)
    if run.position.head.tasks:
        ask(run, stop)
    return True
