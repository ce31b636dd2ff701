"""Fields take what people type, say why when they cannot, and keep it when it is refused."""

from datetime import UTC, date, datetime, time
from typing import Literal

import pytest
from pydantic import BaseModel, Field, field_validator

from signoff import approve
from signoff.model.language import Language
from signoff.server.web.amounts import Units
from signoff.server.web.diffs import word_diff
from signoff.server.web.forms import form
from signoff.server.web.schemas import Schema
from signoff.types import interrupt
from tests.server.running import refund_graph, until
from tests.server.web.pages import opened, visit
from tests.server.web.test_shown_is_sent import job


class Line(BaseModel):
    sku: str
    count: int

    @field_validator("sku")
    @classmethod
    def is_stocked(cls, sku):
        if sku == "gone":
            raise ValueError("该商品已下架")
        return sku


class Order(BaseModel):
    lines: list[Line]
    extras: list[Literal["wrap", "card", "rush"]] = []
    day: date = date(2027, 1, 1)
    at: time = time(8)


ORDER = Order(lines=[Line(sku="a", count=1), Line(sku="b", count=2)], extras=["rush", "wrap"])


def order_graph(saver):
    return job(lambda state: {"result": approve("order", ORDER, editable=True).args}, saver)


def typed_into(args, text, message=""):
    """What the first argument becomes, or the words of its refusal."""
    fields = form("f", Schema.of(None), args)
    fields.fill({"f.0": text})
    value, first = next(iter(fields.read(Units(around=message)).values())), next(iter(fields.children.values()))
    return Language("en")(first.error) if first.error else value


SUM, DAY, CLOCK = {"amount": 100}, {"day": "2030-01-01"}, {"at": "08:00"}


@pytest.mark.parametrize(
    ("args", "texts", "value"),
    [
        (SUM, ["¥360", "360元", "￥３６０", " 360 元整", "RMB 360", "360块钱", "\u200e360\u3000", "360个"], 360),
        (SUM, ["$1,250.50", "1 250.5", "1.250,50 €", "1'250.50", "１，２５０。５", "USD1250.5"], 1250.5),
        (SUM, ["3万", "3 万元", "0.0003亿", "30千"], 30_000),
        (SUM, ["1.1250", "0.1125e1", "1.125e0"], 1.125),
        (SUM, ["-$5", "$-5", "\u22125"], -5),
        (SUM | {"currency": "eur"}, ["€5", "5 EUR", "5欧元"], 5),
        ({"weight_kg": 1}, ["5kg", "5 公斤"], 5),
        ({"discount_percent": 1}, ["20%", "２０％"], 20),
        (DAY, ["2027年1月31号", "２０２７／１／３１", " 2027. 1. 31 ", "31.1.2027", "1/31/2027"], "2027-01-31"),
        (CLOCK, ["9:00", "９：００", "9点", "上午9点整", "9 am"], "09:00"),
        (CLOCK, ["下午3点半", "3:30 PM", "15时30分"], "15:30"),
        ({"at": "2030-01-01T08:00:00+08:00"}, ["2027年1月31号 9:00", "2027-01-31T09:00"], "2027-01-31T09:00:00+08:00"),
    ],
)
def test_each_way_of_typing_a_value_gives_that_value(args, texts, value):
    assert [typed_into(args, text) for text in texts] == [value] * len(texts)


@pytest.mark.parametrize(
    ("args", "text", "why"),
    [
        (SUM, "12,5", "could mean 12.5 or 125"),
        (SUM, "1.250 €", "could mean 1.25 or 1250"),
        (SUM, "-1.125", "could mean -1.1250 or -1125"),
        (SUM, "20.000", "could mean 20 or 20000"),
        (SUM, "3万5", "Enter a number"),
        (SUM, "10²", "counts in ²"),
        (SUM, "5k", "counts in k"),
        (SUM, "5毛", "counts in 毛"),
        (SUM, "20%", "counts in %"),
        (SUM | {"currency": "EUR"}, "$5", "You typed $, but this question names EUR"),
        (SUM | {"币种": "美元"}, "5元", "names 美元"),
        (SUM | {"currency": "ILS"}, "$5", "names ILS"),
        ({"amountUsd": 1}, "¥5", "names USD"),
        ({"amount_cents": 1}, "$5", "counts in cents"),
        ({"预算（万元）": 1}, "3万", "counts in 万元"),
        ({"weight": 1, "unit": "kg"}, "5 lb", "counts in lb"),
        (DAY, "1/2/2027", "either way round"),
        (DAY, "2027年2月30日", "Enter a date"),
        (CLOCK, "晚上12点", "24-hour clock"),
    ],
)
def test_what_could_be_misread_is_refused_with_the_reason(args, text, why):
    assert why in typed_into(args, text)


