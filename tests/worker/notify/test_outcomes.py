"""How a run ended reaches the application."""

from contextlib import suppress
from urllib.parse import parse_qs, urlsplit

import pytest

from signoff import Inbox, Worker, approve
from signoff.prebuilt import create_react_agent
from signoff.types import Command
from signoff.worker.notify import Channel, Notifier, Webhook
from tests.approvals.support import DAY, T, chain, kinds, later, thread
from tests.prebuilt.kit import Scripted, asks, call
from tests.worker.notify.support import SECRET, ask, one_node


@pytest.fixture
def hook(endpoint):
    return Notifier(Webhook(endpoint.url, secret=SECRET), public_url="https://example.com/inbox")


@pytest.mark.parametrize("way", ["approved", "rejected", "expired", "resumed"])
def test_a_webhook_hears_once_that_the_run_after_a_decision_has_finished(saver, graph, endpoint, hook, way):
    question, inbox = ask(graph, "t", terms={"timeout": DAY}), Inbox(saver)
    {
        "approved": lambda: inbox.approve(question, actor="ana"),
        "rejected": lambda: inbox.reject(question, actor="ana"),
        "expired": lambda: later(saver, 2 * DAY),
        "resumed": lambda: graph.invoke(Command(resume=True), T),
    }[way]()
    for _ in range(2):
        Worker(graph, notifier=hook).run_until_idle()
        graph.invoke(None, T)
    assert endpoint.types[2:] == ["thread.finished"] and "finished" not in kinds(inbox) + kinds(inbox, None)
    data = endpoint.calls[-1].json["data"]
    assert (data["thread_id"], data["graph"], data["detail"]["status"]) == ("t", "refunds", "done")


def test_a_run_that_pauses_again_or_followed_no_decision_sends_none(saver, endpoint, hook):
    def review(state):
        return {"result": state["amount"] and approve("a") and approve("b")}

    graph = chain(saver, review)
    graph.invoke({"amount": 0}, thread("straight"))
    graph.invoke({"amount": 1}, T)
    graph.invoke(Command(resume=True), T)
    Worker(graph, notifier=hook).run_until_idle()
    assert endpoint.types == ["question.asked", "question.approved", "question.asked"]


def test_a_failure_links_to_its_thread_and_a_retry_finishes_it(saver, endpoint, hook):
    divisors, name, inbox = [1, 0], "订单 1&id=2#", Inbox(saver)
    graph = chain(
        saver, ("review", lambda s: {"result": approve("pay")}), ("pay", lambda s: {"amount": 1 / divisors.pop()})
    )
    graph.invoke({"log": []}, thread(name))
    with suppress(ZeroDivisionError):
        graph.invoke(Command(resume=True), thread(name))
    inbox.retry(name, actor="ops")
    Worker(graph, notifier=hook).run_until_idle()
    assert endpoint.types[2:] == ["thread.failed", "thread.finished"]
    link = urlsplit(endpoint.calls[2].json["data"]["url"])
    assert (link.path, parse_qs(link.query)) == ("/inbox/thread", {"id": [name]})


@pytest.mark.parametrize(("language", "title"), [("en", "Run finished: refunds"), ("zh", "运行完成：refunds")])
def test_people_are_told_only_on_request(memory, mailbox, language, title):
    graph = one_node(memory)
    asking = Channel(mailbox.url("asked@example.com"), events="finished", language=language)
    notifier = Notifier(Channel(mailbox.url()), asking, public_url="https://example.com")
    Inbox(memory).approve(ask(graph), actor="ana")
    Worker(graph, notifier=notifier).run_until_idle()
    assert sorted(mailbox.recipients) == ["asked@example.com", "team@example.com", "team@example.com"]
    mail = mailbox.mails[mailbox.recipients.index("asked@example.com")]
    assert mail["subject"] == title and "https://example.com/thread?id=t1" in mail.get_body(["plain"]).get_content()


def test_the_conversation_around_a_question_stays_out_of_notices(memory, endpoint, hook):
    def refund():
        """Pay back."""

    model, inbox = Scripted(script=[asks(call("refund")), "done"]), Inbox(memory)
    graph = create_react_agent(model, [refund], approval={"refund": True}, checkpointer=memory, name="agent")
    graph.invoke({"messages": ["My card is 4111-secret."]}, T)
    [question] = inbox.pending()
    assert "4111-secret" in str(question.context)
    inbox.approve(question.id, actor="ana")
    Worker(graph, notifier=hook).run_until_idle()
    assert len(endpoint.calls) == 3 and not any(b"4111-secret" in sent.body for sent in endpoint.calls)


def test_a_request_is_announced_and_its_decision_too_with_no_word_of_a_run(saver, graph, endpoint, hook):
    inbox, worker = Inbox(saver), Worker(graph, notifier=hook)
    question = inbox.ask("pay", {"amount": 5}, key="k", actor="cron", source=graph.name)
    worker.run_until_idle()
    inbox.approve(question.id, actor="ana")
    inbox.begin(question.id)
    inbox.report(question.id)
    worker.run_until_idle()
    assert endpoint.types == ["question.asked", "question.approved"]
    assert endpoint.calls[0].json["data"]["question"]["requester"] == "cron"
