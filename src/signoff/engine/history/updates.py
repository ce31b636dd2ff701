"""Changing a thread by hand: `update_state`, and the `update` and `goto` of a `Command` given as input."""

from collections.abc import Mapping, Sequence
from typing import Any

from signoff.checkpoint.tuples import config_of
from signoff.constants import END, INTERRUPT, ROOT_KEY, START
from signoff.engine.drivers.effects import Steps, io
from signoff.engine.history import forks, open_calls, rerouting
from signoff.engine.program import Node, Program, subgraph_at
from signoff.engine.run.loop import list_breakpoint, stop_key, tasks_of
from signoff.engine.run.opening import Found, begin, leave, open_thread, turn_away
from signoff.engine.run.planning import Entry, plan
from signoff.engine.run.run import NO_TRACE, NOWHERE, Options, Run
from signoff.engine.state import Values, View
from signoff.engine.tasks.task import Task, as_list, node_name, perform
from signoff.errors import InvalidUpdateError
from signoff.model import ids, keys, rules
from signoff.model.control import UNSET, Command, Send
from signoff.model.questions import NewEvent
from signoff.model.snapshots import StateUpdate
from signoff.storage.commit.batch import Ending, Stale
from signoff.storage.db.database import Database
from signoff.storage.encoding import codec
from signoff.storage.tables import threads
from signoff.storage.tables.checkpoints import META, Checkpoint

_INPUT, _COPY = "__input__", "__copy__"
_NOBODY = Node("the update", None, View())


def _edit(run: Run, node: Node, values: Any, index: int = -1) -> Task:
    """A task whose node has, as it were, returned `values`."""
    known, update = run.blueprint.layout.reducers, values.update if isinstance(values, Command) else values
    computed = {INTERRUPT, *dict(run.blueprint.state.managed)}  # They come along when a result is sent back whole.
    plain = isinstance(update, Mapping) and ROOT_KEY not in known and node.to_writes is None
    if plain and (unknown := [key for key in update if key not in known and key not in computed]):
        raise InvalidUpdateError(
            f"The state has no key {unknown[0]!r}; its keys are {list(known)}. Nothing was changed or answered."
        )
    task = Task(run, run.head, node, index, UNSET, f"{keys.step(run.owner, run.head.round)}edit")
    task.take(values)
    return task


def _applied(run: Run, values: Values, edits: Sequence[Task]) -> Values:
    """The state after edits, which must leave it fit for the nodes."""
    values = run.blueprint.layout.apply(values, [write for edit in edits for write in edit.writes or ()])
    run.blueprint.state.check(values)
    return values


def _present(run: Run) -> list[Entry]:
    return [(index, name, run.args.get(index, UNSET)) for index, name, _ in run.head.tasks]


def note_edit(run: Run, before: Checkpoint, editor: str | None) -> None:
    """If the head differs from what it was `before`, tell the questions that live on, whose values it may change."""

    def content(point: Checkpoint) -> Any:
        return {key: bytes(blob) for key, blob in point.blobs.items() if key != META}, point.tasks

    assert run.journal is not None
    live = [each for each in run.ledger.questions.values() if each.status in ("pending", "answered")]
    for question in live if live and content(before) != content(run.head) else ():
        rules.note_edit(question, editor)
        run.journal.decided(question, [])


def amend(run: Run, command: Command[Any]) -> None:
    """Apply an input's `update`, and add its `goto` to the tasks that wait."""
    if command.graph is not None:
        raise InvalidUpdateError("Command(graph=) is for nodes of a subgraph, not for a graph's input. Nothing ran.")
    if command.update is None and not command.goto:
        return
    edit = _edit(run, _NOBODY, command.update)
    entries, trace = _present(run), list(run.head.trace)
    for target in as_list(command.goto):
        name, arg = (node_name(target.node), target.arg) if isinstance(target, Send) else (node_name(target), UNSET)
        if name != END and (name == START or name not in run.blueprint.nodes):
            raise InvalidUpdateError(f"Command(goto=) names {name!r}, which is not a node. Nothing ran or was stored.")
        if name != END and (arg is not UNSET or not any(n == name and a is UNSET for _, n, a in entries)):
            entries.append((trace[4], name, arg))
            trace[1], trace[4] = [*trace[1], trace[4]], trace[4] + 1
    run.move(_applied(run, run.values, [edit]), [edit], _in_order(entries), trace, "update", step=0, same_round=True)
    if run.journal is not None:
        run.journal.pin()


