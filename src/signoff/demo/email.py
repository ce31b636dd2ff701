"""A model proposes a `send_email` call, and a person approves or rejects it. No mail moves."""

from typing import Any, TypedDict

from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable, RunnableLambda
from pydantic import BaseModel

from signoff import approve, once
from signoff.graph import START, StateGraph
from signoff.graph.compiled import CompiledStateGraph


class Errand(TypedDict, total=False):
    request: str
    status: str


class Email(BaseModel, title="send_email"):
    """Send an e-mail."""

    to: str
    subject: str
    body: str


def send_email(email: Email) -> str:
    return f"sent to {email.to}: {email.subject}"


def build(model: Runnable[str, AIMessage]) -> CompiledStateGraph[Errand, Any, Errand, Errand]:
    """The graph on a chat model that has `Email` bound as a tool."""

    def propose(request: str) -> list[Email]:
        return [Email(**call["args"]) for call in model.invoke(request).tool_calls if call["name"] == "send_email"]

    def assistant(state: Errand) -> Errand:
        # The node runs again after each decision. once() keeps the model from being asked, and paid, again.
        emails, outcomes = once("propose", propose, state["request"]), []
        for email in emails:
            decision = approve("send_email", email, editable=True)
            outcomes.append(once("send", send_email, decision.args) if decision else "not sent")
        return {"status": "; ".join(outcomes) or "the model proposed no e-mail"}

    return StateGraph(Errand).add_node(assistant).add_edge(START, "assistant").compile(name="demo-email")


def scripted_model(request: str) -> AIMessage:
    args = {"to": "li.si@example.com", "subject": "Meeting moved", "body": "Our meeting is now on Friday at 10:00."}
    return AIMessage("", tool_calls=[{"name": "send_email", "args": args, "id": "call-1"}])


INPUT: Errand = {"request": "E-mail li.si@example.com that our meeting has moved to Friday at 10:00."}

graph = build(RunnableLambda(scripted_model))
