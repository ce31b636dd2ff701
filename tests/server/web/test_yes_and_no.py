"""A plain question's page sends only what somebody wrote: a declared Yes or No, typed words, or one of its texts."""

import json
import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

from signoff import Actor, Inbox
from signoff.errors import QuestionEdited
from signoff.graph import START, StateGraph
from signoff.model.questions import Reply
from signoff.types import interrupt
from tests.server.running import State, survey_graph
from tests.server.test_commands import Shell
from tests.server.web.pages import assert_accessible, opened, press

BOOLEANS, WORDS = {"yes": True, "no": False}, {"yes": "yes", "no": "no"}
DRAFT = {"question": "Send this?", "draft": "Dear Li,\r\nsee you on Friday.\r\n"}


def transfer_graph(saver):
    def transfer(state):
        return {"result": "已转账" if interrupt("确认转账 500 元？") == "确认" else "已取消"}

    return StateGraph(State).add_node(transfer).add_edge(START, "transfer").compile(saver, name="transfer")


@pytest.fixture
def site(memory, serve):
    pair = survey_graph(memory).builder.compile(memory, name="pair").with_policy(quorum=2)
    return serve(survey_graph(memory), transfer_graph(memory), pair)


def test_an_operator_declares_the_email_agents_answers_and_the_approved_draft_goes_out(browser, tmp_path):
    shell, db = Shell(tmp_path), str(tmp_path / "mail.db")
    shell.options["env"]["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")
    agent = f"{Path(__file__).parents[3] / 'examples/email_agent.py'}:graph"
    started = shell.run("run", agent, "--db", db, "--input", '{"messages": ["告诉张三周五开会"]}', "--json")
    (question,) = json.loads(started.stdout)["questions"]
    draft = question["value"]["args"]["body"]
    with shell.serving("serve", agent, "--db", db, "--json") as printed, browser.new_context(locale="en-US") as context:
        served, page = json.loads(printed.readline()), context.new_page()
        page.goto(served["sign_in_link"])
        press(page, "Sign in")
        page.goto(f"{served['url']}/questions/{question['id']}")
        expect(page.locator("main")).to_contain_text(draft)
        expect(page.get_by_role("button", name="Yes", exact=True)).to_have_count(0)
        press(page, '{"approved": true} / {"approved": false}')
        press(page, "Yes")
        expect(page.locator("#fate")).to_have_text("The run finished")
        state = page.request.get(f"{served['url']}/threads/{question['thread_id']}/state").json()
    assert [each["content"].endswith(draft) for each in state["values"]["messages"] if each["type"] == "tool"] == [True]
    with Inbox(db) as inbox:
        assert inbox.get(question["id"]).answer == {"approved": True}


def test_one_press_declares_a_transfers_words_for_waiting_and_later_questions(site, tab):
    first, waiting = site.ask("transfer"), site.ask("transfer")
    ana = tab("ana", f"/questions/{waiting.id}", locale="zh-CN", viewport={"width": 360, "height": 740})
    expect(ana.locator("#declare")).to_have_count(0)
    ana.get_by_label("原因").fill("核对过了")
    assert_accessible(ana)
    operator = tab("operator", f"/questions/{first.id}", locale="zh-CN")
    assert_accessible(operator)
    press(operator, '"确认" / "取消"')
    assert site.inbox.get(first.id).status == "pending"
    expect(operator.locator("#history")).to_contain_text('“是”会发送 "确认"。')
    press(operator, "是")
    expect(ana.locator("#sends")).to_contain_text("取消")
    expect(ana.get_by_label("审批意见")).to_have_value("核对过了")
    press(ana, "是")
    opened(site, "ben", later := site.ask("transfer")).press("No")
    assert [site.finished(each)["result"] for each in (first, waiting, later)] == ["已转账", "已转账", "已取消"]
    assert site.inbox.get(waiting.id).votes[0].comment == "核对过了"


