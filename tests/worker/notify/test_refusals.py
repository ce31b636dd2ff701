"""What outside services answer is heeded. Their addresses are replaced by one on loopback."""

import base64
import hmac
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from urllib.parse import parse_qs, unquote_plus, urlsplit

import pytest
import requests

from signoff import Worker
from signoff.checkpoint.base import database_of
from signoff.worker.notify import Channel, Notifier, Webhook
from tests.worker.notify.support import SECRET, ask, one_node, waiting


def hooked(graph, endpoint):
    return Worker(graph, notifier=Notifier(Webhook(endpoint.url, secret=SECRET)))


@pytest.mark.parametrize(
    ("url", "refusal", "success"),
    [
        ("dingtalk://tok12345678", b'{"errcode":130101,"errmsg":"tok12345678 is too fast"}', b'{"errcode":0}'),
        ("dingtalk://tok12345678", b"<html>Sign in to this network</html>", b'{"errcode":0}'),
        ("wecombot://tok12345678", b'{"errcode":45009,"errmsg":"api freq out of limit"}', b'{"errcode":0}'),
        ("https://qyapi.weixin.qq.com/cgi-bin/webhook/send?key=tok12345678", b'{"errcode":93000}', b'{"errcode":0}'),
        ("feishu://tok12345678", b'{"code":11232,"msg":"frequency limited"}', b'{"code":0}'),
    ],
)
def test_a_refusal_with_status_200_keeps_the_notice_for_another_try(memory, robot, caplog, url, refusal, success):
    graph = one_node(memory)
    worker = Worker(graph, notifier=Notifier(Channel(url)))
    ask(graph, args={"客户": "张伟"})
    robot.reply = refusal
    worker.run_until_idle()
    assert (len(robot.calls), waiting(memory)) == (1, 1)
    assert "It is kept" in caplog.text
    assert "tok12345678" not in caplog.text
    robot.reply, database_of(memory).skew = success, 60
    worker.run_until_idle()
    assert (len(robot.calls), waiting(memory)) == (2, 0)
    assert all(part in str(robot.calls[1].json) for part in ("Waiting for a decision", "张伟"))
    assert "tok12345678" in robot.calls[1].path


def test_a_dingtalk_message_is_signed_and_calls_the_phones_in_its_url(memory, robot):
    graph, robot.reply = one_node(memory), b'{"errcode":0}'
    worker = Worker(graph, notifier=Notifier(Channel("dingtalk://SECabc@tok12345678/13800138000")))
    ask(graph)
    worker.run_until_idle()
    query = parse_qs(urlsplit(robot.calls[0].path).query)
    signature = hmac.digest(b"SECabc", f"{query['timestamp'][0]}\nSECabc".encode(), "sha256")
    assert (query["token"], query["sign"]) == (["tok12345678"], [base64.b64encode(signature).decode()])
    assert robot.calls[0].json["at"] == {"atMobiles": ["13800138000"], "isAtAll": False}


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_holds_back_every_notice_and_every_worker(graph, saver, endpoint, as_date):
    date = format_datetime(datetime.now(UTC) + timedelta(seconds=900), usegmt=True)
    endpoint.status, endpoint.headers = 429, {"retry-after": date if as_date else "900"}
    first, second = hooked(graph, endpoint), hooked(graph, endpoint)
    ask(graph, "t1")
    first.run_until_idle()
    ask(graph, "t2")
    endpoint.status, database_of(saver).skew = 200, 600
    second.run_until_idle()
    assert (len(endpoint.calls), waiting(saver)) == (1, 2)
    database_of(saver).skew = 901
    second.run_until_idle()
    assert (len(endpoint.calls), waiting(saver)) == (3, 0)


@pytest.mark.parametrize(
    ("header", "later"), [("soon", 5), ("-4", 5), ("9" * 400, 86_401)], ids=["word", "past", "huge"]
)
def test_a_senseless_retry_after_cannot_stop_the_notices(memory, endpoint, header, later):
    endpoint.status, endpoint.headers = 503, {"retry-after": header}
    worker = hooked(graph := one_node(memory), endpoint)
    ask(graph)
    worker.run_until_idle()
    endpoint.status, database_of(memory).skew = 200, later
    worker.run_until_idle()
    assert (len(endpoint.calls), waiting(memory)) == (2, 0)


def test_a_webhook_that_is_gone_gets_nothing_until_a_restart_and_loses_nothing(graph, saver, endpoint, caplog):
    endpoint.status, worker = 410, hooked(graph, endpoint)
    for number in range(3):
        ask(graph, f"t{number}")
        worker.run_until_idle()
        database_of(saver).skew += 7200
    assert (len(endpoint.calls), waiting(saver), caplog.text.count("410 Gone")) == (1, 3, 1)
    endpoint.status = 200
    hooked(graph, endpoint).run_until_idle()
    assert waiting(saver) == 0


@pytest.mark.parametrize(
    "url", ["sendgrid://key123:bot@example.com/ana@example.com", "mailgun://bot@example.com/key123/ana@example.com"]
)
def test_mail_through_a_web_service_shows_an_address_as_it_is_and_no_html(memory, endpoint, monkeypatch, url):
    post = requests.post
    monkeypatch.setattr(requests, "post", lambda _, **options: post(endpoint.url, **options))
    graph = one_node(memory)
    worker = Worker(graph, notifier=Notifier(Channel(url)))
    ask(graph, args={"to": "bob@example.com", "note": "<img src=x>"})
    worker.run_until_idle()
    sent = unquote_plus(endpoint.calls[0].body.decode())
    assert ("bob@example.com" in sent, "&lt;img" in sent, "<img" in sent) == (True, True, False)
