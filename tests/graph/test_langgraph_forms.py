"""Older spellings and side doors that LangGraph programs use."""

import asyncio
from importlib import import_module
from typing import TypedDict

import pytest
from langgraph.graph import StateGraph as LangGraph
from langgraph.types import Command as LangGraphCommand
from langgraph.types import interrupt as langgraph_interrupt

from signoff.errors import GraphChanged, InvalidUpdateError
from signoff.func import entrypoint, task
from signoff.graph import START, StateGraph
from signoff.runtime import RunControl
from signoff.types import RetryPolicy
from tests.graph.kit import THREAD, Trip, ask, flaky, line, mark, single, thread

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
AT_ONCE = RetryPolicy(initial_interval=0, jitter=False)


class Port(TypedDict):
    port: str


@pytest.mark.parametrize(
    "path",
    [
        "constants.Send",
        "constants.Interrupt",
        "graph.message.AnyMessage",
        "graph.state.CompiledStateGraph",
        "graph.state.START",
        "checkpoint.base.CheckpointTuple",
        "checkpoint.memory.MemorySaver",
        "checkpoint.postgres.aio.AsyncPostgresSaver",
        "managed.is_last_step.RemainingSteps",
        "pregel.Pregel",
        "store.base.IndexConfig",
        "store.postgres.aio.AsyncPostgresStore",
        "store.sqlite.aio.AsyncSqliteStore",
        "types.StreamPart",
        "typing.ContextT",
    ],
)
def test_a_name_is_where_langgraph_has_it(path):
    module, _, name = path.rpartition(".")
    assert hasattr(import_module(f"langgraph.{module}"), name) and hasattr(import_module(f"signoff.{module}"), name)


def test_older_keywords_of_a_graph_do_what_the_newer_ones_do(memory):
    builder = StateGraph(Trip, config_schema=Port, input=Trip, output=Port)
    builder.add_node("look", flaky(lambda state: {"port": str(state)}, ConnectionError()), retry=AT_ONCE, input=Port)
    graph = builder.add_node("rest", mark("rest")).add_edge(START, "look").add_edge("look", "rest").compile(memory)
    assert graph.invoke({"port": "Kiel"}, THREAD, checkpoint_during=False) == {"port": "{'port': 'Kiel'}"}
    assert builder.context_schema is Port
    assert ("rest",) not in [state.next for state in graph.get_state_history(THREAD)]


def test_older_keywords_of_the_functional_api_do_too():
    hail = task(retry=AT_ONCE)(flaky(str.upper, ConnectionError()))
    ship = entrypoint(retry=AT_ONCE, config_schema=Port)(flaky(lambda word: hail(word).result(), ConnectionError()))
    assert ship.invoke("ahoy") == "AHOY"


def test_a_misspelt_keyword_is_still_refused():
    with pytest.raises(TypeError, match="retries"):
        single(mark("work"), retries=3)


def test_a_setting_that_would_do_nothing_is_refused():
    with pytest.raises((AttributeError, TypeError, ValueError), match="step_timeout"):
        single(mark("work")).compile().step_timeout = 5


def test_one_node_can_be_invoked_alone():
    assert line(load=mark("load"), sail=mark("sail")).compile().nodes["sail"].invoke({}) == {"trail": ["sail"]}


def test_a_savers_checkpoints_can_be_read_without_the_graph(saver):
    graph = line(sail=mark("sail")).compile(saver)
    graph.invoke({"port": "Kiel"}, THREAD)
    graph.invoke({}, thread("other"))
    history = list(graph.get_state_history(THREAD))
    assert saver.get(THREAD)["channel_values"] == {"trail": ["sail"], "port": "Kiel"}
    assert [(found.config, found.metadata) for found in saver.list(THREAD)] == [(s.config, s.metadata) for s in history]
    assert saver.get_tuple(history[1].config).parent_config == history[2].config
    assert [found.config for found in saver.list(THREAD, before=history[0].config, limit=1)] == [history[1].config]
    assert {found.config["configurable"]["thread_id"] for found in saver.list(None)} == {"shipment-7", "other"}
    assert saver.get(thread("nobody")) is None

    async def twins():
        return await saver.aget(THREAD), [found async for found in saver.alist(THREAD, filter={"source": "input"})]

    assert asyncio.run(twins()) == (saver.get(THREAD), [saver.get_tuple(history[-1].config)])


def test_a_version_2_result_can_still_be_read_like_a_dict(memory):
    result = line(load=mark("load"), clear=ask("Clear it?")).compile(memory).invoke({}, THREAD, version="v2")
    assert result["trail"] == ["load"] and "__interrupt__" in result
    assert result["__interrupt__"][0].value == "Clear it?"


def test_a_node_can_see_that_a_drain_was_requested():
    control = RunControl()

    def look(state, runtime):
        before = runtime.drain_requested
        control.request_drain("deploy")
        return {"trail": [before, runtime.drain_requested, runtime.drain_reason]}

    assert single(look).compile().invoke({}, control=control) == {"trail": [False, True, "deploy"]}


def test_a_left_over_langgraph_command_is_refused_as_input_and_the_question_stays(memory):
    graph = line(clear=ask("Clear it?")).compile(memory)
    (question,) = graph.invoke({}, THREAD)["__interrupt__"]
    with pytest.raises((InvalidUpdateError, TypeError), match=r"signoff\.types"):
        graph.invoke(LangGraphCommand(resume="ok"), THREAD)
    assert graph.get_state(THREAD).interrupts == (question,)


def test_a_left_over_langgraph_command_is_refused_from_a_node():
    with pytest.raises((InvalidUpdateError, TypeError), match=r"signoff\.types"):
        single(lambda state: LangGraphCommand(update={"port": "Kiel"})).compile().invoke({})


def test_an_inner_langgraph_graph_runs_as_a_node_but_its_pause_is_never_taken_for_its_end(memory):
    def around(node):
        inner = LangGraph(Trip).add_node("inner", node).add_edge(START, "inner").compile()
        return line(inner=inner, sail=mark("sail", ran)).compile(memory)

    ran = []
    with pytest.raises(GraphChanged, match=r"signoff\.install\(\)"):
        around(lambda state: langgraph_interrupt("Clear it?")).invoke({"port": "Kiel"}, THREAD)
    assert ran == []
    assert around(mark("inner")).invoke(None, THREAD)["trail"] == ["inner", "sail"]
