"""What surrounds a run: its folder, its connections, the commands that look at its database, and its limits."""

import sqlite3
import subprocess
import sys
import time
import tracemalloc
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pytest
from psycopg_pool import ConnectionPool

from signoff import Inbox, Worker, approve
from signoff.checkpoint.base import database_of, open_saver
from signoff.checkpoint.postgres import PostgresSaver
from signoff.errors import StorageError, UnstorableValue
from signoff.model.encoding import codec
from tests import postgres
from tests.approvals.support import Hold, T, ask, chain, finish, gate, kinds, running, thread, until
from tests.cli.conftest import ROOT, _empty_folder, cli, process  # noqa: F401
from tests.released.conftest import load_into_postgres
from tests.worker.fleet.support import pgbouncer, sql

# ruff: noqa: F811


@pytest.fixture
def fresh_pg_url(pg_server):
    yield (url := pg_server.new_database())
    pg_server.drop_database(url)


def read_everything(folder):
    for file in filter(Path.is_file, folder.rglob("*")):
        file.read_bytes()


def test_pauses_outlast_a_read_of_the_working_folder(sqlite_url, tmp_path, process):
    with open_saver(sqlite_url) as saver:
        for made in (1, 2, 3):
            ask(gate(saver), thread(str(made)))
            read_everything(tmp_path)
            assert process("inbox", "--db", sqlite_url, "--json").ok().count('"thread_id"') == made


def test_a_run_that_has_read_the_working_folder_is_not_taken_over(sqlite_url, tmp_path, process):
    def pay(state):
        approve("pay")
        read_everything(tmp_path)
        process("worker", "other.py:graph", "--until-idle", "--db", sqlite_url).ok()
        return {"result": "first"}

    Path("other.py").write_text(
        "from tests.approvals.support import chain\n"
        "graph = chain(None, ('pay', lambda state: {'result': open('taken', 'w').close()}))"
    )
    with open_saver(sqlite_url) as saver:
        Inbox(saver).approve(ask(graph := chain(saver, pay)), actor="ana")
        assert finish(graph)["result"] == "first"
    assert not Path("taken").exists()


