"""The node that makes a model's tool calls."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, Literal, Self

from langchain_core.messages import ToolCall
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langchain_core.tools import tool as as_tool

from signoff.approvals.tool_rules import Approvals, Rules
from signoff.engine.frames import Frame, running
from signoff.prebuilt import tool_tasks
from signoff.prebuilt.injection import InjectedState, InjectedStore, ToolRuntime, injections_of
from signoff.prebuilt.tool_call import AsyncToolCallWrapper, Call, Toolbox, ToolCallRequest, ToolCallWrapper
from signoff.prebuilt.tool_errors import ErrorHandling, ToolInvocationError, handling_of, invalid_arguments_only
from signoff.prebuilt.tool_history import Turn, is_signed, messages_of, turn_of, with_edits
from signoff.prebuilt.tool_results import combined

__all__ = [
    "AsyncToolCallWrapper",
    "InjectedState",
    "InjectedStore",
    "ToolCallRequest",
    "ToolCallWrapper",
    "ToolInvocationError",
    "ToolNode",
    "ToolRuntime",
    "tools_condition",
]


class ToolNode(Runnable[Any, Any]):
    """Makes the tool calls of the last AI message, side by side, and returns their tool messages.

    Each call is a task of its own: it asks its own questions, and once it has finished it is not made again on a
    resume or a retry. `approval` gives the tools that wait for a person, by name or by a pattern such as
    `delete_*`, each with True or with its terms.

    `handle_tool_errors` says which errors go back to the model: by default only invalid arguments; all with True, or
    with a string to say instead; those of the given classes; or those that a function's parameter is annotated with.
    `wrap_tool_call(request, execute)` and its async twin run around every call.
    """

    name: str

    def __init__(
        self,
        tools: Sequence[BaseTool | Callable[..., Any]],
        *,
        name: str = "tools",
        tags: list[str] | None = None,
        handle_tool_errors: ErrorHandling = invalid_arguments_only,
        messages_key: str = "messages",
        wrap_tool_call: ToolCallWrapper | None = None,
        awrap_tool_call: AsyncToolCallWrapper | None = None,
        approval: Approvals | None = None,
    ) -> None:
        made = [tool if isinstance(tool, BaseTool) else as_tool(tool) for tool in tools]
        self.name, self.tags, self._messages_key = name, tags, messages_key
        self._error_handling = handle_tool_errors
        self.tools_by_name: dict[str, BaseTool] = {tool.name: tool for tool in made}
        self._box = Toolbox(
            self.tools_by_name,
            {tool.name: injections_of(tool) for tool in made},
            Rules(approval).checked(self.tools_by_name),
            handling_of(handle_tool_errors),
            wrap_tool_call,
            awrap_tool_call,
        )
        self._must_await = awrap_tool_call is not None and wrap_tool_call is None
        if self._must_await or any(isinstance(tool, StructuredTool | Tool) and tool.func is None for tool in made):
            # A runnable with `afunc` and no `func` can only be awaited, which a worker has to know.
            self.afunc = self.ainvoke

    @property
    def _handle_tool_errors(self) -> ErrorHandling:
        """langgraph-supervisor reads this and `_messages_key` to build a copy, which would lack the approvals."""
        if guarded := [name for name in self.tools_by_name if self._box.rules.of(name)]:
            raise ValueError(
                f"A library is rebuilding the tool node {self.name!r}, and the copy would run {guarded[0]!r} "
                "without its approval. Give that tool to one of the agents, or put the handoff tools in this node too."
            )
        return self._error_handling

    def _with_approval(self, approval: Approvals) -> Self:
        own, added = self._box.rules, Rules(approval).checked(self.tools_by_name)
        if twice := [name for name in self.tools_by_name if own.of(name) and added.matching(name)]:
            raise ValueError(f"The approval for {min(twice)!r} is given to both the agent and its ToolNode. Keep one.")
        twin = copy.copy(self)
        added.entries |= {name: rule for name, rule in own.entries.items() if name not in added.entries}
        twin._box = self._box._replace(rules=added)
        return twin

    def _begin(self, input: Any, given: RunnableConfig | None, extra: Any) -> tuple[Frame | None, Turn, RunnableConfig]:
        if extra:
            raise TypeError(f"A tool node takes no argument {min(extra)!r}.")
        config = ensure_config(given)
        config["tags"] = [*config["tags"], *(self.tags or ())]
        frame = running(config["configurable"])
        return frame, turn_of(input, self._messages_key, frame), config

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        """Takes a state, a list of messages, or a list of tool calls. It also works outside a graph."""
        if self._must_await:
            raise TypeError(f"{self.name!r} has only awrap_tool_call. Use ainvoke(), or add a wrap_tool_call.")
        frame, turn, config = self._begin(input, config, kwargs)

        def make(call: ToolCall) -> Any:
            return Call(self._box, turn, config, call).make()

        return _update(turn, tool_tasks.run_all(frame, turn.calls, make, config))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        frame, turn, config = self._begin(input, config, kwargs)

        async def make(call: ToolCall) -> Any:
            return await Call(self._box, turn, config, call).amake()

        return _update(turn, await tool_tasks.arun_all(frame, turn.calls, make, config))


def _update(turn: Turn, outcomes: list[Any]) -> Any:
    edits = {call["id"]: edit for call, (_, edit) in zip(turn.calls, outcomes, strict=True) if edit is not None}
    edited = [with_edits(turn.message, edits)] if edits and turn.message and not is_signed(turn.message) else []
    return combined([*edited, *(reply for reply, _ in outcomes)], turn.key)


def tools_condition(state: Any, messages_key: str = "messages") -> Literal["tools", "__end__"]:
    """A conditional edge: to the node "tools" if the last message has tool calls, else to END."""
    if not (messages := messages_of(state, messages_key)):
        raise ValueError(f"No messages found in the state under {messages_key!r}, so there is nothing to route on.")
    return "tools" if getattr(messages[-1], "tool_calls", None) else "__end__"
