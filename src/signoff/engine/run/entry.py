"""A call of a graph from beginning to end: open the thread, begin, loop, and leave the thread in order."""

from collections.abc import Mapping, Sequence
from typing import Any

from signoff.checkpoint.base import BaseCheckpointSaver, database_of
from signoff.engine.drivers.effects import Steps
from signoff.engine.frames import Frame, Result, Run
from signoff.engine.observe.outlet import Reader
from signoff.engine.observe.watchers import audience_for
from signoff.engine.program import NodeMissing, Program
from signoff.engine.questions.resuming import Resume
from signoff.engine.run import starting
from signoff.engine.run.config import settings_for
from signoff.engine.run.leaving import leave_after
from signoff.engine.run.loop import Loop
from signoff.engine.run.opening import open_thread
from signoff.engine.run.position import Place
from signoff.engine.run.settings import Options
from signoff.engine.run.subgraphs import SubgraphCall
from signoff.engine.run.thread import OpenThread, new_thread
from signoff.engine.tasks.children import Child
from signoff.errors import InvalidUpdateError, NoCheckpointer, ParentCommand, SignoffError
from signoff.model.control import UNSET, Command
from signoff.storage.commit.batch import Stale
from signoff.storage.commit.journal import Journal
from signoff.storage.db.database import Database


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


class Invocation:
    """One `invoke` or `stream`."""

    def __init__(
        self,
        program: Program,
        input: Any,
        config: Mapping[str, Any] | None,
        options: Options,
        readers: Sequence[Reader] = (),
    ) -> None:
        self.settings, self._caller = settings_for(program, config, options, alone=options.worker)
        self._input, self._audience = input, audience_for(self.settings, self._caller, readers)
        self._resume = Resume(input) if isinstance(input, Command) and input.resume is not UNSET else None
        self._run: Run | None = None

    @property
    def claimed(self) -> bool:
        """Whether it got as far as claiming its thread."""
        return self._run is not None and self._run.journal.claimed

    def steps(self) -> Steps[Result]:
        steps = self._at_top() if self._caller is None else self._as_subgraph(self._caller)
        for watcher in self._audience.watchers:
            steps = watcher.run(self.settings, self._audience.env, self._input, steps)
        return steps

    def _at_top(self) -> Steps[Result]:
        """If the thread changes between being read and being claimed, nothing is stored and the call starts again."""
        db = database(self.settings.program)
        while True:
            self._run = None
            try:
                if (loop := (yield from self._begin(db))) is None:
                    return Result()
                result = yield from loop.supersteps()
                if loop.run.ledger.refusal is not None and not self.settings.options.worker:
                    raise loop.run.ledger.refusal
                return result
            except Stale:
                self._audience.outlet.discard()
            except GeneratorExit:
                if self._run is not None:
                    self._run.journal.abandon()
                raise
            except ParentCommand as signal:
                orphan = InvalidUpdateError(f"A node returned {signal.args[0]!r:.200}, but its graph has no parent.")
                yield from self._leave(orphan)
                raise orphan from None
            except BaseException as error:
                yield from self._leave(error)
                raise

    def _begin(self, db: Database | None) -> Steps[Loop | None]:
        """Open the thread and stage the input. None says that a worker has nothing to do there."""
        settings, input, is_worker = self.settings, self._input, self.settings.options.worker
        continuing = input is None or isinstance(input, Command)
        if db is None:
            thread = OpenThread(new_thread(""), Journal())
        else:
            thread = yield from open_thread(settings, db, continuing=continuing)
        if is_worker and (thread.found.thread.due_at is None or thread.found.held):
            return None
        run = self._run = Run(settings, self._audience, thread, Place(saves=db is not None))
        if db is None:
            run.position.stand_at(None)
            has_state = starting.afresh(run, input)
        elif continuing:
            has_state = yield from starting.without_input(run, input, self._resume)
        else:
            has_state = yield from starting.with_input(run, input)
        return Loop(run, has_state=has_state)

    def _leave(self, error: BaseException) -> Steps[None]:
        if self._run is None:
            return
        if isinstance(error, NodeMissing) and self._resume is not None and self.claimed:
            # A subgraph that a node calls shows its nodes only when it runs.
            self._resume.take_back(self._run, str(error))
        yield from leave_after(self._run, error)

    def _as_subgraph(self, caller: Frame) -> Steps[Result]:
        """If the node has called this graph before, it goes on from there."""
        if caller.pause.stop is not None:
            raise caller.pause.stop
        # Gathered with others, it could outlive a node that one of them has paused. A stream may never be finished.
        child = None if self._audience.outlet.reader else Child(caller)
        try:
            start = yield from SubgraphCall(self.settings.program, caller, self._input).locate()
            run = Run(self.settings, self._audience, caller.run.thread, start.place, caller)
            run.position.stand_at(start.head)
            has_state = starting.carry_on(run, start.update) if start.resumes else starting.afresh(run, self._input)
            return (yield from Loop(run, has_state=has_state).supersteps())
        except SignoffError as error:
            caller.note_stop(error)
            raise
        finally:
            if child is not None:
                child.ended.set_result(None)
