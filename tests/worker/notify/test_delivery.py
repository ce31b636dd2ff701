"""Notices arrive, once, whatever happens to the worker or the endpoint."""

import logging
import subprocess
import sys
from contextlib import ExitStack

import pytest
import standardwebhooks

from signoff import Inbox, Worker
from signoff.checkpoint.base import database_of, open_saver
from signoff.worker.notify import Channel, Notifier, Webhook
from tests.worker.notify.support import SECRET, Mailbox, ask, one_node, until, waiting, working


def hook(endpoint, **options):
    return Webhook(endpoint.url, secret=SECRET, **options)


def test_mail_reaches_an_smtp_server_with_a_link_to_the_question(graph, mailbox):
    channel = Channel(mailbox.url(), to="group:finance")
    with working(graph, notifier=Notifier(channel, public_url="https://example.com/inbox/")):
        question = ask(graph, terms={"approvers": ["group:finance"], "message": "Broken on arrival"})
        until(lambda: mailbox.mails)
    (mail,) = mailbox.mails
    assert (mail["subject"], mailbox.recipients) == ("Waiting for a decision: refund", ["team@example.com"])
    assert mail.get_content().splitlines() == [
        "Message: Broken on arrival",
        "• amount: 120",
        "",
        "Approvers: group:finance",
        "Graph: refunds",
        "Thread: t1",
        "",
        f"https://example.com/inbox/questions/{question}",
    ]


def test_a_webhook_verifies_with_the_standard_library(graph, saver, endpoint):
    worker = Worker(graph, notifier=Notifier(hook(endpoint), public_url="https://example.com"))
    question = ask(graph, args={"客户": "张伟"})
    Inbox(saver).approve(question, actor="ana", comment="好")
    worker.run_until_idle()
    asked, approved, finished = (
        standardwebhooks.Webhook(SECRET).verify(call.body, call.headers) for call in endpoint.calls
    )
    assert finished["type"] == "thread.finished"
    assert (asked["type"], approved["type"]) == ("question.asked", "question.approved")
    assert approved["data"] == {
        "thread_id": "t1",
        "graph": "refunds",
        "actor": "ana",
        "detail": {"action": "refund", "args": {"客户": "张伟"}, "comment": "好"},
        "question": {
            "id": question,
            "node": "review",
            "kind": "approval",
            "open": False,
            "title": "refund",
            "action": "refund",
            "actions": [{"name": "refund", "args": {"客户": "张伟"}, "message": None, "decision": "approved"}],
            "parts": None,
            "value": {"action": "refund", "args": {"客户": "张伟"}, "message": None},
            "approvers": None,
            "requester": None,
            "deadline": None,
            "url": f"https://example.com/questions/{question}",
        },
    }
    assert waiting(saver) == 0


def test_events_from_before_the_first_set_up_are_not_sent_but_those_between_workers_are(graph, saver, endpoint):
    ask(graph, "old")
    database_of(saver).skew = -3600
    ask(graph, "older")
    database_of(saver).skew = 0
    Worker(graph, notifier=Notifier(hook(endpoint))).run_until_idle()
    ask(graph, "while no worker ran")
    Worker(graph).run_until_idle()
    Worker(graph, notifier=Notifier(hook(endpoint))).run_until_idle()
    assert [call.json["data"]["thread_id"] for call in endpoint.calls] == ["while no worker ran"]


def test_people_hear_of_an_open_question_that_was_asked_while_the_first_worker_was_starting(graph, saver, endpoint):
    database_of(saver).skew = -120
    ask(graph, "old")
    database_of(saver).skew = 0
    Inbox(saver).approve(ask(graph, "decided"), actor="ana")
    question = ask(graph, "open")
    Worker(graph, notifier=Notifier(Channel(f"json://{endpoint.address}"))).run_until_idle()
    assert [call.json["message"][-32:] for call in endpoint.calls] == [question]


