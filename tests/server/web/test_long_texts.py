"""In Chromium: long texts can be read to their end, and an edit of one can be checked and confirmed."""

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from playwright.sync_api import expect

from signoff.graph import START, MessagesState, StateGraph
from tests.server.running import State, refund_graph, survey_graph
from tests.server.web.pages import assert_accessible, opened, press
from tests.server.web.test_outcomes import ANA, BEN, assistant_graph, chat

PHONE = {"width": 360, "height": 740}
MAIL = "\n".join(f"Clause {n} stays as agreed." for n in range(120))


@pytest.fixture
def site(memory, serve):
    draft = StateGraph(MessagesState).add_node("send", lambda state: {}).add_edge(START, "send")
    paused = draft.compile(memory, name="draft", interrupt_before=["send"])
    return serve(refund_graph(memory), survey_graph(memory), assistant_graph(memory), paused)


def mail_request(count=1):
    """As LangChain's middleware asks, with the description that it writes by default."""
    args = {"to": "li@example.com", "body": MAIL}
    description = f"Tool execution requires approval\n\nTool: send_mail\nArgs: {args}"
    return {
        "action_requests": [{"name": "send_mail", "args": args, "description": description}] * count,
        "review_configs": [{"action_name": "send_mail", "allowed_decisions": ["approve", "edit", "reject"]}],
    }


def test_the_end_of_a_long_message_can_be_read_and_stays_open_while_the_page_refreshes(site, tab):
    said = AIMessage("I checked. " * 500 + "It is the wrong account.", tool_calls=chat()[-1].tool_calls)
    question = site.ask("assistant", "t", messages=[HumanMessage("杯子碎了。" * 2000 + "不过请先别退款"), said])
    page = tab("operator", f"/questions/{question.id}")
    for path in (page.url, "/thread?id=t"):
        page.goto(path)
        for length, end in [("10,007", "不过请先别退款"), ("5524", "It is the wrong account.")]:
            expect(page.get_by_text(end)).to_be_hidden()
            page.get_by_text(f"Read all {length} characters").click()
            expect(page.get_by_text(end)).to_be_visible()
        assert_accessible(page)
    site.inbox.reject(question.id, actor=ANA)
    expect(page.locator("#standing")).to_have_text("Finished")
    expect(page.get_by_text("不过请先别退款")).to_be_visible()


def test_a_message_whose_end_was_never_stored_says_so(memory, serve):
    inner = assistant_graph(False)
    outer = StateGraph(State).add_node("clerk", lambda state: inner.invoke(state["value"])).add_edge(START, "clerk")
    site = serve(outer.compile(memory, name="outer"))
    question = site.ask("outer", value={"messages": [HumanMessage("Pay. " * 1000), chat()[-1]]})
    text = opened(site, "ana", question).text
    assert "Why the agent asks clerk What this agent was told Pay." in text
    assert text.count("The rest of this message was not kept.") == 1


def test_earlier_messages_are_a_link_away_and_a_breakpoints_form_stays_open(site, tab):
    question = site.ask("draft", "t", messages=[HumanMessage(f"Message {n}.") for n in range(305)])
    page = tab("operator", f"/questions/{question.id}")
    expect(page.locator(".bubble")).to_have_count(300)
    with page.expect_popup() as popup:
        page.get_by_role("link", name="Show 5 earlier messages").click()
    expect(popup.value.locator(".bubble").first).to_contain_text("Message 0.")
    page.goto("/thread?id=t")
    page.get_by_role("link", name="Show 5 earlier messages").click()
    expect(page.locator(".bubble")).to_have_count(305)


