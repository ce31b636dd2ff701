"""examples/support_chat.py, as its customers and the staff of its two shops use it."""

import runpy
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from tests.server.running import listening, until
from tests.server.web.conftest import browser  # noqa: F401


@pytest.fixture
def people(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OPENAI_MODEL", raising=False)
    example = runpy.run_path(str(Path(__file__).parents[3] / "examples/support_chat.py"))
    with example["saver"], listening(example["app"]) as url, ExitStack() as stack:
        options = {"base_url": url, "timeout": 60, "trust_env": False, "follow_redirects": True}
        clients = {name: stack.enter_context(httpx.Client(**options)) for name in example["USERS"]}
        for name, client in clients.items():
            client.get(f"/sign-in/{name}").raise_for_status()
        yield clients.values()


def decide(staff, question, verb):
    headers = {"x-csrf-token": staff.get("/approvals/api/me").json()["csrf_token"]}
    return staff.post(f"/approvals/api/questions/{question['id']}/{verb}", headers=headers).status_code


def test_each_shop_decides_its_own_refunds_and_the_customer_is_told(people):
    carol, ana, dave, gus = people
    assert carol.get("/result").status_code == 404
    for customer, amount in [(carol, 30), (dave, 70)]:
        with customer.stream("POST", "/chat", json={"text": f"A refund of {amount}, please"}) as reply:
            assert reply.headers["transfer-encoding"] == "chunked"
            assert "".join(reply.iter_text()) == "Let me ask a colleague about that."
    assert carol.post("/chat", json={"text": "Hello?"}).status_code == 409
    assert carol.get("/approvals/api/questions").status_code == 401

    (acmes,), (globexs,) = (staff.get("/approvals/api/questions").json()["questions"] for staff in (ana, gus))
    assert (acmes["value"]["args"], globexs["value"]["args"]) == ({"amount": 30}, {"amount": 70})
    assert decide(gus, acmes, "approve") == 404

    with ThreadPoolExecutor() as pool:
        told = pool.map(lambda customer: customer.get("/result").json()["text"], [carol, dave])
        assert (decide(ana, acmes, "approve"), decide(gus, globexs, "reject")) == (200, 200)
        paid, refused = told
    assert (paid, "rejected" in refused) == ("We have refunded 30 to you.", True)


def test_the_open_page_shows_the_result(people, browser):  # noqa: F811
    carol, ana, *_ = people
    with browser.new_page() as page:
        page.goto(f"{carol.base_url}/sign-in/carol")
        page.get_by_label("Your message").fill("请退款 30 元")
        page.get_by_role("button").click()
        page.get_by_text("Let me ask a colleague about that.").wait_for()
        (question,) = until(lambda: ana.get("/approvals/api/questions").json()["questions"])
        assert decide(ana, question, "approve") == 200
        page.get_by_text("We have refunded 30 to you.").wait_for()
