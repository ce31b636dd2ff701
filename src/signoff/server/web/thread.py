"""A thread's page, for operators. All but the picture of the whole graph comes from the database."""

from contextlib import suppress
from functools import partial
from itertools import islice
from operator import attrgetter
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Request, Response

from signoff.approvals.threads import Result, Step, summary_of
from signoff.constants import END, START
from signoff.errors import SignoffError, UnknownQuestion
from signoff.model import ids
from signoff.model.values import jsonable
from signoff.server.api import Name
from signoff.server.auth import Operator
from signoff.server.problems import Problem, problem_of
from signoff.server.services import Graph, Served, Services
from signoff.server.web.conversation import Conversation, conversation_in
from signoff.server.web.history import entries
from signoff.server.web.picture import Link, Picture, lay_out
from signoff.server.web.proposals import gist_of
from signoff.server.web.refusals import PageRoute, alert_of
from signoff.server.web.rendering import render, see

MAX_STEPS = 50
MAX_EVENTS = 200
MAX_SHOWN_BYTES = 100_000

router = APIRouter(route_class=PageRoute)


def _whole(graph: Graph, current: list[str]) -> Picture | None:
    drawn = graph.get_graph()
    return lay_out([*drawn.nodes, *current], [Link(edge.source, edge.target, edge.conditional) for edge in drawn.edges])


def _merged(graph: Graph | None, thread_id: str, early: list[Result]) -> dict[str, Any]:
    """The keys that finished nodes have written, as they will be. That takes the graph's reducers and classes."""
    with suppress(SignoffError):
        if (
            early
            and graph
            and isinstance(values := graph.get_state({"configurable": {"thread_id": thread_id}}).values, dict)
        ):
            return {key: values[key] for result in early for key, _ in result.writes if key in values}
    return {}


def _conversations(states: dict[str, dict[str, Any]]) -> list[tuple[str, str, Conversation]]:
    """Each with its subgraph's name and its key. A subgraph's copy of one that is shown already is left out."""
    found: list[tuple[str, str, Conversation]] = []
    for ns, state in states.items():
        for key, value in state.items():
            if (chat := conversation_in(value)) and all(chat.messages != shown.messages for *_, shown in found):
                found.append((ids.without_tasks(ns).replace("|", " › "), key, chat))
    return found


def _lineage(steps: list[Step]) -> list[Step]:
    """The steps that lead to the first of these, newest first, naming each node once. Abandoned forks are left out."""
    found: list[Step] = []
    for step in steps:
        if not found or step.checkpoint_id == found[-1].parent_id:
            found.append(step._replace(ran=list(dict.fromkeys(step.ran)), next=list(dict.fromkeys(step.next))))
    return found


def _path(steps: list[Step]) -> list[Link]:
    """The part of a graph that these steps have been through."""
    pairs = ((ran, then) for step in reversed(steps) for ran in step.ran for then in step.next or [END])
    return [Link(source, target) for source, target in dict.fromkeys(pairs) if target != START]


def _schema_of(services: Services, question_id: str) -> Any:
    with suppress(UnknownQuestion):  # The trail outlives a deleted thread, whose id can be used again.
        return services.inbox.get(question_id).schema
    return None


def _page(request: Request, services: Services, id: str, problem: Problem | None) -> Response:
    thread = services.threads.get(id)
    latest = list(islice(services.threads.steps(thread), MAX_STEPS + 1))
    steps, events = _lineage(latest[:MAX_STEPS]), services.inbox.audit(id)
    graph, early = services.graphs.get(thread.graph), services.threads.early_results(id)
    summary, coming = summary_of(services.threads.standing(thread)), latest[0].next if latest else []
    finished = [result.node for result in early]
    current = [name for name in dict.fromkeys(coming) if coming.count(name) > finished.count(name)]
    states, merged = services.threads.states(id), _merged(graph, id, early)
    states = jsonable(states | {"": states[""] | merged})
    trail = entries(events, partial(_schema_of, services))[-MAX_EVENTS:]
    return render(
        request,
        "thread.html",
        problem.status if problem else 200,
        notice=problem and alert_of(problem),
        thread=thread,
        summary=summary,
        picture=lay_out(coming, _path(steps)) if graph is None else _whole(graph, coming),
        has_code=graph is not None,
        current=[summary.failed_node] if summary.failed_node in current else current,
        visited={name for step in steps for name in step.ran}.union(finished),
        waiting=[(question, gist_of(question)) for question in services.inbox.pending(thread_id=id)],
        conversations=_conversations(states),
        state={key: value for key, value in states[""].items() if not conversation_in(value)},
        too_large={key: len(blob) for key, blob in steps[0].encoded.items() if len(blob) > MAX_SHOWN_BYTES}
        if steps
        else {},
        early=[
            (result.node, key, jsonable(value)) for result in early for key, value in result.writes if key not in merged
        ],
        timeline=sorted([*steps[::-1], *trail], key=attrgetter("at"))[::-1],
        is_cut=len(latest) > MAX_STEPS or len(events) > MAX_EVENTS,
    )


# The id is a parameter because it may be any text, and a browser rewrites a path that holds "..".
@router.get("/thread")
def show(request: Request, who: Operator, services: Served, id: Name) -> Response:
    return _page(request, services, id, None)


@router.post("/thread")
def act(
    request: Request, who: Operator, services: Served, id: Name, verb: Annotated[Literal["cancel", "retry"], Form()]
) -> Response:
    thread = services.threads.get(id)
    try:
        (services.inbox.cancel if verb == "cancel" else services.inbox.retry)(thread.thread_id, actor=who.actor)
    except SignoffError as error:
        return _page(request, services, id, problem_of(error))
    return see(request, "/thread", id=id)
