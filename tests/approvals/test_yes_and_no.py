"""A person's Yes or No to a plain question, however the graph's code reads it."""

import json
from contextlib import suppress
from typing import Any

import pytest
from pydantic import BaseModel

from signoff import Inbox, approve
from signoff.graph import END, START, StateGraph
from signoff.model.yes_no import typed_answer
from signoff.types import Command, interrupt
from tests.approvals.support import REFUND, T, ask, chain, finish, gate, kinds

READS = {
    "if": bool,
    "key": lambda answer: answer["approved"],
    "get": lambda answer: answer.get("approved"),
    "word": lambda answer: answer == "yes",
}


def routed(saver, schema, read):
    """Asks in one node, stops, and routes on the stored answer after another."""
    builder = StateGraph(schema).add_node("ask", lambda state: {"answer": interrupt("Send it?")})
    builder.add_node("note", lambda state: None).add_node("send", lambda state: {"sent": True})
    builder.add_edge(START, "ask").add_edge("ask", "note")
    builder.add_conditional_edges("note", lambda state: "send" if read(state.answer) else END)
    return builder.compile(saver, interrupt_before=["note"])


def is_sent(graph, inbox, verb):
    getattr(inbox, verb)(graph.invoke({"sent": False}, T)["__interrupt__"][0].id, actor="ana")
    graph.invoke(None, T)
    return graph.invoke(None, T)["sent"]


def model_of(annotation):
    class Mail(BaseModel):
        answer: annotation = None
        sent: bool = False

    return Mail


@pytest.mark.parametrize("read", READS)
@pytest.mark.parametrize("verb", ["approve", "reject"])
def test_a_later_router_reads_a_stored_yes_or_no_rightly(memory, read, verb):
    assert is_sent(routed(memory, model_of(Any), READS[read]), Inbox(memory), verb) is (verb == "approve")


@pytest.mark.parametrize(("annotation", "read"), [(bool, "if"), (dict, "key"), (dict[str, bool], "get")])
@pytest.mark.parametrize("verb", ["approve", "reject"])
def test_a_typed_field_of_a_pydantic_state_keeps_the_meaning(memory, annotation, read, verb):
    graph = routed(memory, model_of(annotation | None), READS[read])
    assert is_sent(graph, Inbox(memory), verb) is (verb == "approve")


def test_a_no_stays_false_in_a_dict_field_of_a_pydantic_state(memory):
    assert not is_sent(routed(memory, model_of(dict | None), bool), Inbox(memory), "reject")


def test_a_typed_no_stays_false_in_a_text_field_of_a_pydantic_state(memory):
    graph, inbox = routed(memory, model_of(str | None), bool), Inbox(memory)
    inbox.answer(graph.invoke({"sent": False}, T)["__interrupt__"][0].id, typed_answer("取消"), actor="ana")
    graph.invoke(None, T)
    assert graph.invoke(None, T) == {"answer": "取消", "sent": False}


@pytest.mark.parametrize(
    "refuses",
    [lambda answer: answer in {"no", "n"}, lambda answer: answer.get("action") == "reject"],
    ids=["set of words", "another key"],
)
def test_a_no_is_not_missed_by_code_that_looks_for_a_refusal(memory, refuses):
    graph = chain(memory, ("node", lambda state: {"result": "kept" if refuses(interrupt("Delete?")) else "deleted"}))
    Inbox(memory).reject(ask(graph), actor="ana")
    with suppress(TypeError):  # A set cannot hold it, so the step fails.
        finish(graph)
    assert graph.get_state(T).values.get("result") != "deleted"


@pytest.mark.parametrize("schema", [bool, {"type": "boolean"}], ids=["class", "json"])
def test_a_question_with_a_boolean_schema_gets_a_plain_bool(saver, inbox, schema):
    graph = chain(saver, ("node", lambda state: {"result": interrupt("Go?", response_schema=schema)}))
    question = ask(graph)
    assert inbox.get(question).takes_yes_or_no
    inbox.reject(question, actor="ana")
    assert finish(graph)["result"] is False


@pytest.mark.parametrize("word", ["no", "No.", "ＮＯ", "n", "false", "Reject", "cancel", "否", "不", "取消。", "拒绝"])
def test_a_typed_no_is_trimmed_and_false_after_it_has_been_stored(memory, word):
    graph = chain(memory, ("node", lambda state: {"result": interrupt("Delete?")}))
    Inbox(memory).answer(ask(graph), typed_answer(f"\u3000{word}\r\n"), actor="ana")
    assert (answer := finish(graph)["result"]) == word
    assert not answer and json.loads(json.dumps(answer)) == word


def test_what_a_program_sends_is_passed_on_as_it_is(memory):
    graph = chain(memory, ("node", lambda state: {"result": interrupt("Country?")}))
    for text in ("no", " 确认\n"):
        ask(graph)
        answer = graph.invoke(Command(resume=text), T)["result"]
        assert (type(answer), answer) == (str, text)


def test_a_no_to_a_plain_question_leaves_no_ran_event(saver, inbox):
    graph = chain(saver, ("node", lambda state: {"result": interrupt("Delete?")}))
    inbox.reject(ask(graph), actor="ana")
    finish(graph)
    assert kinds(inbox) == ["asked", "answered"]


@pytest.mark.parametrize("no", [{"type": "reject"}, {"decisions": [{"type": "reject"}]}, [{"type": "ignore"}]])
def test_a_refusal_in_langchains_words_leaves_no_ran_event(memory, no):
    graph = chain(memory, ("node", lambda state: {"result": interrupt("Delete?")}))
    ask(graph)
    graph.invoke(Command(resume=no), T)
    assert kinds(Inbox(memory)) == ["asked", "answered"]


def test_ran_names_the_action_and_the_arguments_as_edited(saver, inbox):
    graph, edit = gate(saver, editable=True), {**REFUND, "amount": 3}
    inbox.approve(ask(graph), actor="ana", args=edit)
    finish(graph)
    assert inbox.audit("t")[-1].detail == {"node": "gate", "action": "refund", "args": edit}


def test_of_two_approvals_in_a_node_only_the_one_that_went_ahead_ran(saver, inbox):
    graph = chain(saver, ("node", lambda state: {"log": [approve("refund").outcome, approve("voucher").outcome]}))
    ask(graph)
    for answer in (False, True):
        graph.invoke(Command(resume=answer), T)
    assert [event.detail["action"] for event in inbox.audit("t") if event.kind == "ran"] == ["voucher"]
