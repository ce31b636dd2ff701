"""The HTTP API. It says who is calling and what they may see; every decision is the `Inbox`'s."""

from datetime import datetime
from itertools import islice
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Path, Query, Request
from fastapi.security import APIKeyHeader, HTTPBearer
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from signoff.constants import MAX_COMMENT_LENGTH, MAX_COUNTED
from signoff.model.fates import Fate
from signoff.model.questions import Event, Question, Role
from signoff.model.search import MAX_SEARCH_LENGTH
from signoff.model.text import checked_name
from signoff.model.threads import Standing
from signoff.server.auth import Operator, SignedIn, csrf_token
from signoff.server.problems import Json, Problem
from signoff.server.services import Served
from signoff.server.visibility import history_of
from signoff.threads.reader import summary_of, wanted

Name = Annotated[str, AfterValidator(lambda name: checked_name(name, "A name"))]
ThreadId = Annotated[Name, Path()]
Comment = Annotated[str | None, Field(max_length=MAX_COMMENT_LENGTH)]
Limit = Annotated[int, Field(ge=1, le=1000)]
Offset = Annotated[int, Field(ge=0, le=10**9)]
Search = Annotated[str, Field(max_length=MAX_SEARCH_LENGTH)]


class Strict(BaseModel):
    """An unknown field is refused, so that nobody believes that an `actor` in a request counts."""

    model_config = ConfigDict(extra="forbid")


class Approval(Strict):
    revision: int = Field(0, ge=0, strict=True, description="The revision that the approver saw; 0 is the original.")
    args: dict[str, Any] | None = Field(None, description="Other arguments, if the question is editable.")
    comment: Comment = None


class Rejection(Strict):
    comment: Comment = None


class Answer(Strict):
    value: Any


class QuestionFilter(Strict):
    status: Literal["pending", "decided"] = "pending"
    graph: Name | None = None
    thread_id: Name | None = None
    mine: bool = Field(False, description="Show an operator only their own questions, as it is for an approver.")
    search: Search = Field("", description="Words that must each be in a question's value or thread id.")
    order: Literal["oldest", "deadline"] | None = Field(None, description="For pending questions; oldest by default.")
    role: Role = Field("decider", description="Pending ones that wait for the caller, have their vote, or are theirs.")
    limit: Limit = 100
    after: str | None = Field(None, description="The `next` of the page before.")


class ThreadFilter(Strict):
    search: Search = Field("", description="Words that must each be in a thread's id, or in one of its questions.")
    status: Standing | None = None
    graph: Name | None = None
    limit: Limit = 100
    after: Offset = Field(0, description="The `next` of the page before.")


class AuditFilter(Strict):
    thread_id: Name | None = None
    limit: Limit = 100
    after: int = Field(0, ge=0, le=10**15, description="The `next` of the page before.")


class Me(BaseModel):
    name: str
    groups: list[str]
    role: Literal["approver", "operator"]
    csrf_token: str | None


class QuestionPage(BaseModel):
    questions: list[Question]
    next: str | None
    count: int | None = Field(description=f"How many are pending on all pages, up to {MAX_COUNTED}.")
    fates: dict[str, Fate] = Field(description="What came of each decided question, by its id.")


class Thread(BaseModel):
    thread_id: str
    graph: str
    status: Standing
    updated_at: datetime
    reason: str | None = Field(description="Why it is stuck; null if no worker has come for it.")
    error: str | None
    failed_node: str | None
    causes: list[str] = Field(description="The errors that led to `error`, the nearest first.")
    place: str | None = Field(description="The file and line of the application's code where it failed.")


class ThreadPage(BaseModel):
    threads: list[Thread]
    next: int | None


class EventPage(BaseModel):
    events: list[Event]
    next: int | None


class Refusal(BaseModel):
    error: str = Field(description="A name to match, such as AlreadyDecided.")
    detail: str = Field(description="The cause, what was kept, and what to do.")


_CAUSES = {
    401: "No credentials, or wrong ones",
    403: "The role or the question's policy forbids it, or the CSRF token is missing",
    404: "No such question or thread, or not one for the caller",
    409: "Already decided, edited since it was seen, or the thread is in another state",
    410: "The deadline has passed",
    413: "The body is too large",
    422: "The request or the answer does not fit; the question is still open",
    429: "Too many failed sign-ins",
    503: "The database cannot be reached",
}

router = APIRouter(
    prefix="/api",
    tags=["Inbox"],
    responses={status: {"model": Refusal, "description": cause} for status, cause in _CAUSES.items()},
    # These only describe the credentials in the OpenAPI document.
    dependencies=[Depends(APIKeyHeader(name="x-api-key", auto_error=False)), Depends(HTTPBearer(auto_error=False))],
)


@router.get("/me")
async def me(request: Request, who: SignedIn) -> Me:
    """Whom the credentials stand for."""
    token = csrf_token(request, who) if who.needs_csrf else None
    return Me(name=who.name, groups=list(who.groups), role=who.role, csrf_token=token)


