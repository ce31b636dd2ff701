"""What is refused, what deleting and erasing do, and the store's items."""

import sqlite3
from contextlib import closing

import msgpack
import pytest
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.store.sqlite import SqliteStore as TheirStore

from signoff import Inbox, Worker
from signoff.checkpoint.base import database_of, is_postgres
from signoff.errors import TakeoverError
from signoff.store.sqlite import SqliteStore
from tests.takeover import shop
from tests.takeover.kit import T, chain, langgraphs_rows, opened, sql, thread, writes_table


class Reversing:
    def encrypt(self, plaintext):
        return "reversed", plaintext[::-1]


@pytest.fixture
def waiting(on):
    """The id of the question at which LangGraph has left thread `t`."""
    shop.paid.clear()
    with on("langgraph", shop.payments) as (graph, _):
        return graph.invoke({"out": 200}, T)["__interrupt__"][0].id


def refused_everywhere(on, cause):
    with on("signoff", shop.payments) as (graph, _):
        for call in (graph.get_state, graph.get_state_history, lambda config: graph.invoke({"out": 1}, config)):
            with pytest.raises(TakeoverError, match=f"thread 't'.*{cause}"):
                call(T)
        assert graph.invoke({"out": 1}, thread("other"))["log"] == ["closed"]


@pytest.mark.parametrize(
    ("serde", "cause"),
    [(JsonPlusSerializer(pickle_fallback=True), "pickle"), (EncryptedSerializer(Reversing()), "encrypted")],
)
def test_a_pickle_or_an_encrypted_value_is_an_error_that_names_the_thread(on, serde, cause):
    with on("langgraph", shop.notes) as (graph, _):
        graph.checkpointer.serde = serde
        graph.invoke({"out": range(3) if cause == "pickle" else 1}, T)
    refused_everywhere(on, cause)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(["os", "mkdir", "made"], "os.mkdir"), (["this", "s", ""], "this.s"), (["builtins", "dict", []], "rebuild")],
)
def test_nothing_that_the_data_names_is_imported_or_called(on, db_url, waiting, content, cause, cli, tmp_path):
    value = msgpack.packb(msgpack.ExtType(0, msgpack.packb(content))).hex()
    column, literal = ("blob", f"'\\x{value}'") if is_postgres(db_url) else ("value", f"x'{value}'")
    sql(db_url, f"UPDATE {writes_table(db_url)} SET {column} = {literal} WHERE channel = '__interrupt__'")
    refused_everywhere(on, cause)
    assert not (tmp_path / "made").exists()


def test_an_unknown_version_is_an_error_that_names_the_thread(on, db_url, waiting):
    body = """'{"v": 9}'""" if is_postgres(db_url) else f"x'{msgpack.packb({'v': 9}).hex()}'"
    sql(db_url, f"UPDATE checkpoints SET checkpoint = {body}")
    refused_everywhere(on, "version 9")


def test_a_finished_task_that_the_code_does_not_show_is_never_run_again(on):
    def build(lib, saver):
        @lib.entrypoint(checkpointer=saver)
        def flow(_):
            return [lib.task(name="made inside")(lambda: 1)().result(), lib.interrupt("ok?")]

        return flow

    with on("langgraph", build) as (graph, _):
        graph.invoke(1, T)
    with on("signoff", build) as (graph, lib), pytest.raises(TakeoverError, match="@task"):
        graph.invoke(lib.Command(resume=True), T)


def test_an_approval_that_langgraph_has_paid_since_is_not_paid_here(on, waiting):
    with on("signoff", shop.payments) as (ours, lib), on("langgraph", shop.payments) as (theirs, their_lib):
        ours.get_state(T)
        theirs.invoke(their_lib.Command(resume=True), T)
        for call in (
            lambda: ours.invoke(lib.Command(resume=True), T),
            lambda: ours.get_state(T),
            lambda: ours.checkpointer.get_tuple(T),
            lambda: Inbox(ours.checkpointer).answer(waiting, True, actor="ana"),
        ):
            with pytest.raises(TakeoverError, match="LangGraph has written to thread 't'"):
                call()
    assert shop.paid == [200]


def test_a_worker_leaves_a_decision_that_langgraph_has_paid_since(on, waiting):
    with on("signoff", shop.payments) as (ours, _), on("langgraph", shop.payments) as (theirs, lib):
        ours.get_state(T)
        Inbox(ours.checkpointer).answer(waiting, True, actor="ana")
        theirs.invoke(lib.Command(resume=True), T)
        Worker(ours).run_until_idle()
    assert shop.paid == [200]


