"""What libraries and older programs need of signoff's own modules. None of it takes the hook."""

from typing import Annotated

import pytest
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import InjectedToolArg

from signoff.config import get_config
from signoff.graph import START, MessageGraph
from signoff.integrations.runnable import RunnableCallable
from signoff.prebuilt import ToolNode
from signoff.store.memory import InMemoryStore
from tests.prebuilt.kit import THREAD, alone, call, contents, replies, turn


def test_a_message_graphs_state_is_its_messages(memory):
    graph = MessageGraph().add_node("reply", lambda chat: ("ai", str(len(chat)))).add_edge(START, "reply")
    graph.compile(memory).invoke("hi", THREAD)
    assert contents(graph.compile(memory).invoke(["again"], THREAD)) == ["hi", "1", "again", "3"]


def test_a_parameter_called_runtime_is_injected_unless_its_type_is_the_models_to_give():
    def bare(runtime):
        """Has no annotation."""
        return runtime.tool_call_id

    def hidden(runtime: Annotated[object, InjectedToolArg] = None):
        """Is written as MCP tools are."""
        return runtime.tool_call_id

    def film(runtime: int):
        """Takes minutes."""
        return str(runtime)

    calls = [call(name, name, runtime=90) for name in ("bare", "hidden", "film")]
    result = alone(ToolNode([bare, hidden, film])).invoke(turn(*calls))
    assert replies(result) == {"bare": "bare", "hidden": "hidden", "film": "90"}


@pytest.mark.parametrize("trace", [True, False])
def test_a_runnable_callable_is_given_what_a_node_is(driver, trace):
    def node(state, runtime, config, *, store, word):
        return {"messages": [f"{runtime.context} {config['configurable']['user']} {store is runtime.store} {word}"]}

    graph = alone(RunnableCallable(node, trace=trace, word="hi"), store=InMemoryStore())
    result = driver.invoke(graph, {"messages": []}, {"configurable": {"user": "li"}}, context="shop")
    assert contents(result["messages"]) == ["shop li True hi"]


def test_get_config_works_in_a_runnable_outside_a_graph():
    assert RunnableLambda(lambda _: get_config()["configurable"]).invoke(0, THREAD) == {"thread_id": "t"}
