"""A fleet whose workers die or freeze, and whose database goes away."""

import itertools
import signal
import time
from collections import Counter

import pytest

from signoff import Inbox, Worker
from signoff.checkpoint.base import open_saver
from signoff.errors import ThreadBusy
from tests import postgres
from tests.approvals.support import PATIENCE, Hold, ask, gate, kinds, running, thread, until
from tests.conftest import need
from tests.storage.commit.life import Life
from tests.storage.commit.payments import FINISHED, Payments
from tests.storage.commit.processes import workers
from tests.worker.fleet.support import Cutter, sql, unfinished


def approved(payments, count, **state):
    """Ask for so many payments, then approve them all."""
    names, inbox = [f"t{n}" for n in range(count)], Inbox(payments.graph.checkpointer)
    for question in [payments.ask(name, **state) for name in names]:
        inbox.approve(question, actor="ana")
    return names


def assert_paid_once(payments, names):
    assert [payments.log(name) for name in names] == [FINISHED] * len(names)
    assert Counter(name for name, _ in {(e.name, e.key) for e in payments.entries("pay")}) == Counter(names)
    trail = Counter(event.kind for event in Inbox(payments.graph.checkpointer).audit())
    attempts = len(payments.entries("pay")) + len(payments.entries("mail"))
    # Each of a killed worker's four runs may have died between the event and the call.
    assert attempts <= trail.pop("started") <= attempts + 4
    assert trail == {"asked": len(names), "approved": len(names), "ran": 4 * len(names)}


def test_three_workers_finish_200_payments_though_one_is_killed(pg_url, payments, tmp_path, record_property):
    with workers(pg_url, tmp_path) as start:
        fleet = {str(worker.pid): worker for worker in start(3)}
        began = time.monotonic()
        names = [*approved(payments, 199, delay=0.005), "held"]
        Inbox(payments.graph.checkpointer).approve(payments.ask("held", trap=["pay", "wait"]), actor="ana")
        (caught,) = until(lambda: payments.entries("pay", "held"))
        fleet[caught.pid].kill()
        payments.open_traps()
        until(lambda: time.sleep(0.2) or not unfinished(pg_url))
        record_property("seconds", round(time.monotonic() - began, 1))
        until(lambda: sql(pg_url, "SELECT count(*) FROM procrastinate_jobs WHERE task_name = 'signoff.run'") == [(0,)])
    assert_paid_once(payments, names)
    assert len(payments.entries("pay", "held")) == 2 and len(payments.entries("pay")) <= 200 + 4
    assert {entry.pid for entry in payments.entries("pay")} == set(fleet)


@pytest.mark.parametrize("place", ["pay", "between"])
def test_a_frozen_worker_that_wakes_after_a_takeover_writes_and_starts_nothing(pg_url, payments, tmp_path, place):
    def stored():
        tables = ("threads", "checkpoints", "records", "questions", "events")
        return [
            sql(pg_url, f"SELECT * FROM signoff_{table} WHERE thread_id = 't0' ORDER BY 1, 2, 3") for table in tables
        ]

    with workers(pg_url, tmp_path) as start:
        (frozen,) = start(1, "--concurrency", "1")
        approved(payments, 1, trap=[place, "wait"])
        until(lambda: payments.entries(place))
        frozen.send_signal(signal.SIGSTOP)
        payments.open_traps()
        # What a minute's silence would have done. Repeated, in case a renewal was on its way.
        with running(Worker(payments.graph)):
            sql(pg_url, "DELETE FROM procrastinate_workers")
            until(
                lambda: (
                    sql(pg_url, "UPDATE signoff_threads SET lease_until = 0 WHERE fence = 2") or not unfinished(pg_url)
                )
            )
        before = stored()
        frozen.send_signal(signal.SIGCONT)
        Inbox(payments.graph.checkpointer).approve(payments.ask("next"), actor="ana")
        until(lambda: payments.log("next") == FINISHED)
    assert stored() == before
    assert [entry.name for entry in payments.entries("mail") if entry.pid == str(frozen.pid)] == ["next"]
    assert_paid_once(payments, ["t0", "next"])


