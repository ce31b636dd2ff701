"""Which nodes run, when, and beside which others."""

import asyncio
import contextvars
import threading

import pytest

from signoff.errors import EmptyInputError, GraphDrained, GraphRecursionError, InvalidUpdateError
from signoff.graph import END, START, StateGraph
from signoff.runtime import RunControl
from signoff.types import Command, Send
from tests.graph.kit import PATIENCE, THREAD, Trip, abreast, line, mark, wait_until


def marks(*names):
    builder = StateGraph(Trip)
    for name in names:
        builder.add_node(name, mark(name))
    return builder


def uneven(builder):
    """One branch of a single step and one of two."""
    return builder.add_edge(START, "air").add_edge(START, "rail").add_edge("rail", "road")


def test_a_join_waits_for_all_its_sources_where_separate_edges_do_not(driver):
    joined = uneven(marks("air", "rail", "road", "sort")).add_edge(["air", "road"], "sort")
    apart = uneven(marks("air", "rail", "road", "sort")).add_edge("air", "sort").add_edge("road", "sort")
    assert driver.invoke(joined.compile(), {})["trail"] == ["air", "rail", "road", "sort"]
    assert driver.invoke(apart.compile(), {})["trail"] == ["air", "rail", "road", "sort", "sort"]


def test_a_deferred_node_runs_once_when_no_edge_leads_to_another_node():
    builder = uneven(marks("air", "rail", "road")).add_edge("air", "bill").add_edge("road", "bill")
    builder.add_node("bill", lambda state: {"trail": [len(state["trail"])]}, defer=True)
    assert builder.compile().invoke({})["trail"] == ["air", "rail", "road", 3]


def test_a_conditional_edge_sees_its_own_nodes_update_and_no_siblings():
    seen = []
    builder = abreast(a=mark("a"), b=mark("b")).add_conditional_edges("b", lambda state: seen.append(state) or END)
    builder.compile().invoke({})
    assert seen == [{"trail": ["b"]}]


@pytest.mark.parametrize(("choice", "trail"), [(True, ["air"]), ([0, True], ["air", "rail"]), ("stay", []), ([], [])])
def test_a_conditional_edge_chooses_through_its_map(choice, trail):
    paths = {True: "air", 0: "rail", "stay": END}
    graph = marks("air", "rail").add_conditional_edges(START, lambda state: choice, paths).compile()
    assert graph.invoke({"trail": []}) == {"trail": trail}


def test_a_choice_outside_the_map_is_refused_with_the_choices_there_are():
    graph = marks("air").add_conditional_edges(START, lambda state: "sea", ["air"]).compile()
    with pytest.raises(InvalidUpdateError, match=r"'sea'.*\['air'\]"):
        graph.invoke({})


def test_a_goto_adds_to_the_edges_and_one_that_names_no_node_fails():
    builder = marks("air", "rail").add_node("plan", lambda state: Command(goto=["rail", state["port"]]))
    graph = builder.add_edge(START, "plan").add_edge("plan", "air").compile()
    assert graph.invoke({"port": END})["trail"] == ["air", "rail"]
    with pytest.raises(InvalidUpdateError, match="'sea'"):
        graph.invoke({"port": "sea"})


def test_sends_get_their_own_input_and_write_in_the_order_sent(driver, memory):
    builder = StateGraph(Trip).add_node("weigh", lambda crate: {"trail": [crate]}).add_node("sum", mark("sum"))
    builder.add_conditional_edges(START, lambda state: [Send("weigh", n) for n in [None, *range(60)]])
    graph = builder.add_edge("weigh", "sum").compile(memory)
    assert driver.invoke(graph, {}, THREAD)["trail"] == [None, *range(60), "sum"]


def test_parallel_nodes_overlap_and_write_in_the_order_of_their_names_whoever_ends_first(driver):
    together, ended = threading.Barrier(3), []

    def after(count, name):
        def node(state):
            together.wait(PATIENCE)
            wait_until(lambda: len(ended) == count)
            return mark(name, ended)(state)

        return node

    graph = abreast(b=after(1, "b"), c=after(0, "c"), a=after(2, "a")).compile()
    assert driver.invoke(graph, {})["trail"] == ["a", "b", "c"]
    assert ended == ["c", "b", "a"]


