"""Starting, following and cancelling runs."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import suppress
from typing import Annotated, Any, Literal
from urllib.parse import quote
from uuid import UUID

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from signoff.approvals.runs import RunRow
from signoff.constants import INTERRUPT
from signoff.server.auth import Operator, SignedIn
from signoff.server.principals import Principal
from signoff.server.problems import Json, Problem
from signoff.server.sdk import events, execution, responses
from signoff.server.sdk.bodies import CreateRun, Limit, Mode, Name, Offset
from signoff.server.sdk.execution import ActiveRun
from signoff.server.sdk.lookup import thread_named
from signoff.server.sdk.planning import plan
from signoff.server.services import Served, Services

router = APIRouter(prefix="/threads/{thread_id:path}/runs")

_POLL_SECONDS = 0.2


async def _start(
    services: Services, who: Principal, thread_id: str, body: CreateRun, modes: Collection[str]
) -> tuple[ActiveRun, RunRow]:
    run = ActiveRun(services, who, await asyncio.to_thread(plan, services, who, thread_id, body), body, modes)
    return run, await run.start()


def _headers(row: RunRow) -> dict[str, str]:
    """The client reads the run's id from the first. The second keeps nginx from holding events back."""
    place = f"/threads/{quote(row.thread_id, safe='')}/runs/{row.run_id}"
    return {"Content-Location": place, "X-Accel-Buffering": "no"}


async def _unless_client_leaves(receive: Receive, work: Awaitable[Any]) -> Any:
    """What `work` gives, or None as soon as nobody waits for it."""

    async def leaving() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass

    tasks = [asyncio.ensure_future(work), asyncio.ensure_future(leaving())]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return tasks[0].result() if tasks[0].done() else None
    finally:
        for task in tasks:
            task.cancel()


class _Events(StreamingResponse):
    """Calls `left` when its client goes away or has read it all, but not when the server cuts it short."""

    media_type = "text/event-stream"
    left: Callable[[], None] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(OSError):  # Some servers tell of a disconnect by failing the next write.
            await _unless_client_leaves(receive, self.stream_response(send))
        if self.left is not None:
            self.left()


@router.post("")
async def create_run(thread_id: Name, body: CreateRun, services: Served, who: SignedIn) -> Json:
    """Start a run in the background. An approver may send `command.resume` only."""
    _, row = await _start(services, who, thread_id, body, body.stream_mode)
    return Json(responses.run_of(row, body.assistant_id), headers=_headers(row))


@router.post("/wait")
async def wait_for_run(thread_id: Name, body: CreateRun, request: Request, services: Served, who: SignedIn) -> Json:
    """Start a run, and give its output when it has paused or ended."""
    run, row = await _start(services, who, thread_id, body, ())
    if not await _unless_client_leaves(request.receive, run.feed.ended.wait()):
        run.client_left()
    return Json({"__error__": run.error} if run.error else run.output, headers=_headers(row))


@router.post("/stream", response_class=_Events)
async def stream_run(thread_id: Name, body: CreateRun, services: Served, who: SignedIn) -> Response:
    """Start a run, and send its events. A refusal is a status, and comes before any event."""
    run, row = await _start(services, who, thread_id, body, body.stream_mode)
    response = _Events(run.feed.read(), headers=_headers(row))
    response.left = run.client_left
    return response


def _run_named(services: Services, thread_id: str, run_id: UUID) -> RunRow:
    for row in services.runs.on_thread(thread_id, str(run_id)):
        return row
    raise Problem(
        404, "UnknownRun", f"Thread {thread_id!r:.80} has no run {run_id}. Nothing was changed. Check the ids."
    )


@router.get("")
def list_runs(
    thread_id: Name,
    services: Served,
    who: Operator,
    limit: Limit = 10,
    offset: Offset = 0,
    status: Literal["pending", "running", "error", "success", "timeout", "interrupted"] | None = None,
    select: Annotated[list[str] | None, Query()] = None,
) -> Json:
    """The runs that were started over HTTP, newest first."""
    graph = thread_named(services, thread_id).graph
    rows = [row for row in services.runs.on_thread(thread_id) if status in (None, row.status)]
    return Json([responses.selected(responses.run_of(row, graph), select) for row in rows[offset : offset + limit]])


