"""Reading and editing a thread's state."""

import asyncio
from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Query

from signoff.constants import END
from signoff.server.auth import Operator
from signoff.server.problems import Json
from signoff.server.sdk import responses
from signoff.server.sdk.bodies import EditState, Limit, Name, ReadHistory, ReadState
from signoff.server.services import Served

router = APIRouter()

Select = Annotated[list[str] | None, Query()]


@router.post("/threads/{thread_id:path}/state/checkpoint")
def find_state(thread_id: Name, body: ReadState, services: Served, who: Operator) -> Json:
    snapshot = services.threads.snapshot(who.actor, body.place(thread_id), body.subgraphs)
    return Json(responses.selected(responses.state_of(services.threads, snapshot), body.select))


@router.get("/threads/{thread_id:path}/state")
def get_state(thread_id: Name, services: Served, who: Operator, subgraphs: bool = False, select: Select = None) -> Json:
    return find_state(thread_id, ReadState(subgraphs=subgraphs, select=select), services, who)


@router.get("/threads/{thread_id:path}/state/{checkpoint_id:uuid}")
def get_state_at(
    thread_id: Name,
    checkpoint_id: UUID,
    services: Served,
    who: Operator,
    subgraphs: bool = False,
    select: Select = None,
) -> Json:
    body = ReadState(checkpoint_id=str(checkpoint_id), subgraphs=subgraphs, select=select)
    return find_state(thread_id, body, services, who)


@router.post("/threads/{thread_id:path}/history")
def find_history(thread_id: Name, body: ReadHistory, services: Served, who: Operator) -> Json:
    """Checkpoints, newest first. `before` is a checkpoint's id, a checkpoint or a config."""
    edge = body.before if isinstance(body.before, dict) else {"checkpoint_id": body.before}
    before = {"configurable": inner if isinstance(inner := edge.get("configurable"), dict) else edge}
    place = body.place(thread_id)
    history = services.threads.history(who.actor, place, filter=body.metadata, before=before, limit=body.limit)
    return Json(
        [responses.selected(responses.state_of(services.threads, snapshot), body.select) for snapshot in history]
    )


@router.get("/threads/{thread_id:path}/history")
def get_history(thread_id: Name, services: Served, who: Operator, limit: Limit = 10, before: str | None = None) -> Json:
    return find_history(thread_id, ReadHistory(limit=limit, before=before), services, who)


@router.post("/threads/{thread_id:path}/state")
async def post_state(thread_id: Name, body: EditState, services: Served, who: Operator) -> Json:
    """Edit the state, unless that could stand in for an approval. `as_node="__end__"` with no values cancels."""
    if body.as_node == END and body.values is None:
        config = await asyncio.to_thread(services.threads.end, who.actor, thread_id)
    else:
        config = await services.threads.edit(who.actor, body.place(thread_id), body.values, body.as_node)
    return Json({"checkpoint": responses.checkpoint_of(config), **config})
