"""Keeping what was typed into a form whose session has ended.

The sign-in page carries the fields, and posts them back without a valid CSRF token. That fills the form in again and
decides nothing.
"""

from typing import Annotated, NamedTuple

from fastapi import Depends, Request

from signoff.server import auth
from signoff.server.principals import Principal
from signoff.server.problems import Problem

_OF_SIGN_IN = ("key", "link", "next", "page")


async def draft_of(request: Request) -> dict[str, str]:
    """The fields to carry through sign-in, less passwords. Another site's form has none: it could plant an edit."""
    if request.method != "POST" or auth.is_cross_site(request):
        return {}
    posted = await request.form()
    if "draft" not in posted:
        return {}
    fields = {name: text for name, text in posted.items() if isinstance(text, str) and name not in _OF_SIGN_IN}
    return {name: text for name, text in fields.items() if f"{name}.secret" not in fields} | {auth.CSRF_FIELD: "ended"}


class Sender(NamedTuple):
    who: Principal
    is_current: bool
    """False for a form of an earlier session, which may be shown again and must not be acted on."""


async def _sender(request: Request) -> Sender:
    try:
        return Sender(await auth.signed_in(request), True)
    except Problem:
        who = auth.known_caller(request)
        if who is None or not (await request.form()).get(auth.CSRF_FIELD) or not await draft_of(request):
            raise
        return Sender(who, False)


Sending = Annotated[Sender, Depends(_sender)]
"""In place of `SignedIn`, for a route whose form has a field named `draft`."""
