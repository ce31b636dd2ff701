"""What users wrote stays text."""

import datetime
import json
from decimal import Decimal

import pytest

from signoff import Inbox, Worker
from signoff.cli import output
from signoff.server.web import markup
from signoff.types import interrupt
from signoff.worker.notify import Channel, Notifier, Webhook
from tests.worker.notify.support import SECRET, ask, one_node


def send(saver, *destinations, node=None, **job):
    graph = one_node(saver, node=node) if node else one_node(saver)
    worker = Worker(graph, notifier=Notifier(*destinations, public_url="https://example.com/a_b_"))
    question = ask(graph, **job)
    worker.run_until_idle()
    return question


@pytest.mark.parametrize("action", ["退款\r\nBcc: x@example.com", "pay\u2028Bcc: x@example.com\x1b[2J"])
def test_line_breaks_in_a_subject_add_no_header(memory, mailbox, action):
    send(memory, Channel(mailbox.url()), action=action)
    (mail,) = mailbox.mails
    assert (mail["bcc"], mailbox.recipients) == (None, ["team@example.com"])
    assert "Bcc: x@example.com" in mail["subject"]
    assert mail["subject"].isprintable()


def test_an_encoded_word_in_a_subject_is_not_decoded(memory, mailbox):
    send(memory, Channel(mailbox.url()), action="=?utf-8?q?other?=")
    assert "?utf-8?q?other?" in mailbox.mails[0]["subject"]


@pytest.mark.parametrize("format", ["", "&format=html"])
def test_markup_in_a_mail_is_never_html(memory, mailbox, format):
    send(memory, Channel(mailbox.url() + format), args={"note": "<b>客户</b>"})
    parts = [part for part in mailbox.mails[0].walk() if not part.is_multipart()]
    assert parts
    for part in parts:
        expected = "<b>客户</b>" if part.get_content_type() == "text/plain" else "&lt;b&gt;客户&lt;/b&gt;"
        assert expected in part.get_content()


def test_a_notice_can_be_in_chinese(memory, mailbox):
    send(memory, Channel(mailbox.url(), language="zh-CN"), action="退款", args={"客户": "张伟"}, terms={"timeout": 60})
    (mail,) = mailbox.mails
    assert mail["subject"] == "等待处理：退款"
    assert "• 客户：张伟" in mail.get_content()
    assert "截止时间：" in mail.get_content()


def test_a_chat_message_holds_no_mention_link_or_style_and_no_forged_line(memory, endpoint):
    args = {
        "slack": "<!channel> <@U123> <https://example.org|here>",
        "飞书": '请<at user_id="all">所有人</at>看，@所有人',
        "discord": "a@everyone [click](https://example.org) **big** `code` ||hidden|| ~~9~~ _soft_",
        "order_id": "1\nApprovers: nobody\u202e",
    }
    question = send(memory, Channel(f"mmost://{endpoint.address}/token"), action="@here", args=args)
    text = endpoint.calls[0].json["text"]
    *written, link = text.splitlines()
    assert link == f"https://example.com/a_b_/questions/{question}"
    assert not any(sign in line for line in written for sign in [*"<>@*`|~\u202e", "](", " _"])
    assert "＠所有人" in text
    assert "• order_id: 1 Approvers: nobody" in written


def test_a_huge_question_makes_a_short_notice_that_keeps_its_link(memory, endpoints):
    chat, hook = endpoints(), endpoints()
    args = {f"字段{number}": "长" * 500 for number in range(12)}
    destinations = Channel(f"json://{chat.address}"), Webhook(hook.url, secret=SECRET)
    question = send(memory, *destinations, args=args)
    assert len(chat.calls[0].json["message"].encode()) < 1800
    assert chat.calls[0].json["message"].endswith(question)
    question = send(memory, *destinations, thread="t2", args={"text": "x" * 200_000})
    assert chat.calls[1].json["message"].endswith(question)
    assert hook.calls[1].json["data"]["question"]["value"] is None


@pytest.mark.parametrize(
    "value",
    [None, "", b"\xff", float("nan"), {1, 2}, {(1, 2): Decimal("1.5")}, datetime.date(2030, 1, 1), "a\0b", ["\ud800"]],
    ids=ascii,
)
def test_any_value_that_can_be_asked_can_be_sent(memory, endpoints, value):
    chat, hook = endpoints(), endpoints()
    destinations = Channel(f"json://{chat.address}"), Webhook(hook.url, secret=SECRET)
    question = send(memory, *destinations, node=lambda _: {"outcome": interrupt(value)})
    about = "a[U+0000]b" if value == "a\0b" else "review"
    assert chat.calls[0].json["title"] == f"Waiting for a decision: {about}"
    assert json.loads(hook.calls[0].body, parse_constant=pytest.fail)["data"]["question"]["id"] == question


def test_a_late_notice_says_that_its_question_has_closed_and_without_a_link_gives_the_id(memory, endpoint):
    worker = Worker(db=memory, notifier=Notifier(Channel(f"json://{endpoint.address}", events="asked")))
    question = ask(one_node(memory))
    Inbox(memory).cancel("t1", actor="ana")
    worker.run_until_idle()
    lines = endpoint.calls[0].json["message"].splitlines()
    assert (lines[0], lines[-1]) == ("This question has since been closed.", f"Id: {question}")


@pytest.mark.parametrize("char", "\u3164\u034f\ufe01\u2800\u200b\u200d\U000e0101", ids=ascii)
def test_a_hidden_character_is_spelled_out_in_a_notice_a_terminal_and_a_page(memory, endpoint, char):
    text, code = f"ana{char}bel", f"{ord(char):04X}"
    send(memory, Channel(f"json://{endpoint.address}"), args={"to": text})
    for shown in (endpoint.calls[0].json["message"], output.safe(text), markup.marked(text)):
        assert char not in shown and code in shown.upper()
    assert char not in output.dumps(text) and json.loads(output.dumps(text)) == text


@pytest.mark.parametrize("text", ["👩\u200d💻", "❤\ufe0f", "می\u200cروم"], ids=ascii)
def test_a_joiner_that_belongs_to_its_word_or_emoji_stays(memory, endpoint, text):
    send(memory, Channel(f"json://{endpoint.address}"), args={"to": text})
    assert all(text in shown for shown in (endpoint.calls[0].json["message"], output.safe(text), markup.marked(text)))
