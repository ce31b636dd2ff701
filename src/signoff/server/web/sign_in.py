"""Signing in and out."""

import re
import secrets

from fastapi import APIRouter, Request, Response

from signoff.server import auth
from signoff.server.problems import Problem
from signoff.server.services import Served
from signoff.server.web.drafts import draft_of
from signoff.server.web.refusals import PageRoute, refused
from signoff.server.web.rendering import Posted, render, see

router = APIRouter(route_class=PageRoute)

# Browsers read a backslash as a slash and drop tabs and line ends, and "//" starts another site's address.
_LOCAL_PATH = re.compile(r"/(?!/)[\w\-.~%/?&=+:@,;!$'()*]*", re.ASCII)


def _local(path: str) -> str:
    return path if _LOCAL_PATH.fullmatch(path) else "/"


@router.get("/sign-in")
async def sign_in_page(request: Request, services: Served, link: str = "", next: str = "/") -> Response:
    """A one-time link only shows a button, since chat and mail programs fetch links."""
    if services.settings.authenticate is not None or (not link and await auth.identify(request)):
        return see(request, _local(next))
    return render(
        request, "sign_in.html", notice=None, link=link, page=secrets.token_hex(), next=_local(next), draft={}
    )


@router.post("/sign-in")
async def sign_in(request: Request, posted: Posted) -> Response:
    onward, draft = _local(posted.get("next", "")), await draft_of(request)
    response = see(request, onward)
    if draft:
        response.status_code = 307  # The browser posts the draft on to its page.
    try:
        if "link" in posted:
            await auth.sign_in(request, response, "link", posted["link"], posted.get("page", ""))
        else:
            await auth.sign_in(request, response, "key", posted.get("key", ""))
    except Problem as problem:
        # The link may have signed this browser in already, from another tab.
        if problem.error != "WrongLink" or not await auth.identify(request):
            return refused(request, "sign_in.html", problem, link="", next=onward, draft=draft)
    return response


@router.post("/sign-out")
async def sign_out(request: Request, posted: Posted) -> Response:
    """Whoever signs in next goes on to `next`, so a link that was opened as the wrong person is not lost."""
    if await auth.identify(request):  # A session that has ended has no CSRF token to check.
        await auth.any_role(request)
    onward = _local(posted.get("next", ""))
    response = see(request, "/sign-in", next=None if onward == "/" else onward)
    await auth.sign_out(request, response)
    return response
