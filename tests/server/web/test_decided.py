"""In Chromium: lists and results say what was decided of each action, and a batch sends only what it showed."""

import pytest
from playwright.sync_api import expect

from signoff import Choice
from tests.server.running import refund_graph, survey_graph
from tests.server.web.pages import assert_accessible, hitl, press, visit
from tests.server.web.test_outcomes import ANA, assistant_graph, chat
from tests.server.web.test_several import box, key, row

ANY = ["approve", "reject", "respond"]


@pytest.fixture
def site(memory, serve):
    return serve(refund_graph(memory), survey_graph(memory), assistant_graph(memory), worker=False)


def carry_on(site, question):
    site.graphs[question.graph].invoke(None, {"configurable": {"thread_id": question.thread_id}})


def declare(site, **answers):
    site.inbox.declare("survey", "ask", answers, actor="operator")


def test_each_action_has_its_own_decision_and_outcome_in_decided_and_in_results(site, tab):
    question, page = site.ask("survey", value=hitl(ANY, ANY, ANY)), tab("ben")
    key(page, "j", "x", "d")
    choices = [Choice("approve"), Choice("reject"), Choice("respond", comment="Sent by hand")]
    site.inbox.decide(question.id, choices, actor=ANA)
    carry_on(site, question)
    press(page, "Approve the 1 ticked")
    for each in (page, tab("ben", "/decided", viewport={"width": 340, "height": 800})):
        said = ["Approved Not confirmed", "Rejected Not carried out", "Replied Not carried out"]
        expect(row(each, question).locator(".action .pills")).to_have_text(said)
        assert_accessible(each)


def test_yes_no_a_stop_and_a_reply_do_not_look_alike(site, tab):
    yes, no, stopped, typed = (site.ask("survey") for _ in range(4))
    site.inbox.reject(stopped.id, actor=ANA)
    declare(site, yes="确认", no="取消")
    site.inbox.approve(yes.id, actor=ANA)
    site.inbox.reject(no.id, actor=ANA)
    site.inbox.answer(typed.id, "Blue", actor=ANA)
    replied = site.ask("assistant", messages=chat())
    site.inbox.decide(replied.id, [Choice("respond", comment="Paid in cash")], actor=ANA)
    page = tab("ana", "/decided")
    for question, words in [(yes, "Said yes"), (no, "Said no"), (stopped, "Stopped"), (replied, "Replied")]:
        expect(row(page, question).locator(".pill").first).to_have_text(words)
    expect(row(page, typed)).to_contain_text("Answer: Blue")
    colours = [row(page, q).locator(".pill").first.evaluate("pill => getComputedStyle(pill).color") for q in (yes, no)]
    assert colours[0] != colours[1]


def test_a_decision_in_a_stuck_thread_is_not_said_to_be_under_way(site, tab, monkeypatch):
    question = site.ask()
    site.inbox.approve(question.id, actor=ANA)
    page = tab("ana", "/decided")
    expect(row(page, question).locator(".pill")).to_have_text(["Approved", "Under way"])
    monkeypatch.setattr("signoff.storage.tables.thread_lists.STUCK_SECONDS", 0)
    page.reload()
    expect(row(page, question).locator(".pill")).to_have_text(["Approved", "Stuck"])


def test_a_batch_has_no_yes_that_nobody_declared(site):
    question, ana = site.ask("survey"), site.client("ana")
    assert "cannot be decided here" in visit(ana, "/several", id=question.id).text
    for verb in ("approve", "reject"):
        assert "0 of 1 decisions" in ana.post("/several", data={"verb": verb, f"revision.{question.id}": "0"}).text
    assert site.inbox.get(question.id).status == "pending"


def test_a_batch_sends_the_yes_that_it_showed_and_says_where_no_stops_the_run(site, tab):
    first, second = site.ask("survey"), site.ask("survey")
    declare(site, yes="确认")
    page = tab("ana")
    key(page, "*")
    expect(page.locator(".sends")).to_contain_text('Yes sends "确认". No stops the run.')
    box(page, second).uncheck()
    expect(page.locator("#stopping")).to_contain_text("stops the run of 1 of these")
    assert_accessible(page)
    declare(site, yes="全部删除")
    press(page, "Approve the 1 ticked")
    expect(row(page, first)).to_contain_text("Not saved")
    page.go_back()
    expect(row(page, first).get_by_text("Changed since you ticked it")).to_be_visible()
    box(page, first).check()
    press(page, "Approve the 1 ticked")
    key(page, "u")
    key(page, "j", "x", "d")
    press(page, "Reject the 1 ticked")
    expect(row(page, second)).to_contain_text("The run was stopped")
    assert (site.inbox.get(first.id).answer, site.inbox.get(second.id).status) == ("全部删除", "cancelled")
