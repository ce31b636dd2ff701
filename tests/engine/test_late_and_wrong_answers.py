"""Answers that are late, wrong, or meet a node that has failed or changed."""

import itertools
from typing import TypedDict

import pydantic
import pytest

from signoff import Inbox
from signoff.checkpoint.base import database_of
from signoff.errors import (
    AlreadyDecided,
    GraphChanged,
    InterruptTimeout,
    InvalidAnswer,
    QuestionChanged,
    QuestionExpired,
)
from signoff.types import Command, interrupt
from tests.graph.kit import THREAD, ask, asked, line, mark, open_questions


class Duty(pydantic.BaseModel):
    euros: int

    @pydantic.field_validator("euros")
    @classmethod
    def in_tens(cls, euros):
        if euros % 10:
            raise ValueError("duty is paid in tens")
        return euros


def per_crate(**options):
    return lambda state: {"trail": [120 // interrupt("How many crates?", **options)]}


def test_a_node_that_fails_after_its_answer_is_retried_with_that_answer(saver, driver):
    radio = iter([None, "over"])
    graph = line(call=lambda state: {"trail": [interrupt("Message?") + next(radio)]}).compile(saver)
    driver.invoke(graph, {}, THREAD)
    with pytest.raises(TypeError):
        driver.invoke(graph, Command(resume="ahoy, "), THREAD)
    assert open_questions(graph) == {}
    assert driver.invoke(graph, None, THREAD) == {"trail": ["ahoy, over"]}


@pytest.mark.parametrize("by_id", [False, True])
def test_an_unchecked_answer_that_broke_its_node_may_be_replaced_and_both_are_audited(saver, by_id):
    graph = line(share=per_crate()).compile(saver)
    (question,) = graph.invoke({}, THREAD)["__interrupt__"]
    with pytest.raises(ZeroDivisionError):
        graph.invoke(Command(resume=0, actor="mei"), THREAD)
    assert graph.invoke(Command(resume={question.id: 4} if by_id else 4, actor="omar"), THREAD) == {"trail": [30]}
    assert [event.actor for event in Inbox(saver).audit("shipment-7") if event.actor] == ["mei", "omar"]


def test_a_checked_answer_stands_even_if_its_node_fails(memory):
    graph = line(share=per_crate(response_schema={"type": "integer"})).compile(memory)
    graph.invoke({}, THREAD)
    with pytest.raises(ZeroDivisionError):
        graph.invoke(Command(resume=0), THREAD)
    with pytest.raises(AlreadyDecided):
        graph.invoke(Command(resume=4), THREAD)


def test_an_answer_that_fails_a_json_schema_is_refused_by_both_ways_in(memory):
    graph = line(share=per_crate(response_schema={"type": "integer", "minimum": 1})).compile(memory)
    (question,) = graph.invoke({}, THREAD)["__interrupt__"]
    with pytest.raises(InvalidAnswer, match="minimum"):
        graph.invoke(Command(resume=0), THREAD)
    with pytest.raises(InvalidAnswer, match="integer"):
        Inbox(memory).answer(question.id, "four", actor="mei")
    assert graph.get_state(THREAD).interrupts == (question,)
    assert graph.invoke(Command(resume=4), THREAD) == {"trail": [30]}


def test_a_schema_that_refers_to_another_document_is_not_followed(memory, tmp_path):
    elsewhere = tmp_path / "anything.json"
    elsewhere.write_text("{}")
    graph = line(share=per_crate(response_schema={"$ref": elsewhere.as_uri()})).compile(memory)
    with pytest.raises(ValueError, match=r"anything\.json"):
        (question,) = graph.invoke({}, THREAD)["__interrupt__"]
        Inbox(memory).answer(question.id, 4, actor="mei")


@pytest.mark.parametrize("through_inbox", [False, True])
def test_an_answer_that_a_models_validator_refuses_reopens_the_question_with_the_reason(memory, through_inbox):
    graph, inbox = line(pay=ask("Duty?", response_schema=Duty)).compile(memory), Inbox(memory)
    (question,) = graph.invoke({}, THREAD)["__interrupt__"]
    assert question.response_schema == Duty.model_json_schema()
    if through_inbox:
        inbox.answer(question.id, {"euros": 15}, actor="mei")
    with pytest.raises(pydantic.ValidationError, match="in tens"):
        graph.invoke(None if through_inbox else Command(resume={"euros": 15}), THREAD)
    (reopened,) = inbox.pending()
    assert reopened.id == question.id and "in tens" in reopened.reason
    assert graph.invoke(Command(resume={"euros": "20"}), THREAD) == {"trail": [Duty(euros=20)]}


def test_a_late_answer_is_refused_and_the_node_gets_the_default(saver):
    graph = line(clear=ask("Clear it?", timeout=3600, default="held")).compile(saver)
    graph.invoke({}, THREAD)
    database_of(saver).skew = 3601
    with pytest.raises(QuestionExpired):
        graph.invoke(Command(resume="ok"), THREAD)
    assert graph.invoke(None, THREAD) == {"trail": ["held"]}


def test_without_a_default_the_deadline_raises_in_the_node(memory):
    def clear(state):
        with pytest.raises(InterruptTimeout):
            interrupt("Clear it?", timeout=60)
        return {"trail": ["gave up"]}

    graph = line(clear=clear).compile(memory)
    graph.invoke({}, THREAD)
    database_of(memory).skew = 61
    assert graph.invoke(None, THREAD) == {"trail": ["gave up"]}


def test_on_change_warn_gives_a_changed_question_its_answer_with_a_warning_that_points_to_once(memory):
    rates = itertools.count(7)
    graph = line(change=lambda s: {"trail": [interrupt(f"At {next(rates)}?", on_change="warn")]}).compile(memory)
    graph.invoke({}, THREAD)
    with pytest.warns(QuestionChanged, match=r"once\(\)"):
        assert graph.invoke(Command(resume="ok"), THREAD) == {"trail": ["ok"]}


@pytest.mark.filterwarnings("error")
def test_a_question_whose_keys_only_come_in_another_order_has_not_changed(memory):
    line(clear=ask({"ship": 1, "flags": {"a", "b"}})).compile(memory).invoke({}, THREAD)
    graph = line(clear=ask({"flags": {"b", "a"}, "ship": 1})).compile(memory)
    assert graph.invoke(Command(resume="ok"), THREAD) == {"trail": ["ok"]}


def test_on_change_ask_never_gives_an_answer_to_another_question(memory):
    (old,) = line(clear=ask("Repaint her?")).compile(memory).invoke({}, THREAD)["__interrupt__"]
    graph = line(clear=ask("Scrap her?", on_change="ask")).compile(memory)
    (new,) = graph.invoke(Command(resume="yes"), THREAD)["__interrupt__"]
    assert new.value == "Scrap her?" and new.id != old.id
    assert graph.invoke(Command(resume="no"), THREAD) == {"trail": ["no"]}


def test_a_node_that_ends_without_taking_its_answer_warns(memory):
    line(clear=ask("Clear it?")).compile(memory).invoke({}, THREAD)
    with pytest.warns(QuestionChanged, match="went unused"):
        assert line(clear=mark("clear")).compile(memory).invoke(Command(resume="ok"), THREAD) == {"trail": ["clear"]}
    assert Inbox(memory).audit()[-1].kind == "unused"


@pytest.mark.parametrize("no", [False, "no", {"approved": False}])
def test_a_node_that_ends_without_taking_a_no_is_not_committed(memory, no):
    asking = line(clear=ask("Clear it?")).compile(memory)
    asking.invoke({}, THREAD)
    with pytest.raises(GraphChanged, match="answer was no"):
        line(clear=mark("clear")).compile(memory).invoke(Command(resume=no), THREAD)
    assert asking.invoke(None, THREAD) == {"trail": [no]}


def test_a_node_that_ends_without_reaching_its_open_question_supersedes_it(memory):
    (question,) = line(clear=ask("Clear it?")).compile(memory).invoke({}, THREAD)["__interrupt__"]
    assert line(clear=mark("clear")).compile(memory).invoke(None, THREAD) == {"trail": ["clear"]}
    assert Inbox(memory).get(question.id).status == "superseded"


@pytest.mark.parametrize("given", [Command(resume="ok"), None])
@pytest.mark.parametrize("nesting", ["top", "subgraph", "called"])
def test_code_that_lacks_the_paused_node_is_refused_and_the_question_waits_for_code_that_has_it(saver, given, nesting):
    def deploy(**nodes):
        inner = line(**nodes).compile()
        outer = line(port=inner if nesting == "subgraph" else lambda state: inner.invoke(state))
        return (line(**nodes) if nesting == "top" else outer).compile(saver)

    old, new = deploy(clear=ask("Clear it?")), deploy(customs=ask("Clear it?"))
    old.invoke({}, THREAD)
    waiting = open_questions(old)
    with pytest.raises(GraphChanged, match="'clear'"):
        new.invoke(given, THREAD)
    assert open_questions(new) == open_questions(old) == waiting
    assert old.invoke(Command(resume="later"), THREAD) == {"trail": ["later"]}


def test_a_paused_thread_survives_a_dropped_key_and_a_new_node(saver):
    class Slim(TypedDict):
        port: str

    line(load=mark("load"), sail=mark("sail")).compile(saver, interrupt_before=["sail"]).invoke({}, THREAD)
    newer = line(Slim, sail=lambda state: {"port": f"{state}"}, moor=lambda state: {"port": state["port"] + "!"})
    assert newer.compile(saver).invoke(None, THREAD) == {"port": "{}!"}
    assert asked(newer.compile(saver).invoke(None, THREAD)) == []