def test_max_concurrency_bounds_how_many_tasks_run_at_once(driver):
    pairs, inside = threading.Barrier(2), threading.Semaphore(2)

    def crane(number):
        assert inside.acquire(blocking=False)
        pairs.wait(PATIENCE)
        inside.release()
        return {"trail": [number]}

    builder = StateGraph(Trip).add_node(crane)
    builder.add_conditional_edges(START, lambda state: [Send("crane", number) for number in range(8)])
    assert driver.invoke(builder.compile(), {}, {"max_concurrency": 2})["trail"] == list(range(8))


def test_a_lone_node_runs_on_the_callers_thread():
    graph = line(look=lambda state: {"trail": [threading.get_ident()]}).compile()
    assert graph.invoke({})["trail"] == [threading.get_ident()]


def test_nodes_see_the_callers_context_variables_and_cannot_change_them(driver):
    tenant = contextvars.ContextVar("tenant")

    def look(state):
        return {"trail": [tenant.set("changed").old_value]}

    tenant.set("acme")
    graph = abreast(a=look, b=look).add_node("c", look).add_edge("a", "c").compile()
    assert (driver.invoke(graph, {})["trail"], tenant.get()) == (["acme"] * 3, "acme")


def test_invoke_works_inside_a_running_event_loop():
    async def main():
        return abreast(a=mark("a"), b=mark("b")).compile().invoke({})

    assert asyncio.run(main()) == {"trail": ["a", "b"]}


def test_a_loop_stops_at_the_recursion_limit_and_can_be_carried_on(memory, driver):
    builder = line(lap=mark("lap")).add_conditional_edges("lap", lambda s: END if len(s["trail"]) == 7 else "lap")
    graph = builder.compile(memory)
    with pytest.raises(GraphRecursionError, match="recursion_limit"):
        driver.invoke(graph, {}, {**THREAD, "recursion_limit": 4})
    assert len(graph.get_state(THREAD).values["trail"]) == 4
    assert len(driver.invoke(graph, None, THREAD)["trail"]) == 7


def test_a_drain_stops_the_run_after_its_step_and_keeps_the_step(memory, driver):
    control = RunControl()
    graph = line(load=lambda state: control.request_drain("deploy") or {"trail": ["load"]}, sail=mark("sail"))
    with pytest.raises(GraphDrained, match="deploy"):
        driver.invoke(graph.compile(memory), {}, THREAD, control=control)
    assert driver.invoke(graph.compile(memory), None, THREAD) == {"trail": ["load", "sail"]}


def test_carrying_on_a_finished_thread_runs_nothing_and_a_missing_one_is_refused(memory):
    graph = line(sail=mark("sail")).compile(memory)
    with pytest.raises(EmptyInputError, match="shipment-7"):
        graph.invoke(None, THREAD)
    assert graph.invoke({}, THREAD) == graph.invoke(None, THREAD) == {"trail": ["sail"]}


def test_a_command_with_only_an_update_starts_a_new_thread_from_the_top(memory):
    graph = line(sail=mark("sail")).compile(memory)
    assert graph.invoke(Command(update={"port": "Suez"}), THREAD) == {"trail": ["sail"], "port": "Suez"}


def test_output_keys_choose_what_is_returned():
    graph = line(sail=mark("sail")).compile()
    assert graph.invoke({"port": "Suez"}, output_keys="trail") == ["sail"]
    assert graph.invoke({"port": "Suez"}, output_keys=["port"]) == {"port": "Suez"}


@pytest.mark.parametrize(
    ("config", "options", "named"),
    [
        (None, {}, "thread_id"),
        ({**THREAD, "recursion_limit": 0}, {}, "recursion_limit"),
        ({**THREAD, "max_concurrency": "2"}, {}, "max_concurrency"),
        (THREAD, {"durability": "never"}, "durability"),
        (THREAD, {"stream_mode": "tokens"}, "tokens"),
        (THREAD, {"version": "v9"}, "version"),
        (THREAD, {"output_keys": "cargo"}, "cargo"),
        (THREAD, {"thread": "1"}, "'thread'"),
    ],
)
def test_a_bad_argument_is_refused_by_name_and_nothing_runs(memory, driver, config, options, named):
    ran = []
    with pytest.raises((TypeError, ValueError), match=named):
        driver.invoke(line(sail=mark("sail", ran)).compile(memory), {}, config, **options)
    assert ran == []
