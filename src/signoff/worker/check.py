"""Before a deploy: which waiting threads could this code not carry on?"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from signoff.constants import START
from signoff.engine import records
from signoff.engine.program import Blueprint, Node, Program, programs_at, subgraph_at
from signoff.engine.records import TaskRecord
from signoff.errors import GraphChanged
from signoff.langchain.tools import tools_of
from signoff.model import keys
from signoff.model.encoding import codec
from signoff.model.questions import StoredQuestion
from signoff.model.threads import ThreadRow
from signoff.prebuilt.tool_history import turn_of
from signoff.storage.db.database import Database, Tx
from signoff.storage.tables import checkpoints, questions, threads
from signoff.storage.tables.checkpoints import Checkpoint


class Fault(NamedTuple):
    thread_id: str
    graph: str
    cause: str
    missing_node: str | None = None
    """As `signoff migrate --node` takes it."""
    nodes: Sequence[str] = ()
    """Those that the code has where that one is missing."""
    is_unknown_graph: bool = False
    is_certain: bool = True
    """False if no fault was found, but a part of the thread could not be checked."""


class _Found(Exception):
    def __init__(self, cause: str, **details: Any) -> None:
        self.cause, self.details = cause, details


def unresumable(graphs: Sequence[Program], db: Database, ignored: Collection[str] = ()) -> Iterator[Fault]:
    """The unfinished threads that this code lacks a graph, node, tool, class or value for, or that it cannot check.

    It runs none of the graphs' nodes, so it cannot see one that now asks something else.
    """
    named, after = {graph.name: graph for graph in graphs}, ""
    while page := db.read(threads.unfinished, after, 200):
        for thread in (thread for thread in page if thread.graph not in ignored and not threads.holds_request(thread)):
            try:
                if thread.graph not in named:
                    raise _Found(f"its graph, {thread.graph!r}, is not among those given", is_unknown_graph=True)
                if doubts := db.read(_check, named[thread.graph], thread):
                    yield Fault(thread.thread_id, thread.graph, doubts[0], is_certain=False)
            except _Found as found:
                yield Fault(thread.thread_id, thread.graph, found.cause, **found.details)
            except GraphChanged as error:
                yield Fault(thread.thread_id, thread.graph, str(error))
        after = page[-1].thread_id


def _check(tx: Tx, graph: Program, thread: ThreadRow) -> list[str]:
    """Raise the first fault. Returns what could not be checked."""
    if (head := checkpoints.latest(tx, thread.thread_id, "")) is None:
        return []
    doubts: list[str] = []
    asked = [each for each in questions.of_round(tx, thread.thread_id, head.round) if not each.is_withdrawn]
    for question in asked:
        for depth, name in enumerate(question.place.path):
            _check_node(programs_at(graph, question.place.path[:depth]), question.place.path[:depth], name)
        if subgraph_at(graph, question.place.ns) is None:
            doubts.append(_unseen(question.place.ns))
        doubts += _check_asked_tools(programs_at(graph, question.place.path[:-1]), question)
    kept, known = checkpoints.records(tx, thread.thread_id, head.round), threads.settings_of(thread).get("keys")
    for ns in checkpoints.namespaces(tx, thread.thread_id):
        point = checkpoints.latest(tx, thread.thread_id, ns) if ns else head
        if point is None or not point.tasks or (ns and keys.top_round(point.owner) != head.round):
            continue
        if (program := subgraph_at(graph, ns)) is None:
            doubts.append(_unseen(ns))
            continue
        around = [part.partition(":")[0] for part in ns.split("|") if part and not part.isdigit()]
        # Of the graphs that one node calls, the code does not show which it calls when.
        waiting = {task.node for task in point.tasks}
        program = next((p for p in [program, *programs_at(graph, around)] if waiting <= {*p.blueprint.nodes}), program)
        values = _check_step(
            program, around, point, kept, [q.subject.answer for q in asked if q.place.ns == ns and q.subject.answer]
        )
        doubts += _check_tasks(program.blueprint, point, values, _required_before(graph, around, known))
    return doubts


def _unseen(ns: str) -> str:
    return f"it waits in a graph that node {ns.partition(':')[0]!r} calls, which the code does not show"


def _check_node(programs: Sequence[Program], around: Sequence[str], name: str) -> None:
    nodes = {node for program in programs for node in program.blueprint.nodes}
    if programs and name not in nodes:
        where = f" of subgraph {'|'.join(around)!r}" if around else ""
        cause = f"it waits at node {name!r}{where}, which this code does not have"
        raise _Found(cause, missing_node="|".join([*around, name]), nodes=sorted(nodes - {START}))


def _check_step(
    program: Program, around: list[str], point: Checkpoint, kept: dict[str, bytes], answers: list[bytes]
) -> dict[str, Any]:
    """Find the nodes and load the values that carrying on from a checkpoint needs. Returns its state."""
    blueprint, scope = program.blueprint, keys.step(point.owner, point.round)
    own = [records.decode(key, body) for key, body in kept.items() if keys.step_of(key) == scope]
    onward = [target for r in own if isinstance(r, TaskRecord) for target in (*(r.gotos or ()), *(r.routes or ()))]
    targets = [target if isinstance(target, str) else target[0] for target in onward]
    for name in [*(task.node for task in point.tasks), *targets, *point.trace.deferred]:
        _check_node([program], around, name)
    for join, arrived in point.trace.joins.items():
        if join not in blueprint.joins:
            starts, _, end = join.rpartition(":")
            for name in (*starts.split("+"), end):
                _check_node([program], around, name)
            raise _Found(f"{', '.join(arrived)} have arrived at the join {join!r}, which this code does not have")
    stored = [*point.blobs.items(), *(result for record in own for result in records.results_in(record))]
    loaded = [
        (key, codec.loads(blob, blueprint.classes)) for key, blob in stored if key in (None, *blueprint.layout.reducers)
    ]
    for blob in answers:
        codec.loads(blob, blueprint.classes)
    return blueprint.layout.empty() | {key: value for key, value in reversed(loaded) if key is not None}


def _check_tasks(
    blueprint: Blueprint, point: Checkpoint, values: dict[str, Any], required_before: set[str] | None
) -> Iterator[str]:
    """Compare what the waiting tasks would get with what their nodes now take. Yields what could not be checked."""
    layout = blueprint.layout
    absent = set(layout.reducers) - values.keys() - layout.untracked - layout.ephemeral
    lacking = absent & blueprint.state.required
    for task in point.tasks:
        node = blueprint.nodes[task.node]
        if task.input is None:
            _check_fit(node, values)
            _check_calls(blueprint, node, [value for value in values.values() if isinstance(value, list)])
            lacking |= absent & node.view.required
        else:
            _check_calls(blueprint, node, [sent := codec.loads(task.input, blueprint.classes)])
            if isinstance(sent, Mapping) and node.view != blueprint.state:
                lacking |= node.view.required - sent.keys()
    # A key that the thread's own code required too is one that a later node writes.
    if lacking and required_before is None:
        yield f"it lacks the required key {min(lacking)!r}, and nothing says whether its own code required that too"
    elif added := lacking - (required_before or set()):
        raise _Found(
            f"its state lacks {min(added)!r}, a required key that this code has added. Make the key optional, or "
            "give the thread a value with update_state"
        )


def _required_before(graph: Program, around: Sequence[str], known: list[str] | None) -> set[str] | None:
    """The keys that the thread's first code required at this depth, or None if that was not recorded."""
    for name in around:
        work = graph.blueprint.nodes[name].work if name in graph.blueprint.nodes else None
        if work is None or not isinstance(work.source, Program):
            return None
        graph = work.source
    return None if known is None else {key.removeprefix("|" * len(around)) for key in known}