@pytest.mark.parametrize("status", [302, 307, 404, 500])
def test_a_refused_webhook_is_retried_later_under_the_same_id_and_never_redirected(graph, saver, endpoint, status):
    worker = Worker(graph, notifier=Notifier(hook(endpoint)))
    ask(graph)
    endpoint.status = status
    worker.run_until_idle()
    endpoint.status, database_of(saver).skew = 204, 2
    worker.run_until_idle()
    first, second = endpoint.calls
    assert (first.path, first.id, first.body) == (second.path, second.id, second.body)
    assert waiting(saver) == 0


def test_retries_back_off_to_an_hour_and_never_give_up(graph, saver, endpoint):
    worker, db = Worker(graph, notifier=Notifier(hook(endpoint))), database_of(saver)
    ask(graph)
    endpoint.status = 503
    for _ in range(20):
        db.skew += 3600
        worker.run_until_idle()
    db.skew += 1800
    worker.run_until_idle()
    assert (len(endpoint.calls), waiting(saver)) == (20, 1)


def test_a_dead_endpoint_is_not_tried_once_for_each_notice(graph, saver, endpoint):
    worker = Worker(graph, notifier=Notifier(hook(endpoint)))
    for number in range(10):
        ask(graph, f"t{number}")
    endpoint.status = 500
    worker.run_until_idle()
    assert (len(endpoint.calls), waiting(saver)) == (1, 10)


def test_dead_and_hanging_endpoints_delay_nothing_else_and_lose_nothing(graph, saver, endpoints):
    dead, hanging, healthy = Mailbox(), endpoints(), endpoints()
    hanging.answering.clear()
    notifier = Notifier(Channel(dead.url(), events="approved"), hook(hanging), hook(healthy), timeout=150)
    with working(graph, notifier=notifier), ExitStack() as later:
        for number in range(2):
            Inbox(saver).approve(ask(graph, f"t{number}"), actor="ana")
        until(lambda: len(healthy.calls) == 6 and hanging.calls)
        until(lambda: graph.get_state({"configurable": {"thread_id": "t1"}}).values.get("outcome") == "approved")
        assert len(hanging.calls) == 1
        hanging.answering.set()
        dead.server.start()
        later.callback(dead.server.stop)
        until(lambda: waiting(saver) == 0)
    assert len(dead.mails) == 2
    assert [call.id for call in hanging.calls] == [call.id for call in healthy.calls]


@pytest.mark.parametrize("kind", ["webhook", "channel"])
def test_an_attempt_that_gets_no_answer_is_given_up_and_its_notice_kept(graph, saver, endpoint, kind, caplog):
    to = hook(endpoint) if kind == "webhook" else Channel(f"json://{endpoint.address}?rto=600")
    worker = Worker(graph, notifier=Notifier(to, timeout=0.3))
    ask(graph)
    endpoint.answering.clear()
    worker.run_until_idle()
    assert waiting(saver) == 1
    assert "Attempt 1" in caplog.text


WORKER = """
import sys
from signoff import Worker
from signoff.worker.notify import Notifier, Webhook
Worker(db=sys.argv[1], notifier=Notifier(Webhook(sys.argv[2], secret=sys.argv[3]), timeout=100)).run()
"""


def test_a_notice_survives_a_worker_killed_while_sending_it(graph, saver, db_url, endpoint):
    successor = Worker(graph, notifier=Notifier(hook(endpoint)))
    successor.run_until_idle()
    ask(graph)
    endpoint.answering.clear()
    with subprocess.Popen([sys.executable, "-c", WORKER, db_url, endpoint.url, SECRET]) as process:
        try:
            until(lambda: endpoint.calls, 120)
        finally:
            process.kill()
    endpoint.answering.set()
    successor.run_until_idle()
    assert len(endpoint.calls) == 1, "the lease has not run out"
    database_of(saver).skew = 111
    successor.run_until_idle()
    first, second = endpoint.calls
    assert (first.id, waiting(saver)) == (second.id, 0)


