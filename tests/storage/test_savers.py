"""Opening, sharing, closing and emptying databases."""

import asyncio
import contextvars
import gc
import multiprocessing
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import aiosqlite
import psycopg
import pytest
from langgraph.checkpoint.memory import InMemorySaver as LangGraphSaver

from signoff import Inbox
from signoff.checkpoint.base import open_saver
from signoff.checkpoint.memory import InMemorySaver
from signoff.checkpoint.sqlite import SqliteSaver
from signoff.checkpoint.sqlite.aio import AsyncSqliteSaver
from signoff.errors import StorageError, ThreadBusy, UnknownQuestion
from signoff.func import entrypoint
from signoff.types import Command
from tests.graph.kit import PATIENCE, THREAD, ask, asked, line, mark, open_questions, thread

DONE = {"trail": ["load", "yes", "sail"]}


def voyage(saver):
    return line(load=mark("load"), clear=ask("Clear it?"), sail=mark("sail")).compile(saver)


def test_a_pause_outlives_its_saver(db_url, driver):
    with open_saver(db_url) as saver:
        (shown,) = driver.invoke(voyage(saver), {}, THREAD)["__interrupt__"]
    with open_saver(db_url) as saver:
        assert driver.get_state(voyage(saver), THREAD).interrupts == (shown,)
        assert driver.invoke(voyage(saver), Command(resume={shown.id: "yes"}), THREAD) == DONE


def test_a_saver_may_be_dropped_without_being_closed(sqlite_url, recwarn):
    gc.collect()
    recwarn.clear()
    voyage(InMemorySaver()).invoke({}, THREAD)
    voyage(SqliteSaver(sqlite_url)).invoke({}, THREAD)
    gc.collect()
    assert [str(warning.message) for warning in recwarn] == []


def test_each_saver_in_memory_has_threads_of_its_own():
    voyage(InMemorySaver()).invoke({}, THREAD)
    assert voyage(InMemorySaver()).get_state(THREAD).values == {}


def test_many_callers_share_a_saver_without_mixing_their_threads(saver):
    graph = voyage(saver)

    def sail(name):
        graph.invoke({"port": name}, thread(name))
        return graph.invoke(Command(resume=name), thread(name))

    names = ["a", "A", "a ", "%", "宁波", "o'; --", *map(str, range(10))]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(sail, names)) == [{"trail": ["load", name, "sail"], "port": name} for name in names]


@pytest.mark.parametrize("attach", [voyage, lambda saver: entrypoint(saver)(lambda order: order)])
def test_a_checkpointer_written_for_langgraph_is_refused_with_the_names_of_ours(attach):
    with pytest.raises(TypeError, match=r"langgraph\.checkpoint.*signoff\.checkpoint\.sqlite\.SqliteSaver"):
        attach(LangGraphSaver())


def test_it_is_refused_too_when_it_is_assigned_after_compiling():
    graph = voyage(None)
    with pytest.raises(TypeError, match=r"signoff\.checkpoint\.memory\.InMemorySaver"):
        graph.checkpointer = LangGraphSaver()
        graph.invoke({}, THREAD)


def test_a_newer_sqlite_database_is_refused_and_not_one_byte_changes(sqlite_url):
    with SqliteSaver(sqlite_url) as saver:
        voyage(saver).invoke({}, THREAD)
    with closing(sqlite3.connect(sqlite_url, isolation_level=None)) as connection:
        connection.execute("UPDATE signoff_meta SET value = '999' WHERE key = 'version'")
        connection.execute("PRAGMA journal_mode = DELETE")
    content = Path(sqlite_url).read_bytes()
    with pytest.raises(StorageError, match=r"runs\.db has schema version 999.*Upgrade"):
        SqliteSaver(sqlite_url)
    assert Path(sqlite_url).read_bytes() == content


def test_a_newer_postgres_database_is_refused_and_keeps_its_version(pg_url):
    open_saver(pg_url).close()
    with psycopg.connect(pg_url, autocommit=True) as connection:
        connection.execute("UPDATE signoff_meta SET value = '999' WHERE key = 'version'")
        with pytest.raises(StorageError, match="schema version 999"):
            open_saver(pg_url)
        assert connection.execute("SELECT value FROM signoff_meta WHERE key = 'version'").fetchall() == [("999",)]