@router.get("/{run_id:uuid}")
def get_run(thread_id: Name, run_id: UUID, services: Served, who: Operator) -> Json:
    return Json(responses.run_of(_run_named(services, thread_id, run_id), thread_named(services, thread_id).graph))


async def _ended(services: Services, thread_id: str, run_id: UUID) -> RunRow:
    """Wait for a run's end, in whichever process it is."""
    if run := execution.running.get(str(run_id)):
        await run.feed.ended.wait()
    while not (row := await asyncio.to_thread(_run_named, services, thread_id, run_id)).is_over:
        if services.control.drain_requested:
            raise Problem(503, "Stopping", "The server is stopping. The run is kept; join it again shortly.")
        await asyncio.sleep(_POLL_SECONDS)
    return row


def _outcome(services: Services, row: RunRow) -> Any:
    """A run's error, or else its thread's values as they are now."""
    if row.error:
        return {"__error__": row.error}
    contents = responses.contents_of(services, thread_named(services, row.thread_id))
    values, waiting = contents["values"], [each for task in contents["interrupts"].values() for each in task]
    return {**(values if isinstance(values, dict) else {}), INTERRUPT: waiting} if waiting else values


@router.get("/{run_id:uuid}/join")
async def join_run(thread_id: Name, run_id: UUID, request: Request, services: Served, who: Operator) -> Json:
    """Wait until the run has paused or ended, and give the thread's values."""
    row = await _unless_client_leaves(request.receive, _ended(services, thread_id, run_id))
    return Json(row and await asyncio.to_thread(_outcome, services, row))


async def _aftermath(services: Services, thread_id: str, run_id: UUID) -> AsyncIterator[bytes]:
    """All that can be told of a run whose events are not in this process."""
    yield events.GAP
    try:
        row = await _ended(services, thread_id, run_id)
        values = await asyncio.to_thread(_outcome, services, row)
        yield events.encoded("error", row.error) if row.error else events.encoded("values", values)
    except Problem as problem:
        yield events.encoded("error", {"error": problem.error, "message": problem.detail})


@router.get("/{run_id:uuid}/stream", response_class=_Events)
async def join_stream(
    thread_id: Name,
    run_id: UUID,
    services: Served,
    who: Operator,
    stream_mode: Annotated[list[Mode | Literal[""]] | None, Query()] = None,
    cancel_on_disconnect: bool = False,
    last_event_id: Annotated[int, Header(ge=-1)] = -1,
) -> Response:
    """A run's events, from the one after `Last-Event-ID`."""
    if cancel_on_disconnect:
        raise Problem(422, "NotSupported", "signoff does not support cancel_on_disconnect. Cancel the run instead.")
    headers = _headers(await asyncio.to_thread(_run_named, services, thread_id, run_id))
    if run := execution.running.get(str(run_id)):
        return _Events(run.feed.read(last_event_id, [mode for mode in stream_mode or () if mode]), headers=headers)
    return _Events(_aftermath(services, thread_id, run_id), headers=headers)


def _cancel(services: Services, who: Principal, thread_id: str, run_id: UUID) -> None:
    thread, row = services.threads.find(thread_id), _run_named(services, thread_id, run_id)
    if thread is None or row.is_over or not services.runs.cancel(thread_id, who.name, fence=thread.fence):
        detail = f'Run {run_id} has paused or ended. Nothing was changed. To cancel its thread, use as_node="__end__".'
        raise Problem(409, "RunEnded", detail)


@router.post("/{run_id:uuid}/cancel", status_code=204)
async def cancel_run(
    thread_id: Name,
    run_id: UUID,
    request: Request,
    services: Served,
    who: Operator,
    wait: bool = False,
    action: Literal["interrupt"] = "interrupt",
) -> None:
    """Cancel the run's thread. The running node finishes, and nothing further starts."""
    await asyncio.to_thread(_cancel, services, who, thread_id, run_id)
    if wait:
        await _unless_client_leaves(request.receive, _ended(services, thread_id, run_id))
