"""Prints what v3 streams say, on LangGraph or, given the argument `signoff`, after `install()`."""

import asyncio
import json
import sys

if sys.argv[1] == "signoff":
    import signoff

    signoff.install()

from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt


class Caller(GenericFakeChatModel):
    def bind_tools(self, *_, **__):
        return self


def around(node):
    return StateGraph(MessagesState).add_node("n", node).add_edge(START, "n")


def agent():
    scout = create_agent(GenericFakeChatModel(messages=iter(["found it"])), name="scout")

    @tool
    def look() -> str:
        """Look."""
        return scout.invoke({"messages": "look"})["messages"][-1].text

    replies = [AIMessage("", tool_calls=[{"name": "look", "args": {}, "id": "c"}]), "done"]
    return create_agent(Caller(messages=iter(replies), disable_streaming=True), [look], name="lead")


GRAPHS = [
    agent,
    lambda: around(around(around(lambda _: {"messages": AIMessage("hi")}).compile()).compile()).compile(),
    lambda: around(around(lambda _: interrupt("ok?")).compile()).compile(InMemorySaver()),
    lambda: around(around(lambda _: 1 / 0).compile()).compile(),
]
CALL = {"messages": "go"}, {"configurable": {"thread_id": "t"}}


def shape(event):
    method, params = event["method"], event["params"]
    data = params["data"]
    if method == "values":
        said = [[each.text for each in data["messages"]], [each.value for each in params["interrupts"]]]
    elif method == "messages":
        said = [data[0]["event"], data[0].get("delta")] if isinstance(data[0], dict) else data[0].text
    else:
        said = [data.get(key) for key in ("event", "graph_name", "cause", "error", "tool_name", "tool_call_id")]
    return [event["seq"], method, [part.partition(":")[0] for part in params["namespace"]], said]


async def main():
    for make in GRAPHS:
        try:
            for event in make().stream_events(*CALL, version="v3"):
                print(json.dumps(shape(event)))
        except ZeroDivisionError:
            print("raised")
        try:
            async for event in await make().astream_events(*CALL, version="v3"):
                print(json.dumps(shape(event)))
        except ZeroDivisionError:
            print("raised")
    for each in agent().stream_events(*CALL, version="v3").subagents:
        print(each.name, each.cause, [list(reply.text) for reply in each.messages], len(each.output["messages"]))


asyncio.run(main())
