"""`create_app()` inside an application that has its own sign-in."""

import httpx
import pytest
from fastapi import FastAPI

from signoff import Worker
from signoff.checkpoint.memory import InMemorySaver
from signoff.errors import NoCheckpointer
from signoff.server import Principal, Proxy, create_app
from tests.server.running import Site, listening, refund_graph, until


def by_cookie(request):
    name = request.cookies.get("shop_user")
    return Principal(name, groups=["finance"]) if name else None


async def by_header(request):
    name = request.headers.get("x-shop-user")
    return Principal(name, groups=["finance"], needs_csrf=False) if name else None


def mounted(inbox):
    shop = FastAPI(lifespan=inbox.router.lifespan_context)
    shop.mount("/approvals", inbox)
    shop.get("/")(lambda: "the shop")
    return shop


def test_a_mounted_inbox_takes_the_applications_sign_in_and_finishes_runs(db_url):
    inbox = create_app(refund_graph(None), db=db_url, authenticate=by_cookie)
    with listening(mounted(inbox)) as url, Site(inbox, f"{url}/approvals") as site:
        question, mia = site.ask(), site.client(cookies={"shop_user": "mia"})
        assert site.client("operator").get("/api/me").status_code == 401
        assert "content-security-policy" not in mia.get(f"{url}/").headers
        path = f"/api/questions/{question.id}/approve"
        assert mia.post(path).status_code == 403
        assert mia.post(path, headers={"x-csrf-token": mia.get("/api/me").json()["csrf_token"]}).status_code == 200
        assert site.finished(question)["result"]["by"] == ["mia"]
    site.app.state.services.saver.close()


def test_an_async_sign_in_by_header_needs_no_csrf_token_and_the_worker_can_be_elsewhere(memory):
    inbox = create_app(graph := refund_graph(memory), authenticate=by_header, worker=False)
    for _ in range(2):
        with listening(mounted(inbox)) as url:
            assert httpx.get(f"{url}/approvals/healthz", trust_env=False).status_code == 200
    with listening(mounted(inbox)) as url, Site(inbox, f"{url}/approvals") as site:
        question = site.ask()
        assert site.client().post(f"/api/questions/{question.id}/reject", headers={"x-shop-user": "mia"}).is_success
    assert graph.get_state({"configurable": {"thread_id": question.thread_id}}).next == ("ask",)
    Worker(graph).run_until_idle()
    assert site.finished(question)["result"]["outcome"] == "rejected"


def test_a_dead_worker_fails_the_health_check(memory, serve):
    class Broken:
        def run(self, db, stopping):
            raise RuntimeError("out of order")

    client = serve(db=memory, notifier=Broken()).client()
    assert until(lambda: client.get("/healthz").json().get("error")) == "Stopping"


def test_settings_that_cannot_work_are_refused_at_once(memory):
    with pytest.raises(NoCheckpointer, match="needs a database"):
        create_app(refund_graph(None))
    with pytest.raises(ValueError, match="not the application's database"):
        create_app(refund_graph(memory), db=InMemorySaver())
    with pytest.raises(ValueError, match="Two graphs are called 'refund'"):
        create_app(refund_graph(memory), refund_graph(memory))
    with pytest.raises(ValueError, match="not both"):
        create_app(db=memory, authenticate=by_cookie, proxy=Proxy("x-user"))
    with pytest.raises(ValueError, match="role takes"):
        Principal("mia", role="admin")