def test_an_answer_given_on_langgraph_that_made_no_checkpoint_counts_as_a_write(on):
    def build(lib, saver):
        return chain(lib, lambda state: {"log": [lib.interrupt(n) for n in range(3)]}).compile(saver)

    with on("langgraph", build) as (theirs, lib), on("signoff", build) as (ours, _):
        theirs.invoke({}, T), theirs.invoke(lib.Command(resume=1), T)
        ours.get_state(T)
        theirs.invoke(lib.Command(resume=2), T)
        with pytest.raises(TakeoverError):
            ours.get_state(T)


def test_langgraphs_rows_and_tables_can_be_removed_once_a_thread_has_come_over(on, db_url, waiting):
    with on("signoff", shop.payments) as (graph, lib):
        state = graph.get_state(T)
        for statement in ("DELETE FROM checkpoints WHERE parent_checkpoint_id IS NULL", "DELETE FROM checkpoints"):
            sql(db_url, statement)
            assert graph.get_state(T) == state
        sql(db_url, "DROP TABLE checkpoints")
        assert graph.invoke(lib.Command(resume=True), T)["log"] == ["closed"]


@pytest.mark.parametrize("touched", [False, True])
@pytest.mark.parametrize("erases", [False, True])
def test_a_deleted_thread_does_not_return_and_only_erasing_removes_langgraphs_rows(
    on, db_url, waiting, touched, erases
):
    rows = langgraphs_rows(db_url)
    with on("signoff", shop.payments) as (graph, _):
        assert not touched or graph.get_state(T).next
        Inbox(graph.checkpointer).erase("t", actor="ana") if erases else graph.checkpointer.delete_thread("t")
    assert langgraphs_rows(db_url) == ([] if erases else rows)
    with on("signoff", shop.payments) as (graph, _):
        assert graph.get_state(T).values == {} and graph.checkpointer.get(T) is None
        assert graph.invoke({"out": 1}, T)["log"] == ["closed"]


def test_a_saver_without_a_graph_reads_threads_that_have_yet_to_come_over(on, waiting):
    with on("signoff", shop.payments) as (graph, _):
        saver = graph.checkpointer
        for _ in range(2):
            assert saver.get(T)["channel_values"]["out"] == 200
            assert [each.metadata["step"] for each in saver.list(None)] == [0, -1]
            graph.get_state(T)


def test_a_run_costs_one_statement_more_with_langgraphs_tables_and_none_without(on, monkeypatch):
    def reads():
        with on("signoff", shop.notes) as (graph, _):
            db, made = database_of(graph.checkpointer), []
            graph.invoke({}, T)
            monkeypatch.setattr(db, "read", lambda *args, read=db.read: made.append(args[0].__module__) or read(*args))
            graph.invoke({}, T)
            return sum("storage.langgraph" in module for module in made)

    assert reads() == 0
    with on("langgraph", shop.notes):
        assert reads() == 1


def test_items_come_over_once_with_their_times_and_later_ones_follow(db_url):
    with opened("langgraph", db_url, "store") as theirs:
        for key in ("tea", "jam", "rum"):
            theirs.put(("users", "安娜"), key, {"likes": key})
        theirs.put(("users", "安娜"), "expired", {}, ttl=-1)
        made = theirs.get(("users", "安娜"), "rum").created_at
        with opened("signoff", db_url, "store") as ours:
            assert ours.get(("users", "安娜"), "rum").created_at.replace(tzinfo=made.tzinfo) == made
            ours.put(("users", "安娜"), "tea", {"likes": "green tea"})
            ours.delete(("users", "安娜"), "jam")
        theirs.put(("users", "ben"), "late", {"likes": "late"})
    with opened("signoff", db_url, "store") as ours:
        assert sorted(item.value["likes"] for item in ours.search(("users",))) == ["green tea", "late", "rum"]


def test_items_keep_their_vectors_so_nothing_is_embedded_again(sqlite_url, monkeypatch):
    class WithoutExtensions(sqlite3.Connection):
        """Not every Python can load them, and LangGraph needs one only to search."""

        def enable_load_extension(self, _):
            pass

    def embed(texts):
        embedded.extend(texts)
        return [[float("tea" in text), 0.5] for text in texts]

    monkeypatch.setattr("sqlite_vec.load", lambda connection: None)
    embedded, index = [], {"dims": 2, "embed": embed}
    with closing(sqlite3.connect(sqlite_url, factory=WithoutExtensions, isolation_level=None)) as connection:
        (theirs := TheirStore(connection, index=index)).setup()
        for key in ("jam", "tea"):
            theirs.put(("likes",), key, {"text": key})
    embedded.clear()
    with SqliteStore(sqlite_url, index=index) as ours:
        assert [item.key for item in ours.search(("likes",), query="tea")] == ["tea", "jam"] and embedded == ["tea"]
