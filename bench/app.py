"""The application that the benchmark's workers load: a refund that notes when and where it resumed."""

import asyncio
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
    wait: float
    """Seconds for which the async node waits once approved, as it would for a model."""
    paid: int
    resumed_at: float
    pid: int


def _ask(refund: Refund) -> Any:
    return approve("refund", {"amount": refund["amount"]}, approvers=f"group:{refund['team']}", timeout=86_400)


def review(refund: Refund) -> Refund:
    decision = _ask(refund)
    if gate := refund.get("gate"):
        while not Path(gate, "open").exists():
            Path(gate, f"{os.getpid()}.pid").touch()
            time.sleep(0.01)
    noted: Refund = {"resumed_at": time.time(), "pid": os.getpid()}
    return {**noted, "paid": once("pay", int, decision.args["amount"]) if decision else 0}


async def review_and_wait(refund: Refund) -> Refund:
    decision = _ask(refund)
    await asyncio.sleep(refund["wait"])
    return {"paid": decision.args["amount"] if decision else 0}


def build(saver: Any = None, node: Any = review) -> Any:
    builder = StateGraph(Refund).add_node("review", node).add_edge(START, "review")
    return builder.compile(checkpointer=saver, name="refunds")


graph = build()
waiting_graph = build(node=review_and_wait)
