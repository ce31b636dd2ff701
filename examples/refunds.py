"""Refunds that finance signs off. A large one needs two people, and nobody approves their own. No money moves.

    signoff run examples/refunds.py:graph --input '{"order": "A-1001", "amount": 80, "agent": "sam"}'
    signoff approve ID --as ana --group finance
    signoff worker examples/refunds.py:graph --until-idle

`python examples/refunds.py` does the same in one process.
"""

from datetime import timedelta
from typing import TypedDict

from pydantic import BaseModel, Field

from signoff import Actor, Inbox, Worker, approve, idempotency_key, once
from signoff.checkpoint.memory import InMemorySaver
from signoff.graph import START, StateGraph


class Ticket(TypedDict, total=False):
    order: str
    amount: float
    agent: str
    status: str
    receipt: str


class Refund(BaseModel):
    order: str
    amount: float = Field(gt=0, le=10_000)


def pay(refund: Refund) -> str:
    """Stands in for a payment provider, which pays once for each key however often it is sent."""
    key = idempotency_key()
    print(f"Paid ${refund.amount:.2f} for order {refund.order!r} with key {key}", flush=True)
    return f"re_{key[:12]}"


def refund(ticket: Ticket) -> Ticket:
    decision = approve(
        "refund",
        Refund(order=ticket["order"], amount=ticket["amount"]),
        editable=True,
        approvers=["group:finance"],
        quorum=2 if ticket["amount"] > 500 else 1,
        requester=ticket["agent"],
        timeout=timedelta(days=3),
        remind=timedelta(days=1),
        escalate=(timedelta(days=2), ["group:directors"]),
    )
    if not decision:
        return {"status": decision.outcome}
    if decision.args.amount > ticket["amount"]:  # The quorum was chosen for the amount that was asked for.
        return {"status": "refused: an edit may only lower the amount"}
    return {"status": "refunded", "amount": decision.args.amount, "receipt": once("pay", pay, decision.args)}


saver = InMemorySaver()  # The signoff command puts its own database in this one's place.
graph = StateGraph(Ticket).add_node(refund).add_edge(START, "refund").compile(saver, name="refunds")

if __name__ == "__main__":
    thread = {"configurable": {"thread_id": "A-1001"}}
    graph.invoke({"order": "A-1001", "amount": 80, "agent": "sam"}, thread)

    inbox = Inbox(saver)
    [question] = inbox.pending()
    ana, less = Actor("ana", groups=["finance"]), {"order": "A-1001", "amount": 60}
    inbox.approve(question.id, actor=ana, args=less, comment="Postage is not refunded.")

    Worker(graph).run_until_idle()
    print(graph.get_state(thread).values)
    for event in inbox.audit("A-1001"):
        print(event.kind, event.actor or "")
