"""A question's page. Only a POST decides, and only through the inbox."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response

from signoff import errors
from signoff.model.language import Phrase
from signoff.model.people import same_person
from signoff.model.questions import Question, Refusal, rules
from signoff.server.auth import SignedIn
from signoff.server.principals import Principal
from signoff.server.problems import Problem, problem_of
from signoff.server.services import Served, Services
from signoff.server.visibility import history_of
from signoff.server.web.decision_forms import AnswerForm, ReviewForm, form_for
from signoff.server.web.drafts import Sending
from signoff.server.web.filters import Filters, Listing
from signoff.server.web.forms import faults_in
from signoff.server.web.history import entries
from signoff.server.web.proposals import choices_in, gist_of
from signoff.server.web.refusals import Alert, PageRoute, alert_of
from signoff.server.web.rendering import Posted, render, see
from signoff.server.web.state_review import BreakpointForm
from signoff.server.web.values import Change, changes
from signoff.threads.reader import wanted

router = APIRouter(route_class=PageRoute)

_EARLIER_SESSION = Problem(403, "EarlierSession", "The form is from an earlier session. Nothing was changed.")


class Visit(Filters):
    """How the page was reached."""

    list: Literal["waiting", "decided"] | None = None
    """The list that the filters are of. From "waiting", a decision leads on to the next question."""
    done: str | None = None
    """The question that was decided just before."""
    seen: int | None = None
    """For a page that refreshes itself, the revision that its form is for."""


Visited = Annotated[Visit, Query()]


def _form(
    services: Services, who: Principal, question: Question, posted: Mapping[str, str]
) -> ReviewForm | AnswerForm | BreakpointForm:
    if question.kind == "breakpoint":
        return BreakpointForm(services, who, question, posted)
    if same_person(who.name, question.policy.requester):  # An edit is an approval.
        question = replace(question, policy=question.policy._replace(editable=False))
    return form_for(question, posted)


def _neighbours(services: Services, who: Principal, question: Question, visit: Visit) -> dict[str, Any]:
    """The questions that the page links to, all of which this person may see."""
    reader, previous = services.threads, None
    with suppress(errors.UnknownQuestion):
        previous = reader.visible_question(who.actor, visit.done or "")
    on_thread = reader.open_questions(wanted(None if who.is_operator else who.actor, question.thread_id), limit=2)
    sibling = next((other for other in on_thread if other.id != question.id), None)
    closed = [each for each in (question, previous) if each and each.status != "pending"]
    return {
        "previous": previous and (previous, gist_of(previous)),
        "sibling": sibling and (sibling, gist_of(sibling)),
        "following": Listing(services, who, visit).following(question) if visit.list == "waiting" else None,
        "fates": reader.fates(closed),
    }


def _page(
    request: Request,
    who: Principal,
    services: Services,
    id: str,
    visit: Visit,
    posted: Mapping[str, str],
    problem: Problem | None,
) -> Response:
    question = services.threads.visible_question(who.actor, id)
    stored, thread = services.threads.stored_question(question.id), services.threads.get(question.thread_id)
    now = services.threads.now()
    is_approver = rules.is_approver(stored, who.actor, now)
    failed_the_run = rules.replaceable(stored) and services.threads.may_replace(thread, stored.id)
    is_open = question.status == "pending" or failed_the_run
    refused = Refusal(question.answer, ()) if failed_the_run else question.refused
    form = _form(services, who, replace(question, refused=refused if is_approver and is_open else None), posted)
    if posted and not is_open and problem is None:
        problem = problem_of(rules.closed_error(stored))
    elif not isinstance(form, AnswerForm) and form.is_stale and problem is None:
        problem = problem_of(errors.QuestionEdited())
    if problem is not None and problem.error == "InvalidAnswer":
        form.mark_misfit(stored.typed)
        problem = None if form.refused else problem
    status, notice = 200, None
    if problem is not None:
        status, notice = problem.status, alert_of(problem)
    elif posted and form.refused:
        status, notice = 422, Alert(Phrase("Nothing was sent yet. Mend what is marked below."))
    return render(
        request,
        "question.html",
        status,
        notice=notice,
        visit=visit,
        question=question,
        gist=gist_of(question),
        standing=services.threads.standing(thread).standing,
        decision_form=form,
        review=form.review if isinstance(form, ReviewForm) else None,
        choices=choices_in(question) if isinstance(form, ReviewForm) else None,
        edits=changes(question.original_args, question.value["args"]) if question.kind == "approval" else [],
        changed=[Change(*change) for change in question.changes],
        faults=faults_in(question.schema, question.refused.faults if question.refused else ()),
        history=entries(history_of(services, who, question)),
        may_decide=is_open and is_approver,
        counts=question.kind != "approval" or rules.waits_for(stored, who.actor, now),
        is_requester=same_person(who.name, question.policy.requester),
        **_neighbours(services, who, question, visit),
    )


@router.get("/questions/{id}")
def show(request: Request, id: str, who: SignedIn, services: Served, visit: Visited) -> Response:
    return _page(request, who, services, id, visit, {}, None)


@router.post("/questions/{id}")
def decide(request: Request, id: str, sender: Sending, services: Served, posted: Posted, visit: Visited) -> Response:
    """A form that is refused comes back with what was typed, beside the question as it now stands."""
    who = sender.who
    if not sender.is_current:
        return _page(request, who, services, id, visit, {**posted, "preview": ""}, _EARLIER_SESSION)
    question, problem = services.threads.visible_question(who.actor, id), None
    try:
        if _form(services, who, question, posted).send(services.inbox, who.actor):
            goes_on = visit.list == "waiting" and services.inbox.get(question.id).status != "superseded"
            if goes_on and (following := Listing(services, who, visit).following(question)):
                return see(request, f"/questions/{following.id}", **visit.query(list=visit.list, done=question.id))
            return see(request, f"/questions/{question.id}", **visit.query(list=visit.list))
    except (errors.SignoffError, Problem) as error:
        problem = problem_of(error)
    return _page(request, who, services, question.id, visit, posted, problem)
