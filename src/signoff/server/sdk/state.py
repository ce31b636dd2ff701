"""Reading and editing a thread's state."""

import asyncio
from functools import partial
from typing import Annotated, Any
from uuid import UUID

from fastapi import APIRouter, Query

from signoff.checkpoint.base import database_of
from signoff.constants import END
from signoff.engine.drivers import aio
from signoff.engine.history.update_state import update_state
from signoff.engine.run.settings import Options
from signoff.model import ids
from signoff.model.snapshots import StateSnapshot, StateUpdate
from signoff.server import steering
from signoff.server.auth import Operator
from signoff.server.principals import Principal
from signoff.server.problems import Json, Problem
from signoff.server.sdk import responses
from signoff.server.sdk.bodies import EditState, Limit, Name, ReadHistory, ReadState
from signoff.server.sdk.lookup import blaming_the_request, graph_named, thread_named
from signoff.server.services import Graph, Served, Services

router = APIRouter()

Select = Annotated[list[str] | None, Query()]


def _graph_of(services: Services, thread_id: str) -> Graph | None:
    """None for a thread that has not run."""
    name = thread_named(services, thread_id).graph
    if name is None and (takeover := database_of(services.saver).takeover):
        takeover.refuse_waiting(thread_id)
    return None if name is None else graph_named(services, name)


def _snapshot(services: Services, place: dict[str, str], subgraphs: bool = False) -> StateSnapshot:
    graph, config = _graph_of(services, place["thread_id"]), {"configurable": place}
    empty = StateSnapshot({}, (), config, None, None, None, (), ())
    snapshot = empty if graph is None else graph.get_state(config, subgraphs=subgraphs)
    if snapshot.created_at is None and "checkpoint_id" in place:
        raise ids.no_checkpoint(place["thread_id"], place.get("checkpoint_ns", ""), place["checkpoint_id"])
    return snapshot


@router.post("/threads/{thread_id:path}/state/checkpoint")
def find_state(thread_id: Name, body: ReadState, services: Served, who: Operator) -> Json:
    snapshot = _snapshot(services, body.place(thread_id), body.subgraphs)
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
    if (graph := _graph_of(services, thread_id)) is None:
        return Json([])
    edge = body.before if isinstance(body.before, dict) else {"checkpoint_id": body.before}
    before = {"configurable": inner if isinstance(inner := edge.get("configurable"), dict) else edge}
    config = {"configurable": body.place(thread_id)}
    history = list(graph.get_state_history(config, filter=body.metadata, before=before, limit=body.limit))
    if history and services.threads.get(thread_id).status == "cancelled":
        # Chat pages take the newest entry for the present, and would go on showing its closed questions.
        present = graph.get_state({"configurable": {"thread_id": thread_id}})
        history[0] = present if present.config == history[0].config else history[0]
    return Json(
        [responses.selected(responses.state_of(services.threads, snapshot), body.select) for snapshot in history]
    )


@router.get("/threads/{thread_id:path}/history")
def get_history(thread_id: Name, services: Served, who: Operator, limit: Limit = 10, before: str | None = None) -> Json:
    return find_history(thread_id, ReadHistory(limit=limit, before=before), services, who)


def cancel_thread(services: Services, who: Principal, thread_id: str) -> Any:
    """Cancel what is unfinished. Returns the config of where the thread stands."""
    config = _snapshot(services, {"thread_id": thread_id}).config
    if (thread := services.threads.find(thread_id)) and thread.status != "done":
        services.inbox.cancel(thread_id, actor=who.actor)
    return config


def _graph_to_edit(services: Services, thread_id: str) -> Graph:
    only = next(iter(services.graphs)) if len(services.graphs) == 1 else None
    if (name := thread_named(services, thread_id).metadata.get("graph_id", only)) is None:
        detail = f"Thread {thread_id!r} has no graph yet. Nothing was changed. Run it, or give its metadata a graph_id."
        raise Problem(409, "NoGraph", detail)
    return graph_named(services, name)


@router.post("/threads/{thread_id:path}/state")
async def post_state(thread_id: Name, body: EditState, services: Served, who: Operator) -> Json:
    """Edit the state, unless that could stand in for an approval. `as_node="__end__"` with no values cancels."""
    if body.as_node == END and body.values is None:
        config = await asyncio.to_thread(cancel_thread, services, who, thread_id)
    else:
        graph, place = await asyncio.to_thread(_graph_to_edit, services, thread_id), body.place(thread_id)
        intent = steering.Intent(place, edits=True, values=body.values, as_node=body.as_node)
        admit = partial(steering.check, services, graph, intent)
        options = Options(loop=asyncio.get_running_loop(), admit=admit, actor=who.name)
        edit = [[StateUpdate(body.values, body.as_node)]]
        with blaming_the_request():
            config = await aio.drive(
                update_state(graph, database_of(services.saver), {"configurable": place}, edit, options)
            )
    return Json({"checkpoint": responses.checkpoint_of(config), **config})
