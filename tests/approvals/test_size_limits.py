"""What is stored is what is loaded, and past a stated limit nothing is stored."""

import os
import subprocess
import sys
import threading

import pytest

from signoff import constants
from signoff.errors import InvalidAnswer, UnstorableValue
from signoff.types import Command, interrupt
from tests.approvals.support import REFUND, T, ask, chain, finish, gate, kinds, thread


def nested(depth):
    value = 1
    for _ in range(depth):
        value = [value]
    return value


def asking(saver, value):
    return chain(saver, ("node", lambda state: {"result": interrupt(value)}))


LARGEST = "x" * (constants.MAX_QUESTION_BYTES - 5)
DEEPEST = nested(constants.MAX_QUESTION_DEPTH)
REFUSED = [LARGEST + "x", [DEEPEST], nested(100_000), threading.Lock()]


def test_questions_and_answers_are_kept_up_to_their_limits(saver, inbox):
    for value in (LARGEST, DEEPEST):
        graph = asking(saver, value)
        question = ask(graph)
        assert inbox.answer(question, value, actor="ana").value == value
        assert finish(graph)["result"] == value


def test_a_question_past_a_limit_fails_its_step_and_nobody_is_asked(saver, inbox):
    for value in REFUSED:
        for graph in (asking(saver, value), gate(saver, {"value": value})):
            with pytest.raises(UnstorableValue, match="not stored"):
                ask(graph)
    assert "asked" not in kinds(inbox)


def test_an_answer_or_edit_past_a_limit_leaves_the_question_open(saver, inbox):
    graph = asking(saver, "?")
    question, approval = ask(graph), ask(gate(saver, {"value": None}, editable=True), thread("edit"))
    for value in REFUSED:
        with pytest.raises(InvalidAnswer, match="still open"):
            graph.invoke(Command(resume=value), T)
        with pytest.raises(InvalidAnswer, match="still open"):
            inbox.answer(question, value, actor="ana")
        with pytest.raises(InvalidAnswer, match="still open"):
            inbox.approve(approval, actor="ana", args={"value": value})
    assert kinds(inbox, None) == ["asked", "asked"]


def test_a_bad_update_beside_an_answer_stores_neither(saver, inbox):
    graph = gate(saver)
    ask(graph)
    for update in ({"log": "no list"}, {"amount": threading.Lock()}):
        with pytest.raises(TypeError):
            graph.invoke(Command(resume=True, update=update), T)
        with pytest.raises(TypeError):
            graph.update_state(T, update)
    assert kinds(inbox) == ["asked"]
    assert graph.invoke(Command(resume=True), T)["result"]


def test_a_value_past_its_limit_fails_the_step_that_wrote_it(memory):
    graph = chain(memory, ("small", lambda s: {"amount": 1}), ("big", lambda s: {"result": "x" * s["result"]}))
    with pytest.raises(UnstorableValue, match=r"'result'.*limit"):
        graph.invoke({"result": constants.MAX_VALUE_BYTES}, T)
    assert (graph.get_state(T).values["amount"], graph.get_state(T).next) == (1, ("big",))


def test_names_and_comments_are_kept_up_to_their_limits(saver, inbox):
    # Random characters of four bytes each, which PostgreSQL cannot compress to fit them in an index.
    def longest():
        return "".join(chr(0x20000 + int.from_bytes(os.urandom(2)) % 40_000) for _ in range(constants.MAX_NAME_LENGTH))

    name, comment = longest(), "好" * constants.MAX_COMMENT_LENGTH
    graph, config = gate(saver, approvers=name, name=longest()), thread(longest())
    question = ask(graph, config)
    with pytest.raises(InvalidAnswer, match="comment"):
        inbox.approve(question, actor=name, comment=comment + "!")
    for bad in (name + "!", "", " ", "a\0b", "\ud800"):
        with pytest.raises(ValueError, match="Nothing was changed"):
            inbox.approve(question, actor=bad)
        with pytest.raises(ValueError, match="Nothing was changed"):
            ask(graph, thread(bad))
    inbox.approve(question, actor=name, comment=comment)
    assert finish(graph, config)["result"].comment == comment


def test_text_stays_text(saver, inbox):
    text = "O'Brien \\ %s ? %(x)s; -- \x1b[2J\r\n"
    graph = gate(saver, {**REFUND, "to": text + "\0"}, approvers=text, name=text, editable=True)
    question = ask(graph, thread(text))
    assert [q.id for q in inbox.pending(actor=text, graph=text)] == [question]
    inbox.approve(question, actor=text, comment=text + "\0\ud800", args={"to": text + "\0", "amount": 1})
    decision = finish(graph, thread(text))["result"]
    assert (decision.args["to"], decision.comment) == (text + "\0", text + "\0\ud800")


def test_half_of_an_emoji_can_be_shown_or_is_refused_by_name(saver, inbox):
    graph = gate(saver, {"text": "cut off \ud83d"}, editable=True)
    question = ask(graph)
    inbox.approve(question, actor="ana", args={"text": "also cut off \ud83d"})
    assert finish(graph)["result"].args == {"text": "also cut off \ud83d"}


SCRIPT = """
import sys
from collections import deque
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import NamedTuple, TypedDict
from uuid import UUID
from signoff import approve, once
from signoff.checkpoint.base import open_saver
from signoff.graph import START, StateGraph
from signoff.types import Command

class Risk(Enum): HIGH = 1
class Point(NamedTuple): x: int
@dataclass
class Payee: name: str
class State(TypedDict): value: object

VALUE = [(1, 2), {3}, {4: b"5"}, 2**70, Decimal("1.10"), datetime(2030, 1, 2, tzinfo=UTC), timedelta(1), UUID(int=1),
         deque([1]), Risk.HIGH, Point(1), Payee("ben")]

def node(state):
    drafted = once("draft", lambda: print("drafted") or VALUE)
    assert approve("pay", {"value": drafted})
    print(repr(state["value"]) == repr(drafted) == repr(VALUE))

with open_saver(sys.argv[1]) as saver:
    graph = StateGraph(State).add_node(node).add_edge(START, "node").compile(checkpointer=saver)
    graph.invoke(Command(resume=True) if sys.argv[2:] else {"value": VALUE}, {"configurable": {"thread_id": "t"}})
"""


def test_a_fresh_process_loads_the_same_values_with_the_same_types(db_url, tmp_path):
    (script := tmp_path / "job.py").write_text(SCRIPT)
    said = [subprocess.check_output([sys.executable, script, db_url, *more], text=True) for more in ([], ["resume"])]
    assert said == ["drafted\n", "True\n"]
