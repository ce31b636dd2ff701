"""An annotation may name what only a type checker imports."""

import __future__

import sys

import pytest

from tests.prebuilt.kit import alone, call, turn

HEAD = """
from typing import Annotated, Literal, Optional, TypedDict
from langchain_core.tools import StructuredTool
from signoff.func import entrypoint, task
from signoff.graph import START, StateGraph
from signoff.prebuilt import InjectedState, ToolNode
from signoff.types import Command
"""


def program(source):
    """Python 3.14 puts off evaluating annotations by itself, and older ones when they are told to."""
    flags, names = 0 if sys.version_info >= (3, 14) else __future__.annotations.compiler_flag, {}
    exec(compile(HEAD + source, "<program>", "exec", flags, dont_inherit=True), names)
    return names


def test_nodes_routers_and_reducers_run_and_their_other_annotations_count():
    graph = program("""
def add(current: Missing, update: Missing) -> Missing:
    return current + update

State = TypedDict("State", {"log": Annotated[list, add]})

def first(state: Missing, config: RunnableConfig | None = None) -> Command[Literal["second"]]:
    return Command(goto="second", update={"log": [config["configurable"]["who"]]})

class Second:
    def __call__(self, state: missing.State, runtime: Optional[Runtime[Missing]] = None, store: Shop = "own"):
        return {"log": [runtime.context, store]}

def route(state: Missing) -> Literal["first"]:
    return "first"

builder = StateGraph(State).add_node(first).add_node("second", Second())
graph = builder.add_conditional_edges(START, route).compile()
""")["graph"]
    assert graph.invoke({"log": []}, {"configurable": {"who": "ana"}}, context="eu") == {"log": ["ana", "eu", "own"]}
    assert ("first", "second") in [(edge.source, edge.target) for edge in graph.get_graph().edges]


def test_an_entrypoint_and_its_task_run():
    flow = program("""
@task
def double(amount: Missing) -> Missing:
    return 2 * amount

@entrypoint()
def flow(amount: Missing) -> list[Missing]:
    return [double(amount).result()]
""")["flow"]
    assert flow.invoke(4) == [8]


def test_a_tool_gets_its_hidden_arguments_and_a_handler_its_errors():
    node = program("""
def pay(amount: Missing, state: Annotated[dict, InjectedState], runtime: ToolRuntime) -> Missing:
    raise KeyError(f"{amount} {len(state['messages'])} {runtime.tool_call_id}")

def handle(error: KeyError) -> Missing:
    return error.args[0]

schema = {"type": "object", "properties": {"amount": {"type": "integer"}}}
tool = StructuredTool(name="pay", description="Pay.", args_schema=schema, func=pay)
node = ToolNode([tool], handle_tool_errors=handle)
""")["node"]
    assert alone(node).invoke(turn(call("pay", "c7", amount=5)))["messages"][-1].content == "5 1 c7"


def test_a_handler_of_errors_that_are_out_of_reach_is_refused_by_name():
    with pytest.raises(ValueError, match="'BankError' is not one"):
        program("def handle(error: BankError): ...\nToolNode([], handle_tool_errors=handle)")
