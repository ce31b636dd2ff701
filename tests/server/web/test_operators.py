"""In Chromium: stuck threads, the filters of Decided, the way back to a list, and changing who is signed in."""

import time
from datetime import UTC, datetime
from urllib.parse import urlencode

import pytest
from fastapi import FastAPI
from fastapi.responses import HTMLResponse, RedirectResponse
from playwright.sync_api import expect

from signoff.graph import START, StateGraph
from signoff.server import Principal, create_app
from tests.server.running import Site, State, listening, refund_graph, survey_graph
from tests.server.web.pages import agent_graph, assert_accessible, press, visit
from tests.server.web.test_outcomes import ANA, BEN, payout_graph


@pytest.fixture
def site(memory, serve):
    renamed = StateGraph(State).add_node("new", dict).add_edge(START, "new").compile(memory, name="payout")
    return serve(refund_graph(memory), survey_graph(memory), renamed)


def test_a_stuck_thread_appears_on_the_home_page_and_its_advice_has_the_command(memory, site, tab, monkeypatch):
    page, ana = tab("operator"), tab("ana")
    payout_graph(memory).invoke({"args": {"amount": 1}}, {"configurable": {"thread_id": "renamed"}})
    site.inbox.approve(site.inbox.pending()[0].id, actor=ANA)
    expect(page.locator("#stuck")).to_have_text("Stuck threads, which no worker can run: 1")
    assert_accessible(page)
    ana.reload()
    expect(ana.locator("#stuck a")).to_have_count(0)
    page.locator("#stuck a").click()
    expect(page.locator(".row code")).to_have_text("signoff migrate FILE:GRAPH --node refund=NEW")
    assert_accessible(page)
    page.locator(".row").click()
    expect(page.locator("#stuck pre")).to_have_text("signoff migrate FILE:GRAPH --node refund=NEW")
    assert_accessible(page)
    agent_graph(memory).builder.compile(memory, name="old name").invoke({}, {"configurable": {"thread_id": "orphan"}})
    site.inbox.answer(site.inbox.pending()[0].id, "yes", actor=ANA)
    monkeypatch.setattr("signoff.storage.tables.thread_lists.STUCK_SECONDS", 0)
    page.goto("/thread?id=orphan")
    expect(page.locator("#stuck pre")).to_have_text("signoff migrate FILE:GRAPH --graph 'old name'")


def decide_at(site, moment, thread_id, actor):
    question = site.ask("refund", thread_id)
    site.db.skew = datetime.fromisoformat(moment).replace(tzinfo=UTC).timestamp() - time.time()
    site.inbox.approve(question.id, actor=actor)


def test_decided_is_filtered_by_the_readers_own_days_and_by_person_and_going_back_keeps_that(site, tab):
    decide_at(site, "2091-03-01T15:30", "evening-before", ANA)
    decide_at(site, "2091-03-01T16:30", "after-midnight", ANA)
    decide_at(site, "2091-03-02T15:30", "late", BEN)
    decide_at(site, "2091-03-02T16:30", "day-after", ANA)
    page = tab("ana", "/decided", timezone_id="Asia/Shanghai")
    page.get_by_label("First day").fill("2091-03-02")
    page.get_by_label("Last day").fill("2091-03-02")
    press(page, "Search")
    expect(page.locator(".thread")).to_have_text(["late", "after-midnight"])
    expect(page.locator("#zone")).to_contain_text("Asia/Shanghai")
    page.get_by_label("Decided by").fill(" Ana ")
    press(page, "Search")
    assert_accessible(page)
    page.locator(".row").click()
    page.get_by_role("link", name="Back to the inbox").click()
    expect(page.locator(".thread")).to_have_text(["after-midnight"])
    page.get_by_role("link", name="Clear").click()
    expect(page.locator(".thread")).to_have_count(4)


