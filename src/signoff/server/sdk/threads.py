"""Making, finding, labelling and deleting threads."""

from typing import Annotated
from uuid import uuid4

from fastapi import APIRouter, Header, Response

from signoff.server.auth import Operator
from signoff.server.problems import Json
from signoff.server.sdk import responses
from signoff.server.sdk.bodies import CreateThread, Name, PatchThread, SearchThreads
from signoff.server.services import Served

router = APIRouter()


@router.post("/threads")
def create_thread(body: CreateThread, services: Served, who: Operator) -> Json:
    thread_id, may_exist = body.thread_id or str(uuid4()), body.if_exists == "do_nothing"
    thread = services.threads.create(who.actor, thread_id, body.metadata, may_exist=may_exist)
    return Json(responses.thread_of(services, thread))


@router.post("/threads/search")
def search_threads(body: SearchThreads, services: Served, who: Operator) -> Json:
    """Threads by status, metadata and id, however they were started. Only those on the page have their state read."""
    page, newest = range(body.offset, body.offset + body.limit), body.sort_order == "desc"
    found = services.threads.matching(who.actor, body.status, body.ids, body.metadata, body.sort_by, newest, page)
    return Json([responses.thread_of(services, thread, body.select) for thread in found])


@router.get("/threads/{thread_id:path}")
def get_thread(thread_id: Name, services: Served, who: Operator) -> Json:
    return Json(responses.thread_of(services, services.threads.labelled(thread_id)))


@router.patch("/threads/{thread_id:path}", responses={204: {"description": "With `Prefer: return=minimal`"}})
def update_thread(
    thread_id: Name, body: PatchThread, services: Served, who: Operator, prefer: Annotated[str, Header()] = ""
) -> Response:
    """Add to a thread's metadata."""
    services.threads.label(who.actor, thread_id, body.metadata)
    return Response(status_code=204) if "return=minimal" in prefer else get_thread(thread_id, services, who)


@router.delete("/threads/{thread_id:path}", status_code=204)
def delete_thread(thread_id: Name, services: Served, who: Operator) -> None:
    """Remove a thread with its state, questions and runs. Its audit trail stays."""
    services.threads.delete(who.actor, thread_id)
