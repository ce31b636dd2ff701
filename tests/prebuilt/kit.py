"""A scripted chat model, and short ways to write tool calls."""

from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableLambda
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import Field

from signoff.graph import START, MessagesState, StateGraph

THREAD = {"configurable": {"thread_id": "t"}}


class Scripted(BaseChatModel):
    """Gives the replies of its script in turn, and keeps what it was sent. An exception in the script is raised."""

    script: list[Any]
    heard: list[Any] = Field(default_factory=list)
    offered: list[Any] = Field(default_factory=list)

    @property
    def _llm_type(self):
        return "scripted"

    def _generate(self, messages, stop=None, run_manager=None, tools=(), **_):
        self.heard.append(messages)
        self.offered[:] = tools
        if isinstance(reply := self.script.pop(0), Exception):
            raise reply
        return ChatResult(generations=[ChatGeneration(message=AIMessage(reply) if isinstance(reply, str) else reply)])

    def bind_tools(self, tools, **_):
        return self.bind(tools=[tool if isinstance(tool, dict) else convert_to_openai_tool(tool) for tool in tools])

    def with_structured_output(self, schema, **_):
        return self | RunnableLambda(lambda reply: schema.model_validate_json(reply.content))


def call(name, id="1", /, **args):
    return {"name": name, "args": args, "id": id, "type": "tool_call"}


def asks(*calls):
    return AIMessage("", tool_calls=list(calls))


def turn(*calls, **state):
    return {"messages": [asks(*calls)], **state}


def alone(node, checkpointer=None, state=MessagesState, store=None, **options):
    """A graph of one node, called "tools"."""
    builder = StateGraph(state).add_node("tools", node, **options).add_edge(START, "tools")
    return builder.compile(checkpointer, store=store, name="alone")


def replies(result):
    return {message.tool_call_id: message.content for message in result["messages"] if isinstance(message, ToolMessage)}


def contents(messages):
    return [message.content for message in messages]
