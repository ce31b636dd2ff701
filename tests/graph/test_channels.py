"""Channels, writes from inside a tool, trace policies and the `tools` stream."""

import operator
import threading
from typing import Annotated, Any, TypedDict

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage

from signoff.channels import BinaryOperatorAggregate, DeltaChannel, EphemeralValue, LastValue, UntrackedValue
from signoff.errors import InvalidUpdateError
from signoff.graph import START, MessagesState, StateGraph
from signoff.prebuilt import ToolNode, ToolRuntime
from signoff.types import Command, Send, TracePolicy, interrupt, omit_payload

T = {"configurable": {"thread_id": "t"}}


class State(TypedDict, total=False):
    hint: Annotated[str, EphemeralValue]
    lock: Annotated[Any, UntrackedValue]
    last: Annotated[int, LastValue]
    total: Annotated[int, BinaryOperatorAggregate(int, operator.add)]
    seen: Annotated[list, DeltaChannel(lambda now, writes: [*now, *(item for write in writes for item in write)])]


def line(*nodes, state=State):
    return StateGraph(state).add_sequence([(f"n{i}", node) for i, node in enumerate(nodes)]).add_edge(START, "n0")


def test_an_ephemeral_key_lasts_one_step_even_across_a_pause(saver):
    def look(state):
        return {"seen": [state.get("hint")], "total": 2}

    graph = line(lambda s: {"hint": "left"}, lambda s: interrupt("Go?") and look(s), look).compile(saver)
    graph.invoke({}, T)
    assert graph.invoke(Command(resume=True), T) == graph.get_state(T).values == {"seen": ["left", None], "total": 4}
    assert ["hint" in each.values for each in graph.get_state_history(T)] == [False, False, True, False, False]


def test_an_untracked_key_holds_anything_and_is_never_stored(saver):
    builder = line(lambda s: {"lock": threading.Lock()}).add_conditional_edges("n0", lambda s: Send("use", s))
    builder.add_node("use", lambda s: {"seen": [ran.append("lock" in s) or interrupt("Go?")]})
    graph, ran = builder.compile(saver), []
    graph.invoke({}, T)
    assert graph.invoke(Command(resume=1), T)["seen"] == [1] and ran == [True, False]


def test_only_an_unguarded_channel_takes_two_writes_in_a_step():
    def both(guard):
        builder = StateGraph(TypedDict("Both", {"key": Annotated[int, EphemeralValue(int, guard=guard)]}))
        builder.add_node("a", lambda s: {"key": 1}).add_node("b", lambda s: {"key": 2})
        return builder.add_edge(START, "a").add_edge(START, "b").compile().invoke({})

    assert both(guard=False) == {"key": 2}
    with pytest.raises(InvalidUpdateError):
        both(guard=True)


def test_a_trace_policy_keeps_a_nodes_payload_from_callbacks():
    heard = []

    class Ear(BaseCallbackHandler):
        def on_chain_start(self, serialized, inputs, **_):
            heard.append(inputs)

        def on_chain_end(self, outputs, **_):
            heard.append(outputs)

    policy = TracePolicy(process_inputs=omit_payload, process_outputs=list)
    builder = StateGraph(State).add_node("n", lambda s: {"last": 2}, trace_policy=policy).add_edge(START, "n")
    assert builder.compile().invoke({"last": 1}, {"callbacks": [Ear()]})["last"] == 2
    assert heard[1:3] == [{}, ["last"]]


def test_the_tools_stream_tells_of_each_calls_start_progress_and_end(driver):
    def count(to: int, runtime: ToolRuntime) -> str:
        """Count."""
        runtime.emit_output_delta(1 // to)
        return "counted"

    graph = line(ToolNode([count], handle_tool_errors=True), state=MessagesState).compile()
    for to, events in {1: ["started", "output-delta", "finished"], 0: ["started", "error"]}.items():
        turn = {"messages": [AIMessage("", tool_calls=[{"name": "count", "args": {"to": to}, "id": "c"}])]}
        chunks = driver.stream(graph, turn, stream_mode="tools")
        assert [(c["event"], c["tool_call_id"]) for c in chunks] == [(f"tool-{event}", "c") for event in events]
        assert chunks[0]["input"] == {"to": to}
