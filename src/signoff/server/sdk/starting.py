"""Starting a run, on a thread that another may still hold."""

import asyncio
import time
from collections.abc import Collection

from fastapi import Request

from signoff.errors import ThreadBusy
from signoff.server.principals import Principal
from signoff.server.sdk import execution
from signoff.server.sdk.bodies import CreateRun
from signoff.server.sdk.execution import ActiveRun, Resolution
from signoff.server.sdk.planning import plan
from signoff.server.services import Services
from signoff.threads.runs import RunRow

MAX_WAIT_SECONDS = 120.0
_STOP_SECONDS = 0.5
"""A chat's Stop and its next message travel on two connections, so the message may come first by this much."""
_POLL_SECONDS = 0.1


async def start(
    request: Request, services: Services, who: Principal, thread_id: str, body: CreateRun, modes: Collection[str]
) -> tuple[ActiveRun, RunRow]:
    """Begin a run. While it waits for its thread nothing is stored, and each try is checked afresh."""
    planned = await asyncio.to_thread(plan, services, who, thread_id, body)
    give_up, is_patient = time.monotonic() + MAX_WAIT_SECONDS, body.multitask_strategy == "interrupt"
    while True:
        holder = execution.latest.get((services.runs, thread_id))
        run = (Resolution if body.resolves else ActiveRun)(services, who, planned, body, modes)
        try:
            return run, await run.start()
        except ThreadBusy:
            if body.starts_anew and body.multitask_strategy == "interrupt" and holder is not None:
                holder.interrupt(who)
            elif body.starts_anew and body.multitask_strategy is None:
                is_patient = is_patient or await _was_stopped(services, thread_id, holder)
            if not is_patient or time.monotonic() > give_up or services.control.drain_requested:
                raise
            await asyncio.sleep(_POLL_SECONDS)
            if await request.is_disconnected():
                raise


async def _was_stopped(services: Services, thread_id: str, holder: ActiveRun | None) -> bool:
    """Whether the run that holds a thread has been cancelled, or its client has stopped listening."""
    give_up = time.monotonic() + _STOP_SECONDS
    while time.monotonic() < give_up:
        thread = await asyncio.to_thread(services.threads.find, thread_id)
        if (holder is not None and holder.is_deserted) or (thread is not None and thread.status == "cancelled"):
            return True
        await asyncio.sleep(_POLL_SECONDS)
    return False