@router.get("/questions", response_model=QuestionPage)
def list_questions(who: SignedIn, services: Served, terms: Annotated[QuestionFilter, Query()]) -> Json:
    """What waits for the caller, oldest first, or what was decided, latest first. An operator sees everybody's."""
    reader, is_open = services.threads, terms.status == "pending"
    if not is_open and (terms.order or terms.role != "decider"):
        raise Problem(422, "InvalidRequest", "`order` and `role` are for pending questions. Leave them out.")
    everybody = who.is_operator and not terms.mine and terms.role == "decider"
    which = wanted(None if everybody else who.actor, terms.thread_id, terms.graph, terms.search, terms.role)
    after = None if terms.after is None else reader.visible_question(who.actor, terms.after)
    if is_open:
        found = reader.open_questions(which, terms.order or "oldest", terms.limit + 1, after)
    else:
        found = reader.closed_questions(which, terms.limit + 1, after)
    page = found[: terms.limit]
    return Json(
        {
            "questions": page,
            "next": page[-1].id if len(found) > len(page) else None,
            "count": reader.count_open(which, MAX_COUNTED) if is_open else None,
            "fates": {} if is_open else reader.fates(page),
        }
    )


@router.get("/questions/{id}", response_model=Question)
def get_question(id: str, who: SignedIn, services: Served) -> Json:
    return Json(services.threads.visible_question(who.actor, id))


@router.post("/questions/{id}/approve", response_model=Question)
def approve(id: str, who: SignedIn, services: Served, body: Approval | None = None) -> Json:
    """Approve, say Yes to a plain question, or let a breakpoint go. Sending the same vote again changes nothing."""
    question, body = services.threads.visible_question(who.actor, id), body or Approval.model_validate({})
    return Json(services.inbox.approve(question.id, actor=who.actor, **dict(body)))


@router.post("/questions/{id}/reject", response_model=Question)
def reject(id: str, who: SignedIn, services: Served, body: Rejection | None = None) -> Json:
    """Reject, or say No to a plain question."""
    question = services.threads.visible_question(who.actor, id)
    return Json(services.inbox.reject(question.id, actor=who.actor, comment=body.comment if body else None))


@router.post("/questions/{id}/answer", response_model=Question)
def answer(id: str, who: SignedIn, services: Served, body: Answer) -> Json:
    """Answer a plain `interrupt()` with a value, which the node gets as it is."""
    question = services.threads.visible_question(who.actor, id)
    if question.kind == "approval" or (question.kind == "breakpoint" and question.revision):
        # An answer names no revision, so it could approve an edit that its sender never saw.
        detail = (
            f"Question {question.id} takes a decision, not a value, and is unchanged. Post to its /approve or /reject."
        )
        raise Problem(422, "InvalidAnswer", detail)
    return Json(services.inbox.answer(question.id, body.value, actor=who.actor))


@router.get("/questions/{id}/audit", response_model=EventPage)
def question_audit(id: str, who: SignedIn, services: Served) -> Json:
    """What happened to one question."""
    question = services.threads.visible_question(who.actor, id)
    return Json({"events": history_of(services, who, question), "next": None})


@router.get("/audit", response_model=EventPage)
def whole_audit(who: Operator, services: Served, terms: Annotated[AuditFilter, Query()]) -> Json:
    """The audit trail of one thread or of all, in order. For operators."""
    found = list(islice(services.threads.events(terms.thread_id, terms.after, terms.limit + 1), terms.limit + 1))
    page = found[: terms.limit]
    return Json({"events": [event for _, event in page], "next": page[-1][0] if len(found) > len(page) else None})


@router.get("/threads", response_model=ThreadPage)
def list_threads(who: Operator, services: Served, terms: Annotated[ThreadFilter, Query()]) -> Json:
    """Threads, the latest changed first. For operators."""
    found = services.threads.search(terms.search, terms.status, terms.graph, terms.limit + 1, terms.after)
    page = [summary_of(each)._asdict() for each in found[: terms.limit]]
    return Json({"threads": page, "next": terms.after + len(page) if len(found) > len(page) else None})


def _known_thread(thread_id: ThreadId, who: Operator, services: Served) -> str:
    return services.threads.get(thread_id).thread_id


KnownThread = Annotated[str, Depends(_known_thread)]


@router.post("/threads/{thread_id:path}/cancel", status_code=204)
def cancel(thread: KnownThread, who: Operator, services: Served) -> None:
    """Close a thread's questions and stop its run. For operators."""
    services.inbox.cancel(thread, actor=who.actor)


@router.post("/threads/{thread_id:path}/retry", status_code=204)
def retry(thread: KnownThread, who: Operator, services: Served) -> None:
    """Hand a failed thread back to the workers. For operators."""
    services.inbox.retry(thread, actor=who.actor)