def test_leases_and_the_queue_follow_a_pools_rotated_password(caplog):
    hold, password = Hold(), ["first"]
    with postgres.Server() as server:
        admin = server.url()
        sql(admin, "CREATE ROLE app LOGIN SUPERUSER PASSWORD 'first'")
        rules = "host all app 127.0.0.1/32 scram-sha-256\nhost all postgres 127.0.0.1/32 trust\n"
        (server.folder / "data" / "pg_hba.conf").write_text(rules)
        server.control("reload")
        url, lease = admin.replace("postgres@", "app@"), "SELECT lease_until FROM signoff_threads"
        with ConnectionPool(url, kwargs=lambda: {"password": password[0]}, min_size=1, open=True) as pool:
            graph = chain(saver := PostgresSaver(pool), ("pay", lambda state: approve("pay") and hold()))
            question = ask(graph)
            with saver, running(Worker(graph)):
                until(lambda: sql(admin, "SELECT 1 FROM procrastinate_workers"))
                password[0] = "second"
                sql(admin, "ALTER ROLE app PASSWORD 'second'")
                sql(admin, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'app'")
                Inbox(saver).approve(question, actor="ana")
                with hold.holding():
                    claimed = sql(admin, lease)
                    until(lambda: sql(admin, lease) > claimed)
                    password[0] = "wrong"
                    until(lambda: "Could not renew the leases" in caplog.text)
                    password[0] = "second"
                assert Inbox(saver).join("t", timeout=90).status == "done"


def test_nothing_is_prepared_on_a_borrowed_pool_behind_pgbouncer(pg_url):
    with (
        pgbouncer(pg_url) as url,
        ConnectionPool(url, kwargs={"prepare_threshold": 0}, min_size=2, open=True) as pool,
        PostgresSaver(pool) as saver,
    ):
        for n in range(8):
            Inbox(saver).approve(ask(graph := gate(saver), thread(str(n))), actor="ana")
            assert finish(graph, thread(str(n)))["result"].approved
        with psycopg.connect(url, autocommit=True, prepare_threshold=None) as probe:
            assert [probe.execute("SELECT * FROM pg_prepared_statements").fetchall() for _ in range(2)] == [[], []]


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_commands_that_only_read_answer_and_leave_an_older_schema_as_it_is(database, cli, fresh_pg_url, monkeypatch):
    with closing(sqlite3.connect(url := "old.db")) as file:
        file.executescript((ROOT / "tests/released/version_4.sql").read_text("utf-8"))
    if database == "postgres":
        load_into_postgres("old.db", url := fresh_pg_url)
    monkeypatch.setenv("SIGNOFF_DB", url)
    Path(app := f"renamed_on_{database}.py").write_text(
        "from tests.approvals.support import chain\ngraph = chain(None, ('other', print), name='voted')"
    )
    checked = cli("check", f"{app}:graph")
    assert checked.code == 1 and "voted" in checked.out, checked
    for command in (
        f"migrate {app}:graph --graph voted --dry-run",
        "prune --older-than 30d --dry-run",
        "audit",
        "threads",
        "inbox",
        "users list",
    ):
        ran = cli(*command.split())
        assert ran.code == 0 or (command == "threads" and "older release's schema" in ran.refusal()), ran
    with closing(psycopg.connect(url) if database == "postgres" else sqlite3.connect(url)) as connection:
        assert connection.execute("SELECT value FROM signoff_meta WHERE key = 'version'").fetchone() == ("4",)


def test_a_count_on_a_thread_tells_only_of_ones_own_questions(saver):
    from fastapi.testclient import TestClient

    from signoff.server import Principal, create_app

    ask(graph := gate(saver, approvers=["ben"]))
    app = create_app(graph, authenticate=lambda request: Principal(request.headers["x-user"]), worker=False)
    with TestClient(app) as client:
        for name, count in (("ana", 0), ("ben", 1)):
            for search in ("", "张三"):
                params = {"thread_id": "t", "search": search}
                assert client.get("/api/questions", params=params, headers={"x-user": name}).json()["count"] == count


COLD = """
import sys, time
from signoff import Inbox, Worker, approve
from signoff.checkpoint.memory import InMemorySaver
from tests.approvals.support import ask, chain, thread
from tests.prebuilt.kit import Scripted

def slow_disk(event, args):
    if event == "exec" and getattr(args[0], "co_filename", "").endswith("tracers/context.py"):
        time.sleep(0.5)

def reply(state):
    approve("reply")
    time.sleep(0.1) if state["amount"] else Scripted(script=["Hi"]).invoke("Write.")

inbox = Inbox(saver := InMemorySaver())
for n in range(12):
    inbox.approve(ask(graph := chain(saver, reply), thread(str(n)), amount=n), actor="ana")
sys.addaudithook(slow_disk)
Worker(graph).run_until_idle()
print({inbox.join(str(n), timeout=1).error for n in range(12)})
"""


def test_a_cold_worker_fails_no_thread_while_one_of_them_imports_a_module():
    ran = subprocess.run([sys.executable, "-c", COLD], cwd=ROOT, capture_output=True, encoding="utf-8")
    assert ran.stdout == "{None}\n", ran.stderr


def test_join_sees_an_end_that_the_next_message_follows(saver, inbox, monkeypatch):
    question = ask(graph := gate(saver))

    def meanwhile(seconds):
        monkeypatch.undo()
        inbox.approve(question, actor="ana")
        graph.invoke(None, T)
        ask(graph)

    monkeypatch.setattr("signoff.inbox.inbox.time", SimpleNamespace(sleep=meanwhile, monotonic=time.monotonic))
    assert inbox.join("t", timeout=5).status == "done"
    with pytest.raises(TimeoutError):
        inbox.join("t", timeout=0.01)


def test_an_erase_that_ran_out_of_disk_is_not_called_erased_until_it_is_repeated(sqlite_url):
    resource = pytest.importorskip("resource")
    with open_saver(sqlite_url) as saver:
        graph, inbox = chain(saver, ("keep", lambda state: None)), Inbox(saver)
        for n in range(15):
            graph.invoke({"amount": "x" * 200_000}, thread(str(n)))
        graph.invoke({"amount": "Jane Doe"}, T)
        database_of(saver).wipe_free_space()
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
        try:
            with pytest.raises(StorageError, match="erase them again"):
                inbox.erase("t", actor="dpo")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert "erased" not in kinds(inbox)
        inbox.erase("t", actor="dpo")
        assert kinds(inbox) == ["erased"]
    assert b"Jane Doe" not in Path(sqlite_url).read_bytes()


@pytest.mark.parametrize("key", ["log", "result", "nested"])
def test_a_list_far_past_the_limit_is_refused_before_it_fills_the_memory(memory, key):
    rows = ["x" * (1 << 19)] * 2000
    update = {"result": {"rows": rows}} if key == "nested" else {key: rows}
    tracemalloc.start()
    try:
        with pytest.raises(UnstorableValue, match="the limit is"):
            chain(memory, ("load", lambda state: update)).invoke({}, T)
        assert tracemalloc.get_traced_memory()[1] < 4 * codec.MAX_VALUE_BYTES
    finally:
        tracemalloc.stop()
