"""One task of a step: run its node, follow its edges, and keep how far it got."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Any

from signoff.constants import INTERRUPT
from signoff.engine import records
from signoff.engine.drivers.effects import Steps, is_stop
from signoff.engine.frames import Frame, Run, Site
from signoff.engine.program import Node, Work, lacks_node
from signoff.engine.questions.settling import settle, settle_pause
from signoff.engine.records import TaskRecord
from signoff.engine.run.position import Written
from signoff.engine.state import Values
from signoff.engine.tasks import handlers, restarts
from signoff.engine.tasks.attempts import is_fault, run_cached, run_work, watched
from signoff.engine.tasks.results import Target, as_list, read_input, read_result, read_route
from signoff.errors import GraphInterrupt, InvalidUpdateError, ParentCommand
from signoff.model import keys, messages
from signoff.model.control import UNSET, Command
from signoff.model.secrets import without_input

_arrivals = count(1)


class HandedUp(list[Command[Any]]):
    """The commands that a subgraph has sent to its parent, as the result of the node that called it."""


class Task(Written):
    """What a node's frame comes to. It has `writes` once its node has finished."""

    gotos: Sequence[Target] = ()
    routes: Sequence[Target] | None = None
    """Set once its edges have been followed."""
    error: BaseException | None = None
    handled = False
    """Its error handler gave the result."""
    cached = False
    """Its result was on record or in the cache."""
    after: Values | None = None
    """The state with its writes, if routing has worked that out and it is the step's only task."""
    arrival = 0
    """Orders the tasks of a step by when they ended."""
    _kept = False

    def __init__(self, run: Run, node: Node, number: int, arg: Any = UNSET) -> None:
        super().__init__(None, number)
        self.node, head = node, run.position.head
        self.frame = Frame(run, Site(head, node, number, arg), keys.task(head.owner, head.round, number))

    @property
    def name(self) -> str:
        return f"__error_handler__{self.node.name}" if self.handled else self.node.name

    @property
    def is_done(self) -> bool:
        return self.routes is not None and not self.frame.pause.paused

    @property
    def is_waiting(self) -> bool:
        """Whether it has yet to be performed."""
        return self.routes is None and self.error is None and not self.frame.pause.paused

    def take(self, result: Any) -> None:
        """Read what its node returned, or what an edit returns in its place."""
        self.writes, self.gotos = read_result(self.frame.run.blueprint, self.node, result)

    def perform(self, alone: bool) -> Steps[None]:
        """Take it as far as it goes. Whatever stops it is left in `error`, or in its frame's pause."""
        frame, node = self.frame, self.node
        try:
            if self.writes is None and node.work is None:
                self.writes, self.gotos = read_input(frame.run.blueprint, frame.site.arg)
            elif self.writes is None and node.work is not None:
                position, arg = frame.run.position, frame.site.arg
                state = node.view.read(position.values, position.remaining_steps) if arg is UNSET else arg
                self._accept((yield from watched(frame, node.name, state, self._run_node(node.work, state))))
            if node.routers and not self.handled:
                yield from self._route(alone)
            else:
                self.routes = [] if self.handled else node.edges
        except GraphInterrupt:
            settle_pause(frame)
        except GeneratorExit:
            raise
        except BaseException as error:
            self.error = error
            if not isinstance(error, Exception | ParentCommand):
                restarts.note_cut(frame.run.thread, frame.run.journal.now())
        finally:
            self.arrival = next(_arrivals)
            frame.env.end()

    def _run_node(self, work: Work, state: Any) -> Steps[Any]:
        frame, handler = self.frame, self.node.handler
        if handler is None or (failure := handlers.recorded_failure(frame)) is None:
            try:
                if work.cache is None:
                    result = yield from run_work(frame, work, (state,))
                else:
                    result, self.cached = yield from run_cached(frame, work, (state,))
            except ParentCommand as signal:
                result = HandedUp(replace(command, graph=None) for command in as_list(signal.args[0]))
            except Exception as error:
                if handler is None or not is_fault(frame, error):
                    raise
                self.handled = True
                return (yield from handlers.handle(frame, handler, error, state))
            settle(frame)
            return result
        self.handled = True
        return (yield from handlers.handle(frame, handler, failure, state))

    def _accept(self, result: Any) -> None:
        run = self.frame.run
        if type(result) is dict and result.get(INTERRUPT):
            raise InvalidUpdateError(
                f"Node {self.node.name!r} returned the pause of a graph that is another engine's or has a thread of "
                "its own, so nobody would be asked. The step was not committed. Call signoff.install() before other "
                "imports, and call that graph without a thread_id."
            )
        writes, gotos = read_result(run.blueprint, self.node, result)
        writes = self.frame.attempt.sent + writes
        if run.blueprint.state.build is not None and run.ledger.decided_in(self.frame.scope):
            # An answer that the state's model refuses fails the node that took it, so that another can be given.
            run.blueprint.state.check(run.position.preview(writes))
        self.writes, self.gotos = writes, gotos

    def _route(self, alone: bool) -> Steps[None]:
        """Conditional edges see the state with this task's writes and no sibling's."""
        frame, blueprint, position = self.frame, self.frame.run.blueprint, self.frame.run.position
        try:
            values = blueprint.layout.apply(
                blueprint.layout.carried_on(position.values), self.writes or [], preview=not alone
            )
        except Exception as error:
            self.fail(error)
            raise
        frame.attempt.begin_routing()
        routes: list[Target] = [*self.node.edges]
        for router in self.node.routers:
            result = yield from run_work(frame, router.work, (router.view.read(values, position.remaining_steps),))
            routes += read_route(blueprint, self.node, router, result)
        settle(frame)
        self.routes, self.after = routes, values if alone else None

    def stop(self, error: BaseException) -> None:
        """It cannot be performed now. What it has on record stays."""
        self.error, self._kept = error, True

    def fail(self, error: BaseException) -> None:
        """Take its result back: it cannot be applied or stored."""
        self.error, self.writes, self.routes, self.encoded, self._kept = error, None, None, None, False

    def keep(self) -> None:
        """Record how far it got, for the next run of this step."""
        ledger, scope = self.frame.run.ledger, self.frame.scope
        if self._kept or not self.frame.run.position.place.saves:
            return
        error = self.error
        failed = not (error is None or is_stop(error) or isinstance(error, ParentCommand))
        text = without_input(repr(error)) if failed else None
        if self.writes is not None:
            if any(messages.without_ids(value) for _, value in self.writes):
                # A reducer gives messages their ids, and would give the stored ones others at every read.
                with suppress(Exception):  # The step raises it when it ends.
                    self.frame.run.position.preview(self.writes)
            try:
                self.encoded = records.encode_writes(self.frame.run.blueprint.layout, self.writes)
                gotos, routes = self._encoded_targets()
                revisions = ledger.revisions(scope) if routes is None else 0
                ledger.record(scope, TaskRecord(self.encoded, gotos, routes, self.handled, text, revisions))
            except TypeError as unstorable:
                self.fail(unstorable)
                self.keep()
        elif text or scope in ledger.records:
            ledger.record(scope, TaskRecord(error=text))
        self._kept = True

    def _encoded_targets(self) -> list[records.EncodedTargets | None]:
        layout = self.frame.run.blueprint.layout
        return [records.encode_targets(layout, each, self.node.name) for each in (self.gotos, self.routes)]

    def keep_as_applied(self) -> None:
        """Record it as done in the step at which the run now stands, whose state has its writes."""
        run = self.frame.run
        gotos, routes = self._encoded_targets()
        scope = keys.task(run.position.head.owner, run.position.head.round, self.number)
        run.ledger.record(scope, TaskRecord([], gotos, routes, self.handled))

    def restore(self, record: TaskRecord) -> None:
        """Take up what an earlier run recorded."""
        run = self.frame.run
        # If its edge failed on an answer that has since been replaced, the node runs again with the new one.
        if record.writes is None or (
            record.routes is None and record.revisions != run.ledger.revisions(self.frame.scope)
        ):
            return
        classes, self.handled = run.blueprint.classes, record.handled
        self.encoded = [item for item in record.writes if item[0] in run.blueprint.layout.reducers]
        self.writes = records.decode_writes(self.encoded, classes)
        self.gotos = records.decode_targets(record.gotos or [], classes)
        self.routes = None if record.routes is None else records.decode_targets(record.routes, classes)
        self.cached = self._kept = record.routes is not None
        for target in (*self.gotos, *(self.routes or ())):
            if (name := target if isinstance(target, str) else target.node) not in run.blueprint.nodes:
                raise lacks_node(run.thread.id, name)
