"""A question's page. Only a POST decides, and only through the inbox."""

from collections.abc import Mapping

from fastapi import APIRouter, Request, Response

from signoff import errors
from signoff.model import rules
from signoff.server.api import stored_thread
from signoff.server.auth import SignedIn
from signoff.server.people import Principal, visible_question
from signoff.server.problems import Problem, problem_of
from signoff.server.services import Served, Services
from signoff.server.web.language import Phrase
from signoff.server.web.refusals import Notice, PageRoute, notice_of
from signoff.server.web.rendering import Posted, render, see
from signoff.server.web.shapes import choices_in, gist_of
from signoff.server.web.sheets import ReviewSheet, sheet_for
from signoff.server.web.values import Change, changes
from signoff.storage.tables import question_lists, threads

router = APIRouter(route_class=PageRoute)


def _page(
    request: Request, who: Principal, services: Services, id: str, posted: Mapping[str, str], problem: Problem | None
) -> Response:
    question = visible_question(services.db, who, id)
    ask, thread = services.db.read(question_lists.resolve, question.id), stored_thread(services, question.thread_id)
    sheet = sheet_for(question, posted)
    is_open = question.status == "pending" or (rules.replaceable(ask) and threads.may_replace(thread, ask.id))
    if posted and not is_open and problem is None:
        problem = problem_of(rules.closed_error(ask))
    elif isinstance(sheet, ReviewSheet) and sheet.is_stale and problem is None:
        problem = problem_of(errors.QuestionEdited())
    status, notice, now = 200, None, services.db.now()
    if problem is not None:
        status, notice = problem.status, notice_of(problem)
    elif sheet.refused:
        status, notice = 422, Notice(Phrase("Nothing was sent yet. Mend what is marked below."))
    return render(
        request,
        "question.html",
        status,
        notice=notice,
        question=question,
        gist=gist_of(question),
        thread=thread,
        sheet=sheet,
        review=sheet.review if isinstance(sheet, ReviewSheet) else None,
        choices=choices_in(question, sheet.review) if isinstance(sheet, ReviewSheet) else None,
        edits=changes(question.original_args, question.value["args"]) if question.kind == "approval" else [],
        changed=[Change(*change) for change in question.changes],
        may_decide=is_open and rules.is_approver(ask, who.actor, now),
        counts=question.kind != "approval" or rules.waits_for(ask, who.actor, now),
    )


@router.get("/questions/{id}")
def show(request: Request, id: str, who: SignedIn, services: Served) -> Response:
    return _page(request, who, services, id, {}, None)


@router.post("/questions/{id}")
def decide(request: Request, id: str, who: SignedIn, services: Served, posted: Posted) -> Response:
    """A form that is refused comes back with what was typed, beside the question as it now stands."""
    question, problem = visible_question(services.db, who, id), None
    try:
        if sheet_for(question, posted).send(services.inbox, who.actor):
            return see(request, f"/questions/{question.id}")
    except errors.SignoffError as error:
        problem = problem_of(error)
    return _page(request, who, services, question.id, posted, problem)
