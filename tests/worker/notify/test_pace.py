"""A group robot is never sent more than it takes."""

from contextlib import ExitStack

import pytest

from signoff import Inbox, Worker
from signoff.checkpoint.base import database_of, open_saver
from signoff.worker.notify import Channel, Notifier
from tests.worker.notify.support import ask, one_node, until, waiting, working

DINGTALK = "dingtalk://tok12345678"


@pytest.fixture(autouse=True)
def taking(robot):
    robot.reply = b'{"errcode":0,"code":0}'


def notifier(url=DINGTALK, **options):
    return Notifier(Channel(url, **options), public_url="https://example.com")


def texts(robot):
    return [call.json["text"]["content"] for call in robot.calls]


@pytest.mark.parametrize("url", [DINGTALK, "wecombot://tok12345678", "feishu://tok12345678"])
def test_a_few_notices_go_one_by_one_and_a_pile_as_one_digest(memory, robot, url):
    graph = one_node(memory)
    worker = Worker(graph, notifier=notifier(url))
    for batch in (range(3), range(3, 43)):
        for number in batch:
            ask(graph, f"t{number}")
        worker.run_until_idle()
    *singles, digest = (str(call.json) for call in robot.calls)
    assert ["amount: 120" in text for text in singles] == [True] * 3
    assert ("40 notices" in digest, waiting(memory)) == (True, 0)


def test_a_digest_counts_everything_and_links_to_open_questions_first(graph, saver, robot):
    worker = Worker(graph, notifier=notifier())
    Inbox(saver).reject(ask(graph, "decided"), actor="ana")
    first, *_ = [ask(graph, f"t{number}", action="@all", terms={"approvers": "ana"}) for number in range(30)]
    worker.run_until_idle()
    (text,) = texts(robot)
    head, entry, *entries, rest, link = text.split("\n\n")
    assert head == "32 notices\nWaiting for a decision: 31\nRejected: 1"
    assert entry == f"Waiting for a decision: ＠all\nhttps://example.com/questions/{first}"
    assert (rest, link) == (f"{31 - len(entries)} more are not listed here.", "https://example.com")
    assert len(text.encode()) < 2000


def test_a_steady_flow_stays_under_twenty_a_minute_however_many_workers_send_it(graph, saver, robot):
    db = database_of(saver)
    workers, sent_at = [Worker(graph, notifier=notifier()) for _ in range(2)], []
    for second in range(45):
        question = ask(graph, f"t{second}")
        workers[second % 2].run_until_idle()
        sent_at += [db.now()] * (len(robot.calls) - len(sent_at))
        db.skew += 1.5
    db.skew += 5
    workers[0].run_until_idle()
    assert max(sum(start <= at <= start + 60 for at in sent_at) for start in sent_at) < 20
    assert (question in texts(robot)[-1], waiting(saver)) == (True, 0)


def test_a_refused_digest_is_kept_whole_and_one_of_several_workers_sends_it(graph, saver, db_url, robot):
    for number in range(8):
        ask(graph, f"t{number}")
    robot.reply = b'{"errcode":130101}'
    Worker(graph, notifier=notifier(language="zh")).run_until_idle()
    assert waiting(saver) == 8
    robot.reply = b'{"errcode":0}'
    with ExitStack() as stack:
        for own in [stack.enter_context(open_saver(db_url)) for _ in range(3)]:
            stack.enter_context(working(db=own, notifier=notifier(language="zh")))
        until(lambda: waiting(saver) == 0)
    assert [text.splitlines()[0] for text in texts(robot)] == ["8 条通知"] * 2
