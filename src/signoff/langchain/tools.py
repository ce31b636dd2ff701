"""The tools that a graph shows, and what their arguments have to fit."""

from collections.abc import Iterator
from typing import Any

from signoff.engine.program import Blueprint, Node

_schemas: dict[type, dict[str, Any]] = {}
_MAX_SCHEMAS = 512


def tools_of(node: Node) -> dict[str, Any]:
    """A tool node's tools by name, even if it is wrapped in a config or in fallbacks."""
    source = node.work and node.work.source
    while inner := (fields := getattr(source, "__dict__", {})).get("bound") or fields.get("runnable"):
        source = inner
    return dict(fields.get("tools_by_name", {}))


def tools_in(blueprint: Blueprint) -> dict[str, Any]:
    return {name: tool for node in blueprint.nodes.values() for name, tool in tools_of(node).items()}


def reviewed_in(blueprint: Blueprint) -> Iterator[tuple[str, dict[str, Any]]]:
    """The tools that LangChain's review middleware asks about, each with its settings. Its requests leave those out."""
    for node in blueprint.nodes.values():
        fields = getattr(node.work and node.work.source, "__dict__", {})
        middleware = getattr(fields.get("func") or fields.get("afunc"), "__self__", None)
        if any(cls.__name__ == "HumanInTheLoopMiddleware" for cls in type(middleware).__mro__):
            yield from vars(middleware)["interrupt_on"].items()


def schema_of(tool: Any) -> dict[str, Any]:
    """The schema that the model was given. Making one takes longer than a step does, so it is kept."""
    from langchain_core.utils.function_calling import convert_to_openai_tool

    if isinstance(cls := tool.args_schema, type) and cls in _schemas:
        return _schemas[cls]
    # A custom tool of OpenAI's takes one text.
    parameters = convert_to_openai_tool(tool).get(
        "function", {"parameters": {"properties": {"__arg1": {"type": "string"}}}}
    )
    schema = {"type": "object", **parameters.get("parameters", {})}
    if isinstance(cls, type):
        if len(_schemas) >= _MAX_SCHEMAS:
            _schemas.clear()
        _schemas[cls] = schema
    return schema
