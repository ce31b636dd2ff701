"""An agent that calls tools in a loop."""

from collections.abc import Callable, Sequence
from dataclasses import field, is_dataclass, make_dataclass
from itertools import pairwise
from typing import Annotated, Any, Literal, NotRequired

from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from pydantic import BaseModel, create_model
from typing_extensions import TypedDict

from signoff.approvals.tool_rules import Approvals
from signoff.checkpoint.base import BaseCheckpointSaver
from signoff.constants import END, START
from signoff.graph.compiled import CompiledStateGraph
from signoff.graph.message import add_messages
from signoff.graph.schemas import Managed, hints_of
from signoff.graph.state import StateGraph
from signoff.prebuilt.agent_model import Prompt, from_name, prompt_runnable, with_tools
from signoff.prebuilt.agent_steps import Conclude, Routes, Think
from signoff.prebuilt.tool_node import ToolNode
from signoff.store.base import BaseStore

__all__ = [
    "AgentState",
    "AgentStatePydantic",
    "AgentStateWithStructuredResponse",
    "AgentStateWithStructuredResponsePydantic",
    "create_react_agent",
]

_RemainingSteps = Annotated[int, Managed(lambda remaining: remaining)]
_CONCLUDE = "generate_structured_response"


class AgentState(TypedDict):
    """An agent's state. Subclass it to add keys."""

    messages: Annotated[Sequence[BaseMessage], add_messages]
    remaining_steps: NotRequired[_RemainingSteps]


class AgentStatePydantic(BaseModel):
    messages: Annotated[Sequence[BaseMessage], add_messages]
    remaining_steps: _RemainingSteps = 25


class AgentStateWithStructuredResponse(AgentState):
    structured_response: dict[str, Any] | BaseModel


class AgentStateWithStructuredResponsePydantic(AgentStatePydantic):
    structured_response: Any = None


def _state_schema(given: Any, concludes: bool) -> Any:
    if given is None:
        return AgentStateWithStructuredResponse if concludes else AgentState
    needed = {"messages", "remaining_steps", *(["structured_response"] if concludes else [])}
    if missing := needed - hints_of(given).keys():
        raise ValueError(
            f"Missing required key(s) {sorted(missing)} in state_schema. Add them, or subclass AgentState."
        )
    return given


def _with_model_input(schema: Any) -> Any:
    """The state as the model's node reads it, with the key in which a hook leaves it other messages."""
    key, name = "llm_input_messages", f"{schema.__name__}ForModel"
    if key in hints_of(schema):
        return schema
    if issubclass(schema, BaseModel):
        return create_model(name, __base__=schema, llm_input_messages=(Any, None))
    if is_dataclass(schema):
        frozen = vars(schema)["__dataclass_params__"].frozen
        return make_dataclass(name, [(key, Any, field(default=None))], bases=(schema,), frozen=frozen)  # type: ignore[arg-type]
    return TypedDict(name, {**hints_of(schema), key: Any})  # type: ignore[operator]


def _tool_node(tools: Any, approval: Approvals | None) -> ToolNode:
    if not isinstance(tools, ToolNode):
        return ToolNode([tool for tool in tools if not isinstance(tool, dict)], approval=approval)
    return tools if approval is None else tools._with_approval(approval)


def _bound_model(model: Any, tools: Any, node: ToolNode) -> Any:
    model = from_name(model) if isinstance(model, str) else model
    if isinstance(model, Runnable):
        built_in = [] if isinstance(tools, ToolNode) else [tool for tool in tools if isinstance(tool, dict)]
        return with_tools(model, list(node.tools_by_name.values()), built_in)
    if not callable(model):
        raise TypeError(f"model takes a chat model, its name, or a function that returns one, not {model!r:.100}.")
    return model


def _add_loop(builder: StateGraph, node: ToolNode, first: str, last: str, finish: str, version: str) -> None:
    direct = {name for name, tool in node.tools_by_name.items() if tool.return_direct}
    # Approvers' edits to several calls go into one message, so one task has to write them all.
    routes = Routes(first, finish, version == "v2" and not node._box.rules, last != "agent", direct)
    builder.add_node("tools", node)
    builder.add_conditional_edges(last, routes.after_model, ["tools", finish, *([first] if routes.hooked else [])])
    if direct:
        builder.add_conditional_edges("tools", routes.after_tools, [first, END])
    else:
        builder.add_edge("tools", first)


def create_react_agent(
    model: str | Runnable[Any, Any] | Callable[..., Any],
    tools: Sequence[BaseTool | Callable[..., Any] | dict[str, Any]] | ToolNode,
    *,
    prompt: Prompt = None,
    response_format: Any = None,
    pre_model_hook: Any = None,
    post_model_hook: Any = None,
    state_schema: Any = None,
    context_schema: Any = None,
    checkpointer: BaseCheckpointSaver | bool | None = None,
    store: BaseStore | None = None,
    interrupt_before: Sequence[str] | None = None,
    interrupt_after: Sequence[str] | None = None,
    debug: bool = False,
    version: Literal["v1", "v2"] = "v2",
    name: str | None = None,
    approval: Approvals | None = None,
) -> CompiledStateGraph[Any, Any, Any, Any]:
    """A graph whose node "agent" calls the model, and whose node "tools" makes its calls, until it makes none.

    `model` is a chat model, a name such as "openai:gpt-5", or a function of the state and the runtime that returns a
    model with its tools bound. `approval` is `ToolNode`'s. `response_format` is a schema or (prompt, schema), which one
    more model call fills in under "structured_response". The hooks are nodes before and after "agent"; the first may
    return "llm_input_messages" to show the model other messages than the history.
    """
    if version not in ("v1", "v2"):
        raise ValueError(f"version takes 'v1' or 'v2', not {version!r}.")
    schema = _state_schema(state_schema, response_format is not None)
    node = _tool_node(tools, approval)
    model = _bound_model(model, tools, node)
    builder: StateGraph = StateGraph(schema, context_schema)
    seen = schema if pre_model_hook is None else _with_model_input(schema)
    builder.add_node("agent", Think(model, prompt_runnable(prompt), name), input_schema=seen)
    steps = {"pre_model_hook": pre_model_hook, "agent": model, "post_model_hook": post_model_hook}
    line = [step for step, action in steps.items() if action is not None]
    finish = END if response_format is None else _CONCLUDE
    if node.tools_by_name:
        _add_loop(builder, node, line[0], line[-1], finish, version)
    else:
        builder.add_edge(line[-1], finish)
    for start, end in pairwise([START, *line]):
        builder.add_edge(start, end)
        if end != "agent":
            builder.add_node(end, steps[end])
    if response_format is not None:
        builder.add_node(_CONCLUDE, Conclude(model, response_format))
    return builder.compile(
        checkpointer,
        store=store,
        interrupt_before=interrupt_before,
        interrupt_after=interrupt_after,
        debug=debug,
        name=name,
    )
