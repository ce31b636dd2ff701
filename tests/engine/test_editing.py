"""Changing a thread by hand."""

import pydantic
import pytest

from signoff import Inbox
from signoff.errors import AlreadyDecided, InvalidUpdateError, UnstorableValue
from signoff.graph import END, START, StateGraph
from signoff.types import Command, Overwrite, Send, StateUpdate, interrupt
from tests.graph.kit import THREAD, Trip, abreast, ask, asked, line, mark, open_questions


def paused_voyage(saver):
    graph = line(load=mark("load"), clear=ask("Clear it?"), sail=mark("sail")).compile(saver)
    graph.invoke({}, THREAD)
    return graph


def test_an_edit_goes_through_the_reducers_and_makes_a_checkpoint(saver, driver):
    graph = line(load=mark("load"), sail=mark("sail")).compile(saver, interrupt_before=["sail"])
    graph.invoke({}, THREAD)
    parent = graph.get_state(THREAD).config
    config = driver.update_state(graph, THREAD, {"trail": ["extra"], "port": "Goa"})
    state = graph.get_state(THREAD)
    assert (state.config, state.parent_config, state.metadata["source"]) == (config, parent, "update")
    assert graph.invoke(None, THREAD) == {"trail": ["load", "extra", "sail"], "port": "Goa"}


def test_an_edit_leaves_the_question_open_under_its_id(saver):
    graph = paused_voyage(saver)
    ids = open_questions(graph)
    graph.update_state(THREAD, {"port": "Goa"})
    graph.update_state(THREAD, {"trail": Overwrite([])})
    assert open_questions(graph) == ids == {question.value: question.id for question in Inbox(saver).pending()}
    assert graph.invoke(Command(resume={ids["Clear it?"]: "ok"}), THREAD) == {"trail": ["ok", "sail"], "port": "Goa"}


def test_a_question_that_shows_an_edited_value_is_asked_anew_when_the_run_is_carried_on(memory):
    graph = line(clear=lambda state: {"trail": [interrupt(f"To {state['port']}?")]}).compile(memory)
    graph.invoke({"port": "Goa"}, THREAD)
    graph.update_state(THREAD, {"port": "Muscat"})
    assert (
        asked(graph.invoke(None, THREAD)) == [question.value for question in Inbox(memory).pending()] == ["To Muscat?"]
    )


def test_an_edit_as_the_paused_node_stands_in_for_it_and_closes_its_question(memory):
    graph = paused_voyage(memory)
    old = open_questions(graph)["Clear it?"]
    graph.update_state(THREAD, {"trail": ["by radio"]}, as_node="clear")
    assert (graph.get_state(THREAD).next, Inbox(memory).pending()) == (("sail",), [])
    with pytest.raises(AlreadyDecided):
        graph.invoke(Command(resume={old: "no"}), THREAD)
    assert graph.invoke(None, THREAD) == {"trail": ["load", "by radio", "sail"]}


def test_an_edit_is_routed_again_and_a_question_that_is_no_longer_next_is_superseded(memory):
    builder = line(load=mark("load")).add_node("abroad", ask("Clear it?")).add_node("home", mark("home"))
    graph = builder.add_conditional_edges("load", lambda state: state["port"]).compile(memory)
    (question,) = graph.invoke({"port": "abroad"}, THREAD)["__interrupt__"]
    graph.update_state(THREAD, {"port": "home"})
    assert Inbox(memory).get(question.id).status == "superseded"
    assert graph.invoke(None, THREAD)["trail"] == ["load", "home"]


@pytest.mark.parametrize("goto", ["sail", Send("sail", {})])
def test_an_edit_keeps_the_next_step_that_a_command_chose(memory, goto):
    builder = line(plan=lambda state: Command(goto=goto)).add_node("sail", mark("sail"))
    graph = builder.compile(memory, interrupt_after=["plan"])
    graph.invoke({}, THREAD)
    graph.update_state(THREAD, {"port": "Goa"})
    assert graph.invoke(None, THREAD) == {"trail": ["sail"], "port": "Goa"}


def test_an_edit_keeps_a_finished_siblings_work_and_where_it_leads(memory):
    ran = []
    builder = abreast(clear=ask("Clear it?"), load=mark("load", ran)).add_node("lash", mark("lash"))
    graph = builder.add_edge("load", "lash").compile(memory)
    graph.invoke({}, THREAD)
    graph.update_state(THREAD, {"port": "Goa"})
    assert graph.invoke(Command(resume="ok"), THREAD) == {"trail": ["load", "ok", "lash"], "port": "Goa"}
    assert ran == ["load"]


