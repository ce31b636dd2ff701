"""Changing the code, or the database, under threads that wait."""

import gc
import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import make_dataclass

import pytest

from signoff import Actor, Inbox, Worker, approve, once, register_type
from signoff.checkpoint.base import database_of, open_saver
from signoff.errors import StorageError
from signoff.storage.upkeep.copying import copy
from signoff.store.postgres import PostgresStore
from signoff.store.sqlite import SqliteStore
from signoff.types import Command
from signoff.worker.check import unresumable
from tests.approvals.support import DAY, Hold, ask, chain, finish, gate, kinds, later, running, thread, until
from tests.storage.commit.payments import FINISHED, Payments
from tests.worker.fleet.support import sql, unfinished


def causes(graphs, saver, *ignored):
    return {fault.thread_id: fault.cause for fault in unresumable(graphs, database_of(saver), ignored)}


def asking_at(saver, node, name="job"):
    return chain(saver, (node, lambda state: {"result": (node, approve("pay").outcome)}), name=name)


def test_in_a_rolling_deploy_each_thread_goes_to_a_worker_that_has_its_node(pg_url, saver, inbox):
    old, new = asking_at(saver, "old"), asking_at(saver, "new")
    questions = [ask((old, new)[n % 2], thread(n)) for n in range(12)]
    with running(Worker(new)):
        for question in questions:
            inbox.approve(question, actor="ana")
        until(lambda: unfinished(pg_url) == 6)
        with running(Worker(old)):
            until(lambda: not unfinished(pg_url))
    assert [old.get_state(thread(n)).values["result"][0] for n in range(12)] == ["old", "new"] * 6
    assert set(kinds(inbox, None)) == {"asked", "approved", "ran"}


def test_a_lost_job_is_queued_again_once_even_for_a_graph_that_no_worker_serves(pg_url, saver, inbox):
    graph, absent = gate(saver), gate(saver, name="absent")
    inbox.approve(ask(absent, thread("other")), actor="ana")
    inbox.approve(ask(graph), actor="ana")
    sql(pg_url, "DELETE FROM procrastinate_jobs")
    with running(Worker(graph)):
        until(lambda: unfinished(pg_url) == 1)
    assert sql(pg_url, "SELECT args FROM procrastinate_jobs WHERE task_name = 'signoff.run'") == [
        ({"thread_id": "other"},)
    ]


def test_the_check_lists_the_waiting_threads_that_new_code_could_not_resume(db_url):
    with open_saver(db_url) as saver:
        old, new, inbox = asking_at(saver, "old"), asking_at(saver, "new"), Inbox(saver)
        questions = {name: ask(old, thread(name)) for name in ("paused", "decided", "done", "cancelled")}
        inbox.approve(questions["decided"], actor="ana")
        old.invoke(Command(resume=True), thread("done"))
        inbox.cancel("cancelled", actor="ops")
        ask(new, thread("fine"))
        ask(asking_at(saver, "old", name="another"), thread("another"))
        trail = inbox.audit()
        stuck = causes([new], saver)
        assert set(stuck) == {"paused", "decided", "another"} and "'old'" in stuck["paused"]
        assert set(causes([new], saver, "another")) == {"paused", "decided"}
        assert inbox.audit() == trail


def test_the_check_looks_into_subgraphs_and_reads_every_page(memory):
    def outer(node):
        return chain(memory, ("sub", asking_at(None, node)))

    old = outer("old")
    for n in range(450):
        ask(old, thread(n))
    assert list(unresumable([old], database_of(memory))) == []
    assert len(causes([outer("new")], memory)) == 450


@pytest.mark.parametrize("held_in", ["state", "once"])
def test_the_check_finds_a_class_that_is_gone(memory, held_in):
    classes = [make_dataclass("Retired", ["n"])]

    def node(state):
        once("draft", lambda: classes[0](1) if held_in == "once" else None)
        approve("pay")

    graph = chain(memory, node)
    ask(graph, amount=classes[0](1) if held_in == "state" else None)
    assert list(unresumable([graph], database_of(memory))) == []
    classes.clear()
    register_type(type("Other", (), {}), repr, repr)  # It empties the codec's cache of classes, as a restart would.
    gc.collect()
    assert "Retired" in causes([graph], memory)["t"]


