"""Small graphs and nodes that the behaviour tests are put together from."""

import operator
import time
from typing import Annotated, TypedDict

from signoff.graph import START, StateGraph
from signoff.types import interrupt

THREAD = {"configurable": {"thread_id": "shipment-7"}}
PATIENCE = 30
"""Seconds to wait for something that should happen at once."""


class Trip(TypedDict, total=False):
    trail: Annotated[list, operator.add]
    port: str


def thread(name, **configurable):
    return {"configurable": {"thread_id": name, **configurable}}


def line(schema=Trip, /, **nodes):
    """A builder whose nodes run one after another."""
    return StateGraph(schema).add_sequence(list(nodes.items())).add_edge(START, next(iter(nodes)))


def abreast(schema=Trip, /, **nodes):
    """A builder whose nodes all run in the first step."""
    builder = StateGraph(schema)
    for name, node in nodes.items():
        builder.add_node(name, node).add_edge(START, name)
    return builder


def single(node, schema=Trip, **options):
    """A builder with one node, called "work", that has options."""
    return StateGraph(schema).add_node("work", node, **options).add_edge(START, "work")


def mark(name, ran=None):
    """A node that adds its name to the trail, and to `ran`."""

    def node(state):
        if ran is not None:
            ran.append(name)
        return {"trail": [name]}

    return node


def ask(*questions, **options):
    """A node that adds the answers to its questions to the trail."""
    return lambda state: {"trail": [interrupt(question, **options) for question in questions]}


def flaky(node, *errors):
    """A node that raises each error once before it works."""
    left = list(errors)

    def attempt(state):
        if left:
            raise left.pop(0)
        return node(state)

    return attempt


def open_questions(graph, config=THREAD):
    """Ids by question."""
    return {question.value: question.id for question in graph.get_state(config).interrupts}


def asked(result):
    return [question.value for question in result.get("__interrupt__", ())]


def before(graph, node, config=THREAD):
    """The config of the oldest checkpoint at which `node` was next."""
    return [state.config for state in graph.get_state_history(config) if state.next == (node,)][-1]


def wait_until(condition):
    give_up = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < give_up, "It did not happen in time."
        time.sleep(0.005)
