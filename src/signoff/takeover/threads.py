"""Translating one of LangGraph's threads into the rows that signoff would have written. It does no I/O."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from signoff.constants import START
from signoff.engine import records
from signoff.engine.program import Program, programs_at
from signoff.engine.records import CallRecord, TaskRecord
from signoff.engine.run.handover import about_code
from signoff.engine.run.subgraphs import digest
from signoff.engine.state import Values
from signoff.model import ids as own_ids
from signoff.model import keys
from signoff.model.config import stored_entries
from signoff.model.control import Interrupt
from signoff.model.encoding import codec
from signoff.model.questions.input import Answers
from signoff.model.takeover import IMPORTED
from signoff.model.terms import Terms
from signoff.model.threads import ThreadRow
from signoff.storage.commit.batch import Batch, Ending
from signoff.storage.langgraph.tables import Saved
from signoff.storage.langgraph.values import Decoder, Unreadable
from signoff.storage.tables import checkpoints
from signoff.storage.tables.checkpoints import META, Checkpoint
from signoff.storage.tables.outcomes import Outcome
from signoff.storage.tables.threads import Failure
from signoff.store import base as _store  # noqa: F401 - A state may hold its items, and a class is never imported.
from signoff.takeover import ids
from signoff.takeover.questions import Asked, Asker, asked_by, stored_question
from signoff.takeover.state import States
from signoff.takeover.steps import Step, nodes_in
from signoff.takeover.tasks import Progress, Tasks, interrupts_in

_FIRST_SEQ = (1 << 32) + 1
"""As if the thread's first claim had written them."""
_BOOKKEEPING = ("source", "step", "parents", "writes", "counters_since_delta_snapshot")


class Converted(NamedTuple):
    thread: ThreadRow
    batch: Batch
    places: dict[str, list[str]]
    """By LangGraph's id, each checkpoint's namespace and id."""


@dataclass
class _Call:
    """A call of a subgraph, or the thread's own graph."""

    program: Program | None
    terms: Terms
    answers: Mapping[str, Answers]
    """What Yes and No send, by the path of a node from this graph down."""
    ns: str = ""
    owner: str = ""
    path: list[str] = field(default_factory=list)
    parents: dict[str, int] = field(default_factory=dict)
    live: bool = False
    """The thread stands in it."""
    input: dict[str, bytes] = field(default_factory=dict)


class _Caller(NamedTuple):
    """A task, as the subgraphs that it calls see it."""

    task: Progress
    call: _Call
    point: Checkpoint
    live: bool


def _call_key(saved: Saved) -> tuple[str, str]:
    """What the checkpoints of one call share. A namespace without a task's id lasts from call to call."""
    is_shared = ":" not in ids.call_of(saved.ns)[0].rpartition("|")[2]
    return saved.ns, [*saved.parents.values()][-1] if is_shared and saved.parents else ""


def _user_metadata(saved: Saved) -> dict[str, Any]:
    return stored_entries({key: value for key, value in saved.metadata.items() if key not in _BOOKKEEPING})


