"""Whose answer a resume is, which question it is for, and what is kept of its request."""

import pytest

from signoff import approve
from tests.server.sdk.graphs import draft, line, refused, sdk, send


@pytest.mark.parametrize("spelling", ["short", "upper", "padded", "task"])
def test_a_no_under_a_misspelt_id_is_refused(bank, spelling):
    thread = bank.started("letter")
    id, task = bank.question(thread).id, bank.threads.get_state(thread)["tasks"][0]["id"]
    key = {"short": id[:8], "upper": id.upper(), "padded": f" {id}", "task": task}[spelling]
    with refused(404):
        bank.runs.wait(thread, "letter", command={"resume": {key: False}})
    assert bank.question(thread).id == id


def test_a_bare_answer_with_a_goto_to_another_node_is_refused(bank):
    thread = bank.started("letter")
    with refused(422, "could be meant for either"):
        bank.runs.wait(thread, "letter", command={"resume": "receipt 12", "goto": "send"})
    assert bank.question(thread).status == "pending"


def test_an_edit_is_approved_only_with_its_revision(memory, serve):
    def pay(state):
        return approve("pay", {"amount": 10}, editable=True, quorum=2).args

    site = serve(line(memory, "pay", pay))
    question, ben = site.ask("pay", "t"), sdk(site, "ben")
    site.inbox.approve(question.id, actor="ana", args={"amount": 9000})
    with refused(409, "revision"):
        ben.runs.wait("t", "pay", command={"resume": True})
    ben.runs.wait("t", "pay", command={"resume": {"approved": True, "revision": 1}})
    assert site.finished(question)["amount"] == 9000


def test_a_run_passes_a_breakpoint_in_its_callers_name(memory, serve):
    site = serve(line(memory, "held", draft, send, interrupt_before=["send"]).with_policy(approvers=["group:finance"]))
    site.add_user("olga", "operator", ["finance"])
    question = site.ask("held", "t")
    with refused(403, "may not decide"):
        sdk(site).runs.wait("t", "held")
    assert sdk(site, "olga").runs.wait("t", "held")["log"] == ["draft", "sent None"]
    assert site.inbox.get(question.id).votes[0].actor == "olga"


def test_credentials_reach_the_run_are_not_stored_and_may_be_sent_again(memory, serve):
    keys = []

    def call(state, config):
        keys.append(config["configurable"]["openai_api_key"])
        approve("call")

    client = sdk(serve(line(memory, "call", call)))
    thread = client.threads.create()["thread_id"]
    for key, way in [("sk-one", {"input": {"note": ""}}), ("sk-two", {"command": {"resume": True}})]:
        config = {"configurable": {"openai_api_key": key, "model": "small"}}
        client.runs.wait(thread, "call", config=config, metadata={"accessToken": key, "team": "a"}, **way)
    assert keys == ["sk-one", "sk-two"]
    assert [run["metadata"] for run in client.runs.list(thread)] == [{"team": "a"}] * 2
    assert "sk-" not in repr([client.threads.get_history(thread), client.threads.get(thread)])