def _check_fit(node: Node, values: dict[str, Any]) -> None:
    try:
        node.view.read(values, 1)
    except (TypeError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise _Found(f"its state does not fit what node {node.name!r} now takes: {cause:.500}") from None


def _require_tool(name: str, tools: Collection[str]) -> None:
    if name not in tools:
        raise _Found(f"it waits to call tool {name!r}, which this code does not have")


def _check_asked_tools(programs: Sequence[Program], question: StoredQuestion) -> Iterator[str]:
    """Look for the tools that a question is about. Yields what could not be checked."""
    nodes = [node for program in programs for node in program.blueprint.nodes.values()]
    if (form := getattr(question.subject, "form", None)) == "tool":
        name = question.subject.actions[0].name
        if tools := [tool for node in nodes if node.name == question.place.path[-1] for tool in tools_of(node)]:
            _require_tool(name, tools)
        else:
            yield f"it waits to call tool {name!r} in node {question.place.path[-1]!r}, which shows no tools"
    elif form in ("batch", "call"):
        tools = [tool for node in nodes for tool in tools_of(node)]
        # A request that a node makes by hand need not be about a tool.
        for action in question.subject.actions if tools or question.subject.actions[0].call else ():
            _require_tool(action.name, tools)


def _check_calls(blueprint: Blueprint, node: Node, inputs: Sequence[Any]) -> None:
    """Look for the tools of the calls that wait at a tool node, or at a node that may lead straight to one."""
    tools = [*tools_of(node)] or [tool for after in _successors(blueprint, node) for tool in tools_of(after)]
    for input in inputs if tools else ():
        with suppress(ValueError):  # It holds no model's reply.
            for call in turn_of(input, "messages", None).calls:
                _require_tool(call["name"], tools)


def _successors(blueprint: Blueprint, node: Node) -> list[Node]:
    """All nodes, unless it says where it leads."""
    names = {*node.edges, *node.destinations, *(end for r in node.routers for end in (r.paths or {}).values())}
    is_declared = (names or node.to_end) and all(router.paths is not None for router in node.routers)
    return [each for each in blueprint.nodes.values() if each.name in names or not is_declared]