def test_several_workers_send_each_notice_once(graph, saver, db_url, endpoints):
    one, other = endpoints(), endpoints()
    Worker(graph, notifier=Notifier(hook(one), hook(other))).run_until_idle()
    for number in range(20):
        ask(graph, f"early {number}")
    with ExitStack() as stack:
        for own in [stack.enter_context(open_saver(db_url)) for _ in range(3)]:
            stack.enter_context(working(db=own, notifier=Notifier(hook(one), hook(other))))
        for number in range(20):
            ask(graph, f"late {number}")
        until(lambda: min(len(one.calls), len(other.calls)) >= 40 and waiting(saver) == 0)
    for calls in (one.calls, other.calls):
        assert len(calls) == len({call.id for call in calls}) == len({c.json["data"]["thread_id"] for c in calls}) == 40


def test_a_thread_deleted_before_its_notices_went_out_still_has_them_sent(graph, saver, endpoint):
    worker = Worker(graph, notifier=Notifier(hook(endpoint, graphs="refunds")))
    Inbox(saver).reject(ask(graph, terms={"approvers": ["ana"], "requester": "ben"}), actor="ana")
    saver.delete_thread("t1")
    worker.run_until_idle()
    assert endpoint.types == ["question.asked", "question.rejected"]
    question = endpoint.calls[1].json["data"]["question"]
    assert (question["action"], question["approvers"], question["requester"]) == ("refund", ["ana"], "ben")


def test_notices_for_a_mistyped_url_can_be_sent_to_the_right_one(graph, saver, endpoints, caplog):
    wrong, right = endpoints(), endpoints()
    wrong.status = 404
    worker = Worker(graph, notifier=Notifier(hook(wrong)))
    ask(graph)
    worker.run_until_idle()
    database_of(saver).skew = 2
    Worker(graph, notifier=Notifier(hook(right))).run_until_idle()
    (name,) = caplog.records[-1].args
    assert (right.calls, caplog.records[-1].getMessage().startswith("Notices wait for")) == ([], True)
    Worker(graph, notifier=Notifier(hook(right, name=name))).run_until_idle()
    assert right.types == ["question.asked"]


def test_sending_goes_on_after_postgres_restarts(pg_server, pg_url, endpoint):
    with open_saver(pg_url) as saver, working(db=saver, notifier=Notifier(hook(endpoint))):
        ask(one_node(saver), "before")
        until(lambda: endpoint.calls and waiting(saver) == 0)
        pg_server.control("restart")
        with open_saver(pg_url) as fresh:
            ask(one_node(fresh), "after")
        until(lambda: len(endpoint.calls) == 2)


def test_urls_and_secrets_reach_neither_the_log_nor_the_database(sqlite_url, tmp_path, endpoint, caplog):
    caplog.set_level(logging.DEBUG)
    endpoint.status = 403
    notifier = Notifier(
        Webhook(f"http://user:hunter2pw@{endpoint.address}/tok3nA?key=tok3nB", secret=SECRET),
        Channel(f"json://user:hunter2pw@{endpoint.address}/tok3nC"),
        Channel(f"mailto://user:hunter2pw@127.0.0.1:{Mailbox().port}?from=a@example.com&to=b@example.com"),
    )
    with open_saver(sqlite_url) as saver:
        ask(one_node(saver))
        Worker(db=saver, notifier=notifier).run_until_idle()
        assert waiting(saver) == 3
    stored = b"".join(file.read_bytes() for file in tmp_path.iterdir() if file.is_file()).decode("latin-1")
    assert caplog.text.count("403") >= 2
    for secret in ("hunter2pw", "tok3n", "127.0.0.1", SECRET[6:]):
        assert secret not in caplog.text + stored


def test_an_idle_notifier_writes_nothing(saver, endpoint, monkeypatch):
    db, used = database_of(saver), []
    for method in ("read", "write"):
        real = getattr(db, method)
        monkeypatch.setattr(db, method, lambda work, *a, m=method, real=real: used.append((m, work)) or real(work, *a))
    with working(db=saver, notifier=Notifier(hook(endpoint))):
        until(lambda: sum(work.__name__ == "any_unsent" for _, work in used) >= 3)
    ours = [work.__name__ for method, work in used if method == "write" and "noti" in work.__module__]
    assert ours == ["since"]