def test_a_currency_in_the_message_counts_unless_an_argument_names_one():
    assert "names $" in typed_into(SUM, "¥5", "Refund $100")
    assert "names 元" in typed_into(SUM, "$5", "退款100元给张三")
    assert typed_into(SUM | {"currency": "CNY"}, "¥5", "Refund $100") == 5


@pytest.mark.parametrize(
    ("before", "after", "marked"),
    [
        ("Pay 1,250.50 by Friday.", "Pay 1,950.50 by Friday.", ["1,250.50", "1,950.50"]),
        ("会议定于周五下午举行。", "会议定于周六下午举行。", ["五", "六"]),
        ("Step 1️⃣ first", "Step 2️⃣ first", ["1️⃣", "2️⃣"]),
        ("a b", "a\nb", [" ", "\n"]),
    ],
)
def test_only_the_changed_words_of_a_text_are_marked_and_none_is_lost(before, after, marked):
    filler = "".join(f"Line {n} stays. 第{n}行不变。\n" for n in range(2000))
    before, after = filler + before + filler, filler + after + filler
    pieces = word_diff(before, after)
    assert [text for kind, text in pieces if kind in ("removed", "added")] == marked
    assert "".join(text for kind, text in pieces if kind != "added") == before
    assert "".join(text for kind, text in pieces if kind != "removed") == after
    assert sum(len(text) for kind, text in pieces if kind != "skipped") < 300


def test_numbers_are_shown_as_people_write_them_and_a_round_amount_takes_cents(memory, serve):
    site = serve(refund_graph(memory))
    args = {"amount": 100, "fee": 249.0, "limit": 12_500_000, "order_id": 20270131, "at": datetime.now(UTC)}
    page = opened(site, "ana", question := site.ask(args=args))
    assert "Fee 249 Limit 12,500,000 Order id 20270131" in page.text
    page.press("Review changes", {"Amount": "99.50"}).press("Approve with changes")
    assert site.finished(question)["result"]["args"] == args | {"amount": 99.5}


def test_a_validators_refusal_of_an_edit_comes_back_at_its_field(saver, serve):
    site = serve(order_graph(saver))
    page = opened(site, "ana", question := site.ask("job"))
    page.press("Review changes", {"p0.args.0.1.0": "gone", "At": "9:00"}).press("Approve with changes")
    until(site.inbox.pending)
    page = opened(site, "ana", question)
    assert (page.status, page.fields["p0.args.0.1.0"], page["At"]) == (200, "gone", "09:00")
    assert ("Sku gone Not accepted: 该商品已下架" in page.text, "validation error" in page.text) == (True, False)
    page.press("Review changes", {"p0.args.0.1.0": "c"}).press("Approve with changes")
    result = site.finished(question)["result"]
    assert (result.lines[1], result.at) == (Line(sku="c", count=2), time(9))


def test_a_validators_refusal_of_an_answer_comes_back_at_its_field(memory, serve):
    site = serve(job(lambda state: {"result": interrupt("What?", response_schema=Order)}, memory))
    page = opened(site, "ana", question := site.ask("job"))
    page = page.press("Add another row", {"Sku": "a", "Count": "1"})
    page.press("Send answer", {"answer.0.1.0": "gone", "answer.0.1.1": "2"})
    until(site.inbox.pending)
    page = opened(site, "ana", question)
    assert "Sku gone Not accepted: 该商品已下架" in page.text
    page.press("Send answer", {"answer.0.1.remove": "on"})
    assert site.finished(question)["result"] == Order(lines=[Line(sku="a", count=1)])


class Delivery(BaseModel):
    lines: list[Line] = Field(title="明细")


@pytest.mark.parametrize(("language", "words"), [("en", "Not accepted: "), ("zh", "未通过校验：")])
def test_an_operator_reads_a_validators_refusal_in_the_forms_words(memory, serve, language, words):
    site = serve(job(lambda state: {"result": interrupt("?", response_schema=Delivery, approvers=["ana"])}, memory))
    question, operator = site.ask("job", "t"), site.client("operator")
    operator.headers["accept-language"] = language
    lines = [{"sku": sku, "count": 1} for sku in ("a", "gone")]
    site.inbox.answer(question.id, {"lines": lines}, actor="ana")
    until(site.inbox.pending)
    pages = [visit(operator, f"/questions/{question.id}")]
    site.inbox.answer(question.id, {"lines": lines[:1]}, actor="ana")
    site.finished(question)
    pages.append(visit(operator, "/thread", id="t"))
    operator.delete("/threads/t").raise_for_status()
    site.ask("job", "t")
    pages.append(visit(operator, "/thread", id="t"))
    for page, title in zip(pages, ["明细", "明细", "Lines"], strict=True):
        assert f"{title} › 2 › Sku · {words}该商品已下架" in page.text and "validation error" not in page.text
