"""Every kind of question that a released version stored can be decided, and means what it meant."""

from pathlib import Path

import pytest

from signoff import Inbox, Worker
from signoff.model.questions import Choice
from tests.released import kinds


@pytest.fixture
def dump(version):
    return Path(__file__).with_name(f"kinds_{version}.sql").read_text("utf-8")


def by_thread(questions):
    return {question.thread_id: question for question in reversed(questions)}


def finished(saver, *names):
    graphs = kinds.graphs(saver)
    Worker(*(graphs[name] for name in names)).run_until_idle()
    assert [Inbox(saver).join(name, timeout=0).status for name in names] == ["done"] * len(names)
    return {name: graphs[name].get_state(kinds.thread(name)).values for name in names}


def test_an_open_question_of_each_kind_is_decided_and_its_run_finishes(old):
    inbox = Inbox(old)
    asked, approved = (
        by_thread(inbox.pending()),
        ("plain", "boolean", "approval", "call", "inbox", "breakpoint", "tool"),
    )
    assert [asked[name].view.title for name in ("plain", "tool", "reviewed", "call", "inbox", "breakpoint")] == [
        *("发送吗？", "pay", "pay, pay", "pay", "pay", "Paused before ask")
    ]
    assert "approve" not in asked["plain"].view.verbs and asked["recovery"].for_operators
    inbox.declare("plain", "ask", {"yes": "确认"}, actor="olga")
    for name in approved:
        inbox.approve(asked[name].id, actor="ana")
    for name in ("batch", "reviewed"):
        inbox.decide(asked[name].id, [Choice("reject", comment="No."), Choice("approve", {"amount": 3})], actor="ana")
    inbox.answer(asked["recovery"].id, {"happened": True, "result": "by hand"}, actor="ana")

    states = finished(old, *approved, "batch", "reviewed", "recovery")
    assert {name: state["heard"] for name, state in states.items() if "heard" in state} == {
        "plain": "确认",
        "boolean": True,
        "approval": "approved",
        "call": {"type": "approve"},
        "inbox": [{"type": "accept", "args": None}],
        "breakpoint": "passed",
        "batch": {"decisions": [{"type": "reject", "message": "No."}, kinds.EDIT]},
        "recovery": "by hand",
    }
    assert sorted(kinds.paid) == [3, 5] and inbox.get(asked["tool"].id).view.outcome == "carried_out"


def test_a_decision_that_no_run_had_taken_up_is_carried_out_as_it_was_made(old):
    finished(old, "tool decided", "reviewed decided")
    decided = by_thread(Inbox(old).decided())
    assert kinds.paid == [3, 3] and decided["tool decided"].view.outcome == "carried_out"
    assert [(each.args, each.decision) for each in decided["reviewed decided"].view.actions] == [
        ({"amount": 3}, "approved"),
        ({"amount": 6}, "rejected"),
    ]


def test_an_old_outcome_is_stated_only_where_it_was_recorded(old, version):
    decided = by_thread(Inbox(old).decided())
    outcomes = {name: [each.outcome for each in question.view.actions] for name, question in decided.items()}
    assert outcomes["approval done"] == ["unconfirmed"] and outcomes["tool decided"] == ["under_way"]
    paid = "unconfirmed" if version == 4 else "carried_out"  # Schema 4 did not record how a call ended.
    assert (outcomes["tool done"], outcomes["reviewed done"]) == ([paid], [paid, "not_carried_out"])


def test_an_old_question_is_not_found_by_its_password(old):
    assert [len(Inbox(old).pending(search=word)) for word in ("create_user", "hunter2")] == [1, 0]


@pytest.mark.parametrize("version", [5])
def test_a_stored_yes_or_no_reads_as_it_did(old):
    inbox = Inbox(old)
    inbox.approve(inbox.pending(thread_id="no in state")[0].id, actor="ana")
    assert {name: state["read"] for name, state in finished(old, "yes", "no", "no in state").items()} == {
        "yes": [True, True, True, True, False],
        "no": [False, False, False, False, True],
        "no in state": [False, False, False, False, True],
    }
    assert [inbox.decided(thread_id=name)[0].view.decision for name in ("yes", "no")] == ["yes", "no"]
