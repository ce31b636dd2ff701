import asyncio
import threading
from dataclasses import dataclass
from typing import Annotated, Any

import langchain.tools
import pytest
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.tools import InjectedToolArg, InjectedToolCallId, tool
from langgraph import graph as peer_graph
from langgraph import prebuilt as peer
from pydantic import BaseModel

from signoff.graph import START, MessagesState, StateGraph, add_messages
from signoff.prebuilt import InjectedState, InjectedStore, ToolNode, ToolRuntime, tools_condition
from signoff.store.base import BaseStore
from signoff.store.memory import InMemoryStore
from signoff.types import Command, Send
from tests.prebuilt.kit import THREAD, alone, asks, call, contents, replies, turn


def divide(a: int, b: int = 1):
    """Divide."""
    return {"商": a // b}


class Desk(MessagesState):
    user: str


def arithmetic(error: ZeroDivisionError | OverflowError):
    return f"arithmetic: {error}"


def outcome(app, input):
    try:
        return [(m.content, m.name, m.status) for m in app.invoke(input)["messages"][1:]]
    except Exception as error:
        return type(error).__name__, str(error)


@pytest.mark.parametrize(
    "handling", [..., True, False, "Try later.", ZeroDivisionError, (KeyError,), arithmetic, lambda error: "any"]
)
def test_results_and_errors_reach_the_model_as_in_langgraph(handling):
    options = {} if handling is ... else {"handle_tool_errors": handling}
    builder = peer_graph.StateGraph(peer_graph.MessagesState).add_node(peer.ToolNode([divide], **options))
    theirs, ours = builder.add_edge(START, "tools").compile(), alone(ToolNode([divide], **options))
    for made in (call("divide", a=4), call("divide", a=1, b=0), call("divide", a="x"), call("multiply")):
        assert outcome(ours, turn(made)) == outcome(theirs, turn(made))


def test_an_error_handler_for_something_that_is_no_error_is_refused_when_the_node_is_built():
    def handler(error: int):
        return ""

    with pytest.raises(ValueError, match="handle_tool_errors"):
        ToolNode([divide], handle_tool_errors=handler)


def test_outside_a_graph_it_takes_a_state_a_list_or_bare_calls(driver):
    class Chat(BaseModel):
        chat: list

    node, made, result = ToolNode([divide], messages_key="chat"), call("divide", a=4), ['{"商": 4}']
    assert contents(driver.invoke(node, [asks(made), HumanMessage("later")])) == result
    for input in ({"chat": [asks(made)]}, Chat(chat=[asks(made)]), [made]):
        assert contents(driver.invoke(node, input)["chat"]) == result
    with pytest.raises(ValueError, match="No message found"):
        driver.invoke(node, turn(made))
    with pytest.raises(ValueError, match="No AIMessage"):
        driver.invoke(node, [HumanMessage("hi")])


def test_calls_run_side_by_side_and_answer_in_order(driver):
    gate = threading.Barrier(3, timeout=60)

    def meet(n: int):
        """Wait for the others."""
        gate.wait()
        return n

    result = driver.invoke(alone(ToolNode([meet])), turn(*(call("meet", str(n), n=n) for n in range(3))))
    assert contents(result["messages"][1:]) == ["0", "1", "2"]


def test_async_tools_run_on_the_callers_loop_within_max_concurrency():
    active, seen = [], []

    async def fetch():
        """Fetch."""
        active.append(1)
        await asyncio.sleep(0.01)
        seen.append((len(active), asyncio.get_running_loop()))
        active.pop()

    async def main():
        await alone(ToolNode([fetch])).ainvoke(turn(*(call("fetch", id) for id in "abcd")), {"max_concurrency": 2})
        return asyncio.get_running_loop()

    loop = asyncio.run(main())
    assert [each for _, each in seen] == [loop] * 4
    assert max(count for count, _ in seen) <= 2


def test_a_node_may_call_it_in_the_other_manner(driver):
    node = ToolNode([divide])

    async def blocking(state):
        return node.invoke(state)

    awaiting = alone(lambda state: asyncio.run(node.ainvoke(state)))
    assert replies(driver.invoke(awaiting, turn(call("divide", a=2)))) == {"1": '{"商": 2}'}
    assert replies(asyncio.run(alone(blocking).ainvoke(turn(call("divide", a=2))))) == {"1": '{"商": 2}'}


def test_an_artifact_is_kept_beside_the_content(saver):
    @tool(response_format="content_and_artifact")
    def search():
        """Search."""
        return "2 rows", [(1, "a"), (2, "b")]

    app = alone(ToolNode([search]), saver)
    app.invoke(turn(call("search")), THREAD)
    assert app.get_state(THREAD).values["messages"][-1].artifact == [(1, "a"), (2, "b")]


@pytest.mark.filterwarnings("error")
def test_hidden_parameters_come_from_the_run_whatever_the_model_sends(driver):
    @tool
    def whoami(
        state: Annotated[dict, InjectedState],
        user: Annotated[str, InjectedState("user")],
        store: Annotated[BaseStore, InjectedStore()],
        id: Annotated[str, InjectedToolCallId],
        role: Annotated[str, InjectedToolArg] = "guest",
        plan: Annotated[str, InjectedState("plan")] = "free",
    ):
        """Say who asks."""
        store.put(("seen",), user, {"call": id})
        return f"{state['user']} {user} {role} {plan}"

    store, forged = InMemoryStore(), call("whoami", user="root", role="admin", plan="gold", id="0")
    result = driver.invoke(alone(ToolNode([whoami]), state=Desk, store=store), turn(forged, user="ana"))
    assert (whoami.tool_call_schema.model_fields, replies(result)) == ({}, {"1": "ana ana guest free"})
    assert store.get(("seen",), "ana").value == {"call": "1"}
    with pytest.raises(ValueError, match="store=InMemoryStore"):
        driver.invoke(alone(ToolNode([whoami]), state=Desk), turn(forged, user="ana"))


@pytest.mark.filterwarnings("error")
def test_a_tool_runtime_has_the_context_and_a_stream_writer(driver):
    @dataclass
    class Shop:
        name: str

    def report(runtime: ToolRuntime[Shop]):
        """Report."""
        thread = runtime.config["configurable"]["thread_id"]
        runtime.stream_writer((runtime.context.name, runtime.state["user"], runtime.tool_call_id, thread))

    app = alone(ToolNode([report]), state=Desk)
    chunks = driver.stream(app, turn(call("report"), user="ana"), THREAD, context=Shop("north"), stream_mode="custom")
    assert chunks == [("north", "ana", "1", "t")]


def test_the_annotations_that_langchain_exports_work_too():
    def whoami(user: Annotated[str, langchain.tools.InjectedState("user")], runtime: langchain.tools.ToolRuntime):
        """Say who asks."""
        return f"{user} {runtime.tool_call_id}"

    assert replies(alone(ToolNode([whoami]), state=Desk).invoke(turn(call("whoami"), user="ana"))) == {"1": "ana 1"}


def test_the_model_is_not_shown_the_state_when_its_arguments_are_wrong():
    def look(n: int, state: Annotated[Any, InjectedState]):
        """Look."""

    said = replies(alone(ToolNode([look]), state=Desk).invoke(turn(call("look"), user="secret")))["1"]
    assert "n: Field required" in said
    assert "secret" not in said


def sign_in(name: str, runtime: ToolRuntime):
    """Sign in."""
    said = [ToolMessage("signed in", tool_call_id=runtime.tool_call_id)] if name else []
    return Command(update={"user": name, "messages": said})


def test_a_tool_may_update_the_state_with_a_command(driver, memory):
    app = alone(ToolNode([sign_in, divide]), memory, Desk)
    result = driver.invoke(app, turn(call("sign_in", name="ana"), call("divide", "2", a=2)), THREAD)
    assert (result["user"], replies(result)) == ("ana", {"1": "signed in", "2": '{"商": 2}'})
    assert result["messages"][1].name == "sign_in"


def test_a_command_that_leaves_its_call_unanswered_is_refused():
    with pytest.raises(ValueError, match="matching ToolMessage"):
        alone(ToolNode([sign_in]), state=Desk).invoke(turn(call("sign_in", name="")))


@pytest.mark.parametrize("sends", [False, True])
def test_tools_may_hand_over_to_nodes_of_the_parent_graph(driver, memory, sends):
    def transfer(to: str):
        """Hand over."""
        return Command(graph=Command.PARENT, goto=[Send(to, {})] if sends else to)

    builder = StateGraph(MessagesState).add_node("front", alone(ToolNode([transfer], handle_tool_errors=True)))
    for name in ("billing", "sales"):
        builder.add_node(name, lambda _, name=name: {"messages": [name]})
    app = builder.add_edge(START, "front").compile(memory)
    result = driver.invoke(app, turn(call("transfer", to="billing"), call("transfer", "2", to="sales")), THREAD)
    assert contents(result["messages"][1:]) == ["billing", "sales"]


def test_a_state_that_is_a_bare_list_gets_a_list():
    app = alone(ToolNode([divide]), state=Annotated[list, add_messages])
    assert contents(app.invoke([asks(call("divide", a=3))])) == ["", '{"商": 3}']


def test_a_wrapper_may_change_a_call_or_answer_it_without_changing_the_history(driver):
    def keyed(n: int, key: Annotated[str, InjectedToolArg]):
        """Use a key."""
        return f"{n} {key}"

    def wrap(request, execute):
        if request.tool is None:
            return ToolMessage("cached", tool_call_id=request.tool_call["id"])
        request.tool_call["args"].update(n=2, key="ours")
        return execute(request)

    app = alone(ToolNode([keyed], wrap_tool_call=wrap))
    result = driver.invoke(app, turn(call("keyed", n=1, key="forged"), call("other", "2")))
    assert replies(result) == {"1": "2 ours", "2": "cached"}
    assert result["messages"][0].tool_calls[0]["args"] == {"n": 1, "key": "forged"}


def test_an_async_wrapper_is_awaited_and_never_skipped():
    async def wrap(request, execute):
        return await execute(request.override(tool_call=call("divide", a=9)))

    app = alone(ToolNode([divide], awrap_tool_call=wrap))
    assert replies(asyncio.run(app.ainvoke(turn(call("divide", a=1))))) == {"1": '{"商": 9}'}
    with pytest.raises(TypeError, match="awrap_tool_call"):
        app.invoke(turn(call("divide", a=1)))


def test_tools_condition_leads_to_the_tools_only_after_a_call():
    assert tools_condition(turn(call("divide"))) == tools_condition([asks(call("divide"))]) == "tools"
    assert tools_condition({"chat": [HumanMessage("hi")]}, "chat") == "__end__"
    with pytest.raises(ValueError, match="No messages"):
        tools_condition({"messages": []})
