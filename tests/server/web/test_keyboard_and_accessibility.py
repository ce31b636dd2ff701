"""A day's work in Chromium: a backlog by keyboard, pages that follow what others do, and accessibility."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.server.running import refund_graph, survey_graph
from tests.server.web.pages import hitl, press
from tests.server.web.test_breakpoints import mail_graph
from tests.server.web.test_outcomes import ANA, BEN, assistant_graph, chat, payout_graph
from tests.server.web.test_typing import order_graph


@pytest.fixture
def site(memory, serve):
    graphs = (refund_graph, survey_graph, payout_graph, assistant_graph, mail_graph, order_graph)
    return serve(*(make(memory) for make in graphs), allow_steering=["mail"])


class Keys:
    """Presses keys and counts them. The last of each call opens a page."""

    def __init__(self, page):
        self.page, self.count = page, 0

    def __call__(self, *keys):
        self.page.wait_for_load_state()
        with self.page.expect_navigation():
            for key in keys:
                self.page.keyboard.press(key)
        self.count += len(keys)


def test_twenty_questions_are_decided_one_by_one_in_under_sixty_key_presses(site, tab):
    other = site.ask(args={"to": "wang"})
    asked = [site.ask(args={"to": "li", "amount": n}) for n in range(20)]
    keys = Keys(tab("ana"))
    keys("/", "l", "i", "Enter")
    keys("j", "Enter")
    for n in range(20):
        keys("ar"[n % 2], "Enter")
    assert [site.inbox.get(question.id).outcome for question in asked] == ["approved", "rejected"] * 10
    assert (keys.count, site.inbox.pending()) == (46, [other])


def test_selected_questions_are_decided_together_and_stray_typing_decides_nothing(site, tab):
    asked = [site.ask() for _ in range(4)]
    page = tab("ana", f"/questions/{asked[0].id}")
    page.keyboard.type("a a s\n")
    keys = Keys(page)
    keys("u")
    page.keyboard.type("jxjjx")
    site.inbox.reject(asked[1].id, actor=BEN)
    expect(page.locator(".row")).to_have_count(3)
    keys("d")
    keys("a", "Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("2 of 2 decisions were saved")
    assert [site.inbox.get(question.id).outcome for question in asked] == ["approved", "rejected", "approved", None]


def test_a_page_follows_votes_edits_and_a_cancel_and_keeps_typing_and_a_selection(site, tab):
    question = site.ask(terms={"quorum": 3})
    page = tab("ana", f"/questions/{question.id}")
    page.get_by_label("Comment").fill("half typed")
    site.inbox.approve(question.id, actor=BEN)
    expect(page.locator("#votes")).to_contain_text("1 of 3 approvals")
    expect(page.get_by_label("Comment")).to_be_focused()
    page.locator("#history strong").last.select_text()
    site.inbox.approve(question.id, actor=BEN, args={"order": "A-17", "amount": 999})
    expect(page.locator("#edited td")).to_have_text(["120", "999"])
    expect(page.locator("#decision .fields dd").last).to_have_text("120")
    assert page.evaluate("getSelection().toString()") == "Asked"
    site.inbox.cancel(question.thread_id, actor="operator")
    expect(page.locator("#heading")).to_contain_text("Cancelled")
    expect(page.locator("#decision button")).to_have_count(0)
    expect(page.locator("#decision")).to_contain_text("What you typed, which was not saved half typed")


def test_a_long_conversation_opens_at_its_latest_message_and_stays_where_it_is_scrolled(site, tab):
    question = site.ask("assistant", "chat", messages=chat(100))
    page = tab("operator", "/thread?id=chat")
    expect(page.locator(".bubble")).to_have_count(202)
    expect(page.locator(".bubble").last).to_be_in_viewport()
    page.locator(".bubble").first.scroll_into_view_if_needed()
    site.inbox.approve(question.id, actor=ANA)
    expect(page.locator("#standing")).to_have_text("Finished")
    expect(page.locator(".bubble").nth(2)).to_be_in_viewport()


def every_page(site):
    """Fill the inbox for the operator "lead", and give an address for each kind of page."""
    site.add_user("lead", "operator", ["finance"])
    voted = site.ask("refund", "订单-20270131", terms={"quorum": 3, "timeout": 7200, "message": "客户称商品到货已损坏"})
    site.inbox.approve(voted.id, actor=ANA)
    site.inbox.approve(voted.id, actor=BEN, args={"order": "A-17", "amount": 80})
    failed = site.ask("payout", "broke", args={"amount": 13})
    site.inbox.approve(failed.id, actor=ANA)
    site.inbox.join("broke", timeout=60)
    asked = [
        voted,
        site.ask("assistant", "chat", messages=chat(20)),
        site.ask("survey", value=hitl(["approve", "edit"], ["respond", "reject"])),
        site.ask("survey"),
        site.ask("mail", guarded=False),
        site.ask("job"),
    ]
    lists = ["/", "/?role=voter", "/decided", "/all-threads", "/failed", "/thread?id=chat", "/thread?id=broke"]
    pages = [f"/questions/{question.id}?list=waiting&done={failed.id}" for question in asked]
    several = "/several?" + "&".join(f"id={question.id}" for question in asked)
    return [*lists, *pages, f"/questions/{failed.id}", "/questions/x", several]


@pytest.mark.parametrize(("scheme", "locale", "width"), [("light", "en-US", 1280), ("dark", "zh-CN", 360)])
def test_axe_finds_no_serious_violation_on_any_page(site, tab, scheme, locale, width):
    paths, axe, found = every_page(site), Axe(), []
    page = tab("lead", color_scheme=scheme, locale=locale, viewport={"width": width, "height": 800})

    def check():
        page.evaluate("document.querySelectorAll('details').forEach((details) => details.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") == width, page.url
        violations = (
            each for each in axe.run(page).response["violations"] if each["impact"] in ("serious", "critical")
        )
        found.extend((page.url, each["id"], each["nodes"][0]["html"]) for each in violations)

    for path in paths:
        page.goto(path)
        check()
    page.keyboard.press("*")
    press(page, "Approve the 4 ticked" if locale == "en-US" else "批准勾选的 4 项")
    check()
    page.context.clear_cookies()
    page.goto("/")
    check()
    assert found == []
