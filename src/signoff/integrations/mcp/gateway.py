"""Starting the servers, and serving what they offer."""

import asyncio
import logging
import os
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial

from signoff.integrations.mcp import replies, sdk
from signoff.integrations.mcp.calls import Asking, Calls
from signoff.integrations.mcp.catalog import PROMPTS, RESOURCES, TEMPLATES, TOOLS, Catalog, Offer
from signoff.integrations.mcp.config import ServerConfig
from signoff.integrations.mcp.sdk import Json
from signoff.integrations.mcp.upstream import Upstream

_ABOVE = "SIGNOFF_MCP_ABOVE"
"""A variable that tells a gateway which servers have led to its own start."""

logger = logging.getLogger("signoff.mcp")


def _allowed(patterns: Sequence[str], tools: Mapping[str, Offer]) -> set[str]:
    allowed = set()
    for pattern in patterns:
        if not (matches := {name for name in tools if name == pattern or fnmatchcase(name, pattern)}):
            raise ValueError(f"--allow {pattern!r} matches no tool. Nothing was served. The tools are {list(tools)}.")
        allowed |= matches
    return allowed


def _upstream(name: str, config: ServerConfig) -> Upstream:
    if config.identity in (above := os.environ.get(_ABOVE, "")):
        raise ValueError(f"The server {name!r} is this gateway itself. Give the gateway a file without that entry.")
    if config.model_extra:
        logger.warning("%s: these settings have no effect here: %s", name, ", ".join(config.model_extra))
    return Upstream(name, config, {_ABOVE: f"{above} {config.identity}"})


async def _serve(servers: Sequence[Upstream], allow: Sequence[str], calls: Calls) -> None:
    catalog = Catalog(servers)
    # The tools are listed once, so that what `allow` was checked against is what it covers.
    tools = await catalog.offers(TOOLS)
    allowed = _allowed(allow, tools)

    async def list_tools(_: Json) -> Json:
        # `execution` offers to run a tool as an MCP task, which the gateway does not.
        items = [tool.item | {"name": name} for name, tool in tools.items()]
        return {"tools": [{key: value for key, value in item.items() if key != "execution"} for item in items]}

    async def call_tool(params: Json) -> Json:
        name, args = params["name"], params.get("arguments") or {}
        if (tool := tools.get(name)) is None:
            raise sdk.invalid_params(f"There is no tool {name!r}.")
        if name in allowed:
            return await tool.server.request("tools/call", {"name": tool.item["name"], "arguments": args})
        return await calls.call(name, tool, args)

    handlers: dict[str, sdk.Handler] = {
        **{kind.method: partial(catalog.listing, kind) for kind in (PROMPTS, RESOURCES, TEMPLATES)},
        "tools/list": list_tools,
        "tools/call": call_tool,
        "prompts/get": catalog.get_prompt,
        "resources/read": catalog.read_resource,
    }
    instructions = [replies.INSTRUCTIONS, *(server.greeting.get("instructions") for server in servers)]
    logger.info("Serving %d tools, of which %d ask first.", len(tools), len(tools) - len(allowed))
    await sdk.serve_stdio(handlers, "\n\n".join(filter(None, instructions)))


async def serve(configs: Mapping[str, ServerConfig], allow: Sequence[str], asking: Asking) -> None:
    """Serve over standard input and output until the client leaves. Every tool asks unless `allow` matches it."""
    calls, servers = Calls(asking), [_upstream(name, config) for name, config in configs.items()]
    try:
        await asyncio.gather(*(server.connect() for server in servers))
        await _serve(servers, allow, calls)
    finally:
        await calls.finish()
        await asyncio.gather(*(server.close() for server in servers))
