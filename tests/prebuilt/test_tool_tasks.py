"""Each tool call is a task of its own."""

import pytest
from langchain_core.messages import RemoveMessage

from signoff import Inbox, Worker, idempotency_key, once
from signoff.errors import GraphChanged, ThreadCancelled
from signoff.prebuilt import ToolNode, create_react_agent
from signoff.types import Command, RetryPolicy, interrupt
from tests.prebuilt.kit import THREAD, Scripted, alone, asks, call, replies, turn


@pytest.fixture
def ran():
    return []


@pytest.fixture
def tools(ran):
    def look(order: str):
        """Look an order up."""
        ran.append(order)
        return f"saw {order}"

    def confirm(order: str):
        """Ask a person."""
        return interrupt(f"{order}?")

    return [look, confirm]


def questions(result):
    return {each.value: each.id for each in result.get("__interrupt__", ())}


def test_three_calls_ask_three_questions_and_a_finished_call_is_not_made_again(saver, driver, tools, ran):
    app = alone(ToolNode(tools, handle_tool_errors=True), saver)
    made = turn(call("look", "0", order="z"), *(call("confirm", order, order=order) for order in "abc"))
    asked = questions(driver.invoke(app, made, THREAD))
    assert sorted(asked) == ["a?", "b?", "c?"]
    left = questions(driver.invoke(app, Command(resume={asked["b?"]: "B"}), THREAD))
    assert left == {"a?": asked["a?"], "c?": asked["c?"]}
    result = driver.invoke(app, Command(resume={asked["c?"]: "C", asked["a?"]: "A"}), THREAD)
    assert (replies(result), ran) == ({"0": "saw z", "a": "A", "b": "B", "c": "C"}, ["z"])


def test_a_retry_makes_only_the_call_that_failed(memory, driver, tools, ran):
    keys = []

    def flaky():
        """Fail once."""
        keys.append(idempotency_key())
        if len(keys) == 1:
            raise ConnectionError
        return "up"

    app = alone(ToolNode([*tools, flaky]), memory, retry_policy=RetryPolicy(initial_interval=0, jitter=False))
    result = driver.invoke(app, turn(call("flaky"), call("look", "2", order="z")), THREAD)
    assert (replies(result), ran, keys[0]) == ({"1": "up", "2": "saw z"}, ["z"], keys[1])


def test_twin_calls_are_two_calls(memory, tools, ran):
    alone(ToolNode(tools), memory).invoke(turn(call("look", order="z"), call("look", order="z")), THREAD)
    assert ran == ["z", "z"]


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_an_edited_call_gets_neither_the_result_nor_the_question_of_the_old_one(saver, tools, ran, version):
    model = Scripted(script=[asks(call("look", order="old"), call("confirm", "2", order="old")), "done"])
    app = create_react_agent(model, tools, checkpointer=saver, version=version)
    app.invoke({"messages": ["go"]}, THREAD)
    # Under v2 the finished call's reply is in the state already, and goes with its call.
    _, message, *answered = app.get_state(THREAD).values["messages"]
    message.tool_calls = [call("look", order="new"), call("confirm", "2", order="new")]
    app.update_state(THREAD, {"messages": [message, *(RemoveMessage(each.id) for each in answered)]}, as_node="agent")
    assert list(questions(app.invoke(None, THREAD))) == ["new?"]
    assert [question.value for question in Inbox(saver).pending()] == ["new?"]
    assert replies(app.invoke(Command(resume="yes"), THREAD)) == {"1": "saw new", "2": "yes"}
    assert ran == ["old", "new"]


def test_a_node_that_uses_the_tool_node_twice_keeps_both_turns_apart(memory, tools):
    node = ToolNode(tools)

    def both(state):
        first, second = (node.invoke([asks(call("confirm", order=order))])[0].content for order in "ab")
        return {"messages": [first + second]}

    app = alone(both, memory)
    app.invoke({"messages": []}, THREAD)
    assert list(questions(app.invoke(Command(resume="A"), THREAD))) == ["b?"]
    assert app.invoke(Command(resume="B"), THREAD)["messages"][-1].content == "AB"


def test_agents_called_as_tools_pause_and_resume_apart(saver, driver, tools, ran):
    inner = alone(ToolNode(tools))

    def delegate(order: str):
        """Hand an order to another agent."""
        once("note", ran.append, order)
        return replies(inner.invoke(turn(call("confirm", order=order))))["1"]

    app = alone(ToolNode([delegate]), saver)
    asked = questions(driver.invoke(app, turn(*(call("delegate", order, order=order) for order in "ab")), THREAD))
    result = driver.invoke(app, Command(resume={asked["a?"]: "A", asked["b?"]: "B"}), THREAD)
    assert (replies(result), sorted(ran)) == ({"a": "A", "b": "B"}, ["a", "b"])


def test_error_handling_lets_a_cancellation_through(memory, ran):
    def pay():
        """Pay."""
        Inbox(memory).cancel("t", actor="ana")
        once("pay", ran.append, "paid")

    app = alone(ToolNode([pay], handle_tool_errors=lambda error: ran.append("handled")), memory)
    with pytest.raises(ThreadCancelled):
        app.invoke(turn(call("pay")), THREAD)
    assert ran == []


def test_error_handling_lets_a_changed_graph_through(memory):
    def stale():
        """Meet stored state that the code cannot carry on."""
        raise GraphChanged("gone")

    with pytest.raises(GraphChanged):
        alone(ToolNode([stale], handle_tool_errors=True), memory).invoke(turn(call("stale")), THREAD)


def test_a_worker_finishes_a_call_to_an_async_tool(saver):
    async def send():
        """Send."""
        return "sent"

    app, inbox = alone(ToolNode([send], approval={"send": True}), saver), Inbox(saver)
    app.invoke(turn(call("send")), THREAD)
    inbox.approve(inbox.pending()[0].id, actor="ana")
    Worker(app).run_until_idle()
    assert replies(app.get_state(THREAD).values) == {"1": "sent"}
