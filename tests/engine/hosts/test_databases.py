"""Other servers' defaults, busy pools, late commits, long names and large logs."""

import os
import random
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from psycopg_pool import ConnectionPool

from signoff import Actor, Inbox, Worker, approve, once
from signoff.checkpoint.base import database_of, is_postgres, open_saver
from signoff.checkpoint.postgres import PostgresSaver
from signoff.errors import StorageError, ThreadBusy
from signoff.storage.db import postgres
from signoff.storage.tables import audit, question_lists
from signoff.store.postgres import PostgresStore
from signoff.store.sqlite import SqliteStore
from signoff.worker.notify import Notifier, Webhook
from tests.engine.hosts.support import approved, one_node, paying, row, thread
from tests.server.running import until
from tests.worker.notify.support import SECRET, Endpoint, waiting, working

DEFAULTS = {
    "short floats": ["extra_float_digits = 0"],
    "serializable": ["default_transaction_isolation = serializable"],
    "others": [
        "default_transaction_isolation = 'repeatable read'",
        "default_transaction_read_only = on",
        "extra_float_digits = -15",
        "DateStyle = 'German, DMY'",
        "IntervalStyle = sql_standard",
        "TimeZone = 'Asia/Shanghai'",
        "bytea_output = escape",
        "client_encoding = LATIN1",
        "synchronous_commit = off",
    ],
}


