"""The routes by which a program that is no graph asks, waits, acts once and reports."""

import asyncio
import time
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fastapi import Query, Request
from pydantic import Field, StrictBool, StrictInt

from signoff.constants import MAX_DURATION_SECONDS, MAX_WAIT_SECONDS
from signoff.errors import NotApproved, SignoffError
from signoff.model.questions import Decision, Question
from signoff.server.api import Name, Strict, new_router
from signoff.server.auth import AnyRole
from signoff.server.problems import Json, Problem
from signoff.server.services import Served

Seconds = Annotated[float, Field(ge=0, le=MAX_DURATION_SECONDS, strict=True)]
Wait = Annotated[
    float | None,
    Query(ge=0, description=f"For a request: seconds to wait for its decision. It waits {MAX_WAIT_SECONDS} at most."),
]

router = new_router("Requests")


class Ask(Strict):
    action: Name
    args: dict[str, Any] | None = None
    key: Name = Field(description="The caller's own, within a source. The same key is the same question.")
    source: Name = Field("default", description="It stands where a graph's name does.")
    message: str | None = None
    editable: StrictBool = False
    approvers: list[Name] | None = Field(None, description="Names, or `group:NAME`. Without it, any approver.")
    quorum: StrictInt = Field(1, ge=1, le=1000)
    timeout: Seconds | None = None
    on_timeout: Literal["reject", "approve"] = "reject"
    remind: Seconds | None = None
    escalate: tuple[Seconds, list[Name]] | None = Field(None, description="After how long, and who may then decide.")


class Report(Strict):
    error: str | None = Field(None, description="Why it failed. Without it, it is carried out.")


@dataclass(frozen=True, kw_only=True)
class Followed(Question):
    """A question. With `wait` it also has its `decision`, which is null while it is open."""

    decision: Decision | None = None


@router.post("/questions", response_model=Question)
def ask(who: AnyRole, services: Served, body: Ask) -> Json:
    """Ask for an approval. Sent again it gives the same question; other arguments under its key are `KeyInUse`."""
    try:
        return Json(services.inbox.ask(actor=who.actor, **dict(body)))
    except SignoffError:
        raise
    except ValueError as error:
        raise Problem(422, "InvalidRequest", str(error)) from None


async def _until_gone(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


@router.get("/questions/{id}", response_model=Followed)
async def get_question(id: str, request: Request, who: AnyRole, services: Served, wait: Wait = None) -> Json:
    """A question. Its `view` says what to show, and which verbs the caller has."""
    inbox = services.inbox
    if wait is None:
        return Json(await inbox.aget(id, actor=who.actor))
    give_up = time.monotonic() + min(wait, MAX_WAIT_SECONDS)
    question, decision = await inbox.afollow(id, who.actor)
    if decision is None and wait:
        with inbox.watching(question.id) as closed:
            ends = [asyncio.wrap_future(closed), asyncio.ensure_future(_until_gone(request))]
            try:
                while not services.control.drain_requested and (left := give_up - time.monotonic()) > 0:
                    if (await asyncio.wait(ends, timeout=min(left, 2), return_when=asyncio.FIRST_COMPLETED))[0]:
                        break
            finally:
                ends[1].cancel()
        question, decision = await inbox.afollow(id, who.actor)
    return Json(vars(question) | {"decision": decision})


@router.post("/questions/{id}/begin", response_model=Decision)
def begin(id: str, who: AnyRole, services: Served, body: Strict | None = None) -> Json:
    """Use a request's yes. Act only on a 200, and with its `args`. After that it is `AlreadyBegun`."""
    try:
        return Json(services.inbox.begin(id, actor=who.actor))
    except NotApproved as error:
        return Json({"error": "NotApproved", "detail": str(error), "decision": error.decision}, 409)


@router.post("/questions/{id}/report", response_model=Question)
def report(id: str, who: AnyRole, services: Served, body: Report | None = None) -> Json:
    """Say how what was begun has ended. Until then it is unconfirmed. Sending it again changes nothing."""
    services.inbox.report(id, error=body.error if body else None, actor=who.actor)
    return Json(services.inbox.get(id, actor=who.actor))


@router.post("/questions/{id}/withdraw", response_model=Question)
def withdraw(id: str, who: AnyRole, services: Served, body: Strict | None = None) -> Json:
    """Take back a request that is open, or whose yes is unused. For its requester and for operators."""
    services.inbox.withdraw(id, actor=who.actor)
    return Json(services.inbox.get(id, actor=who.actor))
