"""Who is told of what."""

import pytest

from signoff import Actor, Inbox, Worker
from signoff.checkpoint.base import database_of
from signoff.storage.tables import users
from signoff.types import interrupt
from signoff.worker.notify import Channel, Notifier, Webhook
from tests.notify.support import SECRET, ask, one_node


@pytest.fixture
def told(graph, saver, endpoint):
    """Lets time pass and a worker run, and returns each title that was sent with those who got it."""
    database_of(saver).write(users.add, users.User("fay", "approver", ("finance",)))
    people = ["ana", "ben", "cfo", "fay", "group:finance", "outsider"]
    channels = [Channel(f"json://{endpoint.address}/{name.removeprefix('group:')}", to=name) for name in people]
    worker = Worker(graph, notifier=Notifier(*channels))

    def run(after=0):
        database_of(saver).skew += after
        endpoint.calls.clear()
        worker.run_until_idle()
        found = {}
        for call in sorted(endpoint.calls, key=lambda call: call.path):
            found.setdefault(call.json["title"].removesuffix(": refund"), []).append(call.path[1:])
        return found

    return run


def test_each_person_hears_of_what_concerns_them_through_a_questions_life(graph, saver, told):
    terms = {"approvers": ["ana", "group:finance"], "requester": "ben", "quorum": 2}
    question = ask(graph, terms={**terms, "remind": 1000, "escalate": (1500, ["cfo"])})
    assert told() == {"Waiting for a decision": ["ana", "fay", "finance"]}
    Inbox(saver).approve(question, actor="ana")
    assert told(1001) == {"Still waiting": ["fay", "finance"]}
    assert told(500) == {"Escalated": ["cfo"]}
    Inbox(saver).approve(question, actor=Actor("fay", ["finance"]))
    assert told() == {"Approved": ["ana", "ben", "cfo", "finance"]}


def test_a_question_open_to_all_is_sent_to_all_but_its_requester(graph, told):
    ask(graph, terms={"requester": "ben"})
    assert told() == {"Waiting for a decision": ["ana", "cfo", "fay", "finance", "outsider"]}


@pytest.mark.parametrize(("on_timeout", "title"), [("reject", "Expired"), ("approve", "Approved at its deadline")])
def test_an_expiry_says_which_way_it_went(graph, told, on_timeout, title):
    ask(graph, terms={"approvers": "ana", "requester": "ben", "timeout": 600, "on_timeout": on_timeout})
    told()
    assert told(601) == {title: ["ana", "ben"]}


def test_the_requester_hears_that_the_run_failed(graph, saver, told, endpoint):
    Inbox(saver).approve(ask(graph, breaks=True, terms={"approvers": "ana", "requester": "ben"}), actor="ana")
    assert told()["Run failed: refunds"] == ["ben"]
    assert any("the bank is closed" in call.json["message"] for call in endpoint.calls)


def test_a_url_that_is_listed_twice_gets_one_notice(graph, endpoint):
    url = f"json://{endpoint.address}"
    worker = Worker(graph, notifier=Notifier(Channel(url, to="ana"), Channel(url, to="ben"), Channel(url)))
    ask(graph)
    worker.run_until_idle()
    assert len(endpoint.calls) == 1


def test_a_destination_can_be_limited_to_events_and_graphs(graph, saver, endpoints):
    answers, refunds = endpoints(), endpoints()
    poll = one_node(saver, "poll", lambda _: {"outcome": interrupt("Tea?")})
    notifier = Notifier(
        Webhook(answers.url, secret=SECRET, events=[" Answered", "ｆａｉｌｅｄ"]),
        Webhook(refunds.url, secret=SECRET, graphs=["refunds"]),
    )
    ask(graph, "t1")
    Inbox(saver).answer(ask(poll, "t2"), "yes", actor="ana")
    Worker(graph, poll, notifier=notifier).run_until_idle()
    assert (answers.types, refunds.types) == (["question.answered"], ["question.asked"])
    assert answers.calls[0].json["data"]["detail"] == {"answer": "yes"}
