"""Why a thread is stuck, and the command that moves it if something was renamed."""

import shlex
from collections.abc import Iterable
from typing import NamedTuple

from signoff.model.language import Phrase, verbatim
from signoff.model.questions import Question
from signoff.server.services import Services
from signoff.threads.reader import ThreadSummary

_MOVE_NODE = Phrase("If the node was renamed, run this with your code for FILE:GRAPH and the new name for NEW:")
_MOVE_GRAPH = Phrase("If the graph was renamed, run this with your code for FILE:GRAPH:")


class Advice(NamedTuple):
    cause: Phrase
    remedy: Phrase | None = None
    command: str | None = None


def _migrate(*options: str) -> str:
    return shlex.join(["signoff", "migrate", "FILE:GRAPH", *options])


def stuck_among(services: Services, questions: Iterable[Question]) -> set[str]:
    """The ids of those whose decision waits for a worker that does not come."""
    reader = services.threads
    waiting = (
        each
        for each in questions
        if "under_way" in [part.outcome for part in each.view.actions] or each.view.outcome == "under_way"
    )
    found = ((each.id, reader.find(each.thread_id)) for each in waiting)
    return {id for id, thread in found if thread and reader.standing(thread).standing == "stuck"}


def advice_on(services: Services, thread: ThreadSummary) -> Advice | None:
    """None unless it is stuck."""
    if thread.status != "stuck":
        return None
    if thread.reason is not None:
        if node := services.threads.missing_node(thread.thread_id, thread.reason):
            cause = Phrase("It waits at the node {node}, which the worker's code does not have.", node=node)
            return Advice(cause, _MOVE_NODE, _migrate("--node", f"{node}=NEW"))
        return Advice(
            verbatim(thread.reason),
            Phrase("If a node was renamed, move the thread with:"),
            _migrate("--node", "OLD=NEW"),
        )
    if thread.graph in services.graphs:
        return Advice(
            Phrase("No worker has come for it. This server has its graph, so check that a worker is running.")
        )
    cause = Phrase("No worker has come for it, and this server does not have the graph {graph}.", graph=thread.graph)
    return Advice(cause, _MOVE_GRAPH, _migrate("--graph", thread.graph))
