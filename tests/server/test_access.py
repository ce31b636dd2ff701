"""Every route, as nobody, as an outsider, as an approver and as an operator who is no approver."""

import re

import pytest
from fastapi.routing import iter_route_contexts

from signoff.server.sdk import unsupported
from tests.server.running import refund_graph, survey_graph

CALLERS = (None, "outsider", "ana", "operator")
SECRET = "order-kept-from-outsiders"

OPEN = (200, 200, 200, 200)
SIGNED_IN = (401, 200, 200, 200)
READERS = (401, 404, 200, 200)
DECIDERS = (401, 404, 200, 403)
NO_REQUEST = (401, 404, 409, 409)


def operators(status=200):
    return (401, 403, 403, status)


def resume(question):
    return {"json": {"assistant_id": "refund", "command": {"resume": {question.id: True}}}}


def body(**fields):
    return lambda question: {"json": fields}


def form(**fields):
    return lambda question: {"data": fields}


def searching(question):
    return {"params": {"search": SECRET[:12]}}


def on_thread(**fields):
    return lambda question: {"params": {"id": question.thread_id}, "data": fields}


THREAD, RUN = "/threads/{thread_id}", "/threads/{thread_id}/runs/{run_id}"
# A route's statuses for the four callers, and its request. Each caller meets a fresh question for the group "finance".
TABLE = {
    "GET /static/{file}": (OPEN, None),
    "GET /sign-in": ((200, 303, 303, 303), None),
    "POST /sign-in": ((401, 401, 401, 401), form(key="not a key")),
    "POST /sign-out": ((303, 303, 303, 303), None),
    "GET /": ((303, 200, 200, 200), searching),
    "GET /decided": ((303, 200, 200, 200), searching),
    "GET /failed": ((303, 403, 403, 200), None),
    "POST /failed": (operators(), lambda question: {"data": {"id": question.thread_id}}),
    "GET /all-threads": ((303, 403, 403, 200), None),
    "GET /several": ((303, 200, 200, 200), lambda question: {"params": {"id": question.id}}),
    "POST /several": (SIGNED_IN, lambda question: {"data": {"verb": "approve", f"revision.{question.id}": "0"}}),
    "GET /several/results": ((303, 200, 200, 200), None),
    "POST /several/results": (SIGNED_IN, lambda question: {"data": {"receipt": f'{{"{question.id}": null}}'}}),
    "GET /questions/{id}": ((303, 404, 200, 200), None),
    "POST /questions/{id}": ((401, 404, 303, 403), form(**{"p0.verb": "approve", "revision": "0"})),
    "GET /thread": ((303, 403, 403, 200), on_thread()),
    "POST /thread": (operators(303), on_thread(verb="cancel")),
    "GET /openapi.json": (OPEN, None),
    "GET /healthz": (OPEN, None),
    "GET /metrics": (operators(), None),
    "GET /api/me": (SIGNED_IN, None),
    "GET /api/questions": (SIGNED_IN, searching),
    "GET /api/questions/{id}": (READERS, None),
    "POST /api/questions": (SIGNED_IN, body(action="pay", key="k")),
    "POST /api/questions/{id}/begin": (NO_REQUEST, None),
    "POST /api/questions/{id}/report": (NO_REQUEST, None),
    "POST /api/questions/{id}/withdraw": (NO_REQUEST, None),
    "GET /api/questions/{id}/audit": (READERS, None),
    "POST /api/questions/{id}/approve": (DECIDERS, None),
    "POST /api/questions/{id}/reject": (DECIDERS, None),
    "POST /api/questions/{id}/answer": (DECIDERS, body(value=True)),
    "POST /api/questions/{id}/decide": (DECIDERS, body(choices=[{"verb": "approve"}])),
    "POST /api/questions/{id}/stop": ((401, 404, 422, 403), None),
    "POST /api/questions/{id}/declare": (operators(422), body(yes=True)),
    "GET /api/audit": (operators(), None),
    "GET /api/threads": (operators(), None),
    f"POST /api{THREAD}/cancel": (operators(204), None),
    f"POST /api{THREAD}/retry": (operators(409), None),
    "GET /info": (SIGNED_IN, None),
    "POST /assistants/search": (operators(), body()),
    "GET /assistants/{assistant_id}": (operators(), None),
    "GET /assistants/{assistant_id}/graph": (operators(), None),
    "GET /assistants/{assistant_id}/schemas": (operators(), None),
    "POST /threads": (operators(), body()),
    "POST /threads/search": (operators(), body()),
    f"GET {THREAD}": (operators(), None),
    f"PATCH {THREAD}": (operators(), body(metadata={"team": "shop"})),
    f"DELETE {THREAD}": (operators(204), None),
    f"GET {THREAD}/state": (operators(), None),
    f"GET {THREAD}/state/{{checkpoint_id}}": (operators(), None),
    f"POST {THREAD}/state/checkpoint": (operators(), body()),
    f"POST {THREAD}/state": (operators(), body(values=None, as_node="__end__")),
    f"GET {THREAD}/history": (operators(), None),
    f"POST {THREAD}/history": (operators(), body()),
    f"POST {THREAD}/runs": (DECIDERS, resume),
    f"POST {THREAD}/runs/wait": (DECIDERS, resume),
    f"POST {THREAD}/runs/stream": (DECIDERS, resume),
    # The stream never ends, so the operator asks for a mode that is refused.
    f"GET {THREAD}/stream": (operators(422), lambda question: {"params": {"stream_mode": "state_update"}}),
    f"GET {THREAD}/runs": (operators(), None),
    f"GET {RUN}": (operators(), None),
    f"GET {RUN}/join": (operators(), None),
    f"GET {RUN}/stream": (operators(), None),
    f"POST {RUN}/cancel": (operators(409), None),
}


