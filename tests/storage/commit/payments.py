"""A payment job for real processes. It writes what it does to a ledger file, which outlasts any of them.

A thread's `trap` names a place in the job. A process that gets there kills itself if the trap's action is "kill", and
otherwise waits until the test opens it.
"""

import operator
import os
import signal
import time
from pathlib import Path
from typing import Annotated, NamedTuple, TypedDict

from signoff import approve, at_most_once, idempotency_key, once
from signoff.graph import START, StateGraph


class State(TypedDict, total=False):
    ledger: str
    name: str
    trap: list[str]
    delay: float
    at_most_once: bool
    log: Annotated[list, operator.add]


class Entry(NamedTuple):
    name: str
    place: str
    key: str
    pid: str


def reach(state, place):
    with open(state["ledger"], "a") as file:
        file.write(f"{state['name']} {place} {idempotency_key()} {os.getpid()}\n")
    if state.get("trap") == [place, "kill"]:
        os.kill(os.getpid(), signal.SIGKILL)
    while state.get("trap") == [place, "wait"] and not os.path.exists(f"{state['ledger']}.open"):
        time.sleep(0.02)
    time.sleep(state.get("delay", 0))
    return place


def review(state):
    once("draft", reach, state, "draft")
    decision = approve("pay", {"to": state["name"]})
    reach(state, "decided")
    return {"log": [decision.outcome, *decision.actors]}


def pay(state):
    idempotency_key()  # Or a kill just before a call takes its own key would leave that call in doubt.
    paid = (at_most_once if state.get("at_most_once") else once)("pay", reach, state, "pay")
    reach(state, "between")
    return {"log": [paid, once("mail", reach, state, "mail")]}


def close(state):
    return {"log": [reach(state, "close")]}


builder = StateGraph(State).add_sequence([review, pay, close]).add_edge(START, "review")
graph = builder.compile(name="payments")
FINISHED = ["approved", "ana", "pay", "mail", "close"]


class Payments:
    """The job on one database, as a test or a child process uses it."""

    def __init__(self, saver, folder):
        self.graph, self.ledger = graph.copy({"checkpointer": saver}), Path(folder) / "ledger"
        self.ledger.touch()

    def invoke(self, name, input, **options):
        return self.graph.invoke(input, {"configurable": {"thread_id": name}}, **options)

    def ask(self, name, **state):
        return self.invoke(name, {"ledger": str(self.ledger), "name": name, **state})["__interrupt__"][0].id

    def log(self, name):
        return self.graph.get_state({"configurable": {"thread_id": name}}).values["log"]

    def entries(self, place, name=None):
        found = (Entry(*line.split()) for line in self.ledger.read_text().split("\n")[:-1])
        return [entry for entry in found if entry.place == place and name in (None, entry.name)]

    def keys(self, place, name):
        return {entry.key for entry in self.entries(place, name)}

    def open_traps(self):
        Path(f"{self.ledger}.open").touch()
