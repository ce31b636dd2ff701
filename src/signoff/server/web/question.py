"""A question's page. Only a POST decides, and only through the inbox."""

from collections.abc import Mapping
from dataclasses import replace

from fastapi import APIRouter, Request, Response

from signoff import errors
from signoff.model import rules
from signoff.model.language import Phrase
from signoff.server.auth import SignedIn
from signoff.server.principals import Principal
from signoff.server.problems import Problem, problem_of
from signoff.server.services import Served, Services
from signoff.server.web.decision_forms import ReviewForm, form_for
from signoff.server.web.drafts import Sending
from signoff.server.web.proposals import choices_in, gist_of
from signoff.server.web.refusals import Alert, PageRoute, alert_of
from signoff.server.web.rendering import Posted, render, see
from signoff.server.web.values import Change, changes

router = APIRouter(route_class=PageRoute)

_EARLIER_SESSION = Problem(403, "EarlierSession", "The form is from an earlier session. Nothing was changed.")


def _page(
    request: Request, who: Principal, services: Services, id: str, posted: Mapping[str, str], problem: Problem | None
) -> Response:
    question = services.threads.visible_question(who.actor, id)
    stored, thread = services.threads.stored_question(question.id), services.threads.get(question.thread_id)
    now = services.threads.now()
    is_approver = rules.is_approver(stored, who.actor, now)
    decision_form = form_for(question if is_approver else replace(question, refused=None), posted)
    is_open = question.status == "pending" or (
        rules.replaceable(stored) and services.threads.may_replace(thread, stored.id)
    )
    if posted and not is_open and problem is None:
        problem = problem_of(rules.closed_error(stored))
    elif isinstance(decision_form, ReviewForm) and decision_form.is_stale and problem is None:
        problem = problem_of(errors.QuestionEdited())
    if problem is not None and problem.error == "InvalidAnswer":
        decision_form.mark_misfit(stored.typed)
        problem = None if decision_form.refused else problem
    status, notice = 200, None
    if problem is not None:
        status, notice = problem.status, alert_of(problem)
    elif posted and decision_form.refused:
        status, notice = 422, Alert(Phrase("Nothing was sent yet. Mend what is marked below."))
    return render(
        request,
        "question.html",
        status,
        notice=notice,
        question=question,
        gist=gist_of(question),
        thread=thread,
        decision_form=decision_form,
        review=decision_form.review if isinstance(decision_form, ReviewForm) else None,
        choices=choices_in(question, decision_form.review) if isinstance(decision_form, ReviewForm) else None,
        edits=changes(question.original_args, question.value["args"]) if question.kind == "approval" else [],
        changed=[Change(*change) for change in question.changes],
        may_decide=is_open and is_approver,
        counts=question.kind != "approval" or rules.waits_for(stored, who.actor, now),
    )


@router.get("/questions/{id}")
def show(request: Request, id: str, who: SignedIn, services: Served) -> Response:
    return _page(request, who, services, id, {}, None)


@router.post("/questions/{id}")
def decide(request: Request, id: str, sender: Sending, services: Served, posted: Posted) -> Response:
    """A form that is refused comes back with what was typed, beside the question as it now stands."""
    who = sender.who
    if not sender.is_current:
        return _page(request, who, services, id, {**posted, "preview": ""}, _EARLIER_SESSION)
    question, problem = services.threads.visible_question(who.actor, id), None
    try:
        if form_for(question, posted).send(services.inbox, who.actor):
            return see(request, f"/questions/{question.id}")
    except errors.SignoffError as error:
        problem = problem_of(error)
    return _page(request, who, services, question.id, posted, problem)
