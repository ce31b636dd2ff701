"""Graphs to serve, and LangGraph's own client to call them with."""

import operator
import threading
from contextlib import ExitStack, contextmanager
from typing import Annotated, TypedDict

import httpx
import pytest
from langgraph_sdk.client import SyncLangGraphClient

from signoff import approve
from signoff.graph import END, START, StateGraph
from signoff.types import interrupt


class Order(TypedDict, total=False):
    amount: int
    note: str
    approved: bool
    log: Annotated[list, operator.add]


class Request(TypedDict, total=False):
    amount: int
    note: str


def line(saver, name, *nodes, input_schema=None, **options):
    """A graph that runs these functions in order."""
    builder = StateGraph(Order, input_schema=input_schema).add_sequence(nodes).add_edge(START, nodes[0].__name__)
    return builder.compile(checkpointer=saver, name=name, **options)


def gate(state):
    """Careless on purpose: it trusts the flag, and leaves it alone after a rejection."""
    if state.get("approved") or approve("pay", {"amount": state["amount"]}, approvers=["group:finance"]):
        return {"approved": True}
    return {}


def draft(state):
    return {"log": ["draft"]}


def review(state):
    return {"log": [interrupt("Send it?")]}


def send(state):
    return {"log": [f"sent {state.get('note')}"]}


def sdk(site, name="operator"):
    """The real client, on a connection that takes no proxy from the environment."""
    return SyncLangGraphClient(site.client(name))


@contextmanager
def refused(status, words=""):
    with pytest.raises(httpx.HTTPStatusError) as caught:
        yield
    response = caught.value.response
    assert (response.status_code, words in response.json()["detail"]) == (status, True), response.text


class Bank(ExitStack):
    """`paid` lists the payments made. Node `slow` sets `entered` and waits for `release`."""

    def __init__(self, saver, serve, **options):
        super().__init__()
        self.paid, self.entered, self.release = paid, entered, release = [], threading.Event(), threading.Event()
        self.callback(release.set)

        def pay(state):
            if state.get("approved"):
                paid.append(state["amount"])
            return {"log": ["pay"]}

        def slow(state):
            entered.set()
            assert release.wait(60)
            return {"log": ["slow"]}

        def fail(state):
            raise RuntimeError("the ledger is locked")

        routed = StateGraph(Order).add_node(gate).add_node(pay).add_node("wave", lambda _: {"approved": True})
        routed.add_conditional_edges(START, lambda state: "gate" if state["amount"] > 100 else "wave")
        routed.add_edge("gate", "pay").add_edge("wave", "pay").add_edge("pay", END)
        self.site = serve(
            line(saver, "payment", gate, pay),
            line(saver, "held", gate, pay, interrupt_before=["pay"]),
            line(saver, "mixed", draft, review, gate, pay, input_schema=Request),
            line(saver, "slow_payment", gate, slow, pay),
            line(saver, "broken_payment", gate, fail),
            routed.compile(checkpointer=saver, name="routed", interrupt_before=["pay"]),
            line(saver, "letter", draft, review, send),
            line(saver, "stepped", draft, send, interrupt_before=["send"]),
            line(saver, "slow", slow, send),
            line(saver, "broken", fail),
            **{"allow_steering": ["letter", "stepped", "slow", "broken"], **options},
        )
        self.inbox, self.operator, self.ana = self.site.inbox, sdk(self.site), sdk(self.site, "ana")
        self.threads, self.runs = self.operator.threads, self.operator.runs

    def fresh(self, **options):
        return self.threads.create(**options)["thread_id"]

    def started(self, graph, **input):
        """A thread that has run to its first pause."""
        self.runs.wait(thread := self.fresh(), graph, input=input)
        return thread

    def question(self, thread):
        (question,) = self.inbox.pending(thread_id=thread)
        return question
