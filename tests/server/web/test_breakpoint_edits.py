"""In Chromium, on a server with no flags: an edit at a breakpoint reaches what runs."""

import operator
from decimal import Decimal
from typing import Annotated, Any, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from playwright.sync_api import expect
from pydantic import BaseModel, Field, field_validator

from signoff.graph import START, StateGraph, add_messages
from signoff.prebuilt import ToolNode
from signoff.types import Command, Send
from tests.server.web.pages import assert_accessible, press
from tests.server.web.test_breakpoints import FINANCE, mail_builder
from tests.server.web.test_outcomes import chat


class Invoice(BaseModel):
    payee: str = Field(alias="Payee")
    amount: Decimal = Field(gt=0)
    scan: bytes = b"\xff"

    @field_validator("payee")
    @classmethod
    def in_capitals(cls, payee):
        return payee.upper()


class Desk(TypedDict, total=False):
    amount: int
    invoice: Invoice
    messages: Annotated[list, add_messages]
    paid: Annotated[list[Any], operator.add]


def pay(input):
    return {"paid": [input["amount"]]}


def refund(order: str, amount: int):
    """Pay money back."""
    return f"paid {amount} for {order}"


def sent_by_command():
    def plan(state):
        return Command(goto=[Send("pay", {"amount": state["amount"]}), Send("pay", {"amount": 5})])

    return StateGraph(Desk).add_node(plan).add_node(pay).add_edge(START, "plan")


def sent_by_edge():
    sends = lambda state: [Send("pay", {"amount": state["amount"]}), Send("pay", {"amount": 5})]  # noqa: E731
    return StateGraph(Desk).add_node(pay).add_conditional_edges(START, sends)


def sent_in_subgraph():
    inner = sent_by_command().compile(interrupt_before=["pay"])
    return StateGraph(Desk).add_node("inner", inner).add_edge(START, "inner")


def sent_beside_a_reader():
    return sent_by_command().add_node("note", pay).add_edge("plan", "note")


def tools_sent(form):
    def calls(state):
        return [Send("tools", form(call, state)) for call in state["messages"][-1].tool_calls]

    return StateGraph(Desk).add_node("tools", ToolNode([refund])).add_conditional_edges(START, calls)


def widening():
    builder = StateGraph(Desk).add_node("plan", lambda state: {}).add_node(pay).add_node("audit", pay)
    builder.add_conditional_edges("plan", lambda state: ["pay", "audit"] if state["amount"] > 1000 else ["pay"])
    return builder.add_edge(START, "plan")


def reading():
    return StateGraph(Desk).add_node("read", lambda state: {"paid": [state.get("invoice")]}).add_edge(START, "read")


@pytest.fixture
def site(memory, serve):
    graphs = {
        "mail": (mail_builder(), ["write", "send"]),
        "command": (sent_by_command(), ["pay"]),
        "edge": (sent_by_edge(), ["pay"]),
        "subgraph": (sent_in_subgraph(), []),
        "both": (sent_beside_a_reader(), ["pay"]),
        "listed": (tools_sent(lambda call, state: [call]), ["tools"]),
        "in_context": (
            tools_sent(lambda call, state: {"__type": "tool_call_with_context", "tool_call": call, "state": state}),
            ["tools"],
        ),
        "widening": (widening(), ["pay"]),
        "reading": (reading(), ["read"]),
    }
    return serve(
        *(
            builder.compile(memory, name=name, interrupt_before=before).with_policy(approvers=FINANCE)
            for name, (builder, before) in graphs.items()
        )
    )


def editing(tab, question, **options):
    page = tab("ana", f"/questions/{question.id}", **options)
    page.keyboard.press("e")
    return page


def confirm(page):
    press(page, "Review changes")
    press(page, "Continue with changes")


def test_a_draft_is_corrected_with_no_flag_even_after_an_earlier_breakpoint(site, tab):
    first = site.ask("mail")
    page = tab("ben", f"/questions/{first.id}")
    press(page, "Continue the run")
    expect(page.locator("#sibling")).to_contain_text("Paused before send")
    page = editing(tab, site.inbox.pending()[0])
    page.get_by_label("Draft").fill("周六开会")
    confirm(page)
    assert site.finished(first)["sent"].startswith("周六开会")


