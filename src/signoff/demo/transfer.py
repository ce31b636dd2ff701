"""A transfer that waits for a person's yes or no. No money moves."""

from typing import TypedDict

from signoff import approve
from signoff.graph import START, StateGraph

PINYIN = {"张三": "Zhang San"}


class Transfer(TypedDict, total=False):
    to: str
    amount: int
    status: str


def transfer(state: Transfer) -> Transfer:
    to, amount = state["to"], state["amount"]
    message = f"向{to}转账 ${amount} (transfer ${amount} to {PINYIN.get(to, to)})"
    # The run stops here, and its process may exit. Once somebody has decided, the node runs again and goes past.
    decision = approve("transfer", {"to": to, "amount": amount}, message=message)
    return {"status": "transferred" if decision else "cancelled"}


INPUT: Transfer = {"to": "张三", "amount": 100}

graph = StateGraph(Transfer).add_node(transfer).add_edge(START, "transfer").compile(name="demo-transfer")