def routes_of(routes):
    """Each as "METHOD /path". A mount has no methods, and serves GET."""
    return {
        f"{method} {re.sub(r':[a-z]+}', '}', route.path)}"
        for route in iter_route_contexts(routes)
        for method in (route.methods or {"GET"}) - {"HEAD"}
    }


TABLE |= dict.fromkeys(routes_of(unsupported.router.routes), ((401, 404, 404, 404), None))


@pytest.fixture
def site(memory, serve):
    return serve(refund_graph(memory), survey_graph(memory))


def test_the_table_has_every_route(site):
    assert routes_of(site.app.routes) == set(TABLE)


# A requester, even one in the group "finance", gets 403 from every other route.
FOR_REQUESTERS = {
    **dict.fromkeys(["GET /static/{file}", "GET /openapi.json", "GET /healthz", "GET /api/me"], 200),
    "GET /sign-in": 303,
    "POST /sign-in": 401,
    "POST /sign-out": 303,
    "POST /api/questions": 200,
    "GET /api/questions/{id}": 404,
    **{f"POST /api/questions/{{id}}/{verb}": 404 for verb in ("begin", "report", "withdraw")},
}


def paused(site, operator):
    """A question from a run that was started over HTTP, and what fills a route's gaps."""
    thread = operator.post("/threads", json={}).json()["thread_id"]
    operator.post(f"/threads/{thread}/runs/wait", json={"assistant_id": "refund", "input": {"args": {"order": SECRET}}})
    (question,), (run,) = site.inbox.pending(thread_id=thread), operator.get(f"/threads/{thread}/runs").json()
    checkpoint = operator.get(f"/threads/{thread}/state").json()["checkpoint"]["checkpoint_id"]
    gaps = {"thread_id": thread, "run_id": run["run_id"], "checkpoint_id": checkpoint, "assistant_id": "refund"}
    return question, gaps | {"id": question.id, "question_id": question.id, "file": "inbox.css"}


def test_a_requester_reaches_nothing_but_its_own_requests(site):
    site.add_user("cron", "requester", ["finance"])
    (question, gaps), client, found = paused(site, site.client("operator")), site.client("cron"), {}
    for route, (_, request) in TABLE.items():
        method, template = route.split()
        path = re.sub(r"{(\w+)}", lambda gap: gaps.get(gap[1], "x"), template)
        reply = client.request(method, path, **(request(question) if request else {}))
        found[route] = reply.status_code
        assert SECRET not in reply.text, route
    assert found == dict.fromkeys(TABLE, 403) | FOR_REQUESTERS
    assert site.inbox.get(question.id).status == "pending"


def test_each_route_lets_in_only_those_whom_it_should(site):
    clients, found = {name: site.client(name) for name in CALLERS}, {}
    question, gaps = paused(site, clients["operator"])
    for route, (_, request) in TABLE.items():
        method, template = route.split()
        for name, client in clients.items():
            path = re.sub(r"{(\w+)}", lambda gap, gaps=gaps: gaps.get(gap[1], "x"), template)
            before = site.inbox.audit(question.thread_id)
            reply = client.request(method, path, **(request(question) if request else {}))
            found[route] = (*found.get(route, ()), reply.status_code)
            changed = site.inbox.audit(question.thread_id) != before
            if name in (None, "outsider"):
                assert not (changed or SECRET in reply.text or "group:finance" in reply.text), (route, name)
            if changed:
                assert name == "ana" or "approved" not in [e.kind for e in site.inbox.audit(question.thread_id)], route
                question, gaps = paused(site, clients["operator"])
    assert found == {route: statuses for route, (statuses, _) in TABLE.items()}
