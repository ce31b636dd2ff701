"""Edits of arguments that are pydantic models."""

import pytest
from pydantic import BaseModel, SecretStr, computed_field, field_validator

from signoff import Inbox
from signoff.types import Command
from tests.approvals.support import T, ask, finish, gate


class Payee(BaseModel):
    name: str


class Account(Payee):
    iban: str
    pin: SecretStr


class Line(BaseModel):
    price: int = 100


class Order(BaseModel):
    payee: Payee
    lines: list[Line]
    postage: int
    copy_to: str | None = None

    @field_validator("postage")
    @classmethod
    def with_tax(cls, postage):
        return postage + 1

    @computed_field
    @property
    def total(self) -> int:
        return self.postage + sum(line.price for line in self.lines)


ORDER = Order(payee=Account(name="张三", iban="DE02", pin="4711"), lines=[Line(price=5)], postage=2, copy_to="all")


@pytest.fixture
def asked_order(saver):
    graph = gate(saver, ORDER, editable=True)
    return graph, Inbox(saver).get(ask(graph))


def test_a_subclass_shows_its_fields_and_a_computed_one_only_where_no_edit_can_outdate_it(saver, asked_order):
    shown = asked_order[1].value["args"]
    assert shown["payee"] == {"name": "张三", "iban": "DE02", "pin": "**********"}
    assert "total" not in shown
    assert Inbox(saver).get(ask(gate(saver, ORDER))).value["args"]["total"] == 8


def test_an_edit_changes_only_what_it_touches(saver, asked_order):
    graph, question = asked_order
    shown = question.value["args"]
    Inbox(saver).approve(question.id, actor="ana", args={**shown, "payee": {**shown["payee"], "name": "李四"}})
    ran = finish(graph)["result"].args
    assert (ran.payee.name, ran.payee.pin.get_secret_value(), ran.postage) == ("李四", "4711", 3)


def test_a_misspelt_nested_field_reopens_the_question(saver, asked_order):
    graph, question = asked_order
    with pytest.raises(ValueError, match="no field 'prize'"):
        graph.invoke(Command(resume={"approved": True, "args": {**question.value["args"], "lines": [{"prize": 1}]}}), T)
    assert Inbox(saver).get(question.id).status == "pending"


def test_a_langchain_edit_can_take_an_optional_argument_out(asked_order):
    graph, question = asked_order
    args = {name: value for name, value in question.value["args"].items() if name != "copy_to"}
    decision = {"type": "edit", "edited_action": {"name": "refund", "args": args}}
    assert graph.invoke(Command(resume=decision), T)["result"].args.copy_to is None


def test_editable_takes_no_list_of_fields(saver):
    with pytest.raises(ValueError, match="editable takes True or False"):
        ask(gate(saver, editable=["to"]))