@pytest.fixture
def source(sqlite_url, tmp_path):
    """A file with threads in each state, an open vote, a deadline and a stored item."""
    with open_saver(sqlite_url) as saver, SqliteStore(sqlite_url) as store:
        payments, inbox = Payments(saver, tmp_path), Inbox(saver)
        questions = {name: payments.ask(name) for name in ("paused", "decided", "done")}
        inbox.approve(questions["decided"], actor="ana")
        payments.invoke("done", Command(resume=True, actor="ana"))
        inbox.approve(ask(gate(saver, approvers=["ana", "group:ops"], quorum=2, timeout=DAY)), actor="ana")
        store.put(("people",), "张三", {"limit": 5})
        yield saver


def contents(saver):
    db = database_of(saver)
    tables = ("threads", "checkpoints", "records", "questions", "audience", "events", "items")
    return [
        sorted(db.read(lambda tx, table=table: tx.rows(f"SELECT * FROM signoff_{table}")), key=repr) for table in tables
    ]


def copying(source, target):
    return copy(database_of(source), database_of(target))


def test_a_copy_brings_everything_and_work_goes_on_from_it(pg_url, source, saver, inbox, payments):
    progress = {table: (done, total) for table, done, total in copying(source, saver)}
    assert progress["signoff_threads"] == (4, 4) and all(done == total for done, total in progress.values())
    assert contents(saver) == contents(source) and inbox.audit() == Inbox(source).audit()
    with PostgresStore(pg_url) as store:
        assert store.get(("people",), "张三").value == {"limit": 5}
    payments.ask("new")
    assert [q.thread_id for q in inbox.pending(actor=Actor("ben", ["ops"]))] == ["paused", "t", "new"]
    with running(Worker(payments.graph)):
        inbox.approve(inbox.pending()[0].id, actor="ana")
        until(lambda: payments.log("paused") == payments.log("decided") == FINISHED)
    assert len(payments.entries("draft")) == 4
    later(saver, 2 * DAY)
    assert finish(gate(saver))["result"].outcome == "expired"


def test_a_copy_broken_off_at_any_point_can_be_run_again(source, saver, monkeypatch):
    monkeypatch.setattr("signoff.storage.upkeep.copying._PAGE", 3)
    for point in itertools.count(1):
        if len(list(itertools.islice(copying(source, saver), point))) < point:
            break
    assert point > 15 and contents(saver) == contents(source)


def test_a_copy_run_again_brings_what_happened_to_the_source_after_the_break(source, saver):
    for table, done, _ in copying(source, saver):
        if table == "signoff_threads" and done:
            break
    Inbox(source).reject(Inbox(source).pending()[0].id, actor="ana")
    list(copying(source, saver))
    assert contents(saver) == contents(source)


def test_a_copy_never_undoes_work_done_in_the_target(source, saver, inbox):
    list(copying(source, saver))
    inbox.reject(inbox.pending()[0].id, actor="ana")
    before = contents(saver)
    list(copying(source, saver))
    Inbox(source).cancel("paused", actor="ops")
    with pytest.raises(StorageError, match="already holds"):
        list(copying(source, saver))
    assert contents(saver) == before


def test_a_copy_run_again_never_erases_what_was_asked_in_the_target_after_a_break(pg_url, source, saver, inbox):
    next(copying(source, saver))
    Inbox(source).cancel("paused", actor="ops")
    try:
        with open_saver(pg_url) as newcomer:
            question = ask(gate(newcomer), thread("asked in the target"))
    except StorageError:
        question = None
    with suppress(StorageError):
        list(copying(source, saver))
    assert question is None or question in [q.id for q in inbox.pending()]


def test_a_source_that_is_in_use_is_refused(source, saver):
    hold = Hold()
    with ThreadPoolExecutor() as beside:
        beside.submit(chain(source, ("node", lambda state: hold())).invoke, {"log": []}, thread("running"))
        with hold.holding(), pytest.raises(StorageError, match="under way"):
            list(copying(source, saver))
    steps = copying(source, saver)
    next(steps)
    Inbox(source).cancel("t", actor="ops")
    with pytest.raises(StorageError, match="changed while"):
        list(steps)
