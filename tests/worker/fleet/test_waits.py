"""How often a run waits for a remote database, and what it never goes on without."""

import os
import signal
import threading
from contextlib import ExitStack

import psycopg
import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from psycopg_pool import ConnectionPool

from signoff import Inbox, Worker, idempotency_key, once
from signoff.checkpoint.base import database_of, open_saver
from signoff.checkpoint.postgres import PostgresSaver
from signoff.errors import ThreadBusy
from signoff.func import task
from signoff.graph import START, MessagesState, StateGraph
from signoff.prebuilt import ToolNode, tools_condition
from signoff.storage.commit import journal
from signoff.storage.db import postgres
from signoff.types import Command, interrupt
from tests.approvals.support import PATIENCE, chain, thread, until
from tests.worker.fleet.support import Cutter, pgbouncer, sql

T = thread("t")


@pytest.fixture(autouse=True)
def steady(monkeypatch):
    """Nothing here depends on how busy the machine is."""
    monkeypatch.setattr(journal, "MAX_LAG_SECONDS", 600)
    monkeypatch.setattr(journal, "_RECHECK_SECONDS", 600)
    monkeypatch.setattr(postgres, "_RENEW_SECONDS", 600)
    monkeypatch.setattr(postgres, "LEASE_SECONDS", 600)
    monkeypatch.setattr(postgres, "_renew", lambda _: None)


@tool
def look_up(order: str) -> str:
    """Look an order up."""
    return "two chairs"


@tool
def refund(order: str) -> str:
    """Refund an order."""
    return "refunded"


def clerk(saver, wrap=None, before_model=lambda state: None):
    """It looks an order up, has its refund reviewed as LangChain's middleware does, and replies."""

    def model(state):
        before_model(state)
        name = {1: "look_up", 3: "refund"}.get(count := len(state["messages"]))
        calls = [{"name": name, "args": {"order": "A-7"}, "id": f"c{count}"}] if name else []
        return {"messages": [AIMessage(f"Reply {count}", tool_calls=calls)]}

    def review(state):
        if calls := [call for call in state["messages"][-1].tool_calls if call["name"] == "refund"]:
            requests = [{"name": call["name"], "args": call["args"]} for call in calls]
            configs = [{"action_name": "refund", "allowed_decisions": ["approve", "reject"]}]
            interrupt({"action_requests": requests, "review_configs": configs})

    tools = ToolNode([look_up, refund], wrap_tool_call=wrap)
    builder = StateGraph(MessagesState).add_sequence([model, review]).add_node("tools", tools)
    builder.add_edge(START, "model").add_conditional_edges("review", tools_condition).add_edge("tools", "model")
    return builder.compile(saver, name="clerk")


@pytest.mark.parametrize("wrap", [None, lambda request, handler: handler(request)], ids=["bare", "wrapped"])
def test_a_ticket_waits_for_the_database_eight_times(saver, monkeypatch, wrap):
    waits, db, graph = [], database_of(saver), clerk(saver, wrap)
    for owner, name in ((type(db), "read"), (journal.StoredJournal, "flush")):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, real=real: waits.append(real.__name__) or real(*args))
    assert graph.invoke({"messages": ["Refund A-7."]}, T)["__interrupt__"]
    assert graph.invoke(Command(resume={"decisions": [{"type": "approve"}]}), T)["messages"][-2].text == "refunded"
    assert len(waits) == 8, waits


@pytest.mark.parametrize("way", ["direct", "pooled", "borrowed"])
def test_each_read_and_each_commit_is_one_round_trip(pg_url, way):
    with ExitStack() as stack:
        url = stack.enter_context(pgbouncer(pg_url)) if way == "pooled" else pg_url
        network = stack.enter_context(Cutter(url, committed=False))
        source = stack.enter_context(ConnectionPool(network.url, min_size=1)) if way == "borrowed" else network.url
        saver = stack.enter_context(PostgresSaver(source))
        graph, inbox = clerk(saver), Inbox(saver)

        def trips(work):
            before = network.trips
            work()
            return network.trips - before

        # An opening read, the claim, five steps, a check before the tool, its result, and the question.
        assert trips(lambda: graph.invoke({"messages": ["Refund A-7."]}, T, durability="sync")) <= 10
        (question,) = inbox.pending()
        assert trips(lambda: inbox.approve(question.id, actor="ana")) == 2
        assert trips(Worker(graph).run_until_idle) <= 15
        assert inbox.get(question.id).view.outcome == "carried_out"