class Conversion:
    def __init__(self, thread_id: str, history: Sequence[Saved], program: Program, now: float) -> None:
        self._history, self._root, self._now = history, program, now
        self._thread, self._batch = ThreadRow(thread_id, program.name, os.urandom(5).hex()), Batch(1)
        self._decoder = Decoder(program.blueprint.classes)
        self._states = States(history, self._decoder)
        self._calls: dict[tuple[str, str], _Call | None] = {
            ("", ""): _Call(program, program.terms, program.answers, live=True)
        }
        self._callers: dict[tuple[str, str], _Caller] = {}
        self._points: dict[str | None, tuple[Checkpoint, Tasks]] = {}
        self._errors: list[tuple[str, str, str]] = []
        """The scope, top-level node and error of what has failed in the step at which the thread stands."""
        self._by_call: dict[tuple[str, str], list[Saved]] = {}
        self._called: dict[str, set[str]] = {}
        """By checkpoint, the ids of the tasks that have called subgraphs."""
        self._depths: dict[str, int] = {}
        """By question, how deep the graph is that asked it."""
        self._ended = {saved.parent for saved in history if saved.metadata.get("source") == "loop"}
        for saved in history:
            self._survey(saved)

    def _survey(self, saved: Saved) -> None:
        self._by_call.setdefault(_call_key(saved), []).append(saved)
        if parents := [*saved.parents.values()]:
            task_id = ids.call_of(saved.ns)[0].rpartition("|")[2].partition(":")[2]
            self._called.setdefault(parents[-1], set()).update([task_id] if task_id else [])
        for question in interrupts_in(self._decoder, saved.writes):
            self._depths[question.id] = max(len(parents), self._depths.get(question.id, 0))

    def run(self) -> Converted:
        numbered = sorted(enumerate(self._history, _FIRST_SEQ), key=lambda pair: len(pair[1].parents))
        for seq, saved in numbered:
            if (key := _call_key(saved)) not in self._calls:
                self._calls[key] = self._new_call(saved)
            if call := self._calls[key]:
                self._add(saved, seq, call, live=call.live and saved is self._by_call[key][-1])
        if not (top := self._by_call.get(("", ""))) or top[-1].id not in self._points:
            raise Unreadable("it has no checkpoint of its top-level graph")
        head = top[-1]
        self._batch.ending, self._batch.at = self._ending(self._points[head.id][0]), self._history[-1].at
        began = self._began(head)
        self._batch.progress = (began, "failed") if self._batch.ending.failure else None
        settings = {"configurable": _user_metadata(head), "began": began, **about_code(self._root)}
        places = {
            str(id): [point.ns, own_ids.checkpoint_id(self._thread.nonce, point.seq)]
            for id, (point, _) in self._points.items()
        }
        return Converted(self._thread._replace(settings=codec.pack(settings)), self._batch, places)

    def _began(self, saved: Saved) -> int:
        """Where the run that led to a checkpoint began. The answers of earlier runs have no bearing on it."""
        by_id = {each.id: each for each in self._by_call["", ""] if each.id in self._points}
        while saved.metadata["source"] != "input" and saved.parent in by_id and self._points[saved.parent][0].tasks:
            saved = by_id[saved.parent]
        return self._points[saved.id][0].seq

    def _new_call(self, saved: Saved) -> _Call | None:
        """None for a call from a step that was not stored, which nothing leads to."""
        (old_ns, nth), shared_by = ids.call_of(saved.ns), _call_key(saved)[1]
        if (caller := self._callers.get((old_ns, shared_by))) is None:
            nowhere = keys.inside(keys.task("", 0, 0), keys.counted(keys.SUBGRAPH, nth))
            return _Call(None, self._root.terms, {}, saved.ns, nowhere) if shared_by else None
        task, outer, point, live = caller
        ns, path = task.ns + (f"|{nth}" if nth else ""), [*outer.path, task.node]
        nodes = nodes_in(self._by_call[_call_key(saved)])
        fitting = [each for each in programs_at(self._root, path) if nodes <= each.blueprint.nodes.keys()]
        program = fitting[0] if len(fitting) == 1 else None
        if live:
            self._mark(task)
        given = self._decoder.load(saved.values[START]) if START in saved.values else None
        input = {key: codec.dumps(value) for key, value in given.items()} if type(given) is dict else point.blobs
        prefix = f"{task.node}|"
        answers = {name.removeprefix(prefix): each for name, each in outer.answers.items() if name.startswith(prefix)}
        return _Call(
            program,
            program.terms.over(outer.terms) if program else outer.terms,
            {**answers, **program.answers} if program else answers,
            own_ids.without_tasks(ns) if shared_by else ns,
            task.key(keys.SUBGRAPH, nth),
            path,
            {**outer.parents, point.ns: point.seq},
            live,
            {key: digest(blob) for key, blob in input.items() if key != META},
        )

    def _add(self, saved: Saved, seq: int, call: _Call, *, live: bool) -> None:
        blobs = self._states.at(saved, call.program)
        if (source := saved.metadata.get("source")) is None:
            return  # It only holds the first writes of a delta channel.
        meta = {"user": _user_metadata(saved), "parents": call.parents, "input": call.input}
        blobs[META] = codec.pack({key: value for key, value in meta.items() if value})
        called = self._called.get(saved.id, set())
        step, (parent, before) = Step(saved, call.program, self._decoder, called), self._parent_of(saved)
        follows = parent is not None and source == "loop" and parent.step + 1 == saved.step
        ran = [task.node for task in before] if follows else parent.trace.ran if parent and source == "fork" else None
        trace, planned = step.trace([] if source == "input" else ran), [each.planned for each in step.tasks]
        point = Checkpoint(call.ns, call.owner, seq, seq, saved.step, source, saved.at, planned, trace, blobs, [])
        for number, task in enumerate(before if follows else ()):
            if isinstance(record := task.record(self._decoder), TaskRecord) and record.writes is not None:
                point.results.append([number, [write for write in record.writes if write[0] in blobs]])
        point.prior = parent if parent and parent.ns == point.ns else None
        self._batch.checkpoints.append(checkpoints.as_row(self._thread.thread_id, point))
        tasks = Tasks(saved, point, self._thread.nonce, step.tasks, called)
        self._points[saved.id] = point, tasks
        if live:
            tasks.find_calls()
            if planned and source != "input" and saved.id not in self._called and not any(t.writes for t in tasks.all):
                self._add_breakpoint(call, point)
        for task in tasks.all:
            self._add_task(saved, task, _Caller(task, call, point, live))
            for key, kept in () if saved.id in self._ended else task.records(self._decoder, saved.at):
                self._batch.records[keys.top_round(key), key] = records.encode(kept)

    def _parent_of(self, saved: Saved) -> tuple[Checkpoint | None, list[Progress]]:
        parent, tasks = self._points.get(saved.parent, (None, None))
        return parent, tasks.all if tasks else []

    def _add_task(self, saved: Saved, task: Progress, around: _Caller) -> None:
        call, point, live = around.call, around.point, around.live and not task.is_finished
        caller, path = _Caller(task, call, point, live), [*call.path, task.node]
        self._callers[task.old_ns, ""] = caller
        self._callers.setdefault((ids.without_tasks(task.old_ns), saved.id), caller)
        depth = len(saved.parents)
        asked = [*asked_by(task, path, self._decoder, lambda id: self._depths[id] == depth, live=live)]
        for each in asked:
            self._ask(each, call, point)
        if live and (asked or task.inside):
            self._mark(task)
        if live and keys.is_task(task.scope) and not task.prefix and (error := task.error(self._decoder)):
            self._errors.append((task.scope, path[0], error))
        for inner in task.inside:
            self._add_task(saved, inner, caller)

    def _mark(self, task: Progress) -> None:
        """Have the engine count what is inside it as LangGraph did."""
        key = keys.inside(task.scope, IMPORTED)
        self._batch.records[keys.top_round(key), key] = records.encode(CallRecord())

    def _ask(self, asked: Asked, call: _Call, point: Checkpoint) -> None:
        blueprint, declared = call.program.blueprint if call.program else None, call.answers.get(asked.path[-1], {})
        asker = Asker(blueprint, call.terms, declared, partial(self._values, point))
        self._batch.new.append(question := stored_question(asked, asker, self._thread, point, self._now))
        if question.is_decided:  # LangGraph stores an answer with the task that has taken it.
            self._batch.outcomes.append(Outcome.of(question, point.at, progress="went_on"))

    def _values(self, point: Checkpoint) -> Values:
        return {key: codec.loads(blob, self._decoder.classes) for key, blob in point.blobs.items() if key != META}

    def _add_breakpoint(self, call: _Call, point: Checkpoint) -> None:
        """LangGraph does not store one, so the code has to say. Where it cannot, a person has to let it go."""
        coming = list(dict.fromkeys(task.node for task in point.tasks))
        where = {"after": [], "before": sorted(coming)}
        if program := call.program:
            after, before = program.interrupt_after_nodes, program.interrupt_before_nodes
            where = {
                "after": sorted(after.intersection(point.trace.ran)),
                "before": sorted(before.intersection(coming)),
            }
        if any(where.values()):
            shown, path = Interrupt({"breakpoint": where, "next": coming}, ""), (where["before"] or coming)[:1]
            key = keys.breakpoint(point.owner, point.round)
            self._ask(Asked(key, [*call.path, *path], "pending", shown, is_breakpoint=True), call, point)

    def _ending(self, head: Checkpoint) -> Ending:
        """No work is due: nothing runs before somebody decides, or calls the graph."""
        for scope, node, error in self._errors:
            inside = [question for question in self._batch.new if keys.is_within(question.key, scope)]
            if not any(question.status == "pending" for question in inside):  # Else it has been run again since.
                answers = [question.id for question in inside if question.status == "answered"]
                return Ending("failed", failure=Failure(error, node, answers[-1:]))
        return Ending("paused" if head.tasks else "done")
