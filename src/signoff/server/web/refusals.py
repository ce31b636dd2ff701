"""A refusal as a page, in the reader's language."""

from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple
from urllib.parse import quote

from fastapi import Request, Response
from fastapi.routing import APIRoute

from signoff.model.language import Phrase
from signoff.server.problems import REFUSALS, Problem, problem_of
from signoff.server.services import prefix_of, services_of
from signoff.server.web.rendering import render, see

_WORDS = {
    "NotSignedIn": Phrase("You are not signed in, so nothing was changed. Sign in and try again."),
    "WrongKey": Phrase("That key is not known. Check it, or ask the operator for a new one."),
    "WrongLink": Phrase("That link has been used or has run out. Sign in with a key, or ask for a new link."),
    "TooManyAttempts": Phrase("There were too many failed sign-ins. Wait a minute and try again."),
    "WrongCsrfToken": Phrase("That form is out of date or from another site. Nothing was changed. Reload the page."),
    "NotFound": Phrase("There is no such page. Check the address."),
    "NotOperator": Phrase("This page is for operators. Nothing was changed."),
    "UnknownQuestion": Phrase("There is no such question for you. Check the link, and who you are signed in as."),
    "UnknownThread": Phrase("There is no such thread. Check its id."),
    "AlreadyDecided": Phrase("This question was closed before your decision arrived, so yours was not saved."),
    "QuestionExpired": Phrase("The deadline passed before your decision arrived, so yours was not saved."),
    "QuestionEdited": Phrase("Somebody edited this after you opened it. Your vote was not saved. Read it again."),
    "StorageError": Phrase("The database cannot be reached. What was saved before is kept. Try again shortly."),
}


class Alert(NamedTuple):
    """What went wrong. `detail` is the library's own message, which is in English."""

    words: Phrase
    detail: str = ""


def alert_of(problem: Problem) -> Alert:
    if problem.error in _WORDS:
        return Alert(_WORDS[problem.error])
    return Alert(Phrase("This was refused, and nothing was changed."), problem.detail)


class PageRoute(APIRoute):
    """Answers a refusal with a page, and sends a stranger to sign in and come back."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_as_page(request: Request) -> Response:
            try:
                return await handle(request)
            except REFUSALS as error:
                return _refusal(request, problem_of(error))

        return handle_as_page


async def refuse(request: Request, error: Exception) -> Response:
    """Any other refusal is JSON, except to a browser that has opened an address which leads nowhere."""
    problem = problem_of(error)
    if problem.error == "NotFound" and "text/html" in request.headers.get("accept", ""):
        return refused(request, "error.html", problem, code=problem.status)
    return problem.response()


def _refusal(request: Request, problem: Problem) -> Response:
    if problem.error != "NotSignedIn" or services_of(request).settings.authenticate is not None:
        return refused(request, "error.html", problem, code=problem.status)
    here = quote(request.scope["path"].removeprefix(prefix_of(request)))
    here += f"?{request.url.query}" if request.url.query else ""
    if request.method == "GET":
        return see(request, "/sign-in", next=None if here == "/" else here)
    return refused(request, "sign_in.html", problem, next=here, link="")


def refused(request: Request, template: str, problem: Problem, **context: Any) -> Response:
    """A page with the problem's status and headers, and its `notice`."""
    response = render(request, template, problem.status, notice=alert_of(problem), **context)
    response.headers.update(problem.headers)
    return response
