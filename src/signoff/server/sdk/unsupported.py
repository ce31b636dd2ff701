"""The SDK's routes and query parameters that signoff lacks, each refused by name."""

from collections.abc import Callable

from fastapi import APIRouter, Request

from signoff.server.auth import SignedIn
from signoff.server.problems import Problem

router = APIRouter(include_in_schema=False)

_ROUTES = {
    "crons": ["POST /runs/crons", "* /runs/crons/{rest:path}", "POST /threads/{thread:path}/runs/crons"],
    "runs without a thread": ["POST /runs", "POST /runs/stream", "POST /runs/wait"],
    "batches of runs": ["POST /runs/batch", "POST /runs/cancel"],
    "deleting a run": ["DELETE /threads/{thread}/runs/{run}"],
    "the store's routes": ["* /store/{rest:path}"],
    "making or changing assistants": ["POST /assistants", "PATCH /assistants/{name}", "DELETE /assistants/{name}"],
    "versions of assistants": ["POST /assistants/{name}/versions", "POST /assistants/{name}/latest"],
    "listing subgraphs": ["GET /assistants/{name}/subgraphs", "GET /assistants/{name}/subgraphs/{namespace}"],
    "counting": ["POST /assistants/count", "POST /threads/count"],
    "copying a thread": ["POST /threads/{thread:path}/copy"],
    "pruning over HTTP": ["POST /threads/prune"],
    "patching a state's metadata": ["PATCH /threads/{thread}/state"],
    "the protocol of @langchain/react; use useStream from @langchain/langgraph-sdk/react": [
        "POST /threads/{thread:path}/stream/events",
        "POST /threads/{thread:path}/commands",
    ],
}


def _refusal(what: str) -> Callable[..., object]:
    async def refuse(request: Request, who: SignedIn) -> None:
        detail = f"signoff does not support {what} ({request.method} {request.url.path:.200}). Nothing was changed."
        raise Problem(404, "NotSupported", detail)

    return refuse


for _what, _routes in _ROUTES.items():
    for _method, _path in map(str.split, _routes):
        _methods = ["GET", "POST", "PUT", "PATCH", "DELETE"] if _method == "*" else [_method]
        router.add_api_route(_path, _refusal(_what), methods=_methods)


async def refuse_unknown_parameters(request: Request, who: SignedIn) -> None:
    known = {parameter.alias for parameter in request.scope["route"].dependant.query_params}
    for name in request.query_params.keys() - known:
        raise Problem(422, "NotSupported", f"signoff does not support the parameter {name!r:.80}. Nothing was changed.")