def test_a_huge_value_a_long_option_and_a_dropped_votes_comment_can_be_read_to_the_end(site, tab):
    question = site.ask("refund", "t", value="x " * 100_000 + "the end", terms={"quorum": 2})
    site.inbox.approve(question.id, actor=ANA, comment="Fine. " * 100 + "But only this once.")
    site.inbox.approve(question.id, actor=BEN, args={"order": "A-17", "amount": 80})
    page = tab("operator", f"/questions/{question.id}")
    page.locator("#history summary").click()
    expect(page.get_by_text("But only this once.")).to_be_visible()
    page.goto("/thread?id=t")
    page.get_by_role("link", name="Show all 200 kB").click()
    expect(page.locator("#state")).to_contain_text("the end")
    options = [MAIL[:300] + ending for ending in ("Pay now", "Pay later")]
    page.goto(f"/questions/{site.ask('survey', terms={'response_schema': {'enum': options}}).id}")
    expect(page.get_by_label("Pay later")).to_be_visible()


def test_a_long_mail_is_shown_once_and_a_description_of_the_authors_is_kept(site, tab):
    request = mail_request()
    page = tab("ana", f"/questions/{site.ask('survey', value=request).id}")
    text = page.locator("main").inner_text()
    assert (text.count("Clause 119 "), "Args:" in text, "requires approval" in text) == (1, False, True)
    request["action_requests"][0]["description"] = "Check it.\n\nTool: send_mail\nArgs: from an untrusted page"
    page.goto(f"/questions/{site.ask('survey', value=request).id}")
    expect(page.locator(".lead")).to_contain_text("from an untrusted page")


@pytest.mark.parametrize("button", ["Review changes", "Approve"])
@pytest.mark.parametrize(
    "typed", [MAIL.replace("Clause 60 stays", "Clause 60 goes"), MAIL.upper()], ids=["word", "all"]
)
def test_the_changes_to_a_long_mail_are_in_sight_with_the_button_that_confirms_them(site, tab, button, typed):
    question = site.ask("survey", value=mail_request())
    page = tab("ana", f"/questions/{question.id}", viewport=PHONE)
    page.get_by_text("Edit the arguments").click()
    page.get_by_label("Body").fill(typed)
    press(page, button)
    expect(page.locator(".unsent del").first).to_be_in_viewport()
    expect(page.get_by_role("button", name="Approve with changes")).to_be_in_viewport(ratio=1)
    assert_accessible(page)
    press(page, "Approve with changes")
    assert site.finished(question)["result"]["decisions"][0]["edited_action"]["args"]["body"] == typed


def test_the_button_for_several_actions_is_in_sight_of_the_first_ones_changes(site, tab):
    page = tab("ana", f"/questions/{site.ask('survey', value=mail_request(2)).id}", viewport=PHONE)
    page.get_by_text("Edit the arguments").first.click()
    page.get_by_label("Body").first.fill(MAIL.replace("Clause 60 stays", "Clause 60 goes"))
    for choice in page.get_by_label("Approve", exact=True).all():
        choice.check()
    press(page, "Send decisions")
    expect(page.locator(".unsent ins")).to_be_in_viewport()
    expect(page.get_by_role("button", name="Send decisions")).to_be_in_viewport(ratio=1)
    page.locator(".unchanged summary").first.click()
    assert "Clause 0 stays" in page.locator(".unsent").inner_text()


def test_a_point_that_may_group_thousands_is_refused_and_either_reading_can_be_typed(site, tab):
    question = site.ask(args={"amount": 120, "rate": 1.125, "weight": 2.375})
    page = tab("ana", f"/questions/{question.id}")
    page.get_by_text("Edit the arguments").click()
    expect(page.get_by_label("Rate")).to_have_value("1.1250")
    page.get_by_label("Amount").fill("1.250")
    page.get_by_label("Rate").fill("1.3750")
    press(page, "Approve")
    expect(page.get_by_text("The point could mean 1.25 or 1250.")).to_be_visible()
    page.get_by_label("Amount").fill("1250")
    press(page, "Review changes")
    press(page, "Approve with changes")
    assert site.finished(question)["result"]["args"] == {"amount": 1250, "rate": 1.375, "weight": 2.375}
