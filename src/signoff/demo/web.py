"""The questions of `signoff demo --web`. No money moves and no mail is sent."""

from datetime import timedelta
from typing import Any, Literal, TypedDict

from pydantic import BaseModel, Field

from signoff import Actor, Inbox, approve
from signoff.checkpoint.base import BaseCheckpointSaver
from signoff.demo import email, transfer
from signoff.graph import START, StateGraph
from signoff.graph.compiled import CompiledStateGraph
from signoff.types import interrupt

GUEST, GROUPS = "guest", ("demo-finance",)


class Refund(BaseModel):
    order: str
    customer: str
    amount: float = Field(gt=0, le=500, description="In dollars, at most 500.")
    method: Literal["original card", "store credit"]
    reason: str


class Maintenance(BaseModel):
    window: Literal["Saturday 02:00", "Sunday 02:00", "Monday 22:00"]
    tell_customers: bool = True
    note: str = ""


class Case(TypedDict, total=False):
    request: Any
    result: Any


def refund(state: Case) -> Case:
    draft = Refund(**state["request"])
    decision = approve(
        "refund",
        draft,
        message=f"Refund ${draft.amount:.2f} to {draft.customer} for order {draft.order}",
        editable=True,
        approvers=[f"group:{group}" for group in GROUPS],
        # An edit drops the votes so far, so the guest alone completes it only by approving it as it is.
        quorum=2,
        timeout=timedelta(days=1),
    )
    return {"result": f"refunded ${decision.args.amount:.2f}" if decision else decision.outcome}


def schedule(state: Case) -> Case:
    return {"result": interrupt(state["request"], response_schema=Maintenance).model_dump()}


_REFUND = {
    "order": "A-20417",
    "customer": "Maria Lopez",
    "amount": 249.0,
    "method": "original card",
    "reason": "The espresso machine arrived with a cracked water tank.",
}
_UPGRADE = "The orders database needs 20 minutes of downtime for an upgrade. When should it happen?"


def prepare(saver: BaseCheckpointSaver) -> list[CompiledStateGraph[Any, Any, Any, Any]]:
    """The demo's graphs on `saver`, each of which asks its question once in a database."""
    refunds = StateGraph(Case).add_node(refund).add_edge(START, "refund").compile(name="demo-refund")
    upgrades = StateGraph(Case).add_node(schedule).add_edge(START, "schedule").compile(name="demo-maintenance")
    starts: list[tuple[CompiledStateGraph[Any, Any, Any, Any], Any]] = [
        (refunds, {"request": _REFUND}),
        (transfer.graph, transfer.INPUT),
        (email.graph, email.INPUT),
        (upgrades, {"request": _UPGRADE}),
    ]
    inbox, graphs = Inbox(saver), []
    for bare, input in starts:
        graphs.append(graph := bare.copy({"checkpointer": saver}))
        thread_id = f"{graph.name}-web"
        if not (inbox.pending(graph=graph.name) or inbox.decided(thread_id=thread_id)):
            graph.invoke(input, {"configurable": {"thread_id": thread_id}})
            if bare is refunds:
                (question,) = inbox.pending(graph=graph.name)
                inbox.approve(question.id, actor=Actor("ana", GROUPS), comment="The photos show the damage.")
    return graphs
