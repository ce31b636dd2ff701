"""Making, finding, labelling and deleting threads."""

from typing import Annotated
from uuid import uuid4

from fastapi import APIRouter, Header, Response

from signoff.model.secrets import without_secrets
from signoff.server.auth import Operator
from signoff.server.problems import Json, Problem
from signoff.server.sdk import responses
from signoff.server.sdk.bodies import CreateThread, Name, PatchThread, SearchThreads
from signoff.server.sdk.lookup import thread_named
from signoff.server.services import Served

router = APIRouter()


@router.post("/threads")
def create_thread(body: CreateThread, services: Served, who: Operator) -> Json:
    thread_id = body.thread_id or str(uuid4())
    if not services.runs.create_thread(thread_id, without_secrets(body.metadata)) and body.if_exists == "raise":
        detail = f'Thread {thread_id!r} exists and is unchanged. Choose another id, or pass if_exists="do_nothing".'
        raise Problem(409, "ThreadExists", detail)
    return Json(responses.thread_of(services, thread_named(services, thread_id)))


@router.post("/threads/search")
def search_threads(body: SearchThreads, services: Served, who: Operator) -> Json:
    """Threads by status, metadata and id, however they were started. Only those on the page have their state read."""
    page, newest = range(body.offset, body.offset + body.limit), body.sort_order == "desc"
    found = services.runs.search_threads(body.status, body.ids, body.metadata, body.sort_by, newest, page)
    return Json([responses.thread_of(services, thread, body.select) for thread in found])


@router.get("/threads/{thread_id:path}")
def get_thread(thread_id: Name, services: Served, who: Operator) -> Json:
    return Json(responses.thread_of(services, thread_named(services, thread_id)))


@router.patch("/threads/{thread_id:path}", responses={204: {"description": "With `Prefer: return=minimal`"}})
def update_thread(
    thread_id: Name, body: PatchThread, services: Served, who: Operator, prefer: Annotated[str, Header()] = ""
) -> Response:
    """Add to a thread's metadata."""
    thread = thread_named(services, thread_id)
    for key in ("graph_id", "assistant_id") if thread.graph else ():
        if body.metadata.get(key, thread.graph) != thread.graph:
            detail = f"Thread {thread_id!r} belongs to graph {thread.graph!r}, so its {key} stays. Nothing was changed."
            raise Problem(409, "WrongGraph", detail)
    services.runs.label_thread(thread, without_secrets(body.metadata))
    return Response(status_code=204) if "return=minimal" in prefer else get_thread(thread_id, services, who)


@router.delete("/threads/{thread_id:path}", status_code=204)
def delete_thread(thread_id: Name, services: Served, who: Operator) -> None:
    """Remove a thread with its state, questions and runs. Its audit trail stays."""
    services.saver.delete_thread(thread_named(services, thread_id).thread_id)
