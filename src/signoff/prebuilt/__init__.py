"""Ready-made parts for agents that call tools."""

from signoff.prebuilt.chat_agent_executor import create_react_agent
from signoff.prebuilt.tool_approval import ToolApproval
from signoff.prebuilt.tool_node import InjectedState, InjectedStore, ToolNode, ToolRuntime, tools_condition

__all__ = [
    "InjectedState",
    "InjectedStore",
    "ToolApproval",
    "ToolNode",
    "ToolRuntime",
    "create_react_agent",
    "tools_condition",
]
