"""A thread's page, for operators. All but the picture of the whole graph comes from the database."""

from operator import attrgetter
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Request, Response

from signoff.errors import SignoffError
from signoff.server.api import Name, stored_thread
from signoff.server.auth import Operator
from signoff.server.problems import Problem, jsonable, problem_of
from signoff.server.services import Graph, Served, Services
from signoff.server.web.picture import Link, Picture, lay_out
from signoff.server.web.refusals import PageRoute, notice_of
from signoff.server.web.rendering import render, see
from signoff.server.web.shapes import gist_of
from signoff.server.web.timeline import path_of, steps_of
from signoff.storage.encoding import codec
from signoff.storage.tables import checkpoints, threads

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


def _state(point: checkpoints.Checkpoint) -> dict[str, tuple[int, Any]]:
    """Each key's value, or with a size that is not zero nothing, since it is too large to show."""
    return {
        key: (len(blob), None) if len(blob) > MAX_SHOWN_BYTES else (0, _trimmed(jsonable(codec.loads_plain(blob))))
        for key, blob in point.blobs.items()
        if key != checkpoints.META
    }


def _page(request: Request, services: Services, id: str, problem: Problem | None) -> Response:
    thread = stored_thread(services, id)
    points = services.db.read(checkpoints.page, id, "", checkpoints.NEWEST, MAX_STEPS + 1)
    steps, events = steps_of(points), services.inbox.audit(id)
    current, graph = steps[0].next if steps else [], services.graphs.get(thread.graph)
    failure = threads.failure_of(thread) if thread.status == "failed" else None
    return render(
        request,
        "thread.html",
        problem.status if problem else 200,
        notice=problem and notice_of(problem),
        thread=thread,
        failure=failure,
        picture=lay_out(current, path_of(steps)) if graph is None else _whole(graph, current),
        has_code=graph is not None,
        current=[failure.node] if failure and failure.node in current else current,
        visited={name for step in steps for name in step.ran},
        waiting=[(question, gist_of(question)) for question in services.inbox.pending(thread_id=id)],
        state=_state(points[0]) if points else {},
        timeline=sorted([*steps[::-1], *events[-MAX_EVENTS:]], key=attrgetter("at"))[::-1],
        is_cut=len(points) > MAX_STEPS or len(events) > MAX_EVENTS,
    )


# The id is a parameter because it may be any text, and a browser rewrites a path that holds "..".
@router.get("/thread")
def show(request: Request, who: Operator, services: Served, id: Name) -> Response:
    return _page(request, services, id, None)


@router.post("/thread")
def act(
    request: Request, who: Operator, services: Served, id: Name, verb: Annotated[Literal["cancel", "retry"], Form()]
) -> Response:
    thread = stored_thread(services, id)
    try:
        (services.inbox.cancel if verb == "cancel" else services.inbox.retry)(thread.thread_id, actor=who.actor)
    except SignoffError as error:
        return _page(request, services, id, problem_of(error))
    return see(request, "/thread", id=id)
