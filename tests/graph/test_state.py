"""Kinds of state, reducers, and what nodes may return."""

import operator
from dataclasses import dataclass, field
from typing import Annotated, NotRequired, TypedDict

import pydantic
import pytest

from signoff.errors import InvalidUpdateError
from signoff.graph import END, START, StateGraph
from signoff.types import Command, Overwrite
from tests.graph.kit import THREAD, abreast, line, mark


@dataclass
class AsDataclass:
    crates: Annotated[list, operator.add] = field(default_factory=list)
    port: str = "home"


class AsModel(pydantic.BaseModel):
    crates: Annotated[list[int], operator.add] = []
    port: str = "home"


@pytest.mark.parametrize("schema", [AsDataclass, AsModel])
def test_a_node_gets_an_instance_of_a_class_state_with_its_defaults_and_may_return_one(schema, memory, driver):
    seen = []
    builder = line(schema, look=seen.append, load=lambda state: schema(crates=[2], port=state.port.upper()))
    result = driver.invoke(builder.compile(memory), {"crates": [1]}, THREAD)
    assert seen == [schema(crates=[1], port="home")]
    assert result == {"crates": [1, 2], "port": "HOME"}


def test_a_model_converts_input_for_nodes_and_refuses_bad_input_before_anything_is_stored(memory):
    graph = line(AsModel, count=lambda state: {"port": str(sum(state.crates))}).compile(memory)
    with pytest.raises(pydantic.ValidationError, match="crates"):
        graph.invoke({"crates": ["many"]}, THREAD)
    assert list(graph.get_state_history(THREAD)) == []
    assert graph.invoke({"crates": ["1", 2]}, THREAD)["port"] == "3"


def test_a_key_with_a_reducer_starts_empty_and_any_other_starts_absent():
    class State(TypedDict):
        tonnes: Annotated[int, operator.add]
        flags: NotRequired[Annotated[set[str], operator.or_]]
        papers: Annotated[dict, operator.or_]
        port: str

    seen = []
    line(State, look=seen.append).compile().invoke({})
    assert seen == [{"tonnes": 0, "flags": set(), "papers": {}}]


def test_a_reducer_whose_type_has_no_empty_value_takes_the_first_write_as_it_is():
    class State(TypedDict):
        deepest: Annotated[int | None, max]

    graph = abreast(State, a=lambda state: {"deepest": -9}, b=lambda state: {"deepest": -4}).compile()
    assert graph.invoke({}) == {"deepest": -4}


def test_a_reducer_that_works_in_place_is_applied_once_even_before_a_conditional_edge():
    def extend(old, new):
        old.extend(new)
        return old

    class State(TypedDict):
        trail: Annotated[list, extend]

    builder = abreast(State, a=mark("a"), b=mark("b")).add_conditional_edges("a", lambda state: END)
    assert builder.compile().invoke({"trail": ["in"]}) == {"trail": ["in", "a", "b"]}


@pytest.mark.parametrize(
    ("schema", "given", "result"),
    [(Annotated[list, operator.add], [1], [1, 1, 1]), (str, "ab", "abab"), (int, 0, 0)],
)
def test_the_state_may_be_one_bare_value(schema, given, result, memory):
    graph = line(schema, double=lambda state: state * 2).compile(memory)
    assert graph.invoke(given, THREAD) == graph.get_state(THREAD).values == result


def test_input_and_output_schemas_narrow_what_goes_in_and_out_and_nodes_may_share_private_keys():
    class Order(TypedDict):
        goods: str

    class Quote(TypedDict):
        price: int

    class Both(Order, Quote):
        pass

    class Workings(TypedDict):
        margin: int

    def estimate(state: Both):
        assert state == {"goods": "tea"}
        return {"margin": 3}

    def quote(state: Workings):
        assert state == {"margin": 3}
        return {"price": 10 + state["margin"]}

    builder = StateGraph(Both, input_schema=Order, output_schema=Quote).add_sequence([estimate, quote])
    assert builder.add_edge(START, "estimate").compile().invoke({"goods": "tea", "price": 1}) == {"price": 13}


def test_two_writes_to_a_plain_key_in_one_step_are_refused_by_its_name():
    graph = abreast(east=lambda state: {"port": "Kobe"}, west=lambda state: {"port": "Cork"}).compile()
    with pytest.raises(InvalidUpdateError, match=r"'port'.*reducer"):
        graph.invoke({})


@pytest.mark.parametrize("write", [Overwrite(["fresh"]), {"__overwrite__": ["fresh"]}])
def test_an_overwrite_passes_the_reducer_by_and_beats_its_siblings(write, memory):
    builder = abreast(a=mark("a"), b=lambda state: {"trail": write}, c=mark("c"))
    graph = builder.add_node("d", mark("d")).add_edge("b", "d").compile(memory, interrupt_before=["d"])
    graph.invoke({"trail": ["stale"]}, THREAD)
    assert graph.invoke(None, THREAD) == {"trail": ["fresh", "d"]}


def test_two_overwrites_of_a_key_in_one_step_are_refused():
    graph = abreast(a=lambda state: {"trail": Overwrite([])}, b=lambda state: {"trail": Overwrite([])}).compile()
    with pytest.raises(InvalidUpdateError, match="'trail'"):
        graph.invoke({})


@pytest.mark.parametrize(
    ("returned", "added"),
    [
        (None, []),
        ({}, []),
        ({"not in the state": 1}, []),
        (Command(update={"trail": [1]}), [1]),
        (Command(update=[("trail", [1]), ("trail", [2])]), [1, 2]),
        ([Command(update={"trail": [1]}), {"trail": [2]}], [1, 2]),
    ],
)
def test_a_node_may_return_nothing_a_dict_or_commands(returned, added):
    assert line(load=lambda state: returned).compile().invoke({"trail": [0]}) == {"trail": [0, *added]}


@pytest.mark.parametrize("returned", ["done", 7, Command(resume="yes")])
def test_anything_else_is_refused_with_the_name_of_the_node(returned):
    with pytest.raises(InvalidUpdateError, match="'load'"):
        line(load=lambda state: returned).compile().invoke({})


def test_a_run_changes_neither_its_input_nor_the_next_run():
    graph, given = abreast(a=mark("a"), b=mark("b")).compile(), {"trail": ["in"]}
    assert graph.invoke(given) == graph.invoke(given) == {"trail": ["in", "a", "b"]}
    assert given == {"trail": ["in"]}


def test_new_input_on_a_thread_is_added_to_its_state(memory):
    graph = line(sail=mark("sail")).compile(memory)
    graph.invoke({"trail": [1], "port": "Lagos"}, THREAD)
    assert graph.invoke({"trail": [2]}, THREAD) == {"trail": [1, "sail", 2, "sail"], "port": "Lagos"}
