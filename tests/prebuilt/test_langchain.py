"""LangChain's parts inside a graph, and a graph as one of LangChain's parts."""

import asyncio
from typing import Annotated

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.runnables import Runnable, RunnableLambda
from langchain_core.tools import tool
from langgraph import graph as peer_graph
from typing_extensions import TypedDict

from signoff import graph
from signoff.prebuilt import ToolNode, create_react_agent
from tests.prebuilt.kit import Scripted, alone, asks, call, contents


class Count(TypedDict):
    n: int


@tool
def increment(n: int):
    """Add one."""
    return {"n": n + 1}


@pytest.fixture
def counter():
    return alone(lambda state: {"n": state["n"] + 1}, state=Count)


class Listener(BaseCallbackHandler):
    def __init__(self):
        self.heard = []

    def on_chat_model_start(self, serialized, messages, *, tags, metadata, **_):
        self.heard.append(("model", metadata["langgraph_node"], metadata["user"], {t for t in tags if ":" not in t}))

    def on_tool_start(self, serialized, input, *, tags, metadata, **_):
        self.heard.append(("tool", metadata["langgraph_node"], metadata["user"], {t for t in tags if ":" not in t}))


def test_models_tools_and_chains_are_nodes(driver):
    chat = alone(Scripted(script=["hi"]), state=Annotated[list, graph.add_messages])
    assert contents(driver.invoke(chat, ["hello"])) == ["hello", "hi"]
    assert driver.invoke(alone(increment, state=Count), {"n": 1}) == {"n": 2}
    assert driver.invoke(alone(increment | RunnableLambda(increment.invoke), state=Count), {"n": 1}) == {"n": 3}


def test_callbacks_tags_and_metadata_reach_models_and_tools_that_are_handed_no_config(driver):
    def consult():
        """Ask another model."""
        return Scripted(script=["advice"]).invoke("help").content

    listener = Listener()
    app = create_react_agent(Scripted(script=[asks(call("consult")), "done"]), ToolNode([consult], tags=["box"]))
    app = app.with_config(tags=["app"], metadata={"user": "ana"})
    driver.invoke(app, {"messages": ["go"]}, {"callbacks": [listener], "tags": ["call"]})
    assert listener.heard == [
        ("model", "agent", "ana", {"app", "call"}),
        ("tool", "tools", "ana", {"app", "call", "box"}),
        ("model", "tools", "ana", {"app", "call", "box"}),
        ("model", "agent", "ana", {"app", "call"}),
    ]


def test_a_batch_runs_each_input_on_its_own_thread(driver, counter, memory):
    app = counter.copy({"checkpointer": memory})
    configs = [{"configurable": {"thread_id": thread}} for thread in "abc"]
    first, failed, last = driver.batch(app, [{"n": 1}, {"n": "x"}, {"n": 5}], configs, return_exceptions=True)
    assert (first, type(failed), last) == ({"n": 2}, TypeError, {"n": 6})
    assert app.get_state(configs[2]).values == {"n": 6}


def test_a_graph_composes_in_both_directions(driver, counter):
    assert isinstance(counter, Runnable)
    assert driver.invoke(RunnableLambda(lambda n: {"n": n}) | counter | counter | (lambda state: state["n"]), 1) == 3
    assert driver.invoke({"n": len} | counter, "abc") == {"n": 4}
    assert driver.stream(counter.with_retry(), {"n": 1}) == [{"tools": {"n": 2}}]


@pytest.mark.filterwarnings("ignore:This API is in beta")
def test_a_graph_describes_itself_and_serves_as_a_tool(driver, counter):
    schema = {"properties": {"n": {"title": "N", "type": "integer"}}, "required": ["n"], "title": "Count"}
    assert counter.get_input_jsonschema() == counter.get_output_jsonschema() == {**schema, "type": "object"}
    model = Scripted(script=[asks(call("count", n=1)), "done"])
    app = create_react_agent(model, [counter.as_tool(name="count", description="Count.")])
    assert driver.invoke(app, {"messages": ["go"]})["messages"][2].content == '{"n": 2}'
    assert app.get_input_jsonschema()["required"] == ["messages"]


def events_of(lib):
    def speak(state):
        return {"n": len(GenericFakeChatModel(messages=iter(["a b"])).invoke("go").content)}

    inner = lib.StateGraph(Count).add_node("add", lambda state: increment.invoke(state)).add_edge(lib.START, "add")
    builder = lib.StateGraph(Count).add_sequence([speak, ("sub", inner.compile(name="inner"))])
    app = builder.add_edge(lib.START, "speak").compile(name="outer")

    def shape(event):
        data = {key: getattr(value, "content", value) for key, value in event["data"].items() if key != "input"}
        place = (len(event["parent_ids"]), event["metadata"].get("langgraph_node"), "mine" in event["tags"])
        return event["event"], event["name"], sorted(event), sorted(event["data"]), place, data

    async def collect():
        return [shape(event) async for event in app.astream_events({"n": 0}, {"tags": ["mine"]}, version="v2")]

    return asyncio.run(collect())


def test_astream_events_gives_the_events_that_langgraph_does():
    assert events_of(graph) == events_of(peer_graph)