def test_an_operator_types_another_form_and_changes_it_without_losing_what_was_typed(site):
    question = site.ask("survey")
    page = opened(site, "operator", question)
    for yes, no in [("", ""), ("go", ""), ("1", "1")]:
        page = page.press("Use these", {"Yes sends": yes, "No sends": no, "Your answer": "half typed"})
        assert (page.status, page["Yes sends"], site.inbox.declared("survey", "ask")) == (422, yes, {})
    page = page.press("Use these", {"Yes sends": '{"action": "go"}', "No sends": ""})
    assert (page.status, page["Your answer"]) == (200, "half typed")
    assert 'Yes sends {"action": "go"}. No stops the run.' in page.text
    page = page.press("true / false")
    assert (page["Yes sends"], page["No sends"]) == ("true", "false")
    page.press("No", {"Your answer": ""})
    assert site.finished(question)["result"] is False


def test_only_an_operator_of_this_session_declares_and_only_what_fits_the_schema(site):
    page = opened(site, "ana", site.ask("survey"))
    page.buttons["Declare"] = {"declare": "boolean"}
    assert page.press("Declare").status == 403
    number = site.ask("survey", terms={"response_schema": {"type": "integer"}})
    assert opened(site, "operator", number).press('"yes" / "no"').status == 422
    assert site.inbox.declared("survey", "ask") == {}


@pytest.mark.parametrize(("shown", "button"), [(BOOLEANS, "Yes"), (BOOLEANS, "No"), (None, "No, stop the run")])
def test_yes_and_no_send_nothing_if_the_declaration_changed_while_the_page_was_open(site, shown, button):
    question = site.ask("survey")
    if shown:
        site.inbox.declare("survey", "ask", shown, actor="operator")
    stale = opened(site, "ana", question)
    site.inbox.declare("survey", "ask", WORDS, actor="operator")
    page = stale.press(button, {"p0.note": "Checked"})
    assert (page.status, page["Comment"], site.inbox.get(question.id).votes) == (409, "Checked", ())
    with pytest.raises(QuestionEdited):
        site.inbox.reply(question.id, Reply("reject", Actor("ana"), answers=shown or {}))
    assert 'Yes sends "yes". No sends "no".' in page.text
    page.press("Yes")
    assert site.finished(question)["result"] == "yes"


def test_with_nothing_declared_no_says_that_it_stops_the_run_and_takes_a_reason(site):
    question = site.ask("survey")
    page = opened(site, "ana", question)
    assert ("Yes" in page.buttons, "No stops the run." in page.text) == (False, True)
    pressed = [page.press("No, stop the run", {"Reason": "Wrong account"}) for _ in range(2)]
    assert [(each.status, "ana stopped the run Wrong account" in each.text) for each in pressed] == [(200, True)] * 2
    assert site.inbox.join(question.thread_id, timeout=60).status == "cancelled"


@pytest.mark.parametrize("words", ["No, too expensive", "不同意，金额太高"])
def test_words_that_begin_with_a_no_stop_the_run_or_are_sent_as_the_person_says(site, tab, words):
    stopped, sent, page = site.ask("survey"), site.ask("survey"), tab("ana")
    for question, button in [(stopped, "Stop the run"), (sent, "Send these words")]:
        page.goto(f"/questions/{question.id}")
        page.get_by_label("Your answer").fill(words)
        press(page, "Send answer")
        assert site.inbox.get(question.id).status == "pending"
        assert_accessible(page)
        press(page, button)
    assert site.inbox.get(stopped.id).reason == f"ana stopped its run: {words}"
    assert site.finished(sent)["result"] == words


@pytest.mark.parametrize("edit", [None, "Dear Li,\r\nsee you on Monday."])
def test_one_of_its_texts_is_sent_back_as_it_is_or_edited(site, edit):
    question = site.ask("survey", value=DRAFT)
    opened(site, "ana", question).press("Send text 2", edit and {"Text 2": edit})
    assert site.finished(question)["result"] == (edit or DRAFT["draft"])


def test_a_second_person_gives_the_same_answer_but_not_one_that_they_did_not_see(site):
    question = site.ask("pair")
    opened(site, "ana", question).press("Send answer", {"Your answer": "blue"})
    stale = opened(site, "ben", question)
    assert "The answer so far 1 of 2 approvals blue" in stale.text
    opened(site, "ana", question).press("Send answer", {"Your answer": "red"})
    page = stale.press("Give the same answer")
    assert (page.status, "1 of 2 approvals red" in page.text) == (409, True)
    assert "Answered by ana, ben" in page.press("Give the same answer").text
    assert site.finished(question)["result"] == "red"