@pytest.mark.parametrize("graph", ["command", "edge", "subgraph"])
def test_a_sends_own_input_is_shown_and_its_edit_is_what_runs(site, tab, graph):
    question = site.ask(graph, amount=800)
    page = editing(tab, question)
    expect(page.locator(".sent")).to_contain_text(["800", "5"])
    expect(page.get_by_label("Amount")).to_have_count(2)
    page.get_by_role("group", name="1. pay").get_by_label("Amount").fill("80")
    confirm(page)
    assert site.finished(question)["paid"] == [80, 5]
    expect(page.locator("#history")).to_contain_text("800 → 80")


@pytest.mark.parametrize(("locale", "width"), [("en-US", 1280), ("zh-CN", 340)])
def test_the_page_says_that_an_edit_of_the_state_does_not_reach_a_send(site, tab, locale, width):
    question = site.ask("both", amount=800)
    page = editing(tab, question, locale=locale, viewport={"width": width, "height": 800})
    expect(page.locator("#state")).to_contain_text("does not reach" if locale == "en-US" else "不会改变")
    page.get_by_label("Amount").first.fill("80")
    page.get_by_label("Amount").last.fill("8")
    for name in ("Review changes", "Continue with changes") if locale == "en-US" else ():
        assert_accessible(page)
        press(page, name)
    assert_accessible(page)
    if locale == "en-US":
        assert site.finished(question)["paid"] == [8, 80, 5]


@pytest.mark.parametrize("graph", ["listed", "in_context"])
def test_continuing_with_a_changed_tool_call_runs_it_and_the_model_reads_that_call(site, tab, graph):
    question = site.ask(graph, messages=chat())
    page = editing(tab, question)
    page.get_by_label("Amount").fill("80")
    confirm(page)
    *_, asked, reply = site.finished(question)["messages"]
    assert (asked.tool_calls[0]["args"]["amount"], reply.content) == (80, "paid 80 for A-17")


def test_a_block_of_text_is_edited_and_the_other_blocks_stay(site, tab):
    blocks = [{"type": "thinking", "thinking": "Hm", "signature": "s"}, {"type": "text", "text": "Dear Li"}]
    question = site.ask("reading", messages=[HumanMessage("Write"), AIMessage(blocks)])
    page = editing(tab, question)
    page.get_by_label("Last message").fill("Dear Wang")
    confirm(page)
    assert site.finished(question)["messages"][1].content == [blocks[0], {"type": "text", "text": "Dear Wang"}]


def test_a_model_is_edited_as_its_class_checks_it_and_runs_only_as_it_was_shown(site, tab):
    question = site.ask("reading", invoice=Invoice(Payee="LI", amount="800.50", scan=b"\x00\xfe"))
    page = editing(tab, question)
    for amount, payee, refusal in [("-1", "LI", "greater than 0"), ("80.50", "wang", "would be 'WANG'")]:
        page.get_by_label("Amount").fill(amount)
        page.get_by_label("Payee").fill(payee)
        confirm(page)
        expect(page.get_by_role("alert")).to_contain_text(refusal)
    page.get_by_label("Payee").fill("WANG")
    confirm(page)
    assert site.finished(question)["paid"] == [Invoice(Payee="WANG", amount="80.50", scan=b"\x00\xfe")]


def test_an_edit_that_adds_a_node_to_those_that_wait_is_saved_and_the_run_waits(site, tab):
    question = site.ask("widening", amount=800)
    page = editing(tab, question)
    page.get_by_label("Amount").fill("8000")
    confirm(page)
    expect(page.get_by_role("alert")).to_contain_text("Your edit was saved")
    expect(page.locator(".lead")).to_contain_text("audit")
    assert site.inbox.get(question.id).status == "pending"
    press(page, "Continue the run")
    assert site.finished(question)["paid"] == [8000, 8000]
