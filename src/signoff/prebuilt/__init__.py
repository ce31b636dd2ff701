"""Ready-made parts for agents that call tools."""

from typing import TYPE_CHECKING, Any

from signoff.approvals.tool_rules import ToolApproval
from signoff.prebuilt.chat_agent_executor import create_react_agent
from signoff.prebuilt.tool_node import InjectedState, InjectedStore, ToolNode, ToolRuntime, tools_condition

if TYPE_CHECKING:
    from signoff.prebuilt.middleware import ApprovalMiddleware as ApprovalMiddleware
    from signoff.stream.transformers import ToolCallTransformer as ToolCallTransformer
else:

    def __getattr__(name: str) -> Any:
        # It needs the `langchain` package, which in turn imports this one after `install()`.
        if name == "ApprovalMiddleware":
            from signoff.prebuilt.middleware import ApprovalMiddleware

            return ApprovalMiddleware
        if name == "ToolCallTransformer":
            from signoff.stream.transformers import ToolCallTransformer

            return ToolCallTransformer
        raise AttributeError(f"module 'signoff.prebuilt' has no attribute {name!r}")


__all__ = [
    "InjectedState",
    "InjectedStore",
    "ToolApproval",
    "ToolNode",
    "ToolRuntime",
    "create_react_agent",
    "tools_condition",
]
