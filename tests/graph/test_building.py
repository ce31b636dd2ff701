"""Putting a graph together, and being told what is wrong with it."""

import enum
import subprocess
import sys
from functools import partial
from typing import Annotated, Literal, TypedDict

import pytest
from langchain_core.runnables import RunnableLambda
from langgraph.cache.memory import InMemoryCache as LangGraphCache
from langgraph.channels import EphemeralValue

from signoff.graph import END, START, StateGraph
from signoff.types import Command
from tests.graph.kit import Trip, line, mark, single


def to_nowhere(state) -> Literal["atlantis", "__end__"]:
    return END


def command_to_nowhere(state) -> Command[Literal["atlantis"]]:
    return Command(goto=END)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda builder: builder.add_edge("load", "atlantis"),
        lambda builder: builder.add_edge("atlantis", "load"),
        lambda builder: builder.add_edge(["load", "atlantis"], END),
        lambda builder: builder.add_conditional_edges("atlantis", lambda state: END),
        lambda builder: builder.add_conditional_edges("load", lambda state: 1, {1: "atlantis"}),
        lambda builder: builder.add_conditional_edges("load", to_nowhere),
        lambda builder: builder.add_node(command_to_nowhere),
        lambda builder: builder.add_node("steer", mark("steer"), destinations=["atlantis"]),
    ],
)
def test_an_edge_that_names_no_node_is_refused_at_compile_with_the_nodes_there_are(spoil):
    builder = spoil(line(load=mark("load")))
    with pytest.raises(ValueError, match=r"'atlantis'.*'load'"):
        builder.compile()


def test_a_graph_with_no_way_in_is_refused():
    with pytest.raises(ValueError, match="edge from START"):
        StateGraph(Trip).add_node("load", mark("load")).compile()


@pytest.mark.parametrize("option", ["interrupt_before", "interrupt_after"])
def test_a_breakpoint_at_a_misspelt_node_is_refused(option, memory):
    with pytest.raises(ValueError, match="'sial'"):
        line(sail=mark("sail")).compile(memory, **{option: ["sial"]})
    with pytest.raises(ValueError, match="'sial'"):
        line(sail=mark("sail")).compile().invoke({}, **{option: ["sial"]})


@pytest.mark.parametrize("name", ["load", START, END, "a|b", "a:b", ""])
def test_a_name_that_is_taken_or_reserved_is_refused(name):
    with pytest.raises(ValueError, match=r"already present|reserved"):
        line(load=mark("load")).add_node(name, mark("again"))


@pytest.mark.parametrize("edge", [(END, "load"), ("load", START), ([], "load")])
def test_an_edge_against_the_flow_is_refused(edge):
    with pytest.raises(ValueError, match="from START to END"):
        line(load=mark("load")).add_edge(*edge)


def test_a_node_that_cannot_be_called_is_refused_by_name():
    with pytest.raises(TypeError, match="'load'"):
        StateGraph(Trip).add_node("load", {"trail": []})


@pytest.mark.parametrize("note", [lambda only: only, EphemeralValue], ids=["one parameter", "a LangGraph channel"])
def test_a_reducer_that_cannot_work_is_refused_by_its_key(note):
    class State(TypedDict):
        draught: Annotated[int, note]

    with pytest.raises(ValueError, match="'draught'"):
        StateGraph(State)


def test_two_schemas_that_disagree_about_a_reducer_are_refused():
    class Other(TypedDict):
        trail: Annotated[list, lambda old, new: new]

    with pytest.raises(ValueError, match="'trail'"):
        StateGraph(Trip, output_schema=Other)


def test_a_cache_written_for_langgraph_is_refused_with_the_name_of_ours():
    with pytest.raises(TypeError, match=r"signoff\.cache\.memory"):
        single(mark("work")).compile(cache=LangGraphCache())


def test_functions_objects_runnables_and_graphs_lend_their_names_to_nodes():
    def load(state, what="load"):
        return {"trail": [what]}

    def lash(state, what):
        return {"trail": [what]}

    class Pilot:
        def __call__(self, state):
            return {"trail": ["pilot"]}

    tug = RunnableLambda(mark("tug"), name="tug")
    harbour = line(moor=lambda state: {"port": "Busan"}).compile(name="harbour")
    builder = StateGraph(Trip).add_sequence([load, partial(lash, what="lash"), Pilot(), tug, harbour])
    updates = builder.set_entry_point("load").set_finish_point("harbour").compile().stream({})
    assert [name for update in updates for name in update] == ["load", "lash", "Pilot", "tug", "harbour"]


def test_members_of_a_string_enum_name_nodes():
    class Stage(enum.StrEnum):
        LOAD = "load"
        SAIL = "sail"

    builder = StateGraph(Trip).add_node(Stage.LOAD, lambda state: Command(goto=Stage.SAIL))
    builder.add_node(Stage.SAIL, mark("sail")).set_conditional_entry_point(lambda state: Stage.LOAD)
    assert builder.compile().invoke({}) == {"trail": ["sail"]}


def test_a_compiled_graph_is_not_changed_by_later_building():
    builder = line(load=mark("load"))
    first = builder.compile()
    second = builder.add_node("sail", mark("sail")).add_edge("load", "sail").compile()
    assert (first.invoke({}), second.invoke({})) == ({"trail": ["load"]}, {"trail": ["load", "sail"]})


LIGHT = """
import sys
import signoff.graph
heavy = lambda: sorted({"pydantic", "langchain_core", "jsonschema_rs", "asyncio", "langgraph"} & sys.modules.keys())
print(heavy())
from signoff.checkpoint.memory import InMemorySaver
from signoff.types import Command, interrupt
builder = signoff.graph.StateGraph(dict).add_node("ask", lambda state: {"ok": interrupt("?")}).set_entry_point("ask")
graph, config = builder.compile(InMemorySaver()), {"configurable": {"thread_id": "1"}}
graph.invoke({}, config)
print(graph.invoke(Command(resume=True), config), heavy())
"""


def test_importing_and_even_pausing_loads_no_heavy_library():
    ran = subprocess.run([sys.executable, "-c", LIGHT], capture_output=True, text=True)
    assert ran.stdout == "[]\n{'ok': True} []\n", ran.stderr