@pytest.mark.parametrize("settings", DEFAULTS.values(), ids=DEFAULTS)
def test_postgres_pays_and_notifies_once_under_any_defaults(pg_url, monkeypatch, settings):
    monkeypatch.setenv("no_proxy", "*")
    with psycopg.connect(pg_url, autocommit=True) as connection:
        for setting in settings:
            connection.execute(f"ALTER DATABASE {connection.info.dbname} SET {setting}")
    names, paid = [f"订单{number}" for number in range(12)], []
    with PostgresSaver(pg_url) as saver, closing(Endpoint()) as endpoint, ThreadPoolExecutor(6) as callers:
        graph = paying(saver, paid.append)
        with working(graph, notifier=Notifier(Webhook(endpoint.url, secret=SECRET))):
            list(callers.map(lambda name: approved(graph, name, name), names))
            until(lambda: all(row(saver, name).status == "done" for name in names), 20)
            until(lambda: len(endpoint.calls) >= 36 and not waiting(saver), 20)
        first = Inbox(saver).decided(limit=5)
        assert len({question.id for question in first + Inbox(saver).decided(after=first[-1].id)}) == 12
    assert sorted(paid) == sorted(names)
    assert len(endpoint.calls) == len({call.id for call in endpoint.calls}) == 36


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_a_postgres_database_that_is_not_utf8_is_refused_by_name(pg_server, encoding):
    with psycopg.connect(pg_server.url(), autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE in_{encoding} ENCODING '{encoding}' TEMPLATE template0")
    with pytest.raises(StorageError, match=f"{encoding}.*needs UTF8"):
        PostgresSaver(url := pg_server.url(f"in_{encoding.lower()}"))
    pg_server.drop_database(url)


def test_postgres_leases_last_while_the_applications_pool_is_busy(pg_url, monkeypatch):
    monkeypatch.setattr(postgres, "LEASE_SECONDS", 1.5)
    monkeypatch.setattr(postgres, "_RENEW_SECONDS", 0.1)
    started, release = [], threading.Event()

    def slow_query(name):
        with pool.connection():
            started.append(name)
            release.wait(30)
        return name

    with (
        ConnectionPool(pg_url, min_size=2, kwargs={"autocommit": True}) as pool,
        PostgresSaver(pool) as saver,
        PostgresSaver(pg_url) as other,
        ThreadPoolExecutor(2) as callers,
    ):
        graph = paying(saver, slow_query)
        for name in "ab":
            approved(graph, name, name)
        runs = [callers.submit(graph.invoke, None, thread(name)) for name in "ab"]
        try:
            until(lambda: len(started) == 2)
            first_lease = row(other, "a").lease_until
            until(lambda: database_of(other).now() > first_lease + 0.5)
            assert min(row(other, name).lease_until for name in "ab") > database_of(other).now()
            with pytest.raises(ThreadBusy):
                paying(other, started.append).invoke(None, thread("a"))
        finally:
            release.set()
        assert [run.result()["paid"] for run in runs] == sorted(started) == ["a", "b"]


def test_paging_the_audit_trail_on_postgres_skips_no_event_that_commits_late(pg_url):
    written, release = threading.Event(), threading.Event()

    def late(tx):
        audit.record(tx, "late", None, [("retried", "ana", {})])
        tx.rows("SELECT 1")
        written.set()
        release.wait(30)

    with PostgresSaver(pg_url) as saver, ThreadPoolExecutor(1) as beside:
        graph, reader = paying(saver, print), Inbox(saver)
        graph.invoke({}, thread("first"))
        writing = beside.submit(database_of(saver).write, late)
        try:
            written.wait()
            graph.invoke({}, thread("last"))
            seen = list(reader.events(None))
        finally:
            release.set()
        writing.result()
        seen += reader.events(None, after=seen[-1][0] if seen else 0)
    assert [event.thread_id for _, event in seen] == ["first", "late", "last"]


def incompressible(length, seed):
    dice = random.Random(seed)
    return "".join(chr(dice.randrange(0x20000, 0x2A6DF)) for _ in range(length))


def test_long_names_work_on_every_database(saver, db_url):
    thread_id, node, call, person, group, graph_name = (incompressible(500, seed) for seed in range(6))

    def pay(state):
        return {"paid": bool(approve(call, approvers=[person, f"group:{group}"])) and once(call, lambda: 1)}

    graph = one_node(saver, one_node(None, one_node(None, pay, node), node), node).copy({"name": graph_name})
    graph.invoke({}, thread(thread_id))
    (question,) = Inbox(saver).pending(actor=person)
    Inbox(saver).approve(question.id, actor=person)
    Worker(graph).run_until_idle()
    assert graph.get_state(thread(thread_id)).values == {"paid": 1}
    assert [found.id for found in Inbox(saver).decided(actor=Actor("bo", [group]))] == [question.id]
    with (PostgresStore if is_postgres(db_url) else SqliteStore).from_conn_string(db_url) as store:
        for ending in "ab":
            store.put((thread_id, node, call), call + ending, {"ending": ending})
        assert store.get((thread_id, node, call), call + "a").value == {"ending": "a"}
        assert (len(store.search((thread_id, node))), store.search((thread_id, call))) == (2, [])


def test_an_approver_with_no_history_reads_none_of_the_decided_questions(saver, monkeypatch):
    graph = one_node(saver, lambda _: {"paid": bool(approve("pay", approvers=["ana"]))})
    for number in range(30):
        approved(graph, number)
    read, from_body = [], question_lists.from_body
    monkeypatch.setattr(question_lists, "from_body", lambda body: read.append(body) or from_body(body))
    assert (Inbox(saver).decided(actor=Actor("new", ["sales"]), limit=5), read) == ([], [])
    assert len(Inbox(saver).decided(actor="ana", limit=5)) == len(read) == 5


def test_sqlites_log_is_small_again_after_a_large_value(sqlite_url):
    with open_saver(sqlite_url) as saver:
        paying(saver, print).invoke({"value": os.urandom(20 << 20)}, thread("t"))
        assert os.path.getsize(f"{sqlite_url}-wal") <= 8 << 20
        assert database_of(saver).write(lambda tx: tx.rows("PRAGMA fullfsync")) == [(1,)]


def test_an_old_sqlite_is_refused_by_name(sqlite_url, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 22, 0))
    with pytest.raises(StorageError, match=r"needs 3\.24"):
        open_saver(sqlite_url)


@pytest.mark.parametrize("how", ["read", "write"])
def test_a_read_does_not_wait_for_a_writer_or_a_slow_query(saver, db_url, how):
    graph, inside, release = paying(saver, print), threading.Event(), threading.Event()
    graph.invoke({"value": 1}, thread("t"))
    with ThreadPoolExecutor(1) as beside:
        slow = beside.submit(getattr(database_of(saver), how), lambda _: inside.set() or release.wait(9))
        inside.wait()
        assert (len(Inbox(saver).pending()), graph.get_state(thread("t")).values) == (1, {"value": 1})
        release.set()
        assert slow.result()
