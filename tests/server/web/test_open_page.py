"""In Chromium: a page that is left open shows what was decided, and each action's own decision and outcome."""

import pytest
from playwright.sync_api import expect

from tests.server.running import survey_graph
from tests.server.web.pages import assert_accessible, hitl, press
from tests.server.web.test_outcomes import BEN, payout_graph


@pytest.fixture
def site(memory, serve):
    pair = survey_graph(memory).builder.compile(memory, name="pair").with_policy(quorum=2)
    paused = survey_graph(memory).builder.compile(memory, name="paused", interrupt_before=["ask"])
    return serve(payout_graph(memory), survey_graph(memory), pair, paused)


def amount(page):
    return page.locator("#decision .fields dd").first


def edit_to(page, text):
    page.get_by_text("Edit the arguments").click()
    page.get_by_label("Amount").fill(text)
    press(page, "Review changes")
    press(page, "Approve with changes")


def test_a_voter_whose_vote_was_dropped_sees_the_edit_and_then_what_was_carried_out(site, tab):
    site.add_user("carl")
    path = f"/questions/{site.ask('payout', args={'amount': 500}, terms={'quorum': 2}).id}"
    ana, ben, carl = (tab(name, path) for name in ("ana", "ben", "carl"))
    press(ana, "Approve")
    expect(ana.locator("#advice")).to_contain_text("You have approved this")
    ana.get_by_label("Comment").fill("half typed")
    edit_to(ben, "5000")
    expect(ana.locator("#advice")).to_have_text(
        "Your earlier vote no longer counts. Read this as it now stands, and decide again."
    )
    expect(amount(ana)).to_have_text("5000")
    expect(ana.get_by_role("button", name="Approve", exact=True)).to_be_enabled()
    expect(ana.get_by_label("Comment")).to_be_focused()
    ana.keyboard.type(" on")
    assert_accessible(ana)

    carl.get_by_label("Comment").fill("Checked the invoice")
    expect(carl.locator("#edited td")).to_have_text(["500", "5000"])
    expect(amount(carl)).to_have_text("500")
    press(carl, "Show it as it is now")
    press(carl, "Approve")
    for page in (ana, ben):
        expect(page.locator("#p0-result")).to_contain_text("Carried out")
        expect(amount(page)).to_have_text("5000")
        expect(page.locator("#outcome")).to_have_text("Approved by ben, carl Checked the invoice")
        expect(page.locator("#decision button, #advice p")).to_have_count(0)
    expect(ana.locator("#decision")).to_contain_text("What you typed, which was not saved half typed on")


def test_a_page_that_closes_unattended_shows_the_decided_arguments_beside_the_unsent_edit(site, tab):
    question = site.ask("payout", args={"amount": 500})
    ana = tab("ana", f"/questions/{question.id}")
    ana.get_by_text("Edit the arguments").click()
    ana.get_by_label("Amount").fill("50")
    site.inbox.approve(question.id, actor=BEN, args={"amount": 5000})
    expect(ana.locator("#decision .fields dd")).to_have_text(["5000", "50"])
    expect(ana.locator("#fate")).to_have_text("Carried out")
    assert_accessible(ana)


def test_a_typed_answer_stays_on_the_page_when_somebody_else_answers(site, tab):
    question = site.ask("survey")
    ana = tab("ana", f"/questions/{question.id}")
    ana.get_by_label("Your answer").fill("A long thought")
    site.inbox.answer(question.id, "blue", actor=BEN)
    expect(ana.locator("#decision")).to_have_text(
        "Answer blue What you typed, which was not saved A long thought", use_inner_text=True
    )


def test_a_corrected_draft_stays_on_the_page_when_somebody_else_passes_its_breakpoint(site, tab):
    question = site.ask("paused", value="Dear Li", args="untouched")
    page = tab("operator", f"/questions/{question.id}")
    page.get_by_text("Edit the state").click()
    page.get_by_label("Value").fill("Dear Wu")
    site.inbox.approve(question.id, actor="lee")
    expect(page.locator("#decision .part").last).to_have_text(
        "What you typed, which was not saved Dear Wu", use_inner_text=True
    )


def test_each_action_keeps_its_own_decision_and_note_through_a_quorum(site, tab):
    question = site.ask("pair", value=hitl(*[["approve", "reject", "respond"]] * 3))
    ana, ben = (tab(name, f"/questions/{question.id}") for name in ("ana", "ben"))
    ben.locator("#p0").get_by_label("Approve").check()
    for n, (verb, note) in enumerate([("Approve", "Checked"), ("Reject", "Wrong address"), ("Send reply", "Later")]):
        ana.locator(f"#p{n}").get_by_role("radio", name=verb).check()
        ana.locator(f"#p{n} textarea").fill(note)
    press(ana, "Send decisions")
    expect(ben.locator("#p1-result")).to_contain_text("Rejected Wrong address")
    expect(ben.locator("#p0").get_by_label("Approve")).to_be_checked()
    press(ben, "Send decisions")
    results = [
        "Decision Approved Not confirmed Checked",
        "Decision Rejected Not carried out Wrong address",
        "Decision Replied Not carried out Later",
    ]
    for page in (ana, ben):
        expect(page.locator("[id$=-result]")).to_have_text(results)
        for line in ("Approved · ben send_0", "Rejected · ana send_1 Wrong address", "Replied · ana send_2 Later"):
            expect(page.locator("#history")).to_contain_text(line, use_inner_text=True)
        expect(page.locator("#history")).to_contain_text(
            "Not carried out send_1 Not confirmed send_0", use_inner_text=True
        )
    assert_accessible(ben)


def test_a_reply_is_not_called_a_rejection(site, tab):
    question = site.ask("survey", value=hitl(["approve", "respond"]))
    page = tab("ana", f"/questions/{question.id}")
    page.get_by_label("Comment, or reply to send").fill("Ask Wu first")
    press(page, "Send reply")
    expect(page.locator("#outcome")).to_contain_text("Replied to by ana")
    expect(page.locator("#p0-result")).to_contain_text("Ask Wu first")
    expect(page.locator("main")).not_to_contain_text("Rejected")
