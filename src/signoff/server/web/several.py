"""Deciding several questions at once. A tick names a question and the version that was on the screen.

No box is ticked here: only the browser knows what a person has ticked since, and `batch.js` keeps that. An address
cannot hold hundreds of ids, so each page can also be asked for by a POST that decides nothing.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, NamedTuple

from fastapi import APIRouter, Form, Query, Request, Response
from pydantic import Field, TypeAdapter, ValidationError

from signoff import errors
from signoff.constants import MAX_COMMENT_LENGTH
from signoff.model.questions import Question
from signoff.server.auth import SignedIn
from signoff.server.principals import Principal
from signoff.server.problems import Problem, problem_of
from signoff.server.services import Served, Services
from signoff.server.web import parsing
from signoff.server.web.agents import context_of
from signoff.server.web.batches import Verb, decide_one, may_tick
from signoff.server.web.drafts import Sending
from signoff.server.web.filters import Filters, Listing
from signoff.server.web.history import Entry, entries
from signoff.server.web.refusals import Alert, PageRoute, alert_of
from signoff.server.web.rendering import Posted, render
from signoff.server.web.stuck import stuck_among
from signoff.server.web.tables import Item, arrange

MAX_AT_ONCE = 500
_TICKED = "revision."
_SAYS = ("edited", "voted", "approved", "rejected", "answered", "replaced")
_ENDS = ("expired", "cancelled", "superseded", "reopened")
_EARLIER_SESSION = Problem(403, "EarlierSession", "The form is from an earlier session. Nothing was changed.")

Receipt = dict[str, tuple[str, str] | None]
"""For each question of a batch, the name and the text of its refusal, or None if the decision was saved."""
_RECEIPT = TypeAdapter(Receipt)

router = APIRouter(route_class=PageRoute)


class Selection(Filters):
    """Which questions a page is of."""

    id: list[str] = Field([], max_length=MAX_AT_ONCE)
    all: bool = False
    """All that wait for this person and match the filters."""
    kept: str = ""
    """The name under which the browser keeps the ids."""


Selected = Annotated[Selection, Query()]


class Result(NamedTuple):
    id: str
    question: Question | None
    refusal: Alert | None
    waits: bool = False
    history: Sequence[Entry] = ()
    """Of a refused one, who edited or closed it, and how."""


def _check_size(count: int) -> None:
    if count > MAX_AT_ONCE:
        raise Problem(422, "InvalidRequest", f"At most {MAX_AT_ONCE} questions can be decided at once.")


def _visible(services: Services, who: Principal, id: str) -> Question | None:
    try:
        return services.inbox.get(id, actor=who.actor)
    except errors.UnknownQuestion:
        return None


def _page(
    request: Request,
    who: Principal,
    services: Services,
    wanted: Selection,
    found: Mapping[str, Question | None],
    *,
    onward: str | None = None,
    comment: str = "",
    problem: Problem | None = None,
) -> Response:
    waiting = {question.id: question for question in found.values() if question and may_tick(question)}
    tables, others = arrange([Item(each, context_of(services.threads, each)) for each in waiting.values()])
    return render(
        request,
        "several.html",
        problem.status if problem else 200,
        notice=problem and alert_of(problem),
        wanted=wanted,
        shown=list(found),
        left_out=[id for id in found if id not in waiting],
        tables=tables,
        others=others,
        stopping=[id for id, each in waiting.items() if not (each.view.actions or "no" in (each.view.answers or ()))],
        onward=onward,
        comment=comment,
        max_comment=MAX_COMMENT_LENGTH,
    )


@router.get("/several")
def show(request: Request, who: SignedIn, services: Served, wanted: Selected) -> Response:
    if wanted.kept:
        return render(request, "kept.html", wanted=wanted)
    if not wanted.all:
        return _page(request, who, services, wanted, {id: _visible(services, who, id) for id in wanted.id})
    found = Listing(services, who, wanted).open(MAX_AT_ONCE + 1)
    page = found[:MAX_AT_ONCE]
    onward = page[-1].id if len(found) > MAX_AT_ONCE else None
    return _page(request, who, services, wanted, {question.id: question for question in page}, onward=onward)


def _result(services: Services, who: Principal, id: str, refused: tuple[str, str] | None) -> Result:
    refusal = alert_of(Problem(409, *refused)) if refused else None
    if (question := _visible(services, who, id)) is None:
        return Result(id, None, refusal)
    waits = may_tick(question)
    events = services.inbox.history(id, actor=who.actor) if refusal or waits or question.revision else []
    history = entries([event for event in events if event.kind in _SAYS + _ENDS])
    return Result(id, question, refusal, waits, history)


def _results(
    request: Request, who: Principal, services: Services, wanted: Filters, receipt: Receipt, comment: str
) -> Response:
    results = [_result(services, who, id, refused) for id, refused in receipt.items()]
    results.sort(key=lambda result: (result.refusal is None, not result.waits))
    stuck_ids = stuck_among(services, [result.question for result in results if result.question])
    return render(
        request,
        "results.html",
        wanted=wanted,
        results=results,
        stuck_ids=stuck_ids,
        receipt=_RECEIPT.dump_json(receipt).decode(),
        comment=comment,
        most=MAX_AT_ONCE,
    )


@router.post("/several")
def decide(
    request: Request,
    sender: Sending,
    services: Served,
    wanted: Selected,
    posted: Posted,
    verb: Annotated[Verb | None, Form()] = None,
) -> Response:
    """Each is a decision of its own, so one that is refused holds up no other. With no verb, it shows them."""
    who, comment = sender.who, parsing.newlines(posted.get("comment", "")).strip()
    ticked = {name.removeprefix(_TICKED): text for name, text in posted.items() if name.startswith(_TICKED)}
    if not (verb and ticked and sender.is_current):
        shown = posted.get("shown", "").split()
        _check_size(len(shown))
        found = {id: _visible(services, who, id) for id in shown}
        problem = None if sender.is_current else _EARLIER_SESSION
        return _page(request, who, services, wanted, found, comment=comment, problem=problem)
    _check_size(len(ticked))
    receipt: Receipt = dict.fromkeys(ticked)
    for id, version in ticked.items():
        try:
            decide_one(services.inbox, who.actor, id, version, verb, comment or None)
        except (errors.SignoffError, Problem) as error:
            refusal = problem_of(error)
            receipt[id] = refusal.error, alert_of(refusal).detail
    return _results(request, who, services, wanted, receipt, comment)


@router.get("/several/results")
def kept_results(request: Request, _: SignedIn, wanted: Selected) -> Response:
    return render(request, "kept.html", wanted=wanted)


@router.post("/several/results")
def results_again(request: Request, who: SignedIn, services: Served, wanted: Selected, posted: Posted) -> Response:
    """A batch's results, with each question as it now stands."""
    try:
        receipt = _RECEIPT.validate_json(posted.get("receipt", "{}"))
    except ValidationError:
        raise Problem(422, "InvalidRequest", "These are not a batch's results. Look under Decided.") from None
    _check_size(len(receipt))
    return _results(request, who, services, wanted, receipt, posted.get("comment", ""))
