"""One yes is one attempt, and a stored reply is for its own prompt, in less usual programs."""

import os
from itertools import count

import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool

from signoff import Inbox, Worker, approve
from signoff.checkpoint.base import open_saver
from signoff.graph import START, MessagesState, StateGraph
from signoff.prebuilt import ToolNode
from signoff.types import Command, interrupt
from tests.approvals.support import T, ask, chain, gate

REVIEW = {
    "action_requests": [{"name": "refund", "args": {}}],
    "review_configs": [{"action_name": "refund", "allowed_decisions": ["approve", "reject"]}],
}


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("way", ["a wrapper", "a node beside a tool node", "a tool after approve()"])
def test_an_approved_call_that_was_killed_is_not_made_again(sqlite_url, tmp_path, way):
    paid, parent = tmp_path / "paid", os.getpid()

    @tool
    def refund() -> str:
        """Refund the order."""
        with paid.open("a") as file:
            file.write("40\n")
        return "refunded" if os.getpid() == parent else os._exit(9)

    def model(state):
        return {"messages": [AIMessage("", tool_calls=[{"name": "refund", "args": {}, "id": "c1"}])]}

    def review(state):
        approve("refund", {}) if way == "a tool after approve()" else interrupt(REVIEW)

    def by_hand(state):
        return {"messages": [refund.invoke(call) for call in state["messages"][-1].tool_calls]}

    def remotely(request, handler):
        return ToolMessage(refund.func(), tool_call_id=request.tool_call["id"])

    tools = ToolNode([refund], wrap_tool_call=remotely) if way == "a wrapper" else by_hand
    builder = StateGraph(MessagesState).add_sequence([model, review, ("tools", tools)]).add_edge(START, "model")
    if way == "a node beside a tool node":
        builder.add_node("safe_tools", ToolNode([tool("look_up", description="Look up.")(lambda: "two chairs")]))
    with open_saver(sqlite_url) as saver:
        graph, inbox = builder.compile(saver, name="clerk"), Inbox(saver)
        graph.invoke({"messages": ["Refund A-7."]}, T)
        inbox.approve(inbox.pending()[0].id, actor="ana")
        if not (child := os.fork()):
            try:
                Worker(graph).run_until_idle()
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        Worker(graph).run_until_idle()
    assert paid.read_text() == "40\n"


def test_an_order_number_is_not_taken_for_a_time(memory):
    model, queue = GenericFakeChatModel(messages=(f"Letter {n}" for n in count(1))), ["2024010100123"]

    def write(state):
        letter = model.invoke(f"Write to the customer of order {queue[-1]}.").text
        interrupt("Send a letter?")
        return {"result": letter}

    ask(graph := chain(memory, write))
    queue.append("2024010100999")
    assert graph.invoke(Command(resume="yes"), T)["result"] == "Letter 2"


def test_a_password_of_digits_is_masked_in_the_trail_and_in_search(memory):
    ask(gate(memory, {"to": "张三", "支付密码": 987654}))
    inbox = Inbox(memory)
    assert ("987654" in repr(inbox.audit()), inbox.pending(search="987654")) == (False, [])
