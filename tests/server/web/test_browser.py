"""The inbox in a real Chromium."""

from datetime import date, time

import pytest
from playwright.sync_api import expect

from tests.server.running import refund_graph, survey_graph
from tests.server.web.pages import agent_graph, hitl, press
from tests.server.web.test_typing import Line, order_graph

MARKUP = '"><img src=x onerror="document.title=1"></textarea><b id="injected">{{ 7*7 }}</b>'


@pytest.fixture
def site(memory, serve):
    return serve(refund_graph(memory), survey_graph(memory), agent_graph(memory), order_graph(memory))


def test_a_person_signs_in_edits_approves_and_sees_the_run_finish(site, tab):
    question, page = site.ask(), tab("ana")
    page.get_by_role("link", name="Refund").click()
    page.get_by_text("Edit the arguments").click()
    page.get_by_label("Amount").fill("90")
    page.keyboard.press("Enter")
    expect(page.locator(".changes td")).to_have_text(["120", "90"])
    page.get_by_label("Amount").fill("80")
    press(page, "Review changes")
    expect(page.locator(".changes td")).to_have_text(["120", "80"])
    with page.expect_navigation():
        page.get_by_label("Amount").press("Enter")
    assert site.inbox.get(question.id).status == "pending"
    press(page, "Approve with changes")
    expect(page.locator("#live")).to_have_text("Finished")
    assert site.finished(question)["result"]["args"] == {"order": "A-17", "amount": 80}


def test_the_loser_of_a_race_sees_who_decided_and_how_without_javascript(site, tab):
    question = site.ask()
    ana, ben = (tab(name, f"/questions/{question.id}", java_script_enabled=False) for name in ("ana", "ben"))
    ben.get_by_label("Comment").fill("Paid already")
    press(ben, "Reject")
    press(ana, "Approve")
    expect(ana.get_by_role("alert")).to_contain_text("yours was not saved")
    expect(ana.locator("#outcome")).to_have_text("Rejected by ben Paid already")
    assert site.finished(question)["result"]["outcome"] == "rejected"


def test_markup_shows_as_text_and_hidden_characters_are_spelled_out(site, tab):
    site.add_user(MARKUP, "operator", ["finance"])
    args = {MARKUP: MARKUP, "short": '"><b id="injected">', "account": "12\u202e34"}
    question = site.ask("refund", MARKUP, args=args, terms={"message": MARKUP, "quorum": 2})
    survey = site.ask("survey", value=MARKUP, terms={"response_schema": {"enum": [MARKUP], "description": MARKUP}})
    page = tab(MARKUP, f"/questions/{question.id}")
    expect(page.locator(".fields dd").last).to_have_text("12U+202E34")
    page.get_by_label("Comment").fill(MARKUP)
    press(page, "Approve")
    assert site.inbox.get(question.id).revision == 0
    thread = page.locator(".facts a").get_attribute("href")
    for path in (page.url, thread, "/?everybody=1", f"/questions/{survey.id}"):
        page.goto(path)
        expect(page.locator("main")).to_contain_text(MARKUP)
        assert page.locator("#injected, main img").count() == 0


def test_a_new_question_appears_without_a_reload_and_an_ended_session_is_noticed(site, tab):
    page = tab("ana")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    page.get_by_label("Thread id").fill("half typed")
    site.ask()
    page.get_by_role("link", name="Refund").focus()
    site.ask("survey")
    expect(page.get_by_role("link", name="Which colour?")).to_be_visible()
    expect(page.get_by_role("link", name="Refund")).to_be_focused()
    expect(page.get_by_label("Thread id")).to_have_value("half typed")
    page.context.clear_cookies()
    expect(page.get_by_role("status")).to_contain_text("may be out of date")


def test_the_picture_marks_the_paused_node_and_follows_the_run(site, tab):
    question = site.ask("agent", "article")
    page = tab("operator", "/thread?id=article")
    expect(page.locator(".node")).to_have_count(7)
    expect(page.locator(".node.current text")).to_have_text("review")
    expect(page.locator(".node.visited text")).to_have_text(["plan", "draft"])
    site.inbox.answer(question.id, "yes", actor="ana")
    expect(page.locator("#standing")).to_have_text("Finished")
    expect(page.locator(".node.current")).to_have_count(0)


@pytest.mark.parametrize("locale", ["en-US", "zh-CN"])
def test_the_sign_in_page_fits_a_phone_and_its_focus_ring_keeps_clear_of_the_words(memory, serve, browser, locale):
    with browser.new_context(locale=locale, viewport={"width": 320, "height": 568}) as context:
        page = context.new_page()
        page.goto(serve(refund_graph(memory)).url)
        expect(page.locator("#key")).to_be_focused()
        ring = page.locator("#key").evaluate("key => ({...getComputedStyle(key)})")
        assert sum(float(ring[part].removesuffix("px")) for part in ("outlineWidth", "outlineOffset")) <= 1
        assert page.evaluate("document.documentElement.scrollWidth") == 320
        expect(page.locator("code")).to_have_text("signoff users add NAME")


