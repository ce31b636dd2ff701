"""The lists: what waits, what was decided, and the threads that failed."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, BeforeValidator

from signoff.model.questions import Question
from signoff.server.api import Name
from signoff.server.auth import Operator, SignedIn
from signoff.server.principals import Principal
from signoff.server.services import Served, Services
from signoff.server.web.proposals import gist_of
from signoff.server.web.refusals import PageRoute
from signoff.server.web.rendering import render

PAGE_SIZE = 25

router = APIRouter(route_class=PageRoute)

Typed = Annotated[Name | None, BeforeValidator(lambda text: text.strip() or None)]


class Filters(BaseModel):
    graph: Typed = None
    thread: Typed = None
    everybody: bool = False
    """It counts only for an operator."""
    after: Name | None = None


Wanted = Annotated[Filters, Query()]


def _questions(
    request: Request,
    who: Principal,
    services: Services,
    wanted: Filters,
    path: str,
    find: Callable[..., list[Question]],
) -> Response:
    wanted.everybody &= who.is_operator
    found = find(
        actor=None if wanted.everybody else who.actor,
        thread_id=wanted.thread,
        graph=wanted.graph,
        limit=PAGE_SIZE + 1,
        after=wanted.after and services.threads.visible_question(who.actor, wanted.after),
    )
    page = found[:PAGE_SIZE]
    return render(
        request,
        "questions.html",
        path=path,
        wanted=wanted,
        rows=[(question, gist_of(question)) for question in page],
        graphs=sorted({question.graph for question in page}.union(services.graphs if who.is_operator else ())),
        onward=page[-1].id if len(found) > PAGE_SIZE else None,
    )


@router.get("/")
def waiting(request: Request, who: SignedIn, services: Served, wanted: Wanted) -> Response:
    return _questions(request, who, services, wanted, "/", services.inbox.pending)


@router.get("/decided")
def decided(request: Request, who: SignedIn, services: Served, wanted: Wanted) -> Response:
    return _questions(request, who, services, wanted, "/decided", services.inbox.decided)


@router.get("/failed")
def failed(request: Request, who: Operator, services: Served, wanted: Wanted) -> Response:
    found = [each.thread for each in services.threads.search(None, "failed", wanted.graph, PAGE_SIZE, 0)]
    page = found[:PAGE_SIZE]
    return render(
        request,
        "failed.html",
        path="/failed",
        wanted=wanted,
        rows=[(thread, services.threads.failure_of(thread)) for thread in page],
        graphs=sorted({thread.graph for thread in page}.union(services.graphs)),
        onward=page[-1].thread_id if len(found) > PAGE_SIZE else None,
    )
