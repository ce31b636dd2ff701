"""Answers and edits are checked in linear time, and nothing is refused that the user's own class accepts."""

import re
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Any, Literal, TypedDict

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool
from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, create_model

from signoff import Inbox, approve
from signoff.checkpoint.memory import InMemorySaver
from signoff.errors import InvalidAnswer
from signoff.graph import START, MessagesState, StateGraph
from signoff.prebuilt import ToolNode
from signoff.types import interrupt

THREAD = {"configurable": {"thread_id": "t"}}
SENTENCE = "Refund for the damaged parcel delivered on Tuesday morning, as agreed."


class State(TypedDict, total=False):
    done: bool


def outcome(ask, decide) -> Any:
    """What `ask` returns in a node once `decide` has been given the inbox and the question's id."""
    got, saver = [], InMemorySaver()
    graph = StateGraph(State).add_node("ask", lambda _: got.append(ask())).add_edge(START, "ask").compile(saver)
    decide(Inbox(saver), graph.invoke({}, THREAD)["__interrupt__"][0].id)
    graph.invoke(None, THREAD)
    return got[0]


def answered(schema, value):
    return outcome(lambda: interrupt("?", response_schema=schema), lambda box, id: box.answer(id, value, actor="ana"))


def edited(args, edit):
    return outcome(
        lambda: approve("pay", args, editable=True).args, lambda box, id: box.approve(id, actor="ana", args=edit)
    )


@pytest.mark.parametrize(
    ("kind", "before", "given"),
    [
        (Annotated[float, Field(multiple_of=0.01)], 20, 19.99),
        (Annotated[str, Field(pattern=r"^\p{L}+$")], "a", "张三"),
        (Annotated[str, Field(pattern=r"^\b\w+\b \d$")], "a 1", "张三 ３"),
        (Annotated[str, Field(pattern=re.compile("^(?!x)[a-z]+$", re.I))], "a", "ABC"),
        (Annotated[str, StringConstraints(strip_whitespace=True, max_length=2)], "a", " 张三 "),
        (Annotated[int, BeforeValidator(lambda text: str(text).replace(",", ""))], 1, "1,000"),
        (datetime, "2026-01-01T00:00Z", "2026-03-04 05:06"),
        (date, "2026-01-01", "2026-03-04T00:00:00"),
        (Annotated[Decimal, Field(multiple_of=Decimal("0.01"))], 1, 19.99),
        (Decimal, 1, "1e3"),
        (Annotated[int, Field(gt=0)] | None, 1, "5"),
        (int, 1, 5.0),
        (bool, False, "yes"),
        (set[int], [1], [2, 2]),
    ],
)
def test_what_a_model_accepts_is_accepted_as_an_answer_and_as_an_edit(kind, before, given):
    model = create_model("Form", value=kind)
    assert answered(model, {"value": given}) == model(value=given)
    assert edited(model(value=before), {"value": given}) == model(value=given)


@pytest.mark.parametrize(
    ("kind", "given"),
    [
        (int, "banana"),
        (float, "nan"),
        (datetime, "banana"),
        (Annotated[int, Field(gt=0)] | None, "0"),
        (Annotated[float, Field(multiple_of=0.01)], 19.995),
        (Annotated[str, Field(pattern=r"^(\w+\s?)*$")], SENTENCE),
    ],
)
def test_a_plainly_wrong_value_is_refused_at_once_with_its_field(kind, given):
    with pytest.raises(InvalidAnswer, match=r"at 'inner\.value'"):
        answered(create_model("Outer", inner=create_model("Form", value=kind) | None), {"inner": {"value": given}})


