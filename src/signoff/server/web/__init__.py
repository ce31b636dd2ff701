"""The web inbox: pages rendered on the server, which need JavaScript only to refresh themselves."""

from fastapi import APIRouter

from signoff.server.web import assets, lists, question, sign_in, thread

__all__ = ["router"]

router = APIRouter(include_in_schema=False)
for _part in (assets, sign_in, lists, question, thread):
    router.include_router(_part.router)
