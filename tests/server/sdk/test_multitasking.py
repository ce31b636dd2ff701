"""What becomes of a message that is sent while its thread is busy."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from signoff import Actor, approve
from signoff.graph import START, StateGraph
from signoff.server.sdk import queueing, starting
from tests.server.running import until
from tests.server.sdk.graphs import Order, line, refused, sdk

ENQUEUE, ROLLBACK = {"multitask_strategy": "enqueue"}, {"multitask_strategy": "rollback"}


def says(note):
    return {"input": {"note": note, "log": [f"got {note}"]}}


def log_of(values):
    return [entry for entry in values["log"] if entry != "slow"]


def busy(bank, thread=None):
    """A thread, and its run that stays in its first node until `bank.release` is set."""
    run = bank.runs.create(thread := thread or bank.fresh(), "slow", **says(1))
    assert bank.entered.wait(60)
    return thread, run["run_id"]


def waiting_for(thread):
    return sum(len(tickets) for (_, waited_for), tickets in [*queueing.tickets.items()] if waited_for == thread)


@pytest.mark.parametrize("strategy", [ENQUEUE, ROLLBACK])
def test_an_idle_thread_takes_a_run_at_once_and_loses_nothing(bank, strategy):
    bank.release.set()
    bank.runs.wait(thread := bank.fresh(), "slow", **says(1), **strategy)
    run = bank.runs.create(thread, "slow", **says(2), **strategy)
    assert (run["status"], run["multitask_strategy"]) == ("running", strategy["multitask_strategy"])
    assert log_of(bank.runs.join(thread, run["run_id"])) == ["got 1", "sent 1", "got 2", "sent 2"]


def test_enqueued_runs_are_pending_and_then_run_in_order(bank):
    thread, first = busy(bank)
    queued = [bank.runs.create(thread, "slow", **says(n), **ENQUEUE)["run_id"] for n in (2, 3, 4)]
    listed = [(run["run_id"], run["status"]) for run in bank.runs.list(thread)]
    assert listed == [*((run, "pending") for run in queued[::-1]), (first, "running")]
    bank.release.set()
    assert log_of(bank.runs.join(thread, queued[-1])) == [f"{did} {n}" for n in (1, 2, 3, 4) for did in ("got", "sent")]
    assert [run["status"] for run in bank.runs.list(thread)] == ["success"] * 4


def test_an_enqueued_run_can_be_streamed_by_its_sender_or_joined(bank):
    thread, _ = busy(bank)
    run = bank.runs.create(thread, "slow", **says(2), stream_mode="updates", **ENQUEUE)["run_id"]
    own = bank.runs.stream(thread, "slow", **says(3), stream_mode="updates", **ENQUEUE)
    with (
        ThreadPoolExecutor() as pool,
        bank.site.client("operator").stream("GET", f"/threads/{thread}/runs/{run}/stream") as joined,
    ):
        parts = pool.submit(list, own)
        until(lambda: waiting_for(thread) == 2)
        bank.release.set()
        assert 'data: {"send":{"log":["sent 2"]}}' in joined.iter_lines()
    assert parts.result()[-1].data == {"send": {"log": ["sent 3"]}}


def test_cancelling_an_enqueued_run_leaves_the_others_alone(bank):
    thread, _ = busy(bank)
    second, third = (bank.runs.create(thread, "slow", **says(n), **ENQUEUE)["run_id"] for n in (2, 3))
    bank.runs.cancel(thread, second)
    bank.release.set()
    assert log_of(bank.runs.join(thread, third)) == ["got 1", "sent 1", "got 3", "sent 3"]
    assert bank.runs.get(thread, second)["status"] == "interrupted"


def test_the_queue_waits_as_long_as_the_run_ahead_takes(bank, monkeypatch):
    thread, _ = busy(bank)
    monkeypatch.setattr(starting, "MAX_WAIT_SECONDS", 0.2)
    run = bank.runs.create(thread, "slow", **says(2), **ENQUEUE)["run_id"]
    with refused(409):
        bank.runs.wait(thread, "slow", input=None, multitask_strategy="interrupt")
    bank.release.set()
    assert log_of(bank.runs.join(thread, run))[-1] == "sent 2"


def test_a_run_that_would_be_refused_is_not_enqueued(bank):
    thread = bank.started("slow_payment", amount=3)
    bank.ana.runs.create(thread, "slow_payment", command={"resume": True})
    with refused(403, "approved"):
        bank.runs.create(thread, "slow_payment", input={"approved": True}, **ENQUEUE)
    assert waiting_for(thread) == 0


def test_an_enqueued_run_gives_up_rather_than_drop_an_approval_whose_action_failed(memory, serve, monkeypatch):
    def pay(state):
        if approve("pay", {"amount": state["amount"]}):
            raise RuntimeError("the bank is down")

    runs = sdk(serve(line(memory, "pay", pay))).runs
    runs.wait("t", "pay", input={"amount": 3}, if_not_exists="create")
    runs.join("t", runs.create("t", "pay", command={"resume": True})["run_id"])
    monkeypatch.setattr(starting, "MAX_WAIT_SECONDS", 2)
    run = runs.create("t", "pay", input={"amount": 4}, **ENQUEUE)["run_id"]
    assert "has not been carried out" in runs.join("t", run)["__error__"]["message"]
    assert runs.get("t", run)["status"] == "error"


@pytest.mark.parametrize("earlier", [[], ["got 0", "sent 0"]])
def test_a_rollback_goes_on_as_if_the_run_had_never_been_sent(bank, earlier):
    thread = bank.fresh()
    if earlier:
        bank.release.set()
        bank.runs.wait(thread, "slow", **says(0))
        bank.release.clear()
        bank.entered.clear()
    _, first = busy(bank, thread)
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(bank.runs.wait, thread, "slow", **says(2), **ROLLBACK)
        until(lambda: bank.inbox.audit(thread))
        bank.release.set()
    assert log_of(reply.result()) == [*earlier, "got 2", "sent 2"]
    assert bank.runs.get(thread, first)["status"] == "interrupted"


@pytest.mark.parametrize("strategy", [ENQUEUE, ROLLBACK])
@pytest.mark.parametrize("by", ["sdk", "inbox"])
def test_a_run_that_carries_a_decision_is_finished_and_kept(bank, strategy, by):
    thread = bank.started("slow_payment", amount=3)
    if by == "sdk":
        bank.ana.runs.create(thread, "slow_payment", command={"resume": True}, **strategy)
    else:
        bank.inbox.approve(bank.question(thread).id, actor=Actor("ana", ["finance"]))
    assert bank.entered.wait(60)
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(bank.runs.wait, thread, "slow_payment", input={"amount": 4}, **strategy)
        until(lambda: waiting_for(thread))
        bank.release.set()
    assert bank.paid[0] == 3 and reply.result()["log"][:2] == ["slow", "pay"]
    assert "cancelled" not in [event.kind for event in bank.inbox.audit(thread)]


class Shop:
    """Its question is open while a sibling still holds the thread."""

    def __init__(self, saver, serve):
        self.paid, self.release = [], threading.Event()

        def pay(state):
            if approve("pay", {"amount": state["amount"]}):
                self.paid.append(state["amount"])

        def slow(state):
            assert self.release.wait(60)

        graph = StateGraph(Order).add_node(pay).add_node(slow).add_edge(START, "pay").add_edge(START, "slow")
        site = serve(graph.compile(checkpointer=saver, name="shop"))
        self.inbox, self.runs = site.inbox, sdk(site).runs
        self.runs.create("t", "shop", input={"amount": 3}, if_not_exists="create")
        until(self.inbox.pending)


@pytest.mark.parametrize("strategy", ["enqueue", "rollback", "interrupt"])
def test_a_decision_made_while_its_run_goes_on_is_carried_out(saver, serve, strategy, monkeypatch):
    shop, tries, make_way = Shop(saver, serve), [], starting._Start._make_way
    monkeypatch.setattr(starting._Start, "_make_way", lambda *args: tries.append(1) or make_way(*args))
    shop.inbox.approve(shop.inbox.pending()[0].id, actor="ana")
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(shop.runs.wait, "t", "shop", input={"amount": 4}, multitask_strategy=strategy)
        until(lambda: len(tries) > 2)
        shop.release.set()
    assert shop.paid == [3] and reply.result()["__interrupt__"][0]["value"]["args"] == {"amount": 4}


def test_a_decision_goes_ahead_of_the_messages_in_the_queue(saver, serve):
    shop = Shop(saver, serve)
    run = shop.runs.create("t", "shop", input={"amount": 4}, **ENQUEUE)["run_id"]
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(shop.runs.create, "t", "shop", command={"resume": True}, **ENQUEUE)
        until(lambda: waiting_for("t") == 2)
        shop.release.set()
    assert reply.result()["status"] == "running"
    assert shop.runs.join("t", run)["amount"] == 4 and shop.paid == [3]