def test_a_file_that_is_no_database_is_refused_by_name_and_left_alone(tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("not a database\n" * 100)
    with pytest.raises(StorageError, match=r"notes\.txt"):
        SqliteSaver(notes)
    assert notes.read_text() == "not a database\n" * 100


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(StorageError, match="nowhere"):
        SqliteSaver(tmp_path / "nowhere" / "runs.db")


def test_a_closed_saver_says_that_it_is(db_url):
    with open_saver(db_url) as saver:
        graph = voyage(saver)
    with pytest.raises(StorageError, match="closed"):
        graph.invoke({}, THREAD)


def test_a_saver_shares_an_applications_database_and_leaves_its_connection_as_it_was(sqlite_url):
    with closing(sqlite3.connect(sqlite_url)) as connection:
        connection.row_factory = sqlite3.Row
        connection.executescript("CREATE TABLE checkpoints (name); INSERT INTO checkpoints VALUES ('ours')")
        with SqliteSaver(connection) as saver:
            voyage(saver).invoke({}, THREAD)
            connection.execute("INSERT INTO checkpoints VALUES ('never committed')")
            assert list(open_questions(voyage(saver))) == ["Clear it?"]
            connection.rollback()
            assert voyage(saver).invoke(Command(resume="yes"), THREAD) == DONE
        assert [row["name"] for row in connection.execute("SELECT name FROM checkpoints")] == ["ours"]
        tables = {row["tbl_name"] for row in connection.execute("SELECT tbl_name FROM sqlite_master")}
    assert {name for name in tables if not name.startswith("signoff_")} == {"checkpoints"}


def test_the_async_saver_takes_an_aiosqlite_connection_or_a_path(sqlite_url):
    async def main():
        async with aiosqlite.connect(sqlite_url) as connection, AsyncSqliteSaver(connection) as saver:
            await saver.setup()
            await voyage(saver).ainvoke({}, THREAD)
        async with AsyncSqliteSaver.from_conn_string(sqlite_url) as saver:
            # LangGraph's async saver refuses sync calls from its loop.
            assert voyage(saver).get_state(THREAD).next == ("clear",)
            result = await voyage(saver).ainvoke(Command(resume="yes"), THREAD)
            await saver.adelete_thread("shipment-7")
            return result, (await voyage(saver).aget_state(THREAD)).values

    assert asyncio.run(main()) == (DONE, {})


def test_deleting_a_thread_removes_its_state_and_questions_and_keeps_its_audit_trail(saver):
    graph = line(inner=voyage(None)).compile(saver)
    graph.invoke({}, THREAD)
    graph.invoke({}, thread("other"))
    old, inner = open_questions(graph)["Clear it?"], graph.get_state(THREAD).tasks[0].state
    saver.delete_thread("shipment-7")
    saver.delete_thread("never there")
    assert list(graph.get_state_history(THREAD)) == list(graph.get_state_history(inner)) == []
    assert [question.thread_id for question in Inbox(saver).pending()] == ["other"]
    assert old in [event.question_id for event in Inbox(saver).audit("shipment-7")]

    assert asked(graph.invoke({}, THREAD)) == ["Clear it?"]
    with pytest.raises(UnknownQuestion):
        graph.invoke(Command(resume={old: "yes"}), THREAD)
    assert graph.invoke(Command(resume="yes"), THREAD) == graph.invoke(Command(resume="yes"), thread("other")) == DONE


def test_a_running_thread_refuses_a_second_run_an_edit_and_deletion(saver, db_url):
    started, go = threading.Event(), threading.Event()
    builder = line(slow=lambda state: started.set() or {"trail": [go.wait(PATIENCE)]})
    with ThreadPoolExecutor(1) as pool, open_saver(db_url) as other:
        running, graph = pool.submit(builder.compile(saver).invoke, {}, THREAD), builder.compile(other)
        assert started.wait(PATIENCE)
        try:
            for attempt in (
                lambda: graph.invoke({"port": "Riga"}, THREAD),
                lambda: graph.invoke(None, THREAD),
                lambda: graph.update_state(THREAD, {"port": "Riga"}),
                lambda: other.delete_thread("shipment-7"),
            ):
                with pytest.raises(ThreadBusy):
                    attempt()
            assert graph.get_state(THREAD).next == ("slow",)
        finally:
            go.set()
        assert running.result() == graph.get_state(THREAD).values == {"trail": [True]}


def in_a_fork(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(PATIENCE)
    child.kill()
    return child.exitcode


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_saver_that_was_opened_before_a_fork_works_on_both_sides(saver, db_url):
    graph = voyage(saver)
    graph.invoke({}, THREAD)
    assert in_a_fork(lambda: graph.invoke(Command(resume="yes"), THREAD)) == 0
    assert graph.get_state(THREAD).values == DONE
    assert graph.invoke({}, THREAD)["trail"][-1] == "load"


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_neither_shares_nor_ends_its_parents_claim(saver, db_url):
    def intrude():
        with pytest.raises(ThreadBusy):
            # In the node's own context the call would be a subgraph's.
            contextvars.Context().run(graph.invoke, None, THREAD)
        saver.close()

    def fork(state):
        code = in_a_fork(intrude)
        with open_saver(db_url) as other, pytest.raises(ThreadBusy):
            other.delete_thread("shipment-7")
        return {"trail": [code]}

    graph = line(fork=fork).compile(saver)
    assert graph.invoke({}, THREAD) == {"trail": [0]}
