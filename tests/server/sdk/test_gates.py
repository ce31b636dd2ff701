"""A graph is guarded from its first request, however its nodes reach `approve()`."""

import functools
import logging
from dataclasses import dataclass

import pytest
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool

import signoff
from signoff import approve as sign
from signoff.func import task
from signoff.graph import START, MessagesState, StateGraph
from signoff.prebuilt import ToolNode
from signoff.server.sdk.gates import gates_of
from signoff.types import interrupt
from tests.server.sdk import graphs


def direct(state):
    return sign("pay")


def imports_late(state):
    from signoff import approve

    return approve("pay")


def imports_a_helper(state):
    from tests.server.sdk.graphs import gate

    return gate(state)


def imports_the_unknown(state):
    import not_loaded_yet

    return not_loaded_yet.check(state)


def wrapped(function):
    return lambda state: function(state)


class Desk:
    def ask(self, state):
        return direct(state)


class Branch(Desk):
    def __call__(self, state):
        return self.ask(state)


@dataclass
class Holder:
    step: object

    def run(self, state):
        return self.step(state)


@tool
def refund(amount: int) -> str:
    """Refund an order."""
    return sign("refund").outcome


@tool
def look_up(order: int) -> str:
    """Find an order."""
    return interrupt(order)


def approve(state):
    logging.getLogger(__name__).info("A function's name says nothing.")
    return interrupt("ok?")


STEPS, AS_TASK = {"ask": direct}, task(direct)
ASKING = {
    "alias": direct,
    "helper": lambda state: direct(state),
    "package": lambda state: signoff.approve("pay"),
    "module": lambda state: graphs.gate(state),
    "late import": imports_late,
    "late import of a helper": imports_a_helper,
    "unknown import": imports_the_unknown,
    "closure": wrapped(direct),
    "partial": functools.partial(lambda step, state: step(state), direct),
    "default": lambda state, step=direct: step(state),
    "table": lambda state: STEPS[state["step"]](state),
    "comprehension": lambda state: [direct(item) for item in state],
    "inherited method": Branch(),
    "attribute": Holder(direct).run,
    "task": lambda state: AS_TASK(state).result(),
    "runnable": RunnableLambda(dict) | RunnableLambda(direct),
    "subgraph": graphs.line(None, "inner", graphs.draft, graphs.gate),
    "tool": ToolNode([refund]),
    "tool approval": ToolNode([look_up], approval={"look_up": True}),
}
PLAIN = {
    "interrupt": graphs.review,
    "namesake": lambda state: approve(state),
    "once": lambda state: signoff.once("draft", graphs.draft, state),
    "same module": lambda state: graphs.draft(state),
    "subgraph": graphs.line(None, "inner", graphs.draft, graphs.review),
    "tools": ToolNode([look_up]),
}


def graph_of(node):
    return StateGraph(MessagesState).add_node("node", node).add_edge(START, "node").compile()


@pytest.mark.parametrize("way", ASKING)
def test_a_node_that_can_ask_for_approval_is_known_before_it_runs(way):
    assert gates_of(graph_of(ASKING[way]), None).nodes == {"node"}


@pytest.mark.parametrize("way", PLAIN)
def test_a_node_that_cannot_is_left_alone(way):
    assert gates_of(graph_of(PLAIN[way]), None).nodes == set()


def test_code_handed_in_through_the_context_counts(memory, serve):
    client = graphs.sdk(serve(graphs.line(memory, "g", graphs.draft, graphs.send), context=Holder(direct)))
    with graphs.refused(403, "goto"):
        client.runs.wait("t", "g", command={"goto": "send"}, if_not_exists="create")