def test_an_answer_may_use_any_name_that_the_model_takes():
    class Payee(BaseModel):
        model_config = ConfigDict(populate_by_name=True, extra="forbid")
        name: str = Field(alias="姓名")
        bank: str = Field(validation_alias=AliasChoices("银行", "bankName"))

    assert dict(answered(Payee, {"name": "张三", "bankName": "工行"})) == {"name": "张三", "bank": "工行"}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"format": "date-time"}, "2026-03-04T05:06", "banana"),
        ({"pattern": r"^(\w+\s?)*$"}, "张三 退款", SENTENCE),
        ({"pattern": r"^\w{1,500}\Z"}, "张三", "张 三"),
        ({"multipleOf": 0.01}, 19.99, 19.995),
        ({"type": "integer", "$schema": "urn:example:dialect"}, 5, "5"),
        ({"patternProperties": {r"^\w+$": {}}, "additionalProperties": False}, {"张三": 1}, {"?": 1}),
        ({"oneOf": [{"type": "integer"}, {"minimum": 3}]}, 1, 5),
    ],
)
def test_a_plain_schema_is_checked_as_it_is_written(schema, good, bad):
    assert answered(schema, good) == good
    with pytest.raises(InvalidAnswer, match="does not fit"):
        answered(schema, bad)


@pytest.mark.parametrize("pattern", [r"^(?=a)\w+$", r"(a)\1"])
def test_a_plain_schema_whose_pattern_needs_backtracking_is_refused_when_it_is_asked(pattern):
    with pytest.raises(ValueError, match=re.escape(f"has the pattern {pattern!r}")):
        answered({"properties": {"name": {"pattern": pattern}}}, {})


class Both(BaseModel):
    child: "Annotated[Both | Either, Field(discriminator='op')] | int"
    op: Literal["and"]


class Either(BaseModel):
    child: "Annotated[Both | Either, Field(discriminator='op')] | int"
    op: Literal["or"]


@pytest.mark.parametrize("schema", [Either, Either.model_json_schema()], ids=["class", "plain"])
def test_a_deep_recursive_union_is_checked_without_trying_every_path(schema):
    good, bad = 1, "banana"
    for _ in range(40):
        good, bad = {"child": good, "op": "or"}, {"child": bad, "op": "or"}
    assert answered(schema, good) in (good, Either.model_validate(good))
    with pytest.raises(InvalidAnswer, match=r"at '(child\.){39}child'"):
        answered(schema, bad)


def test_an_edit_of_a_long_list_keeps_the_rows_that_were_not_touched():
    rows = [{"id": n, "amount": Decimal(n)} for n in range(5000)]
    edit = [{"id": n, "amount": str(n or 7)} for n in range(4999)]
    expected = [{"id": 0, "amount": Decimal(7)}, *rows[1:-1]]
    assert edited({"rows": rows}, {"rows": edit}) == {"rows": expected}
    payroll = create_model("Payroll", rows=list[create_model("Row", id=int, amount=Decimal)])
    assert edited(payroll(rows=rows), {"rows": edit}) == payroll(rows=expected)


def tool_gets(args_schema, proposed, edit):
    got, saver = [], InMemorySaver()
    tool = StructuredTool(name="pay", description="Pay.", args_schema=args_schema, func=lambda **args: got.append(args))
    node = ToolNode([tool], approval={"pay": True})
    graph = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools").compile(saver)
    call = AIMessage("", tool_calls=[{"name": "pay", "args": proposed, "id": "1"}])
    Inbox(saver).approve(graph.invoke({"messages": [call]}, THREAD)["__interrupt__"][0].id, actor="ana", args=edit)
    graph.invoke(None, THREAD)
    return got[0]


def test_an_edit_of_a_tool_call_is_converted_by_the_tools_class():
    assert tool_gets(create_model("Pay", amount=int), {"amount": 1}, {"amount": "5"}) == {"amount": 5}


def test_look_around_in_a_tools_own_json_schema_is_checked_and_never_hangs():
    schema = {"type": "object", "properties": {"memo": {"type": "string", "pattern": r"^(?!x)(\w+\s?)*(?<!y)$"}}}
    assert tool_gets(schema, {"memo": "a"}, {"memo": "张三"}) == {"memo": "张三"}
    for memo in ("xa", SENTENCE):
        with pytest.raises(InvalidAnswer, match=r"at 'memo'.*does not match"):
            tool_gets(schema, {"memo": "a"}, {"memo": memo})
