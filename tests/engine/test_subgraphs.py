"""Graphs inside graphs, as nodes and called from nodes."""

import asyncio
from typing import TypedDict

import pytest

from signoff import Inbox
from signoff.errors import InvalidUpdateError
from signoff.graph import START, StateGraph
from signoff.types import Command, Send, interrupt
from tests.graph.kit import THREAD, Trip, ask, asked, before, flaky, line, mark, open_questions, thread


@pytest.fixture
def ran():
    return []


def harbour(ran=None, **options):
    return line(moor=mark("moor", ran), weigh=mark("weigh", ran), clear=ask("Clear it?")).compile(**options)


def called(inner):
    return lambda state: inner.invoke(state)


@pytest.fixture(params=["as a node", "called"])
def embed(request):
    return called if request.param == "called" else lambda inner: inner


def test_a_subgraph_shares_the_keys_that_both_have_and_keeps_the_rest(driver):
    class Office(TypedDict):
        port: str
        stamp: str

    office = line(Office, ink=lambda s: {"stamp": "✓"}, use=lambda s: {"port": s["port"] + s["stamp"]}).compile()
    assert driver.invoke(line(office=office).compile(), {"port": "Cádiz"}) == {"trail": [], "port": "Cádiz✓"}


def test_a_pause_three_graphs_down_is_answered_at_the_top_and_nothing_runs_twice(saver, driver, embed, ran):
    coast = line(harbour=embed(harbour(ran))).compile()
    graph = line(coast=embed(coast), sail=mark("sail", ran)).compile(saver)
    (question,) = driver.invoke(graph, {}, THREAD)["__interrupt__"]
    top = driver.get_state(graph, THREAD, subgraphs=True)
    middle = top.tasks[0].state
    bottom = middle.tasks[0].state
    assert (top.next, middle.next, bottom.next) == (("coast",), ("harbour",), ("clear",))
    assert top.interrupts == middle.interrupts == bottom.interrupts == (question,)
    assert bottom.values == {"trail": ["moor", "weigh"]}
    assert driver.invoke(graph, Command(resume="ok"), THREAD) == {"trail": ["moor", "weigh", "ok", "sail"]}
    assert ran == ["moor", "weigh", "sail"]


def test_an_answer_that_names_the_latest_checkpoint_is_a_resume_and_no_replay(memory, embed, ran):
    graph = line(harbour=embed(harbour(ran))).compile(memory)
    graph.invoke({}, THREAD)
    assert graph.invoke(Command(resume="ok"), graph.get_state(THREAD).config) == {"trail": ["moor", "weigh", "ok"]}
    assert ran == ["moor", "weigh"]


def test_a_failure_inside_goes_on_from_the_inner_node(memory, embed, ran):
    inner = line(moor=mark("moor", ran), weigh=flaky(mark("weigh", ran), OSError())).compile()
    graph = line(harbour=embed(inner)).compile(memory)
    with pytest.raises(OSError):
        graph.invoke({}, THREAD)
    assert graph.invoke(None, THREAD)["trail"] == ran == ["moor", "weigh"]


def test_each_call_of_a_subgraph_in_one_node_has_its_own_state_and_questions(saver, ran):
    inner = line(moor=mark("moor", ran), clear=lambda state: {"port": interrupt(state["port"])}).compile()
    graph = line(tour=lambda state: {"trail": [inner.invoke({"port": port})["port"] for port in "AB"]}).compile(saver)
    assert asked(graph.invoke({}, THREAD)) == ["A"]
    assert asked(graph.invoke(Command(resume="a"), THREAD)) == ["B"]
    assert graph.get_state(THREAD, subgraphs=True).tasks[0].state.values["port"] == "B"
    assert (graph.invoke(Command(resume="b"), THREAD), ran) == ({"trail": ["a", "b"]}, ["moor", "moor"])