def test_an_edit_may_stand_in_for_one_of_several_tasks_of_a_node(memory):
    builder = StateGraph(Trip).add_node("open", lambda crate: {"trail": [interrupt(crate)]})
    graph = builder.add_conditional_edges(START, lambda state: [Send("open", n) for n in "ab"]).compile(memory)
    graph.invoke({}, THREAD)
    graph.update_state(THREAD, {"trail": ["b by hand"]}, "open", graph.get_state(THREAD).tasks[1].id)
    assert list(open_questions(graph)) == ["a"]
    assert graph.invoke(Command(resume="a"), THREAD) == {"trail": ["b by hand", "a"]}


def test_an_edit_as_a_node_starts_a_new_thread_in_the_middle(memory):
    graph = line(load=mark("load"), lash=mark("lash"), sail=mark("sail")).compile(memory)
    graph.update_state(THREAD, {"trail": ["loaded elsewhere"]}, as_node="load")
    assert graph.invoke(None, THREAD, interrupt_after=["lash"]) == {"trail": ["loaded elsewhere", "lash"]}


def test_an_edit_as_end_finishes_the_run(memory):
    graph = paused_voyage(memory)
    graph.update_state(THREAD, None, as_node=END)
    assert (graph.get_state(THREAD)[:2], Inbox(memory).pending()) == (({"trail": ["load"]}, ()), [])


@pytest.mark.parametrize(
    ("edit", "error"),
    [
        (({"trail": "no list"},), TypeError),
        (({"port": object()},), UnstorableValue),
        (("Goa",), InvalidUpdateError),
        (({"port": "Goa"}, "claer"), InvalidUpdateError),
        (({"port": "Goa"}, "clear", "no such task"), InvalidUpdateError),
        (({"trail": "no list"}, "clear"), TypeError),
    ],
)
def test_a_bad_edit_leaves_no_trace(memory, driver, edit, error):
    graph = paused_voyage(memory)
    history = list(graph.get_state_history(THREAD))
    with pytest.raises(error):
        driver.update_state(graph, THREAD, *edit)
    assert list(graph.get_state_history(THREAD)) == history
    assert graph.invoke(Command(resume="ok"), THREAD) == {"trail": ["load", "ok", "sail"]}


def test_an_update_that_the_model_refuses_spends_neither_the_thread_nor_the_answer_it_came_with(memory):
    class Cargo(pydantic.BaseModel):
        tonnes: int = pydantic.Field(gt=0)

    graph = line(Cargo, clear=lambda state: {"tonnes": interrupt("Tonnes?")}).compile(memory)
    graph.invoke({"tonnes": 1}, THREAD)
    with pytest.raises(pydantic.ValidationError):
        graph.update_state(THREAD, {"tonnes": -1})
    with pytest.raises(pydantic.ValidationError):
        graph.invoke(Command(resume=2, update={"tonnes": -1}), THREAD)
    assert graph.invoke(Command(resume=3), THREAD) == {"tonnes": 3}


def test_an_edit_of_a_key_that_the_state_lacks_is_refused(memory):
    with pytest.raises(InvalidUpdateError, match="'prot'"):
        paused_voyage(memory).update_state(THREAD, {"prot": "Goa"})


def test_bulk_edits_make_a_checkpoint_for_each_superstep(saver, driver):
    builder = abreast(fuel=mark("fuel"), load=mark("load")).add_sequence(
        [("lash", mark("lash")), ("sail", mark("sail"))]
    )
    graph = builder.add_edge(["fuel", "load"], "lash").compile(saver)
    supersteps = [
        [StateUpdate({"port": "Goa"}, START)],
        [StateUpdate({"trail": ["F"]}, "fuel"), StateUpdate({"trail": ["L"]}, "load")],
        [StateUpdate({"trail": ["X"]}, "lash")],
    ]
    assert driver.bulk_update_state(graph, THREAD, supersteps) == graph.get_state(THREAD).config
    assert [state.next for state in graph.get_state_history(THREAD)] == [("sail",), ("lash",), ("fuel", "load")]
    assert graph.invoke(None, THREAD) == {"trail": ["F", "L", "X", "sail"], "port": "Goa"}


def test_bulk_edits_are_applied_all_or_none(saver):
    graph = paused_voyage(saver)
    state = graph.get_state(THREAD)
    with pytest.raises(InvalidUpdateError, match="'sial'"):
        graph.bulk_update_state(THREAD, [[StateUpdate({"port": "Goa"}, "clear")], [StateUpdate({}, "sial")]])
    assert graph.get_state(THREAD) == state
