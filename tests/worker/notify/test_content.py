"""What a notice says of its question."""

import json

import pytest

from signoff import Choice, Inbox, Worker, approve
from signoff.checkpoint.base import database_of
from signoff.model.secrets import MASK
from signoff.storage.tables import notices
from signoff.types import interrupt
from signoff.worker.notify import Channel, Notifier, Webhook
from tests.worker.notify.support import SECRET, ask, one_node

REFUND = {"name": "refund", "args": {"order": "A-1", "amount": 80}}
MAIL = {"name": "mail", "args": {"to": "张三"}}


def request(*actions):
    described = [
        action | {"description": f"Needs approval\n\nTool: {action['name']}\nArgs: {action['args']}"}
        for action in actions
    ]
    configs = [{"action_name": action["name"], "allowed_decisions": ["approve", "reject"]} for action in actions]
    return {"action_requests": described, "review_configs": configs}


def asking(saver, value):
    return one_node(saver, node=lambda _: {"outcome": str(interrupt(value))})


@pytest.fixture
def notifier(mailbox, endpoint):
    return Notifier(Channel(mailbox.url(), name="mail"), Webhook(endpoint.url, secret=SECRET))


def told(graph, notifier):
    Worker(graph, notifier=notifier).run_until_idle()


def test_an_agents_request_is_titled_by_its_action_and_lists_its_arguments(saver, notifier, mailbox, endpoint):
    ask(graph := asking(saver, request(REFUND)))
    told(graph, notifier)
    (mail,) = mailbox.mails
    assert mail["subject"] == "Waiting for a decision: refund"
    assert mail.get_content().splitlines()[:3] == ["Message: Needs approval", "• order: A-1", "• amount: 80"]
    question = endpoint.calls[0].json["data"]["question"]
    assert (question["action"], question["kind"], question["value"]) == ("refund", "interrupt", request(REFUND))
    assert question["actions"] == [REFUND | {"message": "Needs approval", "decision": None}]


def test_a_rejected_action_is_never_announced_as_approved(saver, notifier, mailbox):
    id = ask(graph := asking(saver, request(REFUND, MAIL)))
    told(graph, notifier)
    Inbox(saver).decide(id, [Choice("approve"), Choice("reject")], actor="ana")
    told(graph, notifier)
    titles = [mail["subject"] for mail in mailbox.mails]
    assert titles == ["Waiting for a decision: refund, mail", "Approved: refund", "Rejected: mail"]
    assert ["张三" in mail.get_content() for mail in mailbox.mails] == [True, False, True]


@pytest.mark.parametrize(("details", "title"), [(True, "Dismiss Li?"), (False, "review")])
def test_a_plain_question_is_titled_by_its_text_only_where_details_may_go(memory, mailbox, details, title):
    notifier = Notifier(Channel(mailbox.url(), details=details))
    ask(graph := asking(memory, {"question": "Dismiss Li?", "team": "sales"}))
    told(graph, notifier)
    assert mailbox.mails[0]["subject"] == f"Waiting for a decision: {title}"
    assert ("• team: sales" in mailbox.mails[0].get_content()) is details


def everything(mailbox, endpoint):
    return str([[mail["subject"], mail.get_content()] for mail in mailbox.mails] + [c.json for c in endpoint.calls])


@pytest.mark.parametrize(
    "value",
    [
        request({"name": "add_user", "args": {"login": {"password": "hunter2"}}}),
        {"question": "Use hunter2?", "api_key": "hunter2"},
    ],
)
def test_a_credential_in_a_question_reaches_no_destination(saver, notifier, mailbox, endpoint, value):
    id = ask(graph := asking(saver, value))
    Inbox(saver).reject(id, actor="ana", comment="hunter2 is weak")
    told(graph, notifier)
    assert "hunter2" not in everything(mailbox, endpoint) and f"{MASK} is weak" in everything(mailbox, endpoint)


@pytest.mark.filterwarnings("ignore:Approval .* is void")
def test_a_changed_edited_or_quoted_credential_is_masked(saver, notifier, mailbox, endpoint):
    passwords = iter(["hunter1", "hunter2", "hunter2"])

    def add_user(_):
        decision = approve("add_user", {"password": (first := next(passwords))}, message=f"Set {first}", editable=True)
        raise RuntimeError(f"{decision.args['password']} is too short")

    id, inbox = ask(graph := one_node(saver, node=add_user)), Inbox(saver)
    inbox.approve(id, actor="ana")
    told(graph, notifier)
    inbox.approve(inbox.pending()[0].id, actor="ana", args={"password": "hunter3"})
    told(graph, notifier)
    sent = everything(mailbox, endpoint)
    assert "hunter" not in sent and f"{MASK} is too short" in sent and "'changes'" in sent


@pytest.mark.parametrize(
    ("action", "value", "title"),
    [
        ("refund", {"action": "refund", "args": {"amount": 80, "token": "hunter2"}, "message": None}, "refund"),
        (None, {"amount": 80, "token": "hunter2"}, "review"),
    ],
)
def test_a_notice_that_an_earlier_release_stored_is_sent(saver, graph, notifier, mailbox, action, value, title):
    question = {"id": "6f1c", "node": "review", "kind": "approval" if action else "interrupt", "open": True}
    question |= {"action": action, "value": value, "approvers": None, "requester": None, "deadline": None}
    data = {"thread_id": "t", "graph": "refunds", "actor": None, "detail": None, "question": question}
    body = json.dumps({"type": "question.asked", "timestamp": "2030-01-05T09:30:00+00:00", "data": data}).encode()
    database_of(saver).write(notices.add, [notices.Notice("mail", 0.0, "msg_1", 0, body, "t")])
    told(graph, notifier)
    (mail,) = mailbox.mails
    assert mail["subject"] == f"Waiting for a decision: {title}"
    assert mail.get_content().splitlines()[:2] == ["• amount: 80", f"• token: {MASK}"]
