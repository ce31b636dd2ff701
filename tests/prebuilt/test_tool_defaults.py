"""A tool runs with what its approver saw, and a chat outlives a question that nobody decided."""

import threading
import uuid

import pytest
from langchain_core.messages import ToolMessage
from langchain_core.tools import StructuredTool
from pydantic import BaseModel, Field, field_validator

from signoff import Inbox, Worker
from signoff.errors import QuestionEdited
from signoff.graph import END
from signoff.prebuilt import ToolNode, create_react_agent
from signoff.types import Command
from tests.prebuilt.kit import THREAD, Scripted, alone, asks, call, replies, turn

YES = Command(resume=True)


class Order(BaseModel):
    boxes: int
    note: str = ""
    reference: str = Field(default_factory=lambda: uuid.uuid4().hex)

    @field_validator("boxes")
    @classmethod
    def dozens(cls, boxes):
        return boxes * 12


@pytest.fixture
def ran():
    return []


@pytest.fixture
def tools(ran):
    def order(**args):
        ran.append(args)
        return "ordered"

    def stock():
        """Count the stock."""
        ran.append("stock")
        return "7 left"

    return [StructuredTool.from_function(order, description="Order.", args_schema=Order), stock]


@pytest.fixture
def desk(tools, memory):
    return lambda terms=True, **options: alone(ToolNode(tools, approval={"order": terms}, **options), memory)


def test_validators_run_once_and_a_made_up_default_is_the_one_that_was_shown(desk, driver, ran):
    (question,) = driver.invoke(desk(), turn(call("order", boxes=2)), THREAD)["__interrupt__"]
    assert replies(driver.invoke(desk(), YES, THREAD)) == {"1": "ordered"}
    assert ran == [question.value["args"]] and ran[0]["boxes"] == 24


def test_an_edit_of_one_argument_leaves_the_others_as_shown_and_the_model_hears_of_it(desk, ran):
    shown = desk().invoke(turn(call("order", boxes=2)), THREAD)["__interrupt__"][0].value["args"]
    answer = {"approved": True, "args": {**shown, "note": "易碎"}, "comment": "They broke last time."}
    told = replies(desk().invoke(Command(resume=answer), THREAD))["1"]
    assert ran == [answer["args"]]
    assert "易碎" in told and "They broke last time." in told


def test_an_edit_that_validators_change_is_shown_before_it_runs(desk, memory, ran):
    inbox = Inbox(memory)
    (asked,) = desk().invoke(turn(call("order", boxes=2)), THREAD)["__interrupt__"]
    inbox.approve(asked.id, actor="ana", args={**asked.value["args"], "boxes": 3})
    Worker(desk()).run_until_idle()
    (question,) = inbox.pending()
    assert (ran, question.changes) == ([], (("boxes", 3, 36),))
    with pytest.raises(QuestionEdited):
        inbox.approve(question.id, actor="ana")
    inbox.approve(question.id, actor="ana", revision=question.revision)
    Worker(desk()).run_until_idle()
    assert ran == [question.value["args"]]
    assert inbox.audit("t")[-1].detail["args"] == ran[0]


def test_a_function_of_the_arguments_chooses_the_approvers_of_a_call_and_of_its_edit(desk, memory, ran):
    app, inbox = desk({"approvers": lambda args: "boss" if args["note"] else "clerk"}), Inbox(memory)
    shown = app.invoke(turn(call("order", boxes=1)), THREAD)["__interrupt__"][0].value["args"]
    app.invoke(Command(resume={"approved": True, "args": {**shown, "note": "by air"}}, actor="clerk"), THREAD)
    (question,) = inbox.pending()
    assert (question.approvers, ran) == (("boss",), [])
    app.invoke(Command(resume={"approved": True, "revision": question.revision}, actor="boss"), THREAD)
    assert ran == [{**shown, "note": "by air"}]


def test_a_failure_to_choose_approvers_fails_the_step_though_tool_errors_are_handled(desk, ran):
    with pytest.raises(KeyError):
        desk({"approvers": lambda args: args["firm"]}, handle_tool_errors=True).invoke(
            turn(call("order", boxes=1)), THREAD
        )
    assert ran == []


