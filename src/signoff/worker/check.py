"""Before a deploy: which waiting threads could this code not carry on?"""

from collections.abc import Iterator, Sequence

from signoff.engine import records
from signoff.engine.program import Program, missing_node, subgraph_at
from signoff.errors import GraphChanged
from signoff.model import ids, keys
from signoff.model.threads import ThreadRow
from signoff.storage.db.database import Database, Tx
from signoff.storage.encoding import codec
from signoff.storage.tables import checkpoints, questions, threads


def unresumable(graphs: Sequence[Program], db: Database) -> Iterator[tuple[str, str]]:
    """The unfinished threads of these graphs that wait at a missing node or hold a missing class, each with the cause.

    It runs none of the graphs' code, so it cannot see a node that now asks something else.
    """
    named, after = {graph.name: graph for graph in graphs}, ""
    while page := db.read(threads.unfinished, after, 200):
        for thread in page:
            if thread.graph in named and (fault := db.read(_fault, named[thread.graph], thread)):
                yield thread.thread_id, fault
        after = page[-1].thread_id


def _fault(tx: Tx, graph: Program, thread: ThreadRow) -> str | None:
    if (head := checkpoints.latest(tx, thread.thread_id, "")) is None:
        return None
    asked = [
        question
        for question in questions.of_round(tx, thread.thread_id, head.round)
        if question.status in ("pending", "answered")
    ]
    for question in asked:
        if name := missing_node(graph, question.path):
            return f"it waits at node {name!r}, which this code does not have"
    kept = checkpoints.records(tx, thread.thread_id, head.round)
    for ns in {"", *(question.ns for question in asked)}:
        program, point = subgraph_at(graph, ns), checkpoints.latest(tx, thread.thread_id, ns) if ns else head
        if program is None or point is None:
            continue
        blueprint, where = program.blueprint, f" of subgraph {ids.without_tasks(ns)!r}" if ns else ""
        for _, name, _ in point.tasks:
            if name not in blueprint.nodes:
                return f"it waits at node {name!r}{where}, which this code does not have"
        blobs = [blob for key, blob in point.blobs.items() if key in blueprint.layout.reducers]
        blobs += [arg for _, _, arg in point.tasks if arg is not None]
        blobs += [question.answer for question in asked if question.ns == ns and question.answer is not None]
        scope = keys.step(point.owner, point.round)
        for key, body in kept.items():
            if keys.step_of(key) == scope:
                results = records.results_in(records.decode(key, body))
                blobs += [blob for name, blob in results if name is None or name in blueprint.layout.reducers]
        try:
            for blob in blobs:
                codec.loads(blob, blueprint.classes)
        except GraphChanged as error:
            return str(error)
    return None
