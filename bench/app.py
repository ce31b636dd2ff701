"""The application that the benchmark's workers and servers load: a refund that notes when and where it resumed."""

import os
import time
from pathlib import Path
from typing import Any, TypedDict

from signoff import approve, once
from signoff.graph import START, StateGraph


class Refund(TypedDict, total=False):
    amount: int
    team: str
    gate: str
    """A folder. The resumed node signs in there, and waits until a file `open` appears."""
    paid: int
    resumed_at: float
    cpu: float
    pid: int


def review(refund: Refund) -> Refund:
    decision = approve("refund", {"amount": refund["amount"]}, approvers=f"group:{refund['team']}", timeout=86_400)
    if gate := refund.get("gate"):
        while not Path(gate, "open").exists():
            Path(gate, f"{os.getpid()}.pid").touch()
            time.sleep(0.01)
    noted: Refund = {"resumed_at": time.time(), "cpu": time.process_time(), "pid": os.getpid()}
    return {**noted, "paid": once("pay", int, decision.args["amount"]) if decision else 0}


def build(saver: Any = None) -> Any:
    return StateGraph(Refund).add_node(review).add_edge(START, "review").compile(checkpointer=saver, name="refunds")


graph = build()
