"""One task of a step: run its node, read the result, and choose where to go."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

from signoff.constants import END, INTERRUPT, ROOT_KEY, START
from signoff.engine.drivers.effects import Steps
from signoff.engine.program import Router
from signoff.engine.run.run import lacks_node
from signoff.engine.state import Layout, Values, Writes
from signoff.engine.tasks import handlers
from signoff.engine.tasks.attempts import is_fault, run_cached, run_work, settle, settle_pause, watched
from signoff.engine.tasks.frame import ROUTING, Frame
from signoff.errors import GraphInterrupt, InvalidUpdateError, ParentCommand
from signoff.model.control import UNSET, Command, Send
from signoff.storage.encoding import codec
from signoff.storage.encoding.classes import Classes

Target = str | Send


@dataclass(slots=True, eq=False, repr=False)
class Task(Frame):
    writes: Writes | None = None
    """Set once its node has finished."""
    gotos: Sequence[Target] = ()
    routes: Sequence[Target] | None = None
    """Set once its edges have been followed, and so it is done."""
    handled: bool = False
    """Its error handler gave the result."""
    error: BaseException | None = None
    after: Values | None = None
    """The state with its writes, if routing has worked that out and it is the step's only task."""
    encoded: list[list[Any]] | None = None
    kept: bool = False
    reported: bool = False
    arrival: int = 0
    """Its place in the order in which the step's tasks ended."""

    @property
    def name(self) -> str:
        return f"__error_handler__{self.node.name}" if self.handled else self.node.name

    def take(self, result: Any) -> None:
        """Read what the node returned."""
        node, layout = self.node, self.run.blueprint.layout
        if node.to_writes is not None:
            self.writes = node.to_writes(result)
        elif type(result) is dict:
            self.writes = layout.writes(result, node.name)
        else:
            self._take_commands(result, layout)

    def _take_commands(self, result: Any, layout: Layout) -> None:
        several = isinstance(result, list | tuple) and any(isinstance(part, Command | Send) for part in result)
        parts = result if several else [result]
        if upward := [p for p in parts if isinstance(p, Command) and p.graph == Command.PARENT]:
            raise ParentCommand(upward[0] if len(upward) == 1 else upward)
        writes: Writes = []
        gotos: list[Any] = []
        for part in parts:
            if isinstance(part, Send):
                gotos.append(part)
                continue
            if isinstance(part, Command):
                if part.resume is not UNSET or part.actor is not None or part.graph is not None:
                    raise InvalidUpdateError(
                        f"Node {self.node.name!r} returned {part!r:.200}. A node's Command takes `update`, `goto` and "
                        "graph=Command.PARENT; `resume` and `actor` are for the graph's caller."
                    )
                gotos += as_list(part.goto)
                part = part.update
            writes += layout.writes(part, f"node {self.node.name!r}")
        self.writes, self.gotos = writes, self._known(gotos)

    def _known(self, targets: Sequence[Any]) -> list[Target]:
        """The targets without END. One that is not a node is an error."""
        nodes, known = self.run.blueprint.nodes, []
        for target in targets:
            if isinstance(target, Send):
                target = target if type(target.node) is str else Send(node_name(target.node), target.arg)
                name = target.node
            else:
                name = target = target if type(target) is str else node_name(target)
            if name in nodes and nodes[name].work is not None:
                known.append(target)
            elif name != END or isinstance(target, Send):
                raise InvalidUpdateError(
                    f"{self.node.name!r} leads to {name!r}, which is not a node. The nodes are "
                    f"{[other for other in nodes if other != START]}. Earlier steps are kept; mend it and retry."
                )
        return known

    def follow(self, router: Router, result: Any) -> list[Target]:
        if type(result) is str and router.paths is None and result in self.run.blueprint.nodes and result != START:
            return [result]
        targets = as_list(result)
        if router.paths is not None:
            try:
                targets = [t if isinstance(t, Send) else router.paths[t] for t in targets]
            except (KeyError, TypeError):
                raise InvalidUpdateError(
                    f"The conditional edge from {self.node.name!r} returned {result!r:.200}, and its paths are "
                    f"{list(router.paths)}. The node's result is kept; mend the edge and call invoke(None)."
                ) from None
        return self._known(targets)

    def keep(self) -> None:
        """Record how far it got, for the next run of this step."""
        self.kept = True
        if not self.run.saves or (self.writes is None and self.error is None and not self.run.ledger.records):
            return
        if self.writes is not None:
            try:
                self.encoded = [[key, codec.dumps(value, "key", key)] for key, value in self.writes]
                sends = f"what {self.node.name!r} sends"
                onward = [None if t is None else _encoded_targets(t, sends) for t in (self.gotos, self.routes)]
            except TypeError as error:
                self.fail(error)
        ledger, error_text = self.run.ledger, repr(self.error) if isinstance(self.error, Exception) else None
        if self.writes is not None:
            revisions = ledger.revisions(self.scope) if self.routes is None else 0
            ledger.record(self.scope, codec.pack([self.encoded, *onward, self.handled, error_text, revisions]))
        elif error_text or self.scope in ledger.records:
            ledger.record(self.scope, codec.pack([None, None, None, False, error_text, 0]))

    def fail(self, error: BaseException) -> None:
        """Take its result back: it cannot be applied or stored."""
        self.error, self.writes, self.routes, self.encoded, self.kept = error, None, None, None, False

    def restore(self, record: bytes) -> bool:
        """Take up what an earlier run recorded. Says whether that run saw it fail."""
        encoded, gotos, routes, handled, error_text, revisions = codec.unpack(record)
        # If its edge failed on an answer that has since been replaced, the node runs again with the new one.
        if encoded is not None and (routes is not None or revisions == self.run.ledger.revisions(self.scope)):
            blueprint, self.handled = self.run.blueprint, handled
            self.encoded = [item for item in encoded if item[0] in blueprint.layout.reducers]
            self.writes = decoded(self.encoded, blueprint.classes)
            self.gotos = _decoded_targets(gotos, blueprint.classes)
            self.routes = None if routes is None else _decoded_targets(routes, blueprint.classes)
            for target in (*self.gotos, *(self.routes or ())):
                if (name := target if isinstance(target, str) else target.node) not in blueprint.nodes:
                    raise lacks_node(self.run.thread_id, name)
            self.cached = self.kept = routes is not None
        return error_text is not None


