"""The ways of reaching PostgreSQL, and of sharing it."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack

import procrastinate
import psycopg
import pytest
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool, ConnectionPool

from signoff import Inbox, Worker
from signoff.checkpoint.base import open_saver
from signoff.checkpoint.postgres import PostgresSaver
from signoff.checkpoint.postgres.aio import AsyncPostgresSaver
from signoff.errors import StorageError
from signoff.store.postgres import AsyncPostgresStore, PostgresStore
from signoff.types import Command
from tests import postgres
from tests.approvals.support import DAY, HOUR, Hold, T, ask, asked, chain, finish, gate, running, thread, until
from tests.storage.commit.payments import FINISHED, Payments
from tests.storage.commit.processes import crowd, together
from tests.worker.fleet.support import Cutter, pgbouncer, sql, unfinished


@pytest.mark.parametrize("source", ["url", "connection", "pool"])
def test_the_saver_and_the_store_take_a_url_a_connection_or_a_pool(pg_url, source):
    options = {"row_factory": dict_row, "prepare_threshold": 0}
    with (
        psycopg.connect(pg_url, **options) as connection,
        ConnectionPool(pg_url, kwargs=options, min_size=1, open=True) as pool,
    ):
        given = {"connection": connection, "pool": pool}.get(source)
        saver, store = (cls(given) if given else cls.from_conn_string(pg_url) for cls in (PostgresSaver, PostgresStore))
        with saver, store:
            saver.setup()
            store.setup()
            store.put(("people",), "ana", {"limit": 5})
            graph = gate(saver)
            question = ask(graph)
            with running(Worker(graph)):
                Inbox(saver).approve(question, actor="ana")
                assert until(lambda: graph.get_state(T).values.get("result")).approved
            assert store.get(("people",), "ana").value == {"limit": 5}
        with pool.connection() as lent:
            for own in (connection, lent):
                assert not own.autocommit
                assert own.execute("SELECT count(*) FROM signoff_items").fetchone() == {"count": 1}


@pytest.mark.parametrize("source", ["url", "connection", "pool"])
def test_the_async_saver_and_store_take_a_url_a_connection_or_a_pool(pg_url, source):
    async def main():
        async with AsyncExitStack() as stack:
            enter, given = stack.enter_async_context, None
            if source == "connection":
                given = await enter(await psycopg.AsyncConnection.connect(pg_url, autocommit=True))
            elif source == "pool":
                given = await enter(AsyncConnectionPool(pg_url, min_size=1, open=False, kwargs={"autocommit": True}))
            classes = (AsyncPostgresSaver, AsyncPostgresStore)
            saver, store = [await enter(cls(given) if given else cls.from_conn_string(pg_url)) for cls in classes]
            await saver.setup()
            await store.setup()
            await store.aput(("people",), "ana", {"limit": 5})
            graph = gate(saver)
            asked(await graph.ainvoke({"log": []}, T))
            assert (await graph.ainvoke(Command(resume=True), T))["result"].approved
            assert (await store.aget(("people",), "ana")).value == {"limit": 5}

    asyncio.run(main())


def test_the_applications_transaction_is_neither_joined_nor_ended(pg_url):
    with psycopg.connect(pg_url) as connection:
        connection.execute("CREATE TABLE orders (n int)")
        with PostgresSaver(connection) as saver:
            question = ask(gate(saver))
            connection.rollback()
            assert Inbox(saver).get(question).status == "pending"
    assert sql(pg_url, "SELECT to_regclass('orders')") == [(None,)]


def test_a_schema_of_its_own_keeps_two_installations_apart(pg_url):
    sql(pg_url, "CREATE SCHEMA one; CREATE SCHEMA two")
    with psycopg.connect(pg_url, autocommit=True) as connection:
        connection.execute("SET search_path = one")
        with PostgresSaver(connection) as one, open_saver(f"{pg_url}?options=-csearch_path%3Dtwo") as two:
            graph = gate(two)
            ask(gate(one))
            with running(Worker(graph)):
                Inbox(two).approve(ask(graph), actor="ana")
                until(lambda: graph.get_state(T).values.get("result"))
            assert (len(Inbox(one).pending()), Inbox(two).pending()) == (1, [])
    assert sql(pg_url, "SELECT count(*) FROM pg_tables WHERE schemaname = 'public'") == [(0,)]


def test_a_database_that_cannot_be_reached_is_named_without_its_password():
    with pytest.raises(StorageError, match=r"127\.0\.0\.1") as refusal:
        open_saver(f"postgresql://ana:hunter2@127.0.0.1:{postgres.free_port()}/app")
    assert "hunter2" not in str(refusal.value)


def open_together(url, number):
    together()
    with (PostgresSaver, PostgresStore)[number % 2](url) as opened:
        opened.setup()


def test_many_processes_may_migrate_at_once(pg_server):
    with crowd(8) as pool:
        for _ in range(2):
            url = pg_server.new_database()
            list(pool.map(open_together, [url] * 8, range(8)))
            with open_saver(url) as saver:
                Inbox(saver).approve(ask(gate(saver)), actor="ana")
                assert finish(gate(saver))["result"]
            pg_server.drop_database(url)


def test_a_newer_database_is_refused_and_left_untouched(pg_url, saver):
    sql(pg_url, "UPDATE signoff_meta SET value = '999' WHERE key = 'version'")
    with pytest.raises(StorageError, match="version 999"):
        open_saver(pg_url)
    assert sql(pg_url, "SELECT value FROM signoff_meta WHERE key = 'version'") == [("999",)]


def test_neither_a_paused_thread_nor_a_running_node_holds_a_connection(pg_url):
    hold = Hold()
    with ConnectionPool(pg_url, min_size=1, max_size=1, open=True) as pool, PostgresSaver(pool) as saver:
        for n in range(20):
            ask(gate(saver), thread(n))
        with ThreadPoolExecutor() as beside:
            run = beside.submit(chain(saver, ("node", lambda state: hold())).invoke, {"log": []}, T)
            with hold.holding(), pool.connection() as only:
                others = (
                    "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
                )
                only.autocommit = True
                until(lambda: not only.execute(f"{others} AND backend_type = 'client backend'").fetchall())
            run.result()


def test_deadlines_and_leases_follow_the_databases_clock_and_not_this_machines(pg_url, monkeypatch):
    real, leases = time.time, []
    monkeypatch.setattr(time, "time", lambda: real() - 365 * DAY)
    remaining = "SELECT lease_until - extract(epoch FROM now())::float8 FROM signoff_threads"
    with open_saver(pg_url) as behind:
        chain(behind, ("node", lambda state: leases.extend(sql(pg_url, remaining)[0]))).invoke({"log": []}, T)
        question = Inbox(behind).get(ask(gate(behind, timeout=HOUR)))
    assert 0 < leases[0] <= 30
    assert abs((sql(pg_url, "SELECT now()")[0][0] - question.asked_at).total_seconds()) < 300
    monkeypatch.setattr(time, "time", lambda: real() + 365 * DAY)
    with open_saver(pg_url) as ahead:
        assert "result" not in finish(gate(ahead, timeout=HOUR))
        assert Inbox(ahead).approve(question.id, actor="ana").outcome == "approved"


def test_everything_works_behind_pgbouncer_in_transaction_mode(pg_url, tmp_path):
    with pgbouncer(pg_url) as url, open_saver(url) as saver, PostgresStore(url) as store:
        payments, timed = Payments(saver, tmp_path), gate(saver, timeout=0.1)
        with running(Worker(payments.graph, timed)), running(Worker(payments.graph)):
            ask(timed)
            for n in range(20):
                Inbox(saver).approve(payments.ask(f"t{n}"), actor="ana")
                store.put(("paid",), str(n), {"n": n})
            until(lambda: not unfinished(pg_url))
        assert [payments.log(f"t{n}") for n in range(20)] == [FINISHED] * 20
        assert len(payments.entries("pay")) == len(store.search(("paid",), limit=50)) == 20
        assert timed.get_state(T).values["result"].outcome == "expired"


def test_an_idle_saver_keeps_none_of_pgbouncers_connections_on_an_uneven_network(pg_url):
    with pgbouncer(pg_url) as url, Cutter(url, committed=False) as network, ExitStack() as stack:
        network.lag = 0.05
        for n in range(4):
            graph = gate(stack.enter_context(open_saver(network.url)))
            assert graph.invoke({}, {"configurable": {"thread_id": f"t{n}"}})["__interrupt__"]


def application(url):
    app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=url, min_size=1))
    done = []
    return app, app.task(name="mail")(lambda to: done.append(to)), done


def test_an_application_that_already_uses_procrastinate_keeps_its_jobs(pg_url):
    app, mail, done = application(pg_url)
    with app.open():
        app.schema_manager.apply_schema()
        mail.defer(to="ana")
    with open_saver(pg_url) as saver:
        graph = gate(saver)
        with running(Worker(graph)):
            Inbox(saver).approve(ask(graph), actor="ana")
            until(lambda: not unfinished(pg_url))
    assert sql(pg_url, "SELECT status::text FROM procrastinate_jobs WHERE task_name = 'mail'") == [("todo",)]
    app.run_worker(queues=["default"], wait=False, install_signal_handlers=False)
    assert done == ["ana"]


def test_a_decision_is_carried_out_though_the_applications_worker_took_its_job(pg_url, saver, inbox):
    graph = gate(saver)
    inbox.approve(ask(graph), actor="ana")
    application(pg_url)[0].run_worker(wait=False, install_signal_handlers=False)
    assert sql(pg_url, "SELECT status::text FROM procrastinate_jobs") == [("failed",)]
    with running(Worker(graph)):
        until(lambda: not unfinished(pg_url))
    assert graph.get_state(T).values["result"].approved


def test_a_decision_and_its_job_are_committed_together_or_not_at_all(pg_url, saver, inbox):
    question = ask(gate(saver))
    sql(pg_url, "ALTER TABLE procrastinate_jobs ADD CONSTRAINT broken CHECK (false)")
    with pytest.raises(StorageError):
        inbox.approve(question, actor="ana")
    assert (inbox.get(question).status, len(inbox.audit())) == ("pending", 1)
    sql(pg_url, "ALTER TABLE procrastinate_jobs DROP CONSTRAINT broken")
    inbox.approve(question, actor="ana")
    assert sql(pg_url, "SELECT args FROM procrastinate_jobs") == [({"thread_id": "t"},)]