def test_a_one_time_link_signs_in_at_a_press_and_signing_out_leads_back(site, browser):
    with browser.new_context(locale="zh-CN") as context:
        page = context.new_page()
        page.goto(site.link())
        press(page, "登录")
        expect(page.get_by_role("heading", level=1)).to_have_text("我的待办")
        press(page, "退出")
        expect(page.get_by_label("密钥")).to_be_visible()


@pytest.mark.parametrize("locale", ["en-US", "zh-CN"])
def test_no_page_is_wider_than_a_phone(site, tab, locale):
    long = "x" * 200
    site.add_user(long, "operator", ["finance"])
    asked = [
        site.ask("refund", long, args={long: long, "a": {"b": [{"c": {"d": long}}]}}, terms={"timeout": 60_000}),
        site.ask("survey", value=hitl(["approve", "edit"], ["respond", "reject"])),
        site.ask("survey", value=long, terms={"response_schema": {"enum": [long, "b"]}}),
        site.ask("agent", "article"),
    ]
    page = tab(long, locale=locale, viewport={"width": 340, "height": 640})
    paths = ["/", "/decided", "/failed", "/thread?id=article", f"/thread?id={long}", "/questions/x"]
    for path in [*paths, *(f"/questions/{question.id}" for question in asked)]:
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") == 340, path


def test_a_long_text_is_edited_as_text_and_its_changed_words_fit_a_phone(site, tab):
    body = "1️⃣ At 9:00\u202fAM\u200b.\r\n" + "".join(f"第{n}条保持不变。\r\n" for n in range(60)) + "周五开会。"
    question = site.ask(args={"subject": "Hi", "body": body, "odd": "a\rb\0"})
    page = tab("ana", f"/questions/{question.id}", viewport={"width": 360, "height": 740})
    page.get_by_text("Edit the arguments").click()
    page.get_by_label("Subject").fill("Two\nlines")
    page.get_by_label("Body").fill(page.get_by_label("Body").input_value().replace("周五", "周六"))
    press(page, "Review changes")
    expect(page.locator(".diff del, .diff ins")).to_have_text(["五", "六"])
    assert page.locator(".diff").bounding_box()["width"] > 280
    expect(page.get_by_role("button", name="Approve with changes")).to_be_in_viewport()
    press(page, "Approve with changes")
    edited = {"subject": "Two\nlines", "body": body.replace("周五", "周六"), "odd": "a\rb\0"}
    assert site.finished(question)["result"]["args"] == edited


def test_dates_boxes_and_rows_are_edited_and_a_late_refusal_brings_the_form_back(site, tab):
    question = site.ask("job")
    page = tab("ana", f"/questions/{question.id}")
    page.get_by_text("Edit the arguments").click()
    expect(page.get_by_label("Count").first).to_have_attribute("inputmode", "numeric")
    page.locator("[type=date]").fill("2027-01-31")
    page.locator("[type=time]").fill("09:00")
    page.get_by_label("wrap").uncheck()
    page.get_by_label("card").check()
    page.get_by_label("Remove").first.check()
    page.get_by_label("Sku").last.fill("gone")
    page.get_by_label("Count").last.fill("3件")
    press(page, "Review changes")
    press(page, "Approve with changes")
    expect(page.locator("[aria-invalid]")).to_have_value("gone")
    expect(page.locator("[aria-invalid]")).to_be_focused()
    page.locator("[aria-invalid]").fill("c")
    press(page, "Review changes")
    press(page, "Approve with changes")
    assert dict(site.finished(question)["result"]) == {
        "lines": [Line(sku="b", count=2), Line(sku="c", count=3)],
        "extras": ["rush", "card"],
        "day": date(2027, 1, 31),
        "at": time(9),
    }


def test_typing_outlives_a_session_and_back_after_a_decision_sends_nothing_again(site, tab):
    page = tab("ana", f"/questions/{site.ask().id}")
    page.get_by_text("Edit the arguments").click()
    page.get_by_label("Amount").fill("¥80")
    page.context.clear_cookies()
    press(page, "Approve")
    page.locator("#key").fill(site.keys["ana"])
    press(page, "Sign in")
    expect(page.get_by_label("Amount")).to_have_value("¥80")
    press(page, "Approve with changes")
    page.go_back()
    expect(page.locator("#outcome")).to_contain_text("Approved by ana")


def test_a_dialog_closes_on_no_and_on_escape_without_javascript(site, tab):
    question = site.ask("agent", "article")
    page = tab("operator", "/thread?id=article", java_script_enabled=False)
    for close in (page.get_by_role("button", name="No", exact=True).click, lambda: page.keyboard.press("Escape")):
        page.get_by_role("button", name="Cancel the run").click()
        expect(page.get_by_role("alertdialog")).to_be_visible()
        close()
        expect(page.get_by_role("alertdialog")).to_be_hidden()
    assert site.inbox.get(question.id).status == "pending"
