import json
import operator
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool, Tool, tool
from pydantic import BaseModel, field_validator
from typing_extensions import TypedDict

from signoff import Actor, Inbox, Worker
from signoff.checkpoint.base import database_of
from signoff.errors import InvalidAnswer, NoCheckpointer, NotAllowed, QuestionChanged
from signoff.graph import START, MessagesState, StateGraph
from signoff.prebuilt import ToolNode, ToolRuntime, create_react_agent
from signoff.types import Command, Send
from tests.prebuilt.kit import THREAD, Scripted, alone, asks, call, replies, turn

LARGE = {"when": lambda args: args["amount"] > 100}


@pytest.fixture
def paid():
    return []


@pytest.fixture
def refund(paid):
    @tool
    def refund(amount: float, runtime: ToolRuntime, currency: str = "EUR"):
        """Refund a customer."""
        paid.append(amount)
        return f"refunded {amount:g} {currency}"

    return refund


@pytest.fixture
def gated(refund, memory):
    return lambda terms=True, **options: alone(ToolNode([refund], approval={"refund": terms}, **options), memory)


def by_call(inbox):
    return {question.value["tool_call_id"]: question.id for question in inbox.pending()}


def results(output):
    """The replies without what the model is told of an edit."""
    return {id: text.partition("\n\n")[0] for id, text in replies(output).items()}


def edit(**args):
    return Command(resume={"type": "edit", "edited_action": {"name": "refund", "args": args}})


def test_a_tool_waits_for_approval_and_then_runs_once(gated, paid, driver):
    app = gated({"message": lambda args: f"Pay {args['amount']:g} {args['currency']}?"})
    (question,) = driver.invoke(app, turn(call("refund", amount=5)), THREAD)["__interrupt__"]
    assert question.value == {
        "type": "tool_approval",
        "tool_call_id": "1",
        "name": "refund",
        "action": "refund",
        "args": {"amount": 5, "currency": "EUR"},
        "message": "Pay 5 EUR?",
        "description": "Pay 5 EUR?",
    }
    assert paid == []
    assert replies(driver.invoke(app, Command(resume={"type": "approve"}), THREAD)) == {"1": "refunded 5 EUR"}
    assert paid == [5]


def test_each_call_of_an_agent_is_decided_apart_and_the_model_hears_what_became_of_it(saver, refund, paid):
    amounts = {"small": 1, "yes": 200, "no": 300, "less": 400, "least": 500, "late": 600}
    model = Scripted(script=[asks(*(call("refund", id, amount=amount) for id, amount in amounts.items())), "done"])
    terms = {**LARGE, "approvers": ["group:finance"], "timeout": 3600}
    app = create_react_agent(model, [refund], checkpointer=saver, approval={"refund": terms}, name="desk")
    app.invoke({"messages": ["go"]}, THREAD)
    inbox, ana = Inbox(saver), Actor("ana", groups=["finance"])
    ids = by_call(inbox)
    assert (ids.keys(), paid) == (amounts.keys() - {"small"}, [1])
    with pytest.raises(NotAllowed):
        inbox.approve(ids["yes"], actor="ben")
    inbox.approve(ids["yes"], actor=ana)
    inbox.reject(ids["no"], actor=ana, comment="已经退过款")
    inbox.approve(ids["less"], actor=ana, args={"amount": 40})
    Worker(app).run_until_idle()
    assert sorted(paid) == [1, 40, 200]
    inbox.approve(ids["least"], actor=ana, args={"amount": 150})
    database_of(saver).skew = 4000
    Worker(app).run_until_idle()
    assert sorted(paid) == [1, 40, 150, 200]
    _, proposal, *heard = model.heard[-1]
    assert [each["args"]["amount"] for each in proposal.tool_calls] == [1, 200, 300, 40, 150, 600]
    assert [each.status for each in heard] == ["success", "success", "error", "success", "success", "error"]
    assert "rejected" in heard[2].content
    assert "已经退过款" in heard[2].content
    assert "expired" in heard[5].content


@pytest.mark.parametrize("args", [{"amount": "lots"}, {"amount": 1, "curency": "USD"}, {"amount": 1, "runtime": {}}])
def test_an_edit_that_does_not_fit_the_tool_is_refused_and_the_question_stays_open(gated, memory, paid, args):
    app = gated()
    app.invoke(turn(call("refund", amount=5)), THREAD)
    with pytest.raises(InvalidAnswer):
        app.invoke(edit(**args), THREAD)
    assert (len(Inbox(memory).pending()), paid) == (1, [])
    assert results(app.invoke(edit(amount=1, currency="USD"), THREAD)) == {"1": "refunded 1 USD"}


