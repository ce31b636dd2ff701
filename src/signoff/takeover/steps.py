"""Which tasks come after one of LangGraph's checkpoints. It says so by the channels that hold a value."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from signoff.constants import START
from signoff.engine.program import Program
from signoff.model.encoding import codec
from signoff.model.takeover import FUNCTION_NAMES
from signoff.storage.langgraph.tables import EDGE, JOIN, SENDS, Saved
from signoff.storage.langgraph.values import Decoder, Unreadable
from signoff.storage.tables.checkpoints import Planned, Trace
from signoff.takeover import ids


class Next(NamedTuple):
    """A task, with LangGraph's id and path for it."""

    planned: Planned
    id: str
    path: str


def _target(channel: str) -> str:
    return channel.rpartition(":")[2]


def nodes_in(history: Iterable[Saved]) -> set[str]:
    """The nodes, or the entrypoint, that some checkpoints of one graph have due or show to have been called."""
    found = set()
    for saved in history:
        found |= {_target(channel) for channel in saved.values if channel.startswith(EDGE)}
        found |= {_target(write.channel) for write in saved.writes if write.channel.startswith(EDGE)}
        found |= {name for name in _just_ran(saved) if saved.seen[name]} | {_entry(saved) or START}
    return found - {START}


def _just_ran(saved: Saved) -> list[str]:
    """The nodes that edges led to last."""
    last = {name: max(seen.values()) for name, seen in saved.seen.items() if seen and name != "__interrupt__"}
    steps = {name: int(str(version).partition(".")[0]) for name, version in last.items()}
    return sorted(name for name, step in steps.items() if step == max(steps.values()))


def _entry(saved: Saved) -> str | None:
    """The node that takes the input, if that shows: START, or an entrypoint."""
    for name, seen in saved.seen.items():
        if START in seen and name != "__interrupt__":
            return name
    wrote = {write.task_id for write in saved.writes} if START in saved.values else set()
    names = (START, *FUNCTION_NAMES) if wrote else ()
    return next((name for name in names if ids.task_id(saved, name, ids.PULL, START) in wrote), None)


class Step:
    """The plan at a checkpoint. A subgraph's `program` is None if the code around it does not name it."""

    def __init__(self, saved: Saved, program: Program | None, decoder: Decoder, called: Iterable[str]) -> None:
        self._saved, self._program, self._decoder, self._called = saved, program, decoder, set(called)
        self._due: set[str] = set()
        self._deferred: set[str] = set()
        self._joined: set[str] = set()
        self._arrived: dict[str, list[str]] = {}
        for channel, blob in saved.values.items():
            if channel.startswith((EDGE, JOIN)):
                self._read(channel, decoder.load(blob))
        sends = decoder.load(saved.values[SENDS]) if SENDS in saved.values else []
        gotos = [write for write in saved.writes if write.task_id == ids.NO_TASK]
        self._due |= {_target(write.channel) for write in gotos if write.channel.startswith(EDGE)}
        self.tasks = self._tasks([decoder.load(write.value) for write in gotos if write.channel == SENDS] or sends)

    def _read(self, channel: str, value: Any) -> None:
        """A deferred node's channels hold a pair, whose second half says that nothing else is left to run."""
        saved, node = self._saved, _target(channel)
        value, may_run = value if type(value) is list else (value, True)
        if channel.startswith(JOIN):
            name = channel.removeprefix(JOIN)
            known = self._program and self._program.blueprint.joins.get(name)
            is_full = set(value) >= (known[0] if known else set(name.rpartition(":")[0].split("+")))
            if value and not (is_full and may_run):
                self._arrived[name] = sorted(value)
            if not is_full:
                return
            self._joined.add(node)
        seen = saved.seen.get(node, {}).get(channel)
        if not may_run:
            self._deferred.add(node)
        elif seen is None or saved.versions[channel] > seen:
            self._due.add(node)

    def _tasks(self, sends: list[Any]) -> list[Next]:
        saved, tasks = self._saved, []
        if START in saved.values:
            entry = self._entry()
            planned = Planned(0, entry, self._decoder.encode(saved.values[START]))
            tasks.append(Next(planned, ids.task_id(saved, entry, ids.PULL, START), f"~{ids.PULL}, {entry}"))
        by_path = {write.task_path: write.task_id for write in saved.writes}
        joins = {*saved.versions, *(JOIN + name for name in (self._program.blueprint.joins if self._program else ()))}
        for node in sorted(self._due):
            triggers = sorted([EDGE + node, *(c for c in joins if c.startswith(JOIN) and _target(c) == node)])
            path = f"~{ids.PULL}, {node}"
            id = by_path.get(path) or ids.task_id(saved, node, ids.PULL, *triggers)
            tasks.append(Next(Planned(len(tasks), node, None), id, path))
        for nth, send in enumerate(sends):
            planned = Planned(len(tasks), send.node, codec.dumps(send.arg))
            id = ids.task_id(saved, send.node, ids.PUSH, str(nth))
            tasks.append(Next(planned, id, f"~{ids.PUSH}, {nth:010}, {0:010}"))
        return tasks

    def _entry(self) -> str:
        saved = self._saved
        if name := _entry(saved) or (self._program and self._program.blueprint.entry):
            return name
        if not (self._called or saved.writes):
            return START
        for name in (START, *FUNCTION_NAMES):
            if ids.task_id(saved, name, ids.PULL, START) in self._called:
                return name
        raise Unreadable("it calls an entrypoint that is not imported here")

    def trace(self, ran: list[str] | None) -> Trace:
        """`ran` are the nodes of the step before, if that was stored."""
        ran = _just_ran(self._saved) if ran is None else ran
        known = self._program.blueprint.nodes if self._program else {}
        sources = [known[name] for name in ran if name in known]
        is_routed = len(sources) < len(ran) or any(node.routers for node in sources)
        edges = {target for node in sources for target in node.edges}
        pinned = [
            number
            for (number, node, input), _, _ in self.tasks
            if node in self._joined
            or (node in known and known[node].defer and input is None)
            or not (is_routed or (node in edges and input is None))
        ]
        return Trace(ran, pinned, self._arrived, sorted(self._deferred - self._due), len(self.tasks))
