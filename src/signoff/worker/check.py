"""Before a deploy: which waiting threads could this code not carry on?"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from signoff.engine import records
from signoff.engine.program import Blueprint, Program, programs_at, subgraph_at
from signoff.engine.records import TaskRecord
from signoff.errors import GraphChanged
from signoff.graph.drawing import tools_of
from signoff.model import keys, requests
from signoff.model.questions import StoredQuestion
from signoff.model.threads import ThreadRow
from signoff.storage.db.database import Database, Tx
from signoff.storage.encoding import codec
from signoff.storage.tables import checkpoints, questions, threads
from signoff.storage.tables.checkpoints import Checkpoint


class Fault(NamedTuple):
    thread_id: str
    graph: str
    cause: str
    missing_node: str | None = None
    """As `signoff migrate --node` takes it."""
    is_unknown_graph: bool = False
    is_certain: bool = True
    """False if it waits inside a subgraph that the code does not show, so that it could not be checked there."""


class _Found(Exception):
    def __init__(self, cause: str, **details: Any) -> None:
        self.cause, self.details = cause, details


def unresumable(graphs: Sequence[Program], db: Database, ignored: Collection[str] = ()) -> Iterator[Fault]:
    """The unfinished threads that this code lacks a graph, node, tool, class or value for.

    It runs none of the graphs' nodes, so it cannot see one that now asks something else.
    """
    named, after = {graph.name: graph for graph in graphs}, ""
    while page := db.read(threads.unfinished, after, 200):
        for thread in (thread for thread in page if thread.graph not in ignored):
            try:
                if thread.graph not in named:
                    raise _Found(f"its graph, {thread.graph!r}, is not among those given", is_unknown_graph=True)
                db.read(_check, named[thread.graph], thread)
            except _Found as found:
                yield Fault(thread.thread_id, thread.graph, found.cause, **found.details)
            except GraphChanged as error:
                yield Fault(thread.thread_id, thread.graph, str(error))
        after = page[-1].thread_id


def _check(tx: Tx, graph: Program, thread: ThreadRow) -> None:
    if (head := checkpoints.latest(tx, thread.thread_id, "")) is None:
        return
    asked = [each for each in questions.of_round(tx, thread.thread_id, head.round) if not each.is_withdrawn]
    for question in asked:
        for depth, name in enumerate(question.path):
            _check_node(programs_at(graph, question.path[:depth]), question.path[:depth], name)
        _check_tools(programs_at(graph, question.path[:-1]), question)
    kept, unseen = checkpoints.records(tx, thread.thread_id, head.round), None
    for ns in checkpoints.namespaces(tx, thread.thread_id):
        point = checkpoints.latest(tx, thread.thread_id, ns) if ns else head
        if point is None or not point.tasks or (ns and keys.top_round(point.owner) != head.round):
            continue
        if (program := subgraph_at(graph, ns)) is None:
            unseen = ns.partition(":")[0]
            continue
        around = [part.partition(":")[0] for part in ns.split("|") if part and not part.isdigit()]
        values = _check_step(program, around, point, kept, [q.answer for q in asked if q.ns == ns and q.answer])
        if not ns:
            _check_new_keys(program, values, threads.settings_of(thread).get("keys"))
    if unseen is not None:
        raise _Found(f"it waits in a graph that node {unseen!r} calls, which the code does not show", is_certain=False)


def _check_node(programs: Sequence[Program], around: Sequence[str], name: str) -> None:
    if programs and not any(name in program.blueprint.nodes for program in programs):
        where = f" of subgraph {'|'.join(around)!r}" if around else ""
        cause = f"it waits at node {name!r}{where}, which this code does not have"
        raise _Found(cause, missing_node="|".join([*around, name]))


def _check_tools(programs: Sequence[Program], question: StoredQuestion) -> None:
    names = [question.action] if question.kind == "approval" and _is_about_a_tool(question) else []
    if question.request is not None and (request := requests.from_stored(question.request)).form != "inbox":
        names = [action.name for action in request.actions]
    tools = [tools_of(node) for program in programs for node in program.blueprint.nodes.values()]
    for name in names if any(tools) else ():
        if not any(name in each for each in tools):
            raise _Found(f"it waits to call tool {name!r}, which this code does not have")


def _is_about_a_tool(question: StoredQuestion) -> bool:
    return bool(codec.loads_plain(question.value).get("type") == "tool_approval")


def _check_step(
    program: Program, around: list[str], point: Checkpoint, kept: dict[str, bytes], answers: list[bytes]
) -> dict[str, Any]:
    """Load all that carrying on from a checkpoint would. Returns its state."""
    blueprint, scope = program.blueprint, keys.step(point.owner, point.round)
    own = [records.decode(key, body) for key, body in kept.items() if keys.step_of(key) == scope]
    onward = [target for r in own if isinstance(r, TaskRecord) for target in (*(r.gotos or ()), *(r.routes or ()))]
    for name in [*(task.node for task in point.tasks), *(t if isinstance(t, str) else t[0] for t in onward)]:
        _check_node([program], around, name)
    for join, arrived in point.trace.joins.items():
        if join not in blueprint.joins:
            for name in (*arrived, join.rpartition(":")[2]):
                _check_node([program], around, name)
            raise _Found(f"{', '.join(arrived)} have arrived at the join {join!r}, which this code does not have")
    stored = [*point.blobs.items(), *(result for record in own for result in records.results_in(record))]
    loaded = [
        (key, codec.loads(blob, blueprint.classes)) for key, blob in stored if key in (None, *blueprint.layout.reducers)
    ]
    for blob in [*answers, *(task.input for task in point.tasks if task.input)]:
        codec.loads(blob, blueprint.classes)
    values = blueprint.layout.empty() | {key: value for key, value in reversed(loaded) if key is not None}
    _check_fit(blueprint, point, values)
    return values


def _check_fit(blueprint: Blueprint, point: Checkpoint, values: dict[str, Any]) -> None:
    for task in (task for task in point.tasks if task.input is None):
        try:
            blueprint.nodes[task.node].view.read(values, 1)
        except (TypeError, ValueError) as error:
            raise _Found(f"its state does not fit what node {task.node!r} now takes: {error!s:.500}") from None


def _check_new_keys(program: Program, values: dict[str, Any], known: list[str] | None) -> None:
    """A TypedDict has no constructor to try, so its required keys are compared with those that the run began with."""
    schema = getattr(getattr(program, "builder", None), "state_schema", None)
    required = {*getattr(schema, "__required_keys__", ())} & {*program.blueprint.state.keys}
    if known is not None and (lacking := required - values.keys() - {*known} - program.blueprint.layout.untracked):
        raise _Found(
            f"its state lacks {min(lacking)!r}, a required key that this code has added. Make the key NotRequired, or "
            "give the thread a value with update_state"
        )
