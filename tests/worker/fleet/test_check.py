"""`signoff check` passes unchanged code, and never code that lacks a tool or a value."""

from dataclasses import make_dataclass
from typing import NotRequired, TypedDict

import pytest
from langchain_core.tools import StructuredTool
from pydantic import create_model

from signoff.checkpoint.base import database_of
from signoff.func import entrypoint, task
from signoff.graph import START, MessagesState, StateGraph
from signoff.prebuilt import ToolNode, create_react_agent
from signoff.types import Send, interrupt
from signoff.worker.check import unresumable
from tests.approvals.support import T, chain
from tests.prebuilt.kit import Scripted, alone, asks, call, turn


def faults(graph):
    return list(unresumable([graph], database_of(graph.checkpointer)))


def tool(name, work=lambda: "done"):
    return StructuredTool.from_function(work, name=name, description="A tool.")


def agent(saver, tools, **options):
    return create_react_agent(Scripted(script=[asks(call("refund"))]), tools, checkpointer=saver, **options)


def reviewed(saver, name):
    steps = [("review", lambda state: interrupt("Run it?")), ("tools", ToolNode([tool(name)]))]
    return StateGraph(MessagesState).add_sequence(steps).add_edge(START, "review").compile(saver)


WAITING_CALLS = {
    "approval": lambda saver, name: alone(ToolNode([tool(name)], approval={name: True}), saver),
    "agent": lambda saver, name: agent(saver, [tool(name)], approval={name: True}),
    "subgraph": lambda saver, name: alone(agent(None, [tool(name)], approval={name: True}), saver),
    "breakpoint": lambda saver, name: agent(saver, [tool(name)], interrupt_before=["tools"]),
    "breakpoint v1": lambda saver, name: agent(saver, [tool(name)], interrupt_after=["agent"], version="v1"),
    "asking tool": lambda saver, name: agent(saver, [tool(name, lambda: interrupt("Sure?"))]),
    "review node": reviewed,
}


@pytest.mark.parametrize("way", WAITING_CALLS)
def test_a_renamed_tool_is_found(memory, way):
    old = WAITING_CALLS[way](memory, "refund")
    old.invoke(turn(call("refund")) if way in ("approval", "review node") else {"messages": ["go"]}, T)
    assert faults(old) == []
    [fault] = faults(WAITING_CALLS[way](memory, "pay_back"))
    assert fault.is_certain and "tool 'refund'" in fault.cause


def test_a_call_that_a_node_of_its_own_answers_needs_no_tool(memory):
    builder = StateGraph(MessagesState).add_sequence([("ask", lambda s: interrupt("?")), ("agent", lambda s: {})])
    graph = builder.add_node(ToolNode([tool("search")])).add_edge(START, "ask").compile(memory)
    graph.invoke(turn(call("AskHuman")), T)
    assert faults(graph) == []


def test_a_tool_inside_a_function_is_not_called_fine(memory):
    tools = ToolNode([tool("refund")], approval={"refund": True})
    graph = alone(lambda state: tools.invoke(state), memory)
    graph.invoke(turn(call("refund")), T)
    assert [fault.is_certain for fault in faults(graph)] == [False]


SCHEMAS = {
    "TypedDict": lambda *keys: TypedDict("State", dict.fromkeys(keys, int)),
    "dataclass": lambda *keys: make_dataclass("State", [(key, int) for key in keys]),
    "pydantic": lambda *keys: create_model("State", **dict.fromkeys(keys, (int, ...))),
}


def asking(saver, schema, where="top"):
    builder = StateGraph(schema).add_node("ask", lambda state: interrupt("?"))
    if where == "sent":
        return builder.add_conditional_edges(START, lambda _: [Send("ask", {})]).compile(saver)
    builder.add_edge(START, "ask")
    return builder.compile(saver) if where == "top" else chain(saver, ("sub", builder.compile()))


@pytest.mark.parametrize("where", ["top", "subgraph", "sent"])
@pytest.mark.parametrize("kind", SCHEMAS)
def test_an_added_required_key_is_found(memory, kind, where):
    old = asking(memory, SCHEMAS[kind]("amount"), where)
    old.invoke({"amount": 1}, T)
    assert faults(old) == []
    [fault] = faults(asking(memory, SCHEMAS[kind]("amount", "tenant"), where))
    assert fault.is_certain and "tenant" in fault.cause


@pytest.mark.parametrize("where", ["top", "subgraph"])
def test_a_key_that_is_optional_or_that_a_later_node_writes_is_no_fault(memory, where):
    class Newer(TypedDict):
        amount: int
        result: int
        note: "NotRequired[str]"

    asking(memory, SCHEMAS["TypedDict"]("amount", "result"), where).invoke({"amount": 1}, T)
    assert faults(asking(memory, Newer, where)) == []


def test_a_thread_passes_once_it_has_been_given_the_key(memory):
    asking(memory, SCHEMAS["TypedDict"]("amount")).invoke({"amount": 1}, T)
    new = asking(memory, SCHEMAS["TypedDict"]("amount", "tenant", "region"))
    new.update_state(T, {"tenant": 7})
    assert "'region'" in faults(new)[0].cause
    new.update_state(T, {"region": 7})
    assert faults(new) == []


def test_an_entrypoint_that_waits_in_a_task_passes(memory):
    @task
    def review():
        return interrupt("?")

    @entrypoint(checkpointer=memory)
    def flow(input):
        return review().result()

    flow.invoke(1, T)
    assert faults(flow) == []
