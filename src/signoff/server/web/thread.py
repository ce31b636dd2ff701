"""A thread's page, for operators. All but the picture of the whole graph comes from the database."""

from itertools import islice
from operator import attrgetter
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Request, Response

from signoff.approvals.threads import Step
from signoff.constants import END, START
from signoff.errors import SignoffError
from signoff.model.values import jsonable
from signoff.server.api import Name
from signoff.server.auth import Operator
from signoff.server.problems import Problem, problem_of
from signoff.server.services import Graph, Served, Services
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


def _trimmed(value: Any) -> Any:
    """A list of LangChain's messages without their empty fields, which are most of them."""
    if isinstance(value, list) and all(isinstance(item, dict) and "additional_kwargs" in item for item in value):
        return [{name: part for name, part in item.items() if part} for item in value]
    return value


def _state(step: Step) -> dict[str, tuple[int, Any]]:
    """For each key, 0 and its value; or its size and None, if it is too large to show."""
    return {
        key: (len(blob), None) if len(blob) > MAX_SHOWN_BYTES else (0, _trimmed(jsonable(step.value(key))))
        for key, blob in step.encoded.items()
    }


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


def _page(request: Request, services: Services, id: str, problem: Problem | None) -> Response:
    thread = services.threads.get(id)
    latest = list(islice(services.threads.steps(thread), MAX_STEPS + 1))
    steps, events = _lineage(latest[:MAX_STEPS]), services.inbox.audit(id)
    current, graph = steps[0].next if steps else [], services.graphs.get(thread.graph)
    failure = services.threads.failure_of(thread)
    return render(
        request,
        "thread.html",
        problem.status if problem else 200,
        notice=problem and alert_of(problem),
        thread=thread,
        failure=failure,
        picture=lay_out(current, _path(steps)) if graph is None else _whole(graph, current),
        has_code=graph is not None,
        current=[failure.node] if failure and failure.node in current else current,
        visited={name for step in steps for name in step.ran},
        waiting=[(question, gist_of(question)) for question in services.inbox.pending(thread_id=id)],
        state=_state(steps[0]) if steps else {},
        timeline=sorted([*steps[::-1], *events[-MAX_EVENTS:]], key=attrgetter("at"))[::-1],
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