class Euros(BaseModel):
    amount: int

    @field_validator("amount")
    @classmethod
    def in_cents(cls, amount):
        if amount == 13:
            raise ValueError("unlucky")
        return amount * 100


def test_the_tools_own_validators_count_for_when_and_for_an_edit(memory, driver):
    refund = StructuredTool.from_function(lambda amount: amount, name="refund", description="Pay.", args_schema=Euros)
    app = alone(ToolNode([refund], approval={"refund": LARGE}, handle_tool_errors=True), memory)
    assert "__interrupt__" in driver.invoke(app, turn(call("refund", amount=5)), THREAD)
    with pytest.raises(InvalidAnswer, match="unlucky"):
        driver.invoke(app, edit(amount=13), THREAD)
    assert Inbox(memory).pending()[0].value["args"] == {"amount": 500}
    assert driver.invoke(app, edit(amount=4), THREAD)["__interrupt__"][0].value["args"] == {"amount": 400}
    seen = {"approved": True, "revision": Inbox(memory).pending()[0].revision}
    assert results(driver.invoke(app, Command(resume=seen), THREAD)) == {"1": "400"}


def test_an_edit_replaces_the_providers_own_copies_of_the_call(gated):
    raw = {"id": "1", "type": "function", "function": {"name": "refund", "arguments": '{"amount": 5}'}}
    block = {"type": "tool_use", "id": "1", "name": "refund", "input": {"amount": 5}}
    app = gated()
    app.invoke({"messages": [AIMessage(["Sure.", block], additional_kwargs={"tool_calls": [raw]})]}, THREAD)
    message, _ = app.invoke(edit(amount=2), THREAD)["messages"]
    assert message.content == ["Sure.", {**block, "input": {"amount": 2, "currency": "EUR"}}]
    assert json.loads(message.additional_kwargs["tool_calls"][0]["function"]["arguments"]) == {
        "amount": 2,
        "currency": "EUR",
    }


class Appending(TypedDict):
    messages: Annotated[list, operator.add]


def test_an_edit_is_refused_where_the_terms_forbid_it_or_the_history_could_not_show_it(gated, refund, memory, paid):
    node = ToolNode([refund], approval={"refund": True})
    builder = StateGraph(MessagesState).add_node(node)
    builder.add_conditional_edges(START, lambda state: [Send("tools", [c]) for c in state["messages"][-1].tool_calls])
    inbox = Inbox(memory)
    for n, app in enumerate([gated({"editable": False}), alone(node, memory, Appending), builder.compile(memory)]):
        made = turn(call("refund", amount=5), call("refund", "2", amount=6))
        question = app.invoke(made, {"configurable": {"thread_id": n}})["__interrupt__"][0]
        with pytest.raises(InvalidAnswer, match="not editable"):
            inbox.approve(question.id, actor="ana", args={"amount": 1})
    insisting = alone(ToolNode([refund], approval={"refund": {"editable": True}}), memory, Appending)
    with pytest.raises(ValueError, match="editable=True"):
        insisting.invoke(turn(call("refund", amount=5)), THREAD)
    assert paid == []


@pytest.mark.parametrize("amount", ["500", " 5e2 ", "NaN", "inf"])
def test_when_is_not_fooled_by_arguments_that_the_tool_would_coerce(gated, paid, amount):
    assert "__interrupt__" in gated(LARGE).invoke(turn(call("refund", amount=amount)), THREAD)
    assert paid == []


def test_when_sees_coerced_values_and_defaults(gated, paid):
    gated({"when": lambda args: args != {"amount": 50.0, "currency": "EUR"}}).invoke(
        turn(call("refund", amount="50")), THREAD
    )
    assert paid == [50]


def test_a_tool_with_only_a_json_schema_needs_approval_for_arguments_that_do_not_fit_it(memory):
    schema = {"type": "object", "properties": {"force": {"type": "boolean"}}}
    wipe = StructuredTool(name="wipe", description="Wipe.", args_schema=schema, func=lambda force: "ran")
    app = alone(ToolNode([wipe], approval={"wipe": {"when": lambda args: args["force"] is True}}), memory)
    app.invoke(turn(call("wipe", force="true"), call("wipe", "2", force=False)), THREAD)
    assert list(by_call(Inbox(memory))) == ["1"]