def test_a_response_stands_in_for_the_tool_and_nothing_ran(desk, memory, ran):
    desk().invoke(turn(call("order", boxes=1)), THREAD)
    reply = desk().invoke(Command(resume={"type": "respond", "message": "Bought locally."}), THREAD)["messages"][-1]
    assert (reply.content, reply.status, ran) == ("Bought locally.", "success", [])
    assert "ran" not in [event.kind for event in Inbox(memory).audit()]


def test_a_call_that_has_a_reply_is_neither_made_nor_asked_about(desk, driver, ran):
    history = [asks(call("order", "a", boxes=1), call("stock", "b")), ToolMessage("refused", tool_call_id="a")]
    result = driver.invoke(desk(), {"messages": history}, THREAD)
    assert (replies(result), ran, "__interrupt__" in result) == ({"a": "refused", "b": "7 left"}, ["stock"], False)


def test_questions_keep_the_order_of_their_calls_though_the_first_asks_last(tools, saver, driver):
    last_has_asked = threading.Event()

    def wrap(request, execute):
        if request.tool_call["id"] == "a":
            assert last_has_asked.wait(30)
        try:
            return execute(request)
        finally:
            if request.tool_call["id"] == "c":
                last_has_asked.set()

    app = alone(ToolNode(tools, approval={"order": True}, wrap_tool_call=wrap), saver)
    result = driver.invoke(app, turn(*(call("order", id, boxes=1) for id in "abc")), THREAD)
    for questions in (result["__interrupt__"], app.get_state(THREAD).interrupts, Inbox(saver).pending()):
        assert [question.value["tool_call_id"] for question in questions] == ["a", "b", "c"]


GIVING_UP = {
    "new message": lambda app, inbox: None,
    "cancel": lambda app, inbox: inbox.cancel("t", actor="ops"),
    "end": lambda app, inbox: app.update_state(THREAD, None, as_node=END),
}


@pytest.mark.parametrize("how", GIVING_UP)
def test_a_chat_goes_on_after_its_question_is_closed_undecided(saver, driver, tools, ran, how):
    model, inbox = Scripted(script=[asks(call("order", "a", boxes=1), call("stock", "b")), "No.", "Bye."]), Inbox(saver)
    app = create_react_agent(model, tools, approval={"order": True}, checkpointer=saver)
    driver.invoke(app, {"messages": ["Order some."]}, THREAD)
    GIVING_UP[how](app, inbox)
    assert driver.invoke(app, {"messages": ["Any news?"]}, THREAD)["messages"][-1].content == "No."
    _, _, withdrawn, made, news = model.heard[-1]
    assert "not made" in withdrawn.content and (made.content, news.content) == ("7 left", "Any news?")
    assert (ran, inbox.pending()) == (["stock"], [])
    assert len(driver.invoke(app, {"messages": ["Thanks."]}, THREAD)["messages"]) == 8


def test_a_chat_goes_on_after_a_message_at_a_breakpoint_before_its_tools(memory, tools, ran):
    model = Scripted(script=[asks(call("stock")), "No."])
    app = create_react_agent(model, tools, checkpointer=memory, interrupt_before=["tools"])
    app.invoke({"messages": ["Count."]}, THREAD)
    assert "not made" in replies(app.invoke({"messages": ["Any news?"]}, THREAD))["1"]
    assert ran == []


def test_a_reply_that_comes_with_the_new_message_is_the_only_one(memory, tools):
    model = Scripted(script=[asks(call("order", boxes=1)), "Fine."])
    app = create_react_agent(model, tools, approval={"order": True}, checkpointer=memory)
    app.invoke({"messages": ["Order some."]}, THREAD)
    result = app.invoke({"messages": [ToolMessage("Not now.", tool_call_id="1"), "Leave it."]}, THREAD)
    assert [message.content for message in result["messages"][2:]] == ["Not now.", "Leave it.", "Fine."]
