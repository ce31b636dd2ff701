"""An MCP server on stdio, for `mcp_agent.py`. No money moves: a refund is a line in ./refunds.log."""

from mcp.server.fastmcp import FastMCP

server = FastMCP("orders", log_level="WARNING")


@server.tool()
def refund(order: str, amount: int) -> str:
    """Refund an order."""
    with open("refunds.log", "a", encoding="utf-8") as log:
        print(order, amount, file=log)
    return f"Refunded {amount} on {order}."


if __name__ == "__main__":
    server.run()