class Jam:
    """Holds up commits of steps, by locking their table."""

    def __init__(self, url):
        self.url, self.connection = url, psycopg.connect(url)

    def begin(self, _=None):
        self.connection.execute("LOCK signoff_checkpoints IN SHARE MODE")

    def is_felt(self):
        return sql(self.url, "SELECT 1 FROM pg_locks WHERE NOT granted")

    def end(self):
        self.connection.close()


@pytest.fixture
def jam(pg_url, saver):
    yield (jam := Jam(pg_url))
    jam.end()


def test_a_step_is_sent_when_it_ends_and_the_next_does_not_wait(saver, jam):
    def second(state):
        until(jam.is_felt)
        jam.end()
        return {"log": ["went on"]}

    assert chain(saver, ("first", jam.begin), second).invoke({"log": []}, T)["log"] == ["went on"]


ACTS = {
    "once": lambda act: once("act", act),
    "key": lambda act: idempotency_key() and act(),
    "task": lambda act: task(act)().result(),
    "tool": lambda act: tool("act", description="Act.")(act).invoke({}),
}


def assert_waits(jam, acted, call):
    running = threading.Thread(target=call)
    running.start()
    until(jam.is_felt)
    assert not acted.wait(0.3)
    jam.end()
    running.join(PATIENCE)
    assert acted.is_set()


@pytest.mark.parametrize("way", ACTS)
def test_nothing_acts_before_the_steps_that_led_to_it_are_stored(saver, jam, way):
    acted = threading.Event()

    def act():
        acted.set()

    graph = chain(saver, ("first", jam.begin), ("second", lambda state: ACTS[way](act) and None))
    assert_waits(jam, acted, lambda: graph.invoke({"log": []}, T))


@pytest.mark.parametrize("after", ["an answer", "a breakpoint", "sync"])
def test_every_step_waits_where_any_may_act_on_a_decision(saver, jam, after):
    acted, begin = threading.Event(), lambda state: interrupt("Go on?") and None if after == "an answer" else None
    graph = chain(saver, ("begin", begin), ("first", jam.begin), ("second", lambda state: acted.set()))
    if after == "sync":
        assert_waits(jam, acted, lambda: graph.invoke({"log": []}, T, durability="sync"))
    else:
        graph.invoke({"log": []}, T, interrupt_before=["first"] if after == "a breakpoint" else None)
        assert_waits(jam, acted, lambda: graph.invoke(Command(resume="go") if after == "an answer" else None, T))


def test_a_commit_that_fails_behind_the_run_stops_it(pg_url, saver):
    ran = []

    def lose_the_thread(state):
        sql(pg_url, "UPDATE signoff_threads SET holder = 'other:1', fence = fence + 1 RETURNING 1")

    def pay(state):
        once("pay", ran.append, "paid")

    with pytest.raises(ThreadBusy):
        chain(saver, lose_the_thread, pay).invoke({"log": []}, T)
    with open_saver(pg_url) as other:
        assert (ran, chain(other, lose_the_thread, pay).get_state(T).next) == ([], ("lose_the_thread",))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kill_straight_after_an_approved_call_asks_nobody(pg_url, saver, inbox):
    def die_after_the_refund(state):
        if state["messages"][-1].text == "refunded":
            os.kill(os.getpid(), signal.SIGKILL)

    clerk(saver).invoke({"messages": ["Refund A-7."]}, T)
    inbox.approve(id := inbox.pending()[0].id, actor="ana")
    if not (child := os.fork()):
        try:
            clerk(saver, before_model=die_after_the_refund).invoke(None, T)
        finally:
            os._exit(0)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
    until(lambda: inbox.get(id).view.outcome == "carried_out")
    sql(pg_url, "UPDATE signoff_threads SET lease_until = 0 RETURNING 1")
    assert clerk(saver).invoke(None, T)["messages"][-1].text == "Reply 5"
