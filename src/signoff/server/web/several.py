"""Deciding several questions at once. One page shows each in full, and its form names the revisions that it showed."""

from typing import Annotated, Literal, NamedTuple

from fastapi import APIRouter, Form, Query, Request, Response
from pydantic import Field

from signoff import errors
from signoff.constants import MAX_COMMENT_LENGTH
from signoff.model.language import Phrase
from signoff.model.questions import Question, rules
from signoff.server.auth import SignedIn
from signoff.server.principals import Principal
from signoff.server.problems import Problem, problem_of
from signoff.server.services import Served, Services
from signoff.server.web import parsing
from signoff.server.web.filters import Filters
from signoff.server.web.proposals import Gist, gist_of, review_of
from signoff.server.web.refusals import Alert, PageRoute, alert_of
from signoff.server.web.rendering import Posted, render

MAX_AT_ONCE = 100
_PICKED = "revision."

router = APIRouter(route_class=PageRoute)


class Selection(Filters):
    id: list[str] = Field([], max_length=MAX_AT_ONCE)


class Result(NamedTuple):
    question: Question | None
    gist: Gist | None
    refusal: Alert | None


def takes_one_word(question: Question) -> bool:
    """Whether a plain yes or no decides it. A breakpoint has a state to read first."""
    return question.kind == "approval" or bool(question.actions) or question.takes_yes_or_no


def _waiting(services: Services, who: Principal, id: str) -> Question | None:
    reader = services.threads
    try:
        question = reader.visible_question(who.actor, id)
    except errors.UnknownQuestion:
        return None
    waits = rules.waits_for(reader.stored_question(question.id), who.actor, reader.now())
    return question if waits and question.status == "pending" and takes_one_word(question) else None


@router.get("/several")
def show(request: Request, who: SignedIn, services: Served, wanted: Annotated[Selection, Query()]) -> Response:
    found = [_waiting(services, who, id) for id in dict.fromkeys(wanted.id)]
    rows = [(question, gist_of(question), review_of(question)) for question in found if question]
    return render(
        request, "several.html", wanted=wanted, rows=rows, left_out=found.count(None), max_comment=MAX_COMMENT_LENGTH
    )


def _decide(services: Services, who: Principal, id: str, revision: str, verb: str, comment: str | None) -> Result:
    question, refusal, inbox = None, None, services.inbox
    try:
        question = services.threads.visible_question(who.actor, id)
        if question.kind == "breakpoint":
            refusal = Alert(Phrase("A breakpoint is decided on its own page."))
        elif question.status == "pending" and revision != str(question.revision):
            raise errors.QuestionEdited()
        elif verb == "approve":
            question = inbox.approve(question.id, actor=who.actor, comment=comment, revision=question.revision)
        else:
            question = inbox.reject(question.id, actor=who.actor, comment=comment)
    except errors.SignoffError as error:
        refusal = alert_of(problem_of(error))
    return Result(question, gist_of(question) if question else None, refusal)


@router.post("/several")
def decide(
    request: Request,
    who: SignedIn,
    services: Served,
    wanted: Annotated[Filters, Query()],
    posted: Posted,
    verb: Annotated[Literal["approve", "reject"], Form()],
) -> Response:
    """Each is a decision of its own, so one that is refused holds up no other."""
    picked = {name.removeprefix(_PICKED): text for name, text in posted.items() if name.startswith(_PICKED)}
    if len(picked) > MAX_AT_ONCE:
        raise Problem(422, "InvalidRequest", f"At most {MAX_AT_ONCE} questions can be decided at once.")
    comment = parsing.newlines(posted.get("comment", "")).strip() or None
    results = [_decide(services, who, id, revision, verb, comment) for id, revision in picked.items()]
    results.sort(key=lambda result: result.refusal is None)
    return render(request, "results.html", wanted=wanted, results=results, comment=comment)
