"""The web inbox: pages rendered on the server, which need JavaScript only to refresh themselves."""

from fastapi import APIRouter

from signoff.server.web import assets, entrance, lists, question, thread

__all__ = ["router"]

router = APIRouter(include_in_schema=False)
for _part in (assets, entrance, lists, question, thread):
    router.include_router(_part.router)
