"""The web inbox: pages rendered on the server, which need JavaScript only to refresh themselves and for shortcuts."""

from fastapi import APIRouter

from signoff.server.web import assets, lists, question, several, sign_in, thread, thread_list

__all__ = ["router"]

router = APIRouter(include_in_schema=False)
for _part in (assets, sign_in, lists, question, several, thread_list, thread):
    router.include_router(_part.router)