def _encoded_targets(targets: Sequence[Target], where: str) -> list[Any]:
    return [t if isinstance(t, str) else [t.node, codec.dumps(t.arg, where)] for t in targets]


def _decoded_targets(stored: list[Any], classes: Classes) -> list[Target]:
    return [t if isinstance(t, str) else Send(t[0], codec.loads(t[1], classes)) for t in stored]


def decoded(encoded: list[list[Any]], classes: Classes) -> Writes:
    return [(key, codec.loads(blob, classes)) for key, blob in encoded]


def is_finished(record: bytes | None) -> bool:
    """Whether a task's record holds its node's result."""
    return record is not None and codec.unpack(record)[0] is not None


def as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple | set) else [given]


def node_name(given: Any) -> str:
    if not isinstance(given, str):
        raise InvalidUpdateError(f"{given!r:.200} is not a valid destination. Give a node's name, END or a Send.")
    return str.__str__(given.value if isinstance(given, Enum) else given)


def take_input(task: Task) -> Writes:
    """START writes the graph's input, but only the keys of its input schema."""
    blueprint = task.run.blueprint
    if isinstance(task.arg, Command):
        task.take(task.arg)
    writes = blueprint.layout.writes(task.arg, "the graph's input") if task.writes is None else task.writes
    return [item for item in writes if item[0] in blueprint.input.keys or item[0] == ROOT_KEY]


def perform(task: Task, alone: bool) -> Steps[None]:
    """Take a task as far as it goes. Whatever stops it is left in `error` or `paused`."""
    run, node = task.run, task.node
    try:
        if task.writes is None:
            if (work := node.work) is None:
                task.writes = take_input(task)
            else:
                state = (
                    node.view.read(run.values, run.stop_step - task.head.step - 1) if task.arg is UNSET else task.arg
                )
                if run.watchers or work.cache or node.handler:
                    result = yield from watched(task, node.name, state, _run_node(task, state))
                else:
                    try:
                        result = yield from run_work(task, work, (state,))
                    except ParentCommand as command:
                        result = _received(task, command)
                    if run.ledger.questions:
                        settle(task)
                if type(result) is dict and result.get(INTERRUPT):
                    raise _foreign_pause(task)
                task.take(result)
                if task.consumed and run.blueprint.state.build is not None:
                    _check_fit(task)
        if task.handled:
            task.routes = []
        elif node.routers:
            yield from _route(task, alone)
        else:
            task.routes = node.edges
    except GraphInterrupt:
        settle_pause(task)
    except GeneratorExit:
        raise
    except BaseException as error:
        task.error = error
    finally:
        task.end()


def _check_fit(task: Task) -> None:
    """An answer that the state's model refuses fails the node that took it, so that another can be given."""
    blueprint, writes, task.writes = task.run.blueprint, task.writes or [], None
    blueprint.state.check(blueprint.layout.apply(task.run.values, writes, preview=True))
    task.writes = writes


def _foreign_pause(task: Task) -> InvalidUpdateError:
    return InvalidUpdateError(
        f"Node {task.node.name!r} returned the pause of a graph that is LangGraph's or has a thread of its own, so "
        "nobody would be asked. The step was not committed. Build that graph with signoff, and call it without a "
        "thread_id."
    )


def _received(task: Task, signal: ParentCommand) -> list[Command[Any]]:
    task.handed_up = True
    return [replace(command, graph=None) for command in as_list(signal.args[0])]


def _run_node(task: Task, state: Any) -> Steps[Any]:
    node = task.node
    assert node.work is not None
    if node.handler is not None and (failure := handlers.recorded_failure(task)) is not None:
        return (yield from handlers.handle(task, node.handler, failure, state))
    try:
        result, task.cached = yield from run_cached(task, node.work, (state,))
    except ParentCommand as command:
        result = _received(task, command)
    except Exception as error:
        if node.handler is None or not is_fault(task, error):
            raise
        return (yield from handlers.handle(task, node.handler, error, state))
    settle(task)
    return result


def _route(task: Task, alone: bool) -> Steps[None]:
    """Conditional edges see the state with this task's writes and no sibling's."""
    run = task.run
    assert task.writes is not None
    try:
        values = run.blueprint.layout.apply(run.values, task.writes, preview=not alone)
    except Exception as error:
        task.fail(error)
        raise
    task.prefix, task.last_answer = ROUTING, ""
    routes: list[Target] = [*task.node.edges]
    for router in task.node.routers:
        state = router.view.read(values, run.stop_step - task.head.step - 1)
        routes += task.follow(router, (yield from run_work(task, router.work, (state,))))
    if run.ledger.questions:
        settle(task)
    task.routes, task.after = routes, values if alone else None
