"""A LangChain agent with a real model and a tool from an MCP server. It does not mention signoff.

    pip install langchain langchain-openai langchain-mcp-adapters
    export OPENAI_API_KEY=...              # for another provider, also OPENAI_BASE_URL and OPENAI_MODEL
    signoff run examples/langgraph.json --input '{"messages": ["Refund 80 on order A-7."]}'
    signoff approve ID                     # or on its page in `signoff serve examples/langgraph.json`
    signoff worker examples/langgraph.json --until-idle

The command line calls `signoff.install()` before it imports this file, and gives the agent its database.
"""

import os
import sys
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_openai import ChatOpenAI

ORDERS = Path(__file__).with_name("mcp_orders.py")


async def make_agent() -> Any:
    client = MultiServerMCPClient({"orders": {"transport": "stdio", "command": sys.executable, "args": [str(ORDERS)]}})
    return create_agent(
        ChatOpenAI(model=os.environ.get("OPENAI_MODEL", "gpt-5")),
        await client.get_tools(),
        system_prompt="You look after a shop's orders.",
        middleware=[HumanInTheLoopMiddleware({"refund": True})],
    )
