"""How far the tasks of a checkpoint, and the `@task` calls in them, had got."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product

from signoff.engine.records import CallRecord, EncodedTargets, FailureRecord, Mark, Record, TaskRecord
from signoff.model import ids as own_ids
from signoff.model import keys
from signoff.model.control import Interrupt
from signoff.model.encoding import codec
from signoff.model.secrets import without_input
from signoff.model.takeover import FUNCTION_NAMES
from signoff.storage.langgraph.tables import EDGE, SENDS, Saved, Write
from signoff.storage.langgraph.values import Decoder, Unreadable
from signoff.storage.tables.checkpoints import Checkpoint
from signoff.takeover import ids
from signoff.takeover.state import ERROR, HANDLED, INTERRUPT, RESUME, RETURN, state_writes
from signoff.takeover.steps import Next

_UNFINISHED = (ERROR, INTERRUPT, RESUME, HANDLED)
_GAP = 100
"""How many calls in a row may have left no trace, as those do that were running when their process died."""


@dataclass(eq=False)
class Progress:
    """A task, its error handler, or a call in either."""

    node: str
    scope: str
    ns: str
    old_ns: str
    old_path: str
    writes: Sequence[Write]
    prefix: str = ""
    """Starts the kinds in its keys, if it is a handler."""
    inside: list["Progress"] = field(default_factory=list)
    """Its calls, and its handler."""

    def walk(self) -> Iterator["Progress"]:
        yield self
        for each in self.inside:
            yield from each.walk()

    def find(self, channel: str) -> Write | None:
        return next((write for write in self.writes if write.channel == channel), None)

    @property
    def last(self) -> "Progress":
        """Its handler if that took over, else itself."""
        return next((each for each in self.inside if each.prefix), self)

    @property
    def is_finished(self) -> bool:
        """What it asked and raised stays in its rows when it finishes later."""
        return any(write.channel not in _UNFINISHED for write in self.last.writes)

    def key(self, kind: str, nth: int) -> str:
        return keys.inside(self.scope, keys.counted(self.prefix + kind, nth))

    def error(self, decoder: Decoder) -> str | None:
        write = self.last.find(ERROR)
        return write and without_input(str(decoder.load(write.value)))

    def record(self, decoder: Decoder) -> Record | None:
        if not keys.is_task(self.scope):
            return (write := self.find(RETURN)) and CallRecord(decoder.encode(write.value))
        if not self.is_finished:
            return TaskRecord(error=error) if (error := self.error(decoder)) else None
        routes: EncodedTargets = []
        for write in self.last.writes:
            if write.channel.startswith(EDGE):
                routes.append(write.channel.removeprefix(EDGE))
            elif write.channel == SENDS:
                routes.append([(send := decoder.load(write.value)).node, codec.dumps(send.arg)])
        return TaskRecord(state_writes(decoder, self.last.writes), [], routes, bool(self.last.prefix))

    def records(self, decoder: Decoder, at: float) -> Iterator[tuple[str, Record]]:
        if not self.prefix and (record := self.record(decoder)):
            yield self.scope, record
        if self.is_finished:
            return
        if not keys.is_task(self.scope) and self.find(ERROR):
            yield keys.inside(self.scope, keys.TRIED), Mark(at)
        if self.last is not self and (failed := self.find(ERROR)):
            failure = FailureRecord("builtins:Exception", str(decoder.load(failed.value)))
            yield keys.inside(self.scope, keys.HANDLING), failure
        for each in self.inside:
            yield from each.records(decoder, at)


def interrupts_in(decoder: Decoder, writes: Iterable[Write]) -> list[Interrupt]:
    found = [decoder.load(write.value) for write in writes if write.channel == INTERRUPT]
    return [each for value in found for each in (value if type(value) is list else [value])]


class Tasks:
    """Gives the writes at a checkpoint to those who made them. `called` are the ids of the callers of subgraphs."""

    def __init__(self, saved: Saved, point: Checkpoint, nonce: str, coming: Sequence[Next], called: set[str]) -> None:
        self._saved, self._called = saved, called
        self._left: dict[str, list[Write]] = {id: [] for id in called}
        for write in saved.writes:
            if write.task_id != ids.NO_TASK:
                self._left.setdefault(write.task_id, []).append(write)
        self.all: list[Progress] = []
        for (number, node, _), id, path in coming:
            ns = own_ids.task_ns(point.ns, node, own_ids.task_id(nonce, point.round, number))
            scope, old_ns = keys.task(point.owner, point.round, number), ids.task_ns(saved.ns, node, id)
            self.all.append(task := Progress(node, scope, ns, old_ns, path, self._left.pop(id, [])))
            if task.find(HANDLED):
                self._add_handler(task, id)

    def _add_handler(self, task: Progress, failed_id: str) -> None:
        names = (f"__error_handler__{task.node}", "__default_error_handler__")
        _, old_ns, writes = self._take(task, names, "node_error_handler", failed_id) or ("", "", [])
        path = f"{task.old_path}, node_error_handler, {0:010}"
        task.inside.append(Progress(task.node, task.scope, task.ns, old_ns, path, writes, keys.HANDLING))

    def find_calls(self) -> None:
        """For a step that will go on. No result or answer may be left over, since its code would run again."""
        callers = [each for task in self.all for each in task.walk()]
        for caller in callers:
            nth, last = 0, 0
            while self._left and nth <= last + _GAP:
                if call := self._call(caller, nth):
                    caller.inside.append(call)
                    callers.append(call)
                    last = nth
                nth += 1
        for id, writes in self._left.items():
            if id in self._called or any(write.channel in (RETURN, INTERRUPT, RESUME) for write in writes):
                raise Unreadable(
                    "it is in the middle of a task that this code does not show. A @task function has to be defined, "
                    "under the name that it had, before the graph is called"
                )

    def _call(self, caller: Progress, nth: int) -> Progress | None:
        """LangGraph counts a caller's calls of all names together."""
        if (found := self._take(caller, [*FUNCTION_NAMES], caller.old_path, str(nth))) is None:
            return None
        name, old_ns, writes = found
        scope, ns = caller.key(keys.call("task", name), nth), f"{caller.ns}|{keys.escaped(name)}:{nth}"
        return Progress(caller.node, scope, ns, old_ns, f"~{ids.PUSH}, {caller.old_path}, {nth:010}, {1:010}", writes)

    def _take(self, caller: Progress, names: Iterable[str], *how: str) -> tuple[str, str, list[Write]] | None:
        """The name, namespace and writes of what a task started. Older versions put it beside the task, not in it."""
        for name, around in product(names, (caller.old_ns, self._saved.ns)):
            if (id := ids.task_id(self._saved, name, ids.PUSH, *how, around=around)) in self._left:
                return name, ids.task_ns(around, name, id), self._left.pop(id)
        return None
