"""What each stream mode yields, and what reading, leaving or resuming from a stream does to the run."""

import asyncio
import threading
from dataclasses import dataclass

import pytest

from signoff import Inbox
from signoff.config import get_stream_writer
from signoff.errors import ThreadBusy
from signoff.types import Command
from tests.graph.kit import PATIENCE, THREAD, abreast, ask, flaky, line, mark, open_questions

LOADED, SAILED = {"load": {"trail": ["load"]}}, {"sail": {"trail": ["sail"]}}


def voyage(saver=None, ran=None, **options):
    return line(load=mark("load", ran), sail=mark("sail", ran)).compile(saver, **options)


def names(path):
    return [part.partition(":")[0] for part in path]


def test_updates_are_the_default_and_values_show_the_state_after_each_step(driver):
    assert driver.stream(voyage(), {}) == driver.invoke(voyage(), {}, stream_mode="updates") == [LOADED, SAILED]
    states = driver.stream(voyage(), {"trail": [0]}, stream_mode="values")
    assert [state["trail"] for state in states] == [[0], [0, "load"], [0, "load", "sail"]]


def test_a_list_of_modes_labels_each_chunk(driver):
    chunks = driver.stream(line(load=mark("load")).compile(), {"trail": []}, stream_mode=["values", "updates"])
    assert chunks == [("values", {"trail": []}), ("updates", LOADED), ("values", {"trail": ["load"]})]


def test_a_pause_ends_a_stream_with_its_question_and_a_breakpoint_with_none(memory, driver):
    graph = line(clear=ask("Clear it?"), sail=mark("sail")).compile(memory, interrupt_before=["sail"])
    chunks = driver.stream(graph, {"port": "Lima"}, THREAD, stream_mode=["updates", "values"])
    question = {"__interrupt__": graph.get_state(THREAD).interrupts}
    assert chunks[1:] == [("updates", question), ("values", {"trail": [], "port": "Lima", **question})]
    assert driver.stream(graph, Command(resume="ok"), THREAD) == [{"clear": {"trail": ["ok"]}}, {"__interrupt__": ()}]


def test_a_quick_nodes_update_arrives_while_its_sibling_still_runs():
    seen = threading.Event()
    stream = abreast(load=mark("load"), wait=lambda state: {"trail": [seen.wait(PATIENCE)]}).compile().stream({})
    assert next(stream) == LOADED
    seen.set()
    assert list(stream) == [{"wait": {"trail": [True]}}]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_custom_chunk_arrives_while_its_node_still_runs(is_async):
    seen = threading.Event()

    def hoist(state, writer):
        writer("half way")
        get_stream_writer()(seen.wait(PATIENCE))

    async def read():
        return [seen.set() or chunk async for chunk in graph.astream({}, stream_mode="custom")]

    graph = line(hoist=hoist).compile()
    chunks = asyncio.run(read()) if is_async else [seen.set() or c for c in graph.stream({}, stream_mode="custom")]
    assert chunks == ["half way", True]


def test_a_writer_that_nobody_listens_to_does_no_harm():
    assert (
        line(hoist=lambda state, writer: writer("unheard") or {"port": "Lima"}).compile().invoke({})["port"] == "Lima"
    )


def test_chunks_before_a_failure_arrive_before_its_error():
    def hoist(state, writer):
        writer("straining")
        raise OSError("snapped")

    chunks = []
    with pytest.raises(OSError, match="snapped"):
        chunks.extend(line(load=mark("load"), hoist=hoist).compile().stream({}, stream_mode=["updates", "custom"]))
    assert chunks == [("updates", LOADED), ("custom", "straining")]


def test_the_tasks_mode_gives_each_tasks_start_and_its_result_question_or_error(memory):
    graph = line(load=mark("load"), clear=ask("Clear it?"), sail=flaky(None, OSError("fog"))).compile(memory)
    start, result, _, paused = graph.stream({"port": "Lima"}, THREAD, stream_mode="tasks")
    assert (start["name"], start["input"]) == ("load", {"trail": [], "port": "Lima"})
    assert result == {"id": start["id"], "name": "load", "error": None, "result": {"trail": ["load"]}, "interrupts": []}
    assert paused["id"] == graph.get_state(THREAD).tasks[0].id
    assert {ask["value"]: ask["id"] for ask in paused["interrupts"]} == open_questions(graph)
    events = []
    with pytest.raises(OSError) as raised:
        events.extend(graph.stream(Command(resume="ok"), THREAD, stream_mode="tasks"))
    assert (events[-1]["name"], events[-1]["error"]) == ("sail", raised.value)


def test_the_checkpoints_mode_agrees_with_the_history(saver, driver):
    graph = voyage(saver)
    chunks = driver.stream(graph, {}, THREAD, stream_mode="checkpoints")
    assert [(c["values"], tuple(c["next"]), c["config"], c["metadata"], c["parent_config"]) for c in chunks[::-1]] == [
        (state.values, state.next, state.config, state.metadata, state.parent_config)
        for state in graph.get_state_history(THREAD)
    ]