@pytest.mark.parametrize("fan_out", ["sends", "gather"])
def test_parallel_runs_of_a_subgraph_ask_side_by_side(memory, fan_out):
    inner = line(clear=lambda state: {"trail": [interrupt(state["port"])]}).compile()

    async def gather(state):
        results = await asyncio.gather(*(inner.ainvoke({"port": port}) for port in "ABC"))
        return {"trail": [result["trail"][0] for result in results]}

    def keep_trail(state):
        return {"trail": inner.invoke(state)["trail"]}

    sends = StateGraph(Trip).add_node(keep_trail)
    sends.add_conditional_edges(START, lambda state: [Send("keep_trail", {"port": port}) for port in "ABC"])
    graph = (sends if fan_out == "sends" else line(gather=gather)).compile(memory)
    assert sorted(asked(asyncio.run(graph.ainvoke({}, THREAD)))) == ["A", "B", "C"]
    for port in "CAB":
        result = asyncio.run(graph.ainvoke(Command(resume={open_questions(graph)[port]: port.lower()}), THREAD))
    assert result == {"trail": ["a", "b", "c"]}


def test_a_breakpoint_inside_stops_the_whole_run_and_the_inner_state_can_be_edited(saver, embed):
    inner = line(moor=mark("moor"), weigh=mark("weigh")).compile(interrupt_before=["weigh"])
    graph = line(harbour=embed(inner), sail=mark("sail")).compile(saver)
    graph.invoke({}, THREAD)
    assert [(question.kind, question.node) for question in Inbox(saver).pending()] == [("breakpoint", "weigh")]
    graph.update_state(graph.get_state(THREAD).tasks[0].state, {"trail": ["edit"]})
    assert graph.invoke(None, THREAD) == {"trail": ["moor", "edit", "weigh", "sail"]}


@pytest.mark.parametrize(("as_node", "given"), [(None, Command(resume="ok")), ("clear", None)])
def test_an_edit_inside_keeps_the_question_or_stands_in_for_its_node(memory, embed, as_node, given):
    graph = line(harbour=embed(harbour())).compile(memory)
    graph.invoke({}, THREAD)
    graph.update_state(graph.get_state(THREAD, subgraphs=True).tasks[0].state.config, {"port": "Vigo"}, as_node)
    assert len(open_questions(graph)) == (as_node is None)
    assert graph.invoke(given, THREAD) == {"trail": ["moor", "weigh", *(["ok"] if given else [])], "port": "Vigo"}


@pytest.mark.parametrize("finished", [False, True])
def test_a_replay_from_a_checkpoint_inside_starts_there(saver, embed, ran, finished):
    graph = line(harbour=embed(harbour(ran)), sail=mark("sail")).compile(saver)
    (old,) = graph.invoke({}, THREAD)["__interrupt__"]
    past = before(graph, "weigh", graph.get_state(THREAD).tasks[0].state)
    if finished:
        graph.invoke(Command(resume="first"), THREAD)
    (new,) = graph.invoke(None, past)["__interrupt__"]
    assert ran == ["moor", "weigh", "weigh"]
    assert [question.id for question in Inbox(saver).pending()] == [new.id] != [old.id]
    assert graph.invoke(Command(resume="again"), THREAD) == {"trail": ["moor", "weigh", "again", "sail"]}


def test_a_fork_inside_carries_its_edit_to_the_top(memory, embed):
    graph = line(harbour=embed(harbour())).compile(memory)
    graph.invoke({}, THREAD)
    past = before(graph, "weigh", graph.get_state(THREAD).tasks[0].state)
    graph.invoke(Command(resume="first"), THREAD)
    graph.invoke(None, graph.update_state(past, {"trail": ["edit"]}))
    assert graph.invoke(Command(resume="again"), THREAD) == {"trail": ["moor", "edit", "weigh", "again"]}


