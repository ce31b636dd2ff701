"""A decision holds whatever the code does next, and a run goes on with its own graph, settings and arguments."""

from concurrent.futures import wait
from contextlib import suppress

import pytest
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from pydantic import SecretStr

from signoff import Worker, approve, once
from signoff.checkpoint.base import database_of
from signoff.config import get_config
from signoff.errors import GraphChanged, QuestionChanged, StorageError
from signoff.func import task
from signoff.prebuilt import ToolNode, create_react_agent
from signoff.store.memory import InMemoryStore
from signoff.types import Command, interrupt
from tests.approvals.support import DAY, T, ask, chain, finish, gate, ids, later, thread
from tests.prebuilt.kit import Scripted, alone, call, replies, turn

YES = Command(resume=True)


@pytest.fixture
def saver(memory):
    """These rules are the engine's, and the same on each database."""
    return memory


@pytest.mark.parametrize("work", ["once", "task", "subgraph", "tool"])
@pytest.mark.parametrize("verb", ["reject", "expire", "edit"])
def test_no_work_starts_past_a_decision_that_the_code_no_longer_asks_for(saver, inbox, bank, verb, work):
    limit = [100]
    pay = {
        "once": lambda: once("pay", bank.pay, 500),
        "tool": lambda: tool("pay", description="Pay.")(lambda amount: bank.pay(amount)).invoke({"amount": 500}),
        "task": lambda: task(name="pay")(lambda: bank.pay(500))().result(),
        "subgraph": lambda: chain(None, ("pay", lambda state: {"result": once("pay", bank.pay, 500)})).invoke({}),
    }[work]

    def refund(state):
        if limit[0] > 500 or approve("refund", {"amount": 500}, editable=True, timeout=DAY):
            pay()

    question = ask(graph := chain(saver, refund))
    limit[0] = 1000
    if verb == "reject":
        inbox.reject(question, actor="ana")
    elif verb == "edit":
        inbox.approve(question, actor="ana", args={"amount": 50})
    else:
        later(saver, 2 * DAY)
    finish(graph)
    assert (bank.paid, inbox.join("t", timeout=1).status) == ([], "failed")


@pytest.mark.parametrize("caller", ["node", "tool node"])
def test_a_no_reaches_the_tool_that_asked(saver, inbox, caller):
    @tool
    def pay() -> str:
        """Pay."""
        return approve("pay").outcome

    if caller == "node":
        graph = chain(saver, ("pay", lambda state: {"result": pay.invoke({})}))
    else:
        graph = alone(ToolNode([pay]), saver)
    graph.invoke(turn(call("pay")), T)
    inbox.reject(inbox.pending()[0].id, actor="ana")
    state = finish(graph)
    assert (state["result"] if caller == "node" else replies(state)["1"]) == "rejected"


@pytest.mark.parametrize("work", ["once", "task", "tool"])
def test_a_call_that_had_failed_before_the_question_does_not_keep_a_no_from_its_node(saver, inbox, work):
    def look_up() -> str:
        """Look the customer up."""
        raise ConnectionError

    def refund(state):
        with suppress(ConnectionError):
            {
                "once": lambda: once("look up", look_up),
                "task": lambda: task(look_up)().result(),
                "tool": lambda: tool(look_up).invoke({}),
            }[work]()
        return {"result": approve("refund").outcome}

    inbox.reject(ask(graph := chain(saver, refund)), actor="ana")
    assert finish(graph)["result"] == "rejected"


def test_a_task_that_had_paused_beside_the_question_goes_on_after_a_no(saver, inbox):
    check = task(name="check")(lambda: interrupt("In stock?"))

    def refund(state):
        wait([checking := check()])
        return {"result": [approve("refund").outcome, checking.result()]}

    (graph := chain(saver, refund)).invoke({}, T)
    for question in inbox.pending():
        inbox.answer(question.id, question.kind != "approval", actor="ana")
    assert finish(graph)["result"] == ["rejected", True]


def test_a_node_that_catches_a_storage_failure_is_not_committed(saver, inbox, bank, monkeypatch):
    def refund(state):
        approve("refund")
        with monkeypatch.context() as patch:
            for method in ("write", "write_one"):
                patch.setattr(type(database_of(saver)), method, full)
            try:
                once("pay", bank.pay, 40)
            except Exception:
                return {"result": "gave up"}

    def full(*_, **__):
        raise StorageError("The disk is full.")

    ask(graph := chain(saver, refund))
    with pytest.raises(StorageError):
        graph.invoke(YES, T)
    assert (bank.paid, graph.get_state(T).next) == ([], ("refund",))


def refund(amount: int) -> str:
    """Refund an order."""
    return f"refunded {amount}"


def chat_after(saver, message, answer):
    agent = create_react_agent(
        Scripted(script=[message, "done"]), [refund], approval={"refund": True}, checkpointer=saver
    )
    agent.invoke({"messages": ["Go."]}, T)
    return agent.invoke(Command(resume=answer), T)["messages"]


@pytest.mark.parametrize("answer", [True, False])
def test_a_call_that_could_not_be_read_gets_a_reply_too(memory, answer):
    cut = {"name": "refund", "args": '{"amo', "id": "2"}
    chat = chat_after(memory, AIMessage("", tool_calls=[call("refund", amount=5)], invalid_tool_calls=[cut]), answer)
    assert [each.tool_call_id for each in chat[2:-1]] == ["1", "2"]


