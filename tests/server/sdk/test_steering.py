"""A graph is guarded from its first request, whatever its nodes do, unless the server allows steering it."""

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
from signoff.server import create_app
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


def graph_of(name, node):
    return StateGraph(MessagesState).add_node("node", node).add_edge(START, "node").compile(name=name)


def test_every_graph_is_guarded_before_it_runs_however_its_nodes_reach_approve(memory, serve):
    ways = {**PLAIN, **ASKING}
    client = graphs.sdk(serve(*(graph_of(*way) for way in ways.items()), db=memory))
    for name in ways:
        with graphs.refused(403, "--allow-steering"):
            client.runs.wait(name, name, command={"goto": "node"}, if_not_exists="create")


def test_only_the_graphs_that_are_named_may_be_steered(memory, serve):
    served = [graph_of(*way) for way in [*PLAIN.items(), ("other", graphs.draft)]]
    client = graphs.sdk(serve(*served, db=memory, allow_steering=PLAIN))
    for name in PLAIN:
        client.threads.create(thread_id=name, metadata={"graph_id": name})
        client.threads.update_state(name, {"messages": ["hello"]}, as_node="node")
        assert client.threads.get_state(name)["values"]["messages"][0]["content"] == "hello"
    with graphs.refused(403, "goto"):
        client.runs.wait("t", "other", command={"goto": "node"}, if_not_exists="create")


def test_steering_an_unknown_graph_is_refused(memory):
    with pytest.raises(ValueError, match=r"'leter'.*\['letter'\]"):
        create_app(graphs.line(memory, "letter", graphs.draft), allow_steering=["leter"])


def test_a_question_that_names_approvers_ends_steering(memory, serve):
    def check(state):
        return {"note": interrupt("Send it?", approvers=["ana"])}

    client = graphs.sdk(serve(graphs.line(memory, "g", check, graphs.send), allow_steering=["g"]))
    client.runs.wait("t", "g", input={}, if_not_exists="create")
    with graphs.refused(403, "this thread has asked"):
        client.threads.update_state("t", {"note": "yes"}, as_node="check")


def test_a_guarded_graph_takes_input_answers_replays_and_a_cancel(memory, serve):
    client = graphs.sdk(serve(graphs.line(memory, "g", graphs.draft, graphs.review, graphs.send)))
    client.runs.wait("t", "g", input={"note": "a"}, if_not_exists="create")
    assert client.runs.wait("t", "g", command={"resume": "ok"})["log"] == ["draft", "ok", "sent a"]
    earlier = next(state for state in client.threads.get_history("t") if state["next"] == ["draft"])
    assert client.runs.wait("t", "g", checkpoint=earlier["checkpoint"])["__interrupt__"]
    client.threads.update_state("t", None, as_node="__end__")
    assert client.threads.get("t")["status"] == "idle"


def test_code_handed_in_through_the_context_counts(memory, serve):
    client = graphs.sdk(serve(graphs.line(memory, "g", graphs.draft, graphs.send), context=Holder(direct)))
    with graphs.refused(403, "goto"):
        client.runs.wait("t", "g", command={"goto": "send"}, if_not_exists="create")