@pytest.mark.parametrize(("checkpointer", "visits"), [(True, [1, 2, 3]), (None, [1, 1, 1]), (False, [1, 1, 1])])
def test_only_checkpointer_true_keeps_a_subgraphs_state_from_call_to_call(saver, checkpointer, visits):
    inner = line(moor=mark("moor")).compile(checkpointer)
    graph = line(visit=lambda state: {"trail": [len(inner.invoke({})["trail"])]}).compile(saver)
    assert [graph.invoke({}, THREAD) for _ in range(3)][-1] == {"trail": visits}
    assert graph.invoke({}, thread("other")) == {"trail": [1]}


def test_going_back_takes_a_subgraph_that_keeps_its_state_back_too(memory):
    inner = line(moor=mark("moor")).compile(True)
    graph = line(visit=lambda state: {"trail": [len(inner.invoke({})["trail"])]}).compile(memory)
    graph.invoke({}, THREAD)
    after_one = graph.get_state(THREAD).config
    graph.invoke({}, THREAD)
    assert graph.invoke({}, after_one) == {"trail": [1, 2]}


def test_a_subgraph_that_stores_nothing_starts_over_but_its_question_is_kept(memory, ran):
    graph = line(harbour=harbour(ran, checkpointer=False)).compile(memory)
    graph.invoke({}, THREAD)
    assert graph.invoke(Command(resume="ok"), THREAD) == {"trail": ["moor", "weigh", "ok"]}
    assert ran == ["moor", "weigh"] * 2


def test_checkpointer_true_is_refused_at_the_top():
    with pytest.raises(RuntimeError, match="for subgraphs"):
        harbour(checkpointer=True).invoke({}, THREAD)


def test_a_graph_called_with_a_thread_of_its_own_pauses_without_its_caller(memory):
    inner = harbour(checkpointer=memory)
    graph = line(start=lambda state: {"trail": asked(inner.invoke({}, thread("errand")))}).compile(memory)
    assert graph.invoke({}, THREAD) == {"trail": ["Clear it?"]}
    assert inner.invoke(Command(resume="ok"), thread("errand")) == {"trail": ["moor", "weigh", "ok"]}


def test_a_command_for_the_parent_updates_and_steers_it_even_after_a_pause(memory, driver, embed):
    def divert(state):
        return Command(graph=Command.PARENT, goto=interrupt("Where?"), update={"trail": ["diverted"]})

    inner = line(divert=divert, never=mark("never")).compile()
    graph = line(harbour=embed(inner)).add_node("dock", mark("dock")).compile(memory)
    driver.invoke(graph, {}, THREAD)
    assert driver.invoke(graph, Command(resume="dock"), THREAD) == {"trail": ["diverted", "dock"]}


def test_a_command_for_the_parent_is_refused_where_there_is_none():
    with pytest.raises(InvalidUpdateError, match="no parent"):
        line(divert=lambda state: Command(graph=Command.PARENT, goto="dock")).compile().invoke({})


def test_subgraphs_are_listed_by_their_path(embed):
    inner = harbour()
    coast = line(harbour=embed(inner)).compile()
    graph = line(coast=embed(coast), sail=mark("sail")).compile()
    assert dict(graph.get_subgraphs()) == {"coast": coast}
    assert dict(graph.get_subgraphs(recurse=True)) == {"coast": coast, "coast|harbour": inner}


def test_a_subgraph_that_keeps_its_state_forgets_each_of_a_thousand_abandoned_branches(memory):
    class Tally(TypedDict):
        calls: int

    inner = StateGraph(Tally).add_node("add", lambda state: {"calls": state.get("calls", 0) + 1})
    inner = inner.add_edge(START, "add").compile(checkpointer=True)
    graph = StateGraph(Tally).add_node("tally", lambda state: inner.invoke({})).add_edge(START, "tally").compile(memory)
    for turn in range(1, 1011):
        assert graph.invoke({}, THREAD) == {"calls": turn}
        _, earlier = graph.get_state_history(THREAD, limit=2)
        assert graph.invoke(None, earlier.config) == {"calls": turn}
