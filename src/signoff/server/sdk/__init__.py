"""The routes that LangGraph's SDK, and front ends built on it, call."""

from fastapi import APIRouter, Depends

from signoff.server.sdk import assistants, following, runs, state, threads, unsupported

__all__ = ["router"]

router = APIRouter(tags=["LangGraph SDK"])
# A thread's id may hold slashes, so the routes that end with one come last.
router.include_router(unsupported.router)
for _part in (assistants, runs, following, state, threads):
    router.include_router(_part.router, dependencies=[Depends(unsupported.refuse_unknown_parameters)])
