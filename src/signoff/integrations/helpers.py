"""The small functions and types that libraries take from LangGraph's private modules."""

from collections.abc import Mapping, Sequence
from typing import Any, Final, Literal, TypeAlias

from langchain_core import runnables
from langchain_core.messages import ToolCall
from langchain_core.runnables import RunnableConfig
from pydantic import BaseModel
from typing_extensions import TypedDict

from signoff.prebuilt.agent_model import has_tools
from signoff.prebuilt.tool_node import ToolNode

CONF: Final = "configurable"

RunnableLike: TypeAlias = runnables.base.RunnableLike[Any, Any]
StateSchemaType: TypeAlias = type[Any]
StructuredResponseSchema: TypeAlias = dict[str, Any] | type[BaseModel]

ToolCallWithContext = TypedDict(
    "ToolCallWithContext", {"__type": Literal["tool_call_with_context"], "tool_call": ToolCall, "state": Any}
)
"""One call, sent to a tool node with the state that it is to see."""

ensure_config = runnables.ensure_config
_ToolNode = ToolNode


class DeprecatedKwargs(TypedDict):
    """Annotates a `**kwargs` that takes only old spellings."""


def patch_configurable(config: RunnableConfig | None, patch: Mapping[str, Any]) -> RunnableConfig:
    """A copy of a config with more entries in its `configurable`."""
    config = config or {}
    return {**config, CONF: {**config.get(CONF, {}), **patch}}


def _should_bind_tools(model: Any, tools: Sequence[Any]) -> bool:
    return not has_tools(model, tools)
