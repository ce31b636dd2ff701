"""Asking with `interrupt()`, answering with `Command(resume=)`, and breakpoints."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from signoff import Inbox
from signoff.checkpoint.base import open_saver
from signoff.errors import AlreadyDecided, InvalidAnswer, NodeInterrupt, ThreadBusy, UnknownQuestion
from signoff.graph import END
from signoff.types import Command, interrupt
from tests.graph.kit import (
    PATIENCE,
    THREAD,
    abreast,
    ask,
    asked,
    line,
    mark,
    open_questions,
    thread,
    wait_until,
)


@pytest.fixture
def ran():
    return []


@pytest.fixture
def voyage(memory, ran):
    """A thread that has loaded and waits on "Clear it?"."""
    graph = line(load=mark("load"), clear=ask("Clear it?"), sail=mark("sail", ran)).compile(memory)
    graph.invoke({}, THREAD)
    return graph


def test_a_pause_shows_its_question_in_the_result_the_state_and_the_inbox(saver, driver):
    graph = line(load=mark("load"), clear=ask({"clear": ("tea", 3)}), sail=mark("sail")).compile(saver)
    result = driver.invoke(graph, {}, THREAD)
    (question,), state = result.pop("__interrupt__"), driver.get_state(graph, THREAD)
    assert question.value == {"clear": ("tea", 3)} and re.fullmatch("[0-9a-f]{32}", question.id)
    assert result == state.values == {"trail": ["load"]}
    assert (state.next, state.interrupts, state.tasks[0].interrupts) == (("clear",), (question,), (question,))
    assert [(listed.id, listed.node) for listed in Inbox(saver).pending()] == [(question.id, "clear")]

    assert driver.invoke(graph, Command(resume="ok", actor="mei"), THREAD) == {"trail": ["load", "ok", "sail"]}
    assert Inbox(saver).get(question.id).status == "answered"
    assert "mei" in [event.actor for event in Inbox(saver).audit("shipment-7") if event.question_id == question.id]


@pytest.mark.parametrize("answer", [None, {}, [], False, 0, "", {"name": "not an id"}], ids=repr)
def test_an_empty_or_false_answer_is_an_answer(voyage, answer):
    assert repr(voyage.invoke(Command(resume=answer), THREAD)["trail"]) == repr(["load", answer, "sail"])


def test_an_id_that_is_unknown_or_another_threads_is_refused_and_nothing_is_stored(voyage, memory, ran):
    voyage.invoke({}, thread("other"))
    own, foreign = open_questions(voyage)["Clear it?"], open_questions(voyage, thread("other"))["Clear it?"]
    state, trail = voyage.get_state(THREAD), Inbox(memory).audit()
    for answers in ({"f" * 32: "ok"}, {foreign: "ok"}, {own: "ok", "f" * 32: "ok"}):
        with pytest.raises(UnknownQuestion):
            voyage.invoke(Command(resume=answers), THREAD)
    assert (voyage.get_state(THREAD), Inbox(memory).audit(), ran) == (state, trail, [])
    assert voyage.invoke(Command(resume={own: "ok"}), THREAD)["trail"] == ["load", "ok", "sail"]


def test_an_answer_to_a_thread_that_does_not_exist_starts_none(voyage):
    with pytest.raises(UnknownQuestion, match="'typo'"):
        voyage.invoke(Command(resume="ok"), thread("typo"))
    assert list(voyage.get_state_history(thread("typo"))) == []


def test_an_answer_to_a_finished_thread_names_who_answered(voyage, ran):
    voyage.invoke(Command(resume="ok", actor="mei"), THREAD)
    with pytest.raises(AlreadyDecided, match="mei"):
        voyage.invoke(Command(resume="no"), THREAD)
    assert ran == ["sail"]


def test_carrying_on_shows_the_same_question_again_and_reuses_no_answer(memory, driver):
    graph = line(clear=ask("Papers?", "Duty?")).compile(memory)
    first = driver.invoke(graph, {}, THREAD)["__interrupt__"]
    assert driver.invoke(graph, None, THREAD)["__interrupt__"] == first
    second = driver.invoke(graph, Command(resume="in order"), THREAD)["__interrupt__"]
    assert driver.invoke(graph, None, THREAD)["__interrupt__"] == second
    assert (second[0].value, graph.get_state(THREAD).next) == ("Duty?", ("clear",))
    assert driver.invoke(graph, Command(resume="paid"), THREAD) == {"trail": ["in order", "paid"]}


def test_an_answer_sent_twice_by_id_never_reaches_the_next_question_though_a_bare_one_does(memory):
    graph = line(clear=ask("Papers?", "Duty?", "Seals?")).compile(memory)
    graph.invoke({}, THREAD)
    click = Command(resume={open_questions(graph)["Papers?"]: "ok"})
    graph.invoke(click, THREAD)
    with pytest.raises(AlreadyDecided):
        graph.invoke(click, THREAD)
    assert list(open_questions(graph)) == ["Duty?"]
    graph.invoke(Command(resume="twice"), THREAD)
    assert graph.invoke(Command(resume="twice"), THREAD) == {"trail": ["ok", "twice", "twice"]}


def test_each_turn_of_a_loop_asks_under_a_new_id(memory):
    builder = line(bid=ask("Offer?")).add_conditional_edges("bid", lambda s: END if s["trail"][-1] > 2 else "bid")
    graph, ids = builder.compile(memory), set()
    result = graph.invoke({}, THREAD)
    for offer in (1, 2, 3):
        ids.add(result["__interrupt__"][0].id)
        result = graph.invoke(Command(resume=offer), THREAD)
    assert (result, len(ids)) == ({"trail": [1, 2, 3]}, 3)


def test_a_bare_answer_to_several_questions_is_refused_with_their_ids(memory):
    graph = abreast(customs=ask("Duty?"), health=ask("Rats?")).compile(memory)
    graph.invoke({}, THREAD)
    ids = open_questions(graph)
    with pytest.raises(InvalidAnswer) as refusal:
        graph.invoke(Command(resume="yes"), THREAD)
    assert all(id in str(refusal.value) for id in ids.values()) and open_questions(graph) == ids
    assert graph.invoke(Command(resume={ids["Rats?"]: "none", ids["Duty?"]: 5}), THREAD) == {"trail": [5, "none"]}


def test_parallel_questions_are_answered_one_by_one_and_the_step_ends_with_the_last(saver, driver, ran):
    def health(state):
        ran.append(interrupt("Rats?"))
        return {"trail": ["healthy"]}

    builder = abreast(customs=ask("Duty?"), health=health).add_node("sail", mark("sail", ran))
    graph = builder.add_edge("health", "sail").compile(saver)
    driver.invoke(graph, {}, THREAD)
    ids = open_questions(graph)
    assert asked(driver.invoke(graph, Command(resume={ids["Rats?"]: "none"}), THREAD)) == ["Duty?"]
    assert (open_questions(graph), graph.get_state(THREAD).next) == ({"Duty?": ids["Duty?"]}, ("customs",))
    assert ran == ["none"]
    assert driver.invoke(graph, Command(resume="paid"), THREAD) == {"trail": ["paid", "healthy", "sail"]}
    assert ran == ["none", "sail"]


def test_a_question_is_in_the_inbox_while_a_sibling_still_runs_and_may_be_answered_only_there(saver):
    inbox, go = Inbox(saver), threading.Event()
    graph = abreast(clear=ask("Clear it?"), load=lambda state: {"trail": [go.wait(PATIENCE)]}).compile(saver)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(graph.invoke, {}, THREAD)
        try:
            wait_until(inbox.pending)
            with pytest.raises(ThreadBusy):
                graph.invoke(Command(resume="too soon"), THREAD)
            inbox.answer(inbox.pending()[0].id, "ok", actor="mei")
            with pytest.raises(AlreadyDecided, match="mei"):
                graph.invoke(Command(resume="too late"), THREAD)
        finally:
            go.set()
        running.result()
    assert graph.invoke(None, THREAD) == {"trail": ["ok", True]}


def test_of_simultaneous_answers_one_wins_and_the_others_are_told_whose(db_url, saver, ran):
    builder, start = line(clear=ask("Clear it?"), sail=mark("sail", ran)), threading.Barrier(4)
    builder.compile(saver).invoke({}, THREAD)

    def answer(name):
        with open_saver(db_url) as own:
            start.wait(PATIENCE)
            return builder.compile(own).invoke(Command(resume=name, actor=name), THREAD)

    with ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(answer, name) for name in ("mei", "omar", "ines", "raj")]
    (winner,) = [call.result()["trail"][0] for call in calls if call.exception() is None]
    refusals = [call.exception() for call in calls if call.exception()]
    assert [(type(error), winner in str(error)) for error in refusals] == [(AlreadyDecided, True)] * 3
    assert ran == ["sail"]


@pytest.mark.parametrize("caught", [Exception, BaseException])
@pytest.mark.parametrize("then", ["returns", "raises"])
def test_catching_the_pause_does_not_skip_it(memory, driver, ran, caught, then):
    def clear(state):
        try:
            return {"trail": [interrupt("Clear it?")]}
        except caught as error:
            if then == "raises":
                raise RuntimeError("wrapped") from error
            return {"trail": ["waved through"]}

    graph = line(clear=clear, sail=mark("sail", ran)).compile(memory)
    assert (asked(driver.invoke(graph, {}, THREAD)), ran) == (["Clear it?"], [])
    assert driver.invoke(graph, Command(resume="ok"), THREAD) == {"trail": ["ok", "sail"]}


def test_new_input_supersedes_the_open_question(voyage, memory, ran):
    old = open_questions(voyage)["Clear it?"]
    voyage.invoke({"port": "Perth"}, THREAD)
    assert Inbox(memory).get(old).status == "superseded"
    with pytest.raises(AlreadyDecided):
        voyage.invoke(Command(resume={old: "ok"}), THREAD)
    assert ran == []
    assert voyage.invoke(Command(resume="ok"), THREAD)["trail"] == ["load", "load", "ok", "sail"]


def test_an_answer_may_bring_an_update_that_the_node_sees(memory):
    graph = line(clear=lambda state: {"trail": [interrupt("Where to?"), state["port"]]}).compile(memory)
    graph.invoke({"port": "Perth"}, THREAD)
    assert graph.invoke(Command(resume="here", update={"port": "Apia"}), THREAD)["trail"] == ["here", "Apia"]


def test_a_conditional_edge_may_ask_and_its_node_is_not_run_again(memory, ran):
    builder = line(load=mark("load", ran)).add_node("sail", mark("sail", ran))
    graph = builder.add_conditional_edges("load", lambda state: interrupt("What now?")).compile(memory)
    assert asked(graph.invoke({}, THREAD)) == ["What now?"]
    assert graph.invoke(Command(resume="sail"), THREAD)["trail"] == ran == ["load", "sail"]


def test_a_node_that_raises_node_interrupt_pauses_until_it_no_longer_does(memory):
    def clear(state):
        if "port" not in state:
            raise NodeInterrupt("No port")

    graph = line(load=mark("load"), clear=clear).compile(memory)
    assert asked(graph.invoke({}, THREAD)) == asked(graph.invoke(None, THREAD)) == ["No port"]
    graph.update_state(THREAD, {"port": "Apia"})
    assert graph.invoke(None, THREAD) == {"trail": ["load"], "port": "Apia"}


def test_without_a_checkpointer_a_pause_warns_and_a_resume_is_refused():
    graph = line(clear=ask("Clear it?")).compile()
    with pytest.warns(UserWarning, match="cannot be resumed"):
        assert asked(graph.invoke({})) == ["Clear it?"]
    with pytest.raises(RuntimeError, match="checkpointer"):
        graph.invoke(Command(resume="ok"))


def test_interrupt_outside_a_graph_says_where_it_belongs():
    with pytest.raises(RuntimeError, match="outside a running graph"):
        interrupt("Anybody?")


@pytest.mark.parametrize("go_on", [None, Command(resume="anything")])
@pytest.mark.parametrize("stop", [{"interrupt_before": ["sail"]}, {"interrupt_after": ["load"]}])
def test_a_breakpoint_is_listed_in_the_inbox_but_is_no_interrupt(memory, driver, stop, go_on):
    graph = line(load=mark("load"), sail=mark("sail")).compile(memory, **stop)
    assert driver.invoke(graph, {}, THREAD) == {"trail": ["load"]}
    assert (graph.get_state(THREAD).next, graph.get_state(THREAD).interrupts) == (("sail",), ())
    assert [question.kind for question in Inbox(memory).pending()] == ["breakpoint"]
    assert driver.invoke(graph, go_on, THREAD) == {"trail": ["load", "sail"]}
    assert Inbox(memory).pending() == []


def test_a_call_may_set_its_own_breakpoints_and_a_star_stops_at_every_node(memory):
    graph = line(load=mark("load"), lash=mark("lash"), sail=mark("sail")).compile(memory)
    stops = []
    for given in ({}, None):
        graph.invoke(given, THREAD, interrupt_before="*")
        stops += graph.get_state(THREAD).next
    assert stops == ["load", "lash"]
    assert graph.invoke(None, THREAD) == {"trail": ["load", "lash", "sail"]}


def test_what_lets_a_breakpoint_go_does_not_answer_a_question_that_nobody_has_seen(memory):
    graph = line(clear=ask("Clear it?")).compile(memory, interrupt_before=["clear"])
    graph.invoke({}, THREAD)
    assert asked(graph.invoke(Command(resume="ok"), THREAD)) == ["Clear it?"]
