"""Tool approval for LangChain's `create_agent`."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain.tools import tool_node

from signoff.approvals.tool_rules import Approvals, Rules
from signoff.prebuilt.tool_call import GUARDS, ToolCallRequest


class ApprovalMiddleware(AgentMiddleware[Any, Any]):
    """Makes tools wait for a person. `approval` is the dict that `ToolNode` takes, and the node applies it itself.

    So wherever this stands among the middleware, what is approved is the call as they all leave it. Several add up,
    and each holds in the sub-agents that the agent's tools run.
    """

    def __init__(self, approval: Approvals) -> None:
        super().__init__()
        if vars(tool_node)["ToolCallRequest"] is not ToolCallRequest:
            raise RuntimeError(
                "ApprovalMiddleware needs create_agent to build a signoff graph, and langchain has the real LangGraph. "
                "Call signoff.install() before anything imports langchain.agents or langgraph."
            )
        self._rules = Rules(approval)

    @contextmanager
    def _applied(self, request: Any) -> Iterator[None]:
        # Only a call shows which tools there are.
        self._rules.checked([tool.name for tool in (*request.runtime.tools, request.tool) if tool is not None])
        token = GUARDS.set((*GUARDS.get(), self._rules))
        try:
            yield
        finally:
            GUARDS.reset(token)

    def wrap_tool_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        with self._applied(request):
            return handler(request)

    async def awrap_tool_call(self, request: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
        with self._applied(request):
            return await handler(request)
