"""What is committed when, as another caller sees it."""

from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, TypedDict

import pytest

from signoff import Inbox
from signoff.checkpoint.base import open_saver
from signoff.errors import AlreadyDecided, ThreadBusy, UnknownQuestion
from signoff.types import Command, interrupt
from tests.graph.kit import THREAD, abreast, ask, asked, line, mark, open_questions, thread, wait_until
from tests.storage.test_savers import DONE, voyage


def test_a_step_is_on_disk_before_the_next_node_runs(db_url):
    def clear(state):
        return {"trail": [interrupt(voyage(other).get_state(THREAD).values)]}

    with open_saver(db_url) as saver, open_saver(db_url) as other:
        assert asked(line(load=mark("load"), clear=clear).compile(saver).invoke({}, THREAD)) == [{"trail": ["load"]}]


def test_the_step_before_a_question_is_never_run_again(db_url):
    ran = []
    builder = line(load=mark("load", ran), clear=lambda state: {"trail": [interrupt("Clear it?")]})
    with open_saver(db_url) as saver, open_saver(db_url) as other:
        builder.compile(saver).invoke({}, THREAD)
        assert builder.compile(other).invoke(Command(resume="yes"), THREAD) == {"trail": ["load", "yes"]}
    assert ran == ["load"]


def test_an_answer_meets_the_thread_as_it_is_and_not_as_this_process_left_it(db_url):
    builder = line(clear=ask("Clear it?", "Sail?", "Dock?", "Unload?"))
    with open_saver(db_url) as saver, open_saver(db_url) as other:
        here, there = builder.compile(saver), builder.compile(other)
        here.invoke({}, THREAD)
        there.invoke(Command(resume="a"), THREAD)
        assert asked(here.invoke(Command(resume="b"), THREAD)) == ["Dock?"]
        (last,) = there.invoke(Command(resume="c"), THREAD)["__interrupt__"]
        assert here.invoke(Command(resume={last.id: "d"}), THREAD) == {"trail": ["a", "b", "c", "d"]}

        here.invoke({}, thread("again"))
        other.delete_thread("again")
        there.invoke({"trail": ["new"]}, thread("again"))
        here.invoke(Command(resume="e"), thread("again"))
        assert there.get_state(thread("again")).values == {"trail": ["new"]}
        assert list(open_questions(there, thread("again"))) == ["Sail?"]


def test_a_question_decided_during_a_run_is_not_answered_again_after_it(saver):
    def decide(state):
        wait_until(Inbox(saver).pending)
        Inbox(saver).answer(Inbox(saver).pending()[0].id, "first", actor="ana")

    graph = abreast(clear=ask("Clear it?"), decide=decide).compile(saver)
    (shown,) = graph.invoke({}, THREAD)["__interrupt__"]
    with pytest.raises(AlreadyDecided, match="ana"):
        graph.invoke(Command(resume={shown.id: "second"}), THREAD)
    assert graph.invoke(None, THREAD) == {"trail": ["first"]}


def test_a_refused_call_straight_after_a_pause_answers_nothing(saver):
    graph = voyage(saver)
    (shown,) = graph.invoke({}, THREAD)["__interrupt__"]
    with pytest.raises(UnknownQuestion):
        graph.invoke(Command(resume={shown.id: "yes", "0" * 32: "no"}), THREAD)
    assert [question.id for question in Inbox(saver).pending()] == [shown.id]


def test_many_runs_that_nobody_looked_at_are_all_there(saver):
    graph, names = voyage(saver), [f"ship-{n}" for n in range(40)]
    for name in names:
        graph.invoke({}, thread(name))
        graph.invoke(Command(resume="yes"), thread(name))
    assert graph.invoke({}, thread(names[-1]))["trail"] == [*DONE["trail"], "load"]
    for name in names[:-1]:
        assert graph.get_state(thread(name)).values == DONE
        assert [event.kind for event in Inbox(saver).audit(name)] == ["asked", "answered", "ran"]


def test_a_bare_answer_that_loses_a_race_never_goes_on_to_the_next_question(db_url):
    rivals = []

    def let_a_rival_in(old, new):
        while rivals:
            rivals.pop().invoke(Command(resume="theirs"), THREAD)
        return new

    class Raced(TypedDict):
        trail: list
        port: Annotated[str, let_a_rival_in]

    builder = line(Raced, clear=ask("Clear it?", "Sail?"))
    with open_saver(db_url) as saver, open_saver(db_url) as other:
        graph = builder.compile(saver)
        graph.invoke({"port": "Oslo"}, THREAD)
        rivals.append(builder.compile(other))
        with pytest.raises(AlreadyDecided):
            graph.invoke(Command(resume="ours", update={"port": "Kiel"}), THREAD)
        assert list(open_questions(graph)) == ["Sail?"]


def test_a_question_keeps_the_schema_that_it_was_asked_with(saver):
    ports = ["Oslo"]
    graph = line(clear=ask("Where to?", response_schema={"enum": ports})).compile(saver)
    (shown,) = graph.invoke({}, THREAD)["__interrupt__"]
    ports[0] = shown.response_schema["enum"][0] = object()
    assert Inbox(saver).get(shown.id).schema == {"enum": ["Oslo"]}


def test_the_audit_trail_is_in_the_order_in_which_things_happened(saver):
    wanted = [True]
    graph = abreast(a=lambda state: ask("Still?")(state) if wanted else None, b=ask("Sail?")).compile(saver)
    graph.invoke({}, THREAD)
    sail = open_questions(graph)["Sail?"]
    wanted.clear()
    graph.invoke(Command(resume={sail: "yes"}), {**THREAD, "max_concurrency": 1})
    assert [event.kind for event in Inbox(saver).audit("shipment-7")][2:] == ["answered", "superseded", "ran"]


def test_whoever_looks_during_a_run_sees_its_steps_and_its_claim(saver):
    def look(state):
        with ThreadPoolExecutor(1) as outside:
            seen = outside.submit(graph.get_state, THREAD).result()
            rival = outside.submit(graph.invoke, {}, THREAD).exception()
        return {"trail": [seen.values["trail"], seen.next, type(rival) is ThreadBusy]}

    graph = line(load=mark("load"), stow=mark("stow"), look=look).compile(saver)
    assert graph.invoke({}, THREAD)["trail"][2:] == [["load", "stow"], ("look",), True]


def test_what_a_caller_does_to_a_pause_that_it_was_given_does_not_reach_the_resume(saver):
    def clear(state):
        return {"trail": [interrupt({"cargo": ["tea"]})]}

    graph = line(load=lambda state: {"trail": [["crate"]]}, clear=clear).compile(saver)
    paused = graph.invoke({}, THREAD)
    paused["trail"][0].append("stowaway")
    paused["__interrupt__"][0].value["cargo"].append("opium")
    assert graph.invoke(Command(resume="cleared"), THREAD) == {"trail": [["crate"], "cleared"]}
    assert [question.value for question in Inbox(saver).decided()] == [{"cargo": ["tea"]}]


def test_a_process_that_paused_a_thread_resumes_it_from_where_another_has_left_it(db_url):
    builder = line(first=ask("first"), second=ask("second"))
    with open_saver(db_url) as saver, open_saver(db_url) as other:
        here = builder.compile(saver)
        here.invoke({}, THREAD)
        Inbox(other).answer(Inbox(other).pending()[0].id, "from the inbox", actor="ana")
        assert asked(here.invoke(None, THREAD)) == ["second"]
        builder.compile(other).update_state(THREAD, {"trail": ["edited"]})
        assert here.invoke(Command(resume="here"), THREAD) == {"trail": ["from the inbox", "edited", "here"]}
