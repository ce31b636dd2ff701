"""What is kept when a node or an edge raises."""

import threading

import pytest

from signoff.errors import UnstorableValue
from signoff.graph import START, StateGraph
from signoff.types import Command, Send, interrupt
from tests.graph.kit import (
    PATIENCE,
    THREAD,
    Trip,
    abreast,
    ask,
    asked,
    flaky,
    line,
    mark,
    open_questions,
    wait_until,
)


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_failure_reaches_the_caller_and_the_run_goes_on_from_the_failed_node(saver, driver, durability):
    ran, storm = [], OSError("storm")
    graph = line(load=mark("load", ran), sail=flaky(mark("sail", ran), storm)).compile(saver)
    with pytest.raises(OSError) as raised:
        driver.invoke(graph, {}, THREAD, durability=durability)
    assert raised.value is storm
    assert [(task.name, task.error) for task in graph.get_state(THREAD).tasks] == [("sail", "OSError('storm')")]
    assert driver.invoke(graph, None, THREAD)["trail"] == ran == ["load", "sail"]


@pytest.mark.parametrize("sibling_ends", ["before", "after"])
def test_a_sibling_that_finished_is_not_run_again(saver, driver, sibling_ends):
    ran, together, failed = [], threading.Barrier(2), []

    def insure(state):
        together.wait(PATIENCE)
        wait_until(lambda: failed or sibling_ends == "before")
        return mark("insure", ran)(state)

    def book(state):
        if not failed:
            together.wait(PATIENCE)
            wait_until(lambda: ran or sibling_ends == "after")
            failed.append(True)
            raise ConnectionError("no line")
        return mark("book", ran)(state)

    graph = abreast(insure=insure, book=book).compile(saver)
    with pytest.raises(ConnectionError):
        driver.invoke(graph, {}, THREAD)
    assert graph.get_state(THREAD)[:2] == ({"trail": ["insure"]}, ("book",))
    assert driver.invoke(graph, None, THREAD)["trail"] == ["book", "insure"]
    assert ran == ["insure", "book"]


def test_of_many_sends_only_those_that_did_not_finish_run_again(memory, driver):
    weighed, jammed = [], {3}

    def weigh(crate):
        if crate in jammed:
            jammed.clear()
            raise OSError("jammed")
        return mark(crate, weighed)(None)

    builder = StateGraph(Trip).add_node(weigh)
    graph = builder.add_conditional_edges(START, lambda state: [Send("weigh", n) for n in range(6)]).compile(memory)
    with pytest.raises(OSError, match="jammed"):
        driver.invoke(graph, {}, THREAD)
    assert driver.invoke(graph, None, THREAD)["trail"] == sorted(weighed) == list(range(6))


def test_after_a_conditional_edge_raises_it_is_followed_again_and_its_node_is_not_rerun(saver, driver):
    ran = []
    builder = line(load=mark("load", ran)).add_node("sail", mark("sail", ran))
    graph = builder.add_conditional_edges("load", flaky(lambda state: "sail", OSError("no chart"))).compile(saver)
    with pytest.raises(OSError, match="no chart"):
        driver.invoke(graph, {}, THREAD)
    assert graph.get_state(THREAD).next == ("load",)
    assert driver.invoke(graph, None, THREAD)["trail"] == ran == ["load", "sail"]


@pytest.mark.parametrize(("bad", "error"), [("no list", TypeError), ([object()], UnstorableValue)])
def test_a_write_that_the_state_refuses_fails_only_the_node_that_made_it(memory, bad, error):
    ran, writes = [], [bad, ["mended"]]

    def sloppy(state):
        wait_until(lambda: ran)
        return {"trail": writes.pop(0)}

    graph = abreast(careful=mark("careful", ran), sloppy=sloppy).compile(memory)
    with pytest.raises(error):
        graph.invoke({}, THREAD)
    assert graph.invoke(None, THREAD) == {"trail": ["careful", "mended"]}
    assert ran == ["careful"]


def test_a_question_asked_beside_a_failure_is_kept(memory, driver):
    def book(state):
        wait_until(lambda: open_questions(graph))
        raise OSError("no line")

    graph = abreast(book=book, clear=ask("Clear it?")).compile(memory)
    with pytest.raises(OSError, match="no line"):
        driver.invoke(graph, {}, THREAD)
    mended = abreast(book=mark("book"), clear=ask("Clear it?")).compile(memory)
    answer = Command(resume={open_questions(graph)["Clear it?"]: "yes"})
    assert driver.invoke(mended, answer, THREAD) == {"trail": ["book", "yes"]}


def test_ctrl_c_in_a_node_frees_the_thread_and_keeps_the_steps_before(saver):
    graph = line(load=mark("load"), sail=flaky(mark("sail"), KeyboardInterrupt())).compile(saver)
    with pytest.raises(KeyboardInterrupt):
        graph.invoke({}, THREAD)
    assert graph.invoke(None, THREAD) == {"trail": ["load", "sail"]}


def test_stop_iteration_in_a_node_is_an_error_and_not_the_end_of_the_run(driver):
    graph = line(pick=lambda state: next(iter([])), sail=mark("sail")).compile()
    with pytest.raises((StopIteration, RuntimeError)):
        driver.stream(graph, {})


def test_new_input_after_a_failure_starts_from_the_top(memory):
    graph = line(load=mark("load"), sail=flaky(mark("sail"), OSError())).compile(memory)
    with pytest.raises(OSError):
        graph.invoke({}, THREAD)
    assert graph.invoke({}, THREAD) == {"trail": ["load", "load", "sail"]}


def test_branches_too_small_for_threads_pause_fail_and_finish_like_any_others(saver, driver):
    builder = abreast(
        a=lambda state: {"trail": ["a"]},
        b=lambda state: {"trail": [interrupt("b?")]},
        c=lambda state: {"trail": [10 // interrupt("c?")]},
    )
    graph = builder.compile(saver)
    assert asked(driver.invoke(graph, {}, THREAD)) == ["b?", "c?"]
    ids = open_questions(graph)
    with pytest.raises(ZeroDivisionError):
        driver.invoke(graph, Command(resume={ids["b?"]: "b", ids["c?"]: 0}), THREAD)
    assert graph.get_state(THREAD).next == ("c",)
    assert driver.invoke(graph, Command(resume={ids["c?"]: 5}), THREAD) == {"trail": ["a", "b", 2]}


def test_a_branch_that_fails_keeps_those_behind_it_from_asking(memory):
    graph = abreast(a=lambda state: state["port"], b=lambda state: interrupt("b?")).compile(memory)
    with pytest.raises(KeyError):
        graph.invoke({}, {**THREAD, "max_concurrency": 1})
    assert not open_questions(graph)
