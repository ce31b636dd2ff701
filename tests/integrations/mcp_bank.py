"""An MCP server for the gateway's tests, on either version of the SDK. A payment is a line in ./paid.log."""

import os
import sys
from typing import Annotated

import anyio
import uvicorn
from mcp.types import CallToolResult, ToolAnnotations
from pydantic import Field

try:
    from mcp.server.fastmcp import FastMCP as Server
except ImportError:
    from mcp.server.mcpserver import MCPServer as Server

NAME = os.environ.get("BANK", "the bank")
server = Server("bank", log_level="WARNING")
print("Signing in with", os.environ.get("BANK_LOGIN"), file=sys.stderr, flush=True)


@server.tool()
async def pay(to: str, amount: Annotated[int, Field(le=1000)]) -> str:
    """Pay somebody."""
    with open("paid.log", "a", encoding="utf-8") as log:
        print(to, amount, file=log)
    if to == "crash":
        os._exit(1)
    while to == "slow" and not os.path.exists("go"):
        await anyio.sleep(0.02)
    return f"Paid {amount} to {to}."


@server.tool()
def audit() -> dict[str, str]:
    return {"login": os.environ["BANK_LOGIN"]}


@server.tool()
def close_account():
    text = f"{os.environ['BANK_LOGIN']} may not do that."
    return CallToolResult.model_validate({"content": [{"type": "text", "text": text}], "isError": True})


@server.tool(annotations=ToolAnnotations.model_validate({"readOnlyHint": True}))
def get_balance() -> str:
    return f"100 at {NAME}"


@server.resource("bank://terms")
def terms() -> str:
    return f"The terms of {NAME}"


@server.resource("bank://accounts/{number}")
def account(number: str) -> str:
    return f"Account {number} at {NAME}"


@server.prompt()
def greet(who: str) -> str:
    return f"Welcome {who} to {NAME}"


if __name__ == "__main__":
    if len(sys.argv) == 1:
        server.run()
    else:
        app = server.sse_app() if sys.argv[1] == "sse" else server.streamable_http_app()
        uvicorn.run(app, fd=int(sys.argv[2]), log_level="error")