def test_a_rejected_custom_tool_is_answered_in_openais_form(memory):
    block = {"type": "custom_tool_call", "call_id": "1", "name": "refund", "input": "5"}
    chat = chat_after(memory, AIMessage([block], tool_calls=[call("refund", amount=5)]), False)
    assert [part["type"] for part in chat[2].content] == ["custom_tool_call_output"]


def test_an_edit_leaves_a_signed_turn_as_it_was(memory):
    blocks = [
        {"type": "thinking", "thinking": "", "signature": "s"},
        {"type": "tool_use", "id": "1", "name": "refund", "input": {"amount": 5}},
    ]
    message = AIMessage(blocks, tool_calls=[call("refund", amount=5)])
    chat = chat_after(memory, message, {"approved": True, "args": {"amount": 9}})
    assert chat[1].content[1]["input"] == chat[1].tool_calls[0]["args"] == {"amount": 5}
    assert "refunded 9" in chat[2].text


def swapping(saver, tokens):
    def swap(state):
        return {"result": [once("swap", lambda token: "swapped", token=tokens.pop(0)), interrupt("Go on?")]}

    ask(graph := chain(saver, swap))
    return graph


def test_an_argument_with_a_secrets_name_is_compared_and_not_shown(memory):
    with pytest.warns(QuestionChanged):
        (doubt,) = swapping(memory, ["USDC", "WETH"]).invoke(YES, T)["__interrupt__"]
    assert doubt.value["call"] == "swap"
    assert "USDC" not in str(doubt.value) and "WETH" not in str(doubt.value)


def test_a_secret_str_may_be_rotated(memory):
    assert swapping(memory, [SecretStr("old"), SecretStr("new")]).invoke(YES, T)["result"] == ["swapped", True]


READS = {
    "get": lambda: get_config()["configurable"].get("token", "ETH"),
    "nested": lambda: get_config()["configurable"]["wallet"].get("token", "ETH"),
    "copy": lambda: str({**get_config()["configurable"]}.get("token", "ETH")),
    "runnable": lambda: RunnableLambda(lambda _, config: f"{config['configurable'].get('token', 'ETH')}").invoke(0),
    "subgraph": lambda: chain(None, ("inner", lambda state: {"result": READS["get"]()})).invoke({})["result"],
}


@pytest.mark.parametrize("read", READS)
def test_a_setting_that_was_not_stored_raises_until_the_worker_is_given_it(saver, inbox, read):
    graph = chain(saver, ("buy", lambda state: {"result": approve("buy") and READS[read]()}))
    given = {"token": "USDC", "wallet": {"token": "USDC"}}
    inbox.approve(ask(graph, thread("t", **given)), actor="ana")
    assert "result" not in finish(graph)
    assert "token" in inbox.join("t", timeout=1).error
    inbox.retry("t", actor="ops")
    assert finish(graph.with_config(configurable=given))["result"] == "USDC"


def test_a_worker_that_lacks_the_store_fails_the_step_and_keeps_the_decision(saver, inbox):
    node = ("gate", lambda state: {"result": approve("remember").approved})
    inbox.approve(ask(graph := chain(saver, node, store=InMemoryStore())), actor="ana")
    assert "result" not in finish(chain(saver, node))
    inbox.retry("t", actor="ops")
    assert finish(graph)["result"] is True


@pytest.mark.parametrize(("answer", "result"), [("keep", 40), ("run", 50)])
def test_a_task_whose_arguments_an_edit_has_changed_is_asked_about(saver, answer, result):
    quote = task(name="quote")(lambda amount: amount)
    graph = chain(saver, ("buy", lambda state: {"result": [quote(state["amount"]).result(), interrupt("Buy?")]}))
    ask(graph, amount=40)
    with pytest.warns(QuestionChanged):
        (doubt,) = graph.invoke(Command(resume=True, update={"amount": 50}), T)["__interrupt__"]
    assert graph.invoke(Command(resume={doubt.id: answer}), T)["result"] == [result, True]


@pytest.mark.parametrize("input", [{}, None, YES])
def test_another_graph_cannot_take_a_thread_that_waits(saver, inbox, driver, input):
    question = ask(gate(saver, name="refunds"))
    with pytest.raises(GraphChanged, match="refunds"):
        driver.invoke(gate(saver, name="orders"), input, T)
    assert ids(inbox.pending()) == [question]


def test_another_graph_cannot_edit_it_either(saver, inbox):
    question = ask(gate(saver, name="refunds"))
    with pytest.raises(GraphChanged, match="refunds"):
        gate(saver, name="orders").update_state(T, {"amount": 1}, as_node="gate")
    assert ids(inbox.pending()) == [question]


@pytest.mark.filterwarnings("ignore:This worker's graph has no name")
def test_an_unnamed_graph_finishes_its_own_threads_after_a_deploy_and_no_others(saver, inbox):
    def refund(state):
        return {"result": approve("act") and "refunded"}

    def delete(state):
        return {"result": approve("act") and "deleted"}

    inbox.approve(ask(chain(saver, ("act", refund), name=None)), actor="ana")
    Worker(chain(saver, ("act", delete), name=None)).run_until_idle()
    assert finish(chain(saver, ("act", refund), ("added", lambda state: None), name=None))["result"] == "refunded"
