"""The MCP SDK, with messages as plain JSON. All that differs between its versions 1 and 2 is here."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.shared import exceptions

Json = dict[str, Any]
Handler = Callable[[Json], Awaitable[Json]]

_IS_V1 = hasattr(exceptions, "McpError")
_ERROR: Any = getattr(exceptions, "McpError" if _IS_V1 else "MCPError")
_METHODS: dict[str, tuple[Any, Any]] = {
    "ping": (types.PingRequest, types.EmptyResult),
    "tools/list": (types.ListToolsRequest, types.ListToolsResult),
    "tools/call": (types.CallToolRequest, types.CallToolResult),
    "prompts/list": (types.ListPromptsRequest, types.ListPromptsResult),
    "prompts/get": (types.GetPromptRequest, types.GetPromptResult),
    "resources/list": (types.ListResourcesRequest, types.ListResourcesResult),
    "resources/templates/list": (types.ListResourceTemplatesRequest, types.ListResourceTemplatesResult),
    "resources/read": (types.ReadResourceRequest, types.ReadResourceResult),
}
METHOD_NOT_FOUND, INVALID_PARAMS = types.METHOD_NOT_FOUND, types.INVALID_PARAMS


def as_json(message: Any) -> Json:
    return {} if message is None else dict(message.model_dump(by_alias=True, mode="json", exclude_unset=True))


def invalid_params(message: str) -> Exception:
    data = types.ErrorData(code=INVALID_PARAMS, message=message)
    error: Exception = _ERROR(data) if _IS_V1 else _ERROR.from_error_data(data)
    return error


def code_of(error: Exception) -> int | None:
    """The JSON-RPC code of an error, if it has one."""
    return int(error.error.code) if isinstance(error, _ERROR) else None


async def send(session: Any, method: str, params: Json | None = None) -> Json:
    request, result = _METHODS[method]
    return as_json(await session.send_request(request.model_validate({"method": method, "params": params}), result))


async def serve_stdio(handlers: Mapping[str, Handler], instructions: str) -> None:
    """Answer a client on standard input and output until it leaves."""
    server: Any = Server("signoff", version=version("signoff"), instructions=instructions)

    async def handle(method: str, *given: Any) -> Any:
        params = given[0].params if _IS_V1 else given[1]
        result = _METHODS[method][1].model_validate(await handlers[method](as_json(params)))
        return types.ServerResult(result) if _IS_V1 else result

    for method in handlers:
        request = _METHODS[method][0]
        if _IS_V1:
            server.request_handlers[request] = partial(handle, method)
        else:
            params = types.PaginatedRequestParams if "list" in method else request.model_fields["params"].annotation
            server.add_request_handler(method, params, partial(handle, method))
    async with stdio_server() as (read, write):
        await server.run(read, write, server.create_initialization_options())
