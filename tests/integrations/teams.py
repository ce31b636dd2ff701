"""Teams of agents, written with libraries that import LangGraph. Files in the current folder record what they did."""

import os
import signal
from pathlib import Path
from uuid import uuid4

from deepagents import create_deep_agent
from deepagents.middleware.filesystem import FilesystemState
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.managed import RemainingSteps
from langgraph_supervisor import create_supervisor
from langgraph_swarm import SwarmState, create_handoff_tool, create_swarm


class Model(BaseChatModel):
    """Makes the first round of calls that the chat has no reply to, so that any process can go on with the script."""

    rounds: list[dict[str, dict]]

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        answered = {message.name for message in messages if message.type == "tool"}
        due = next((calls for calls in self.rounds if not calls.keys() <= answered), {})
        calls = [{"name": name, "args": args, "id": uuid4().hex} for name, args in due.items()]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("" if due else "done", tool_calls=calls))])


def pay(amount: int) -> str:
    """Pay an invoice."""
    with open("paid", "a") as ledger:
        print(amount, file=ledger)
    return "paid"


def archive() -> str:
    """Kills the first process that calls it."""
    if not Path("killed").exists():
        Path("killed").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return "archived"


CLERK = {
    "model": Model(
        rounds=[
            {"write_file": {"file_path": "/发票.txt", "content": "500 due"}},
            {"pay": {"amount": 500}},
            {"edit_file": {"file_path": "/发票.txt", "old_string": "due", "new_string": "paid"}, "archive": {}},
        ]
    ),
    "tools": [pay, archive],
    "interrupt_on": {"pay": True},
    "name": "clerk",
    "system_prompt": "You pay invoices.",
}


class Office(FilesystemState, SwarmState):
    remaining_steps: RemainingSteps


deep = create_deep_agent(
    Model(rounds=[{"task": {"description": "Pay the invoice.", "subagent_type": "clerk"}}]),
    subagents=[{**CLERK, "description": "Pays invoices."}],
    name="deep",
)

supervisor = create_supervisor(
    [create_deep_agent(**CLERK)], model=Model(rounds=[{"transfer_to_clerk": {}}]), state_schema=Office
).compile(name="supervisor")

desk = create_agent(Model(rounds=[{"transfer_to_clerk": {}}]), [create_handoff_tool(agent_name="clerk")], name="desk")
swarm = create_swarm([desk, create_deep_agent(**CLERK)], default_active_agent="desk", state_schema=Office).compile(
    name="swarm"
)