def test_the_debug_mode_gives_checkpoints_and_tasks_with_their_step(memory):
    events = line(load=mark("load")).compile(memory).stream({}, THREAD, stream_mode="debug")
    assert [(event["step"], event["type"]) for event in events] == [
        (-1, "checkpoint"),
        (0, "checkpoint"),
        (1, "task"),
        (1, "task_result"),
        (1, "checkpoint"),
    ]


def test_print_mode_prints_and_changes_no_result(capsys):
    assert voyage().invoke({}, print_mode="updates") == {"trail": ["load", "sail"]}
    assert capsys.readouterr().out == f"[updates] {LOADED}\n[updates] {SAILED}\n"


def test_a_subgraphs_chunks_come_with_their_path_and_only_when_asked_for(driver):
    inner = line(load=lambda state, writer: writer("creak") or {"trail": ["load"]}).compile()
    graph, modes = line(coast=line(quay=inner).compile()).compile(), ["custom", "updates"]
    assert driver.stream(graph, {}, stream_mode=modes) == [("updates", {"coast": {"trail": ["load"]}})]
    assert [(names(path), *rest) for path, *rest in driver.stream(graph, {}, stream_mode=modes, subgraphs=True)] == [
        (["coast", "quay"], "custom", "creak"),
        (["coast", "quay"], "updates", LOADED),
        (["coast"], "updates", {"quay": {"trail": ["load"]}}),
        ([], "updates", {"coast": {"trail": ["load"]}}),
    ]


def test_version_2_gives_every_chunk_one_shape_and_the_state_its_class(memory, driver):
    @dataclass
    class Ship:
        trail: list

    graph = line(Ship, load=mark("load"), clear=ask("Clear it?")).compile(memory)
    chunks = driver.stream(graph, {"trail": []}, THREAD, stream_mode=["updates", "values"], version="v2")
    questions = graph.get_state(THREAD).interrupts
    assert chunks[1] == {"type": "updates", "ns": (), "data": LOADED}
    assert chunks[-1] == {"type": "values", "ns": (), "data": Ship(["load"]), "interrupts": questions}
    paused, done = (driver.invoke(graph, given, THREAD, version="v2") for given in (None, Command(resume="ok")))
    assert (paused.value, paused.interrupts, done.value, done.interrupts) == (
        Ship(["load"]),
        questions,
        Ship(["ok"]),
        (),
    )


def test_a_run_advances_only_as_its_stream_is_read_and_a_closed_stream_can_be_carried_on(saver):
    ran = []
    stream = voyage(saver, ran).stream({}, THREAD)
    assert ran == []
    assert (next(stream), ran) == (LOADED, ["load"])
    stream.close()
    assert voyage(saver, ran).invoke(None, THREAD)["trail"] == ran == ["load", "sail"]


@pytest.mark.parametrize("subgraphs", [False, True])
def test_a_question_is_stored_before_it_is_streamed_and_can_be_answered_inside_the_loop(saver, subgraphs):
    graph = line(harbour=line(clear=ask("Clear it?")).compile(), sail=mark("sail")).compile(saver)
    results = []
    for chunk in graph.stream({}, THREAD, subgraphs=subgraphs, version="v2"):
        if not results:
            (question,) = chunk["data"]["__interrupt__"]
            assert Inbox(saver).get(question.id).status == "pending"
            results.append(graph.invoke(Command(resume={question.id: "ok"}), THREAD))
    assert results == [graph.get_state(THREAD).values] == [{"trail": ["ok", "sail"]}]


def test_a_stream_left_suspended_gives_way_to_a_newer_call_and_runs_nothing_more(saver):
    ran = []
    graph = voyage(saver, ran)
    stream = graph.stream({}, THREAD)
    next(stream)
    assert graph.invoke(None, THREAD) == {"trail": ["load", "sail"]}
    with pytest.raises(ThreadBusy):
        next(stream)
    assert graph.get_state(THREAD).values["trail"] == ran == ["load", "sail"]


@pytest.mark.parametrize("turns", range(4))
def test_breaking_out_of_an_async_stream_lets_the_next_call_edit_and_carry_on(saver, turns):
    async def main(graph):
        async for _ in graph.astream({}, THREAD):
            break
        for _ in range(turns):  # The loop closes the stream in a task of its own, which gets this far.
            await asyncio.sleep(0)
        await graph.aupdate_state(THREAD, {"port": "Lima"})
        return await graph.ainvoke(None, THREAD)

    assert asyncio.run(main(voyage(saver))) == {"trail": ["load", "sail"], "port": "Lima"}


def test_reading_the_state_inside_the_loop_does_not_disturb_the_stream(saver):
    graph = voyage(saver)
    assert [graph.get_state(THREAD).values["trail"] for _ in graph.stream({}, THREAD)] == [["load"], ["load", "sail"]]