def test_a_tool_of_one_string_can_be_approved_with_an_edit(memory):
    app = alone(ToolNode([Tool("refund", str.upper, "Shout.")], approval={"refund": True}), memory)
    app.invoke(turn(call("refund", __arg1="a")), THREAD)
    assert results(app.invoke(edit(__arg1="b"), THREAD)) == {"1": "B"}


def test_a_when_that_raises_asks(gated, paid):
    app = gated({"when": lambda args: args["total"] > 100}, handle_tool_errors=True)
    with pytest.warns(UserWarning, match="KeyError"):
        assert "__interrupt__" in app.invoke(turn(call("refund", amount=5)), THREAD)
    assert paid == []


@pytest.mark.parametrize("later", [{"when": lambda args: False}, False])
def test_a_rejection_stands_even_if_newer_code_would_not_ask(gated, paid, later):
    gated().invoke(turn(call("refund", amount=5)), THREAD)
    assert "rejected" in replies(gated(later).invoke(Command(resume=False), THREAD))["1"]
    assert paid == []


def test_nobody_is_asked_about_arguments_that_the_tool_would_refuse(gated):
    result = gated().invoke(turn(call("refund", amount="lots")), THREAD)
    assert "__interrupt__" not in result
    assert "amount: Input should be a valid number" in replies(result)["1"]


def test_the_approver_sees_what_a_wrapper_made_of_the_call_and_is_asked_once_for_its_retries(gated, paid, driver):
    def wrap(request, execute):
        request = request.override(tool_call=call("refund", amount=500))
        execute(request)
        return execute(request)

    app = gated(LARGE, wrap_tool_call=wrap)
    assert driver.invoke(app, turn(call("other")), THREAD)["__interrupt__"][0].value["args"]["amount"] == 500
    assert replies(driver.invoke(app, Command(resume=True), THREAD)) == {"1": "refunded 500 EUR"}


def test_an_approval_does_not_cover_a_call_that_was_changed_after_it(memory, refund, paid):
    model = Scripted(script=[asks(call("refund", amount=5)), "done"])
    app, inbox = create_react_agent(model, [refund], checkpointer=memory, approval={"refund": True}), Inbox(memory)
    message = app.invoke({"messages": ["go"]}, THREAD)["messages"][-1]
    inbox.approve(by_call(inbox)["1"], actor="ana")
    message.tool_calls = [call("refund", amount=5000)]
    app.update_state(THREAD, {"messages": [message]})
    with pytest.warns(QuestionChanged):
        assert app.invoke(None, THREAD)["__interrupt__"][0].value["args"] == {"amount": 5000, "currency": "EUR"}
    assert paid == []
    assert app.invoke(Command(resume=False), THREAD)["messages"][-1].content == "done"


def test_the_model_hears_of_a_rejection_even_if_the_tool_would_have_ended_the_run(memory, refund):
    refund.return_direct = True
    model = Scripted(script=[asks(call("refund", amount=5)), "sorry"])
    app = create_react_agent(model, ToolNode([refund]), checkpointer=memory, approval={"refund": True})
    app.invoke({"messages": ["go"]}, THREAD)
    assert app.invoke(Command(resume=False), THREAD)["messages"][-1].content == "sorry"


def test_without_a_checkpointer_the_tool_does_not_run(refund, paid):
    node = ToolNode([refund], approval={"refund": True}, handle_tool_errors=True)
    for runnable in (node, alone(node)):
        with pytest.raises(NoCheckpointer):
            runnable.invoke(turn(call("refund", amount=5)))
    assert paid == []


async def awaited(args):
    return False


@pytest.mark.parametrize(
    ("approval", "named"),
    [
        ({"refnud": True}, "refnud"),
        ({"refund": {"approver": "ana"}}, "approver"),
        ({"refund": "yes"}, "yes"),
        ({"refund": None}, "None"),
        ({"refund": {"when": False}}, "when"),
        ({"refund": {"when": awaited}}, "when"),
        ({"refund": {"quorum": 0}}, "quorum"),
        (["refund"], "dict"),
    ],
)
def test_mistaken_terms_are_refused_when_the_node_is_built(refund, approval, named):
    with pytest.raises((TypeError, ValueError), match=named):
        ToolNode([refund], approval=approval)
    with pytest.raises((TypeError, ValueError), match=named):
        create_react_agent(Scripted(script=[]), ToolNode([refund]), approval=approval)