def test_the_person_who_decided_is_one_whose_say_stood_at_the_end(saver, serve):
    site = serve(refund_graph(saver), survey_graph(saver))
    both, dropped, cancelled = (
        site.ask("refund", f"t-{n}", terms={"quorum": 2}) for n in ("both", "dropped", "cancel")
    )
    for question in (both, dropped, cancelled):
        site.inbox.approve(question.id, actor=ANA)
    site.inbox.approve(both.id, actor=BEN)
    site.inbox.approve(dropped.id, actor=BEN, args={"order": "A-17", "amount": 80})
    site.inbox.reject(dropped.id, actor=BEN)
    site.inbox.cancel("t-cancel", actor="operator")
    answered = site.ask("survey", "t-answered")
    site.inbox.answer(answered.id, "red", actor="张三")

    def found(reader="operator", **filters):
        links = visit(site.client(reader), "/decided", everybody=1, **filters).links
        return [q.thread_id for q in (both, dropped, cancelled, answered) if any(q.id in link for link in links)]

    assert found(by="ana") == found("ben", by="ana", since="0001-01-01", until="9999-12-31") == ["t-both"]
    assert found(by="ben", search="A-17") == ["t-both", "t-dropped"]
    assert (found(by="operator"), found(by="张三"), found("outsider", by="ana")) == (["t-cancel"], ["t-answered"], [])
    assert found(until="2001-01-01") == found(since="2999-01-01", zone="../nowhere") == []
    assert visit(site.client("ana"), "/decided", since="soon").status == 422


@pytest.mark.parametrize(("path", "name"), [("/all-threads", "Threads"), ("/failed", "Failed runs")])
def test_going_back_from_a_thread_keeps_the_list_and_its_search_even_after_a_retry(site, tab, path, name):
    for thread_id in ("订单-1", "other"):
        site.inbox.answer(site.ask("survey", thread_id).id, "fail", actor=ANA)
        site.inbox.join(thread_id, timeout=60)
    page = tab("operator", path)
    page.get_by_role("searchbox").fill("订单")
    press(page, "Search")
    page.locator(".row").click()
    press(page, "Retry")
    page.locator(".back").click()
    expect(page.locator("h1")).to_have_text(name)
    expect(page.get_by_role("searchbox")).to_have_value("订单")
    expect(page.locator(".row strong")).to_have_text(["订单-1"])


def test_a_form_leads_through_sign_in_on_other_origins_once_the_session_has_ended(memory, browser):
    def by_cookie(request):
        return Principal("mia", ["finance"]) if "shop" in request.cookies else None

    portal, provider = FastAPI(), FastAPI()
    provider.get("/")(lambda next: HTMLResponse(f'<a href="{next}">Go on</a>', headers={"set-cookie": "shop=1"}))
    with listening(provider) as provider_url, listening(portal) as portal_url, browser.new_context() as context:
        portal.get("/")(lambda next: RedirectResponse(f"{provider_url}/?{urlencode({'next': next})}"))
        app = create_app(refund_graph(memory), authenticate=by_cookie, sign_in_url=portal_url)
        with listening(app) as url, Site(app, url) as site:
            site.ask("refund", "order-7")
            page = context.new_page()
            page.goto(url)
            page.get_by_role("link", name="Go on").click()
            page.get_by_role("searchbox").fill("order-7")
            context.clear_cookies()
            press(page, "Search")
            page.get_by_role("link", name="Go on").click()
            expect(page.get_by_role("searchbox")).to_have_value("order-7")
            expect(page.locator(".thread")).to_have_text("order-7")


def test_with_our_own_sign_in_forms_may_lead_nowhere_else(site):
    assert "form-action 'self'" in site.client().get("/sign-in").headers["content-security-policy"]


@pytest.mark.parametrize(
    ("wrong", "button"), [("outsider", "Sign in as somebody else"), ("outsider", "Sign out"), ("operator", "Sign out")]
)
def test_a_link_that_was_opened_as_the_wrong_person_opens_after_changing_user(site, tab, wrong, button):
    question = site.ask()
    page = tab(wrong, f"/questions/{question.id}")
    assert_accessible(page)
    press(page, button)
    page.locator("#key").fill(site.keys["ana"])
    press(page, "Sign in")
    press(page, "Approve")
    assert site.finished(question)["result"]["by"] == ["ana"]
