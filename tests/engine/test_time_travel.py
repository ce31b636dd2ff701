"""Reading a thread's past, and running on from it."""

import pytest

from signoff import Inbox
from signoff.errors import AlreadyDecided, UnknownThread
from signoff.graph import END
from signoff.types import Command
from tests.graph.kit import THREAD, ask, asked, before, line, mark, open_questions, thread


@pytest.fixture
def ran():
    return []


def voyage(saver, ran=None):
    return line(load=mark("load", ran), clear=ask("Clear it?"), sail=mark("sail", ran)).compile(saver)


def finished_voyage(saver, ran=None):
    graph = voyage(saver, ran)
    graph.invoke({}, THREAD)
    graph.invoke(Command(resume="ok"), THREAD)
    return graph


def test_history_runs_from_newest_to_oldest_with_what_each_task_asked_and_wrote(saver, driver):
    history = driver.get_state_history(finished_voyage(saver), THREAD)
    assert [(state.metadata["step"], state.next, state.values["trail"]) for state in history] == [
        (3, (), ["load", "ok", "sail"]),
        (2, ("sail",), ["load", "ok"]),
        (1, ("clear",), ["load"]),
        (0, ("load",), []),
        (-1, ("__start__",), []),
    ]
    assert [state.parent_config for state in history] == [*(state.config for state in history[1:]), None]
    ids = [state.config["configurable"]["checkpoint_id"] for state in history]
    assert ids == sorted(ids, reverse=True)
    (task,) = history[2].tasks
    assert (task.result, task.interrupts[0].value) == ({"trail": ["ok"]}, "Clear it?")


def test_history_can_be_paged_and_filtered(saver, driver):
    builder = line(lap=mark("lap")).add_conditional_edges("lap", lambda s: "lap" if len(s["trail"]) % 40 else END)
    graph = builder.compile(saver)
    for captain in ("mei", "omar"):
        graph.invoke({}, {**THREAD, "metadata": {"captain": captain}})
    whole = driver.get_state_history(graph, THREAD)
    assert len(whole) == 84
    assert driver.get_state_history(graph, THREAD, before=whole[4].config, limit=35) == whole[5:40]
    assert driver.get_state_history(graph, THREAD, filter={"captain": "mei"}) == whole[42:]
    assert driver.get_state_history(graph, THREAD, filter={"source": "input"}, limit=1) == [whole[41]]


def test_durability_exit_keeps_only_where_a_call_ended(memory):
    graph = line(load=mark("load"), lash=mark("lash"), clear=ask("Clear it?"), sail=mark("sail")).compile(memory)
    graph.invoke({}, THREAD, durability="exit")
    graph.invoke(Command(resume="ok"), THREAD, durability="exit")
    history = [state.next for state in graph.get_state_history(THREAD)]
    assert ("lash",) not in history and ("sail",) not in history and ("clear",) in history


def test_a_replay_runs_only_what_came_after_and_asks_afresh(saver, driver, ran):
    graph = finished_voyage(saver, ran)
    past = list(graph.get_state_history(THREAD))
    (question,) = driver.invoke(graph, None, before(graph, "clear"))["__interrupt__"]
    assert question.id != past[2].interrupts[0].id
    assert driver.invoke(graph, Command(resume="no"), THREAD) == {"trail": ["load", "no", "sail"]}
    assert ran == ["load", "sail", "sail"]
    assert list(graph.get_state_history(THREAD))[-len(past) :] == past


def test_an_edit_at_an_older_checkpoint_forks_and_supersedes_the_open_question(saver):
    graph = voyage(saver)
    (old,) = graph.invoke({"port": "Goa"}, THREAD)["__interrupt__"]
    fork = graph.update_state(before(graph, "load"), {"port": "Muscat"})
    assert Inbox(saver).get(old.id).status == "superseded"
    assert asked(graph.invoke(None, fork)) == ["Clear it?"]
    with pytest.raises(AlreadyDecided):
        graph.invoke(Command(resume={old.id: "ok"}), THREAD)
    assert graph.invoke(Command(resume="ok"), THREAD) == {"trail": ["load", "ok", "sail"], "port": "Muscat"}


def test_another_answer_at_an_older_checkpoint_forks_with_that_answer(saver, driver):
    graph = finished_voyage(saver)
    first_ending = graph.get_state(THREAD)
    assert driver.invoke(graph, Command(resume="no"), before(graph, "clear")) == {"trail": ["load", "no", "sail"]}
    assert graph.get_state(THREAD).values == {"trail": ["load", "no", "sail"]}
    assert graph.get_state(first_ending.config) == first_ending


def test_the_same_answer_to_the_same_id_at_its_checkpoint_is_a_second_click_and_no_fork(memory, ran):
    graph = voyage(memory, ran)
    graph.invoke({}, THREAD)
    click, shown = Command(resume={open_questions(graph)["Clear it?"]: "ok"}), graph.get_state(THREAD).config
    graph.invoke(click, shown)
    with pytest.raises(AlreadyDecided):
        graph.invoke(click, shown)
    assert ran == ["load", "sail"]


def test_new_input_at_an_older_checkpoint_builds_on_that_state(memory):
    graph = line(sail=mark("sail")).compile(memory)
    graph.invoke({"trail": [1]}, THREAD)
    after_one = graph.get_state(THREAD).config
    graph.invoke({"trail": [2]}, THREAD)
    assert graph.invoke({"trail": [3]}, after_one) == {"trail": [1, "sail", 3, "sail"]}


def test_a_checkpoint_id_that_is_made_up_or_another_threads_is_refused(memory, ran):
    graph = voyage(memory, ran)
    graph.invoke({}, THREAD)
    graph.invoke({}, thread("other"))
    for checkpoint_id in ("yesterday", before(graph, "load", thread("other"))["configurable"]["checkpoint_id"]):
        with pytest.raises(UnknownThread, match=checkpoint_id):
            graph.invoke(None, thread("shipment-7", checkpoint_id=checkpoint_id))
    assert ran == ["load", "load"]
