"""The usual LangGraph e-mail agent, with nothing changed but its imports. The model is scripted, and no mail moves.

    signoff run examples/email_agent.py:graph --input '{"messages": ["Tell 张三 that we meet on Friday."]}'
    signoff answers email agent --yes '{"approved": true}' --no '{"approved": false}'    # once, or on its page
    signoff approve ID                     # or press Yes on its page in `signoff serve`
    signoff worker examples/email_agent.py:graph --until-idle

Like a real model, this one never writes the same draft twice. The node runs again after the answer, and gets back the
reply that it had before it paused: the mail that goes out is the one that was shown.

`python examples/email_agent.py` does the same in one process.
"""

import sys
from typing import Any
from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from signoff.checkpoint.memory import InMemorySaver
from signoff.graph import START, MessagesState, StateGraph
from signoff.types import Command, interrupt


class ScriptedModel(BaseChatModel):
    """Stands in for a chat model that has `send_email` bound as a tool."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def _generate(self, messages: list[BaseMessage], *args: Any, **options: Any) -> ChatResult:
        draft = uuid4().hex[:8]
        print(f"The model writes draft {draft}.", file=sys.stderr, flush=True)
        mail = {"to": "zhang.san@example.com", "subject": "Friday's meeting", "body": f"See you then. (Draft {draft})"}
        reply = AIMessage("", tool_calls=[{"name": "send_email", "args": mail, "id": f"call-{draft}"}])
        return ChatResult(generations=[ChatGeneration(message=reply)])


model = ScriptedModel()


def send_email(to: str, subject: str, body: str) -> str:
    receipt = f"Sent {subject!r} to {to}: {body}"
    print(receipt, flush=True)
    return receipt


def agent(state: MessagesState) -> dict[str, list[BaseMessage]]:
    reply = model.invoke(state["messages"])
    # Ask about every mail before sending any, since the code above an interrupt() runs again.
    answers = [interrupt({"type": "approval", "tool": call["name"], "args": call["args"]}) for call in reply.tool_calls]
    results = [
        ToolMessage(send_email(**call["args"]) if answer["approved"] else "cancelled", tool_call_id=call["id"])
        for call, answer in zip(reply.tool_calls, answers, strict=True)
    ]
    return {"messages": [reply, *results]}


graph = StateGraph(MessagesState).add_node(agent).add_edge(START, "agent").compile(InMemorySaver(), name="email")

if __name__ == "__main__":
    thread = {"configurable": {"thread_id": "friday"}}
    paused = graph.invoke({"messages": ["Tell 张三 that we meet on Friday."]}, thread)
    print(paused["__interrupt__"][0].value)
    graph.invoke(Command(resume={"approved": True}), thread)