def test_a_long_run_renews_its_lease_and_keeps_its_thread(pg_url, payments, tmp_path, monkeypatch):
    def lease():
        return sql(pg_url, "SELECT lease_until FROM signoff_threads")[0][0]

    with running(Worker(payments.graph)), open_saver(pg_url) as other:
        approved(payments, 1, trap=["pay", "wait"])
        try:
            until(lambda: payments.entries("pay"))
            first = lease()
            until(lambda: lease() > first)
            with pytest.raises(ThreadBusy):
                Payments(other, tmp_path).invoke("t0", None)
        finally:
            payments.open_traps()
        until(lambda: not unfinished(pg_url))
    assert len(payments.entries("pay")) == 1


def test_workers_recover_by_themselves_when_postgresql_restarts_mid_run(tmp_path):
    need(postgres.find_programs(), "PostgreSQL (initdb and pg_ctl)")
    with postgres.Server() as server, open_saver(url := server.url()) as saver, workers(url, tmp_path) as start:
        payments, fleet = Payments(saver, tmp_path), start(2)
        names = approved(payments, 20, trap=["pay", "wait"])
        until(lambda: len(payments.entries("pay")) == 8)
        server.control("stop", "immediate")
        payments.open_traps()
        time.sleep(1)
        server.control("start")
        until(lambda: time.sleep(0.1) or not unfinished(url))
        Inbox(saver).approve(payments.ask("next"), actor="ana")
        until(lambda: payments.log("next") == FINISHED)
        assert_paid_once(payments, [*names, "next"])
        for worker in fleet:
            worker.terminate()
        assert [worker.wait(PATIENCE) for worker in fleet] == [0, 0]


@pytest.mark.parametrize("committed", [False, True], ids=["before the commit", "after the commit"])
@pytest.mark.parametrize("durability", ["sync", "async"])
def test_a_connection_cut_at_any_commit_loses_and_doubles_nothing(pg_url, committed, durability):
    with Cutter(pg_url, committed) as cutter, open_saver(cutter.url) as saver:
        for way in ("resume", "worker"):
            for point in itertools.count():
                commits, cuts = itertools.count(), cutter.cuts
                cutter.should_cut = lambda commits=commits, point=point: next(commits) == point
                life = Life(saver, f"{way}{point}", way, durability=durability)
                life.live()
                cutter.should_cut = lambda: False
                life.check()
                assert len(life.payments) == 1
                if cutter.cuts == cuts:
                    break
            assert point >= 6


def test_a_worker_whose_commits_keep_being_cut_off_finishes_everything(pg_url, payments, inbox, tmp_path):
    with Cutter(pg_url, committed=True) as cutter, open_saver(cutter.url) as saver:
        names, commits = approved(payments, 10), itertools.count(1)
        cutter.should_cut = lambda: next(commits) % 13 == 0
        with running(Worker(Payments(saver, tmp_path).graph)):
            until(lambda: not unfinished(pg_url))
    assert_paid_once(payments, names)
    assert cutter.cuts > 3 and len(payments.entries("pay")) == 10 and "failed" not in kinds(inbox, None)


def test_a_worker_frozen_at_a_commit_does_not_hold_up_the_fleets_deadlines(pg_url, saver):
    hold, graph = Hold(), gate(saver, timeout=0)
    with Cutter(pg_url, committed=False) as cutter, open_saver(cutter.url) as stalled, running(Worker(gate(stalled))):
        ask(graph, thread("before"))
        until(lambda: not unfinished(pg_url))
        cutter.should_cut = hold
        with hold.holding():
            time.sleep(1.5)  # Long enough for each of its periodic chores to come to a commit.
            cutter.trigger = b""  # Being frozen, it takes no more jobs either.
            ask(graph, thread("during"))
            with running(Worker(graph)):
                try:
                    until(lambda: not unfinished(pg_url), 25)
                finally:
                    hold.released.set()