def _in_order(entries: list[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: (0, entry[1]) if entry[2] is UNSET else (1, ""))


class _Editor:
    """Makes one checkpoint for each superstep of edits, in the namespace of `run`."""

    def __init__(self, run: Run, found: Found, present: bool) -> None:
        self._run, self._found = run, found
        self._present = present
        """The head is where the thread stands, so tasks that stay next keep their ids, questions and results."""

    def superstep(self, updates: Sequence[StateUpdate]) -> Steps[None]:
        run = self._run
        special = next((update.as_node for update in updates if update.as_node in (END, _INPUT, _COPY)), None)
        if not updates or (special and len(updates) > 1):
            raise InvalidUpdateError(f"A superstep takes at least one update, and {special or END!r} stands alone.")
        if special == _COPY:
            yield from self._copy(updates[0].values)
        elif special == _INPUT:
            self._leave_all("new input replaced it")
            begin(run, updates[0].values)
        elif special == END:
            if updates[0].values is not None:
                raise InvalidUpdateError("as_node=END clears the waiting tasks and takes no values. Nothing changed.")
            done = [task for task in self._tasks() if task.routes is not None]
            values, replies = open_calls.answered(run, self._with_results(done), None)
            self._leave_all("its run was ended by update_state")
            run.move(values, self._unlisted([*done, *replies]), [], NO_TRACE, "update")
        else:
            yield from self._as_nodes(updates)
        self._present = True
        assert run.journal is not None
        run.journal.pin()

    def _leave_all(self, reason: str) -> None:
        leave(self._run, self._found, self._run.owner, reason)

    def _tasks(self) -> list[Task]:
        run = self._run
        run.take_up_tasks()
        run.resumed = self._present
        return tasks_of(run)

    def _with_results(self, done: Sequence[Task]) -> Values:
        writes = [write for task in done for write in task.writes or ()]
        return self._run.blueprint.layout.apply(self._run.values, writes, preview=True)

    def _unlisted(self, tasks: Sequence[Task]) -> list[Task]:
        """The tasks' writes, to be stored without counting as the results of the step."""
        copies = [Task(self._run, self._run.head, task.node, -1, UNSET, "") for task in tasks]
        for copy, task in zip(copies, tasks, strict=True):
            copy.writes = task.writes
        return copies

    def _copy(self, updates: Any) -> Steps[None]:
        run, head = self._run, self._run.head
        if head is NOWHERE:
            raise ids.no_checkpoint(run.thread_id, run.ns, None)
        self._leave_all("the thread was forked")
        run.head = forks.copy_of(run, head, run.ns, run.owner, run.meta(), head.parent)
        if not run.ns:
            run.ledger.turn(run.head.round, ended=False)
        self._present = True
        if updates:
            yield from self._as_nodes([StateUpdate(*update) for update in updates])

    def _author(self, update: StateUpdate) -> Node:
        """The node that an update counts as: the one named, else the one that ran last, else nobody."""
        blueprint, ran = self._run.blueprint, self._run.head.trace[0]
        if update.as_node is not None:
            if (name := node_name(update.as_node)) not in blueprint.nodes:
                raise InvalidUpdateError(
                    f"Node {name!r} does not exist; there are {list(blueprint.nodes)}. Nothing changed."
                )
            return blueprint.nodes[name]
        if self._run.head is NOWHERE or blueprint.entry != START:
            return blueprint.nodes[blueprint.entry]
        return blueprint.nodes.get(ran[0], _NOBODY) if len(ran) == 1 and update.values is not None else _NOBODY

    def _as_nodes(self, updates: Sequence[StateUpdate]) -> Steps[None]:
        run, tasks = self._run, self._tasks()
        done = [task for task in tasks if task.routes is not None]
        run.values = self._with_results(done)
        waiting, edits = [task for task in tasks if task.routes is None], []
        for update in updates:
            node = self._author(update)
            named = [
                task
                for task in waiting
                if update.as_node and task.node is node and update.task_id in (None, task.task_id)
            ]
            if update.task_id is not None and not named:
                raise InvalidUpdateError(
                    f"No task {update.task_id!r} of node {update.as_node!r} waits. Nothing changed."
                )
            waiting = [task for task in waiting if task not in named[:1]]
            edit = _edit(run, node, update.values, named[0].index if named else -1)
            yield from perform(edit, alone=False)
            if edit.error or edit.paused:
                raise edit.error or InvalidUpdateError("A conditional edge cannot pause inside update_state.")
            edits.append(edit)
        values = _applied(run, run.values, edits)
        if all(edit.index >= 0 for edit in edits):
            self._stand_in(tasks, done, edits, values, complete=not waiting)
        else:
            self._reroute(tasks, done, edits, values, inferred=updates[0].as_node is None)

    def _stand_in(self, tasks: list[Task], done: list[Task], edits: list[Task], values: Values, complete: bool) -> None:
        """The edits are the results of waiting tasks."""
        run, by_index = self._run, {edit.index: edit for edit in edits}
        for task in tasks:
            if task.index in by_index:
                leave(run, self._found, task.scope, "update_state stood in for its node")
        if complete:
            finished = [by_index.get(task.index, task) for task in tasks]
            self._move(values, finished, *plan(run.blueprint, run.head.trace, finished), carried=[])
        else:
            self._move(
                values,
                self._unlisted([*done, *edits]),
                _present(run),
                run.head.trace,
                carried=[*done, *edits],
                stays=True,
            )

    def _reroute(self, tasks: list[Task], done: list[Task], edits: list[Task], values: Values, inferred: bool) -> None:
        """The edits come from nodes that are not waiting, whose edges now say what is next."""
        run = self._run
        ran, _, _, _, spare = trace = run.head.trace
        again = all(edit.node.name in ran for edit in edits)
        planned, new_trace = plan(run.blueprint, trace, edits, again=again)
        if edits[0].node is _NOBODY or (inferred and run.blueprint.entry != START):
            kept, new_trace = tasks, [ran, *new_trace[1:]]
        else:
            kept = [task for task in tasks if again and rerouting.outlasts(task, edits)]
        new_pinned = [task.index for task in kept]
        entries = {task.index: (task.index, task.node.name, task.arg) for task in kept}
        edited = {key for edit in edits for key, _ in edit.writes or ()} if again and self._present else set()
        twins = rerouting.twins(tasks, planned, edited)
        for position, name, arg in planned:
            index, spare = (twins[position].index, spare) if position in twins else (spare, spare + 1)
            entries[index] = (index, name, arg)
            new_pinned += [index] if position in new_trace[1] else []
        for task in tasks:
            if task.index not in entries:
                leave(run, self._found, task.scope, "after update_state its node is no longer next")
        new_trace = [new_trace[0], new_pinned, *new_trace[2:4], spare]
        carried = [task for task in done if task.index in entries]
        stays = any(task.index in entries for task in tasks)
        self._move(
            values, self._unlisted([*done, *edits]), _in_order(list(entries.values())), new_trace, carried, stays
        )

    def _move(
        self,
        values: Values,
        done: list[Task],
        entries: list[Entry],
        trace: list[Any],
        carried: list[Task],
        stays: bool = False,
    ) -> None:
        """Make the checkpoint. `carried` tasks stay finished in it, their writes being in the state by now."""
        run = self._run
        stop = run.ledger.questions.get(stop_key(run)) if self._present else None
        same_round = stays and self._present
        if stop is not None and stop.status == "pending" and not same_round:
            run.ledger.supersede([stop], "update_state moved the thread on")
        else:
            stop = None
        run.move(values, done, entries, trace, "update", step=2 if run.head is NOWHERE else 1, same_round=same_round)
        for task in carried:
            task.writes, task.scope = [], f"{keys.step(run.owner, run.head.round)}{task.index}"
            task.keep()
        if stop is not None and entries:
            list_breakpoint(run, codec.loads(stop.value)["breakpoint"], [*stop.path[:-1], entries[0][1]], stop.policy)


def _inside(top: Run, program: Program, trip: forks.Trip) -> Run:
    """A run that stands for the subgraph at the end of a trip."""
    run = Run(program, top.config, top.options, alone=True)
    run.enclose(top)
    run.ns, run.owner, run.saves = trip.target.ns, trip.target.owner, True
    run.digests, run.contents = trip.target.meta.get("input"), trip.target.meta.get("contents")
    run.parents = {level.ns: level.seq for level in trip.levels[:-1]}
    return run


def _update(top: Run, db: Database, supersteps: Sequence[Sequence[StateUpdate]]) -> Steps[dict[str, Any]]:
    ns = top.given.get("checkpoint_ns") or ""
    if (program := subgraph_at(top.program, ns)) is None:
        raise ValueError(
            f"Subgraph {ids.without_tasks(ns)} not found. Nothing changed: only a declared subgraph can be edited."
        )
    found = yield from open_thread(top, db, editing=True)
    if found.held:
        yield from turn_away(top, found)
    trip = yield from forks.plan_trip(top, found)
    present = (trip is None or trip.is_present) and found.thread.status != "cancelled"
    run = _inside(top, program, trip) if trip and ns else top
    if trip and not trip.is_present:
        if not ns:
            forks.branch_off(top, found, trip.target)
        elif trip.live == len(trip.levels) - 1:
            leave(top, found, run.owner, "its subgraph was taken back to an earlier checkpoint")
    run.stand_at(trip.target if trip else found.head)
    editor, before = _Editor(run, found, present), run.head
    for updates in supersteps:
        yield from editor.superstep(updates)
    note_edit(run, before, top.options.actor)
    assert top.journal is not None
    top.journal.audit(
        None,
        [
            NewEvent(
                "updated", top.options.actor, {"as_node": [update.as_node for step in supersteps for update in step]}
            )
        ],
    )
    yield io(db, top.journal.flush, _ending(found, run, forked=trip is not None and not trip.is_present))
    return config_of(run.thread_id, run.nonce, run.head, run.head.seq)


def _ending(found: Found, run: Run, forked: bool) -> Ending:
    """An edit runs nothing, so a thread that stays at its step also stays due, failed or cancelled."""
    thread = found.thread
    if not run.ns and not run.head.tasks:
        return Ending("done")
    if thread.status == "cancelled" and not forked:
        return Ending("cancelled")
    if run.ns or (found.head is not None and found.head.round == run.head.round):
        status = "paused" if thread.status == "running" else thread.status
        return Ending(status, thread.due_at is not None, threads.failure_of(thread))
    return Ending("paused")


def update_state(
    program: Program, db: Database, config: Any, supersteps: Sequence[Sequence[StateUpdate]], options: Options
) -> Steps[dict[str, Any]]:
    """Apply edits in one transaction, and return the config of the last checkpoint made."""
    if not supersteps:
        raise ValueError("There are no supersteps to apply. Nothing changed.")
    while True:
        top = Run(program, config, options, alone=True)
        try:
            return (yield from _update(top, db, supersteps))
        except Stale:
            continue
        finally:
            if top.journal is not None and not top.journal.ended:
                top.journal.abandon()
