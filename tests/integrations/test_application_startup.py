"""What whole applications that were written for LangGraph import and do as they start."""

import pytest

from signoff.checkpoint.base import empty_checkpoint
from signoff.checkpoint.memory import InMemorySaver
from signoff.checkpoint.sqlite import SqliteSaver
from signoff.store.memory import InMemoryStore
from signoff.store.sqlite import SqliteStore
from tests.prebuilt.kit import THREAD


def test_only_what_has_a_database_has_a_setup(sqlite_url):
    with SqliteSaver(sqlite_url) as saver, SqliteStore(sqlite_url) as store:
        has_one = [hasattr(each, "setup") for each in (InMemorySaver(), InMemoryStore(), saver, store)]
    assert has_one == [False, False, True, True]


def test_an_empty_checkpoint_is_new_each_time_and_storing_it_names_the_way_to_make_a_thread(memory):
    first, second = empty_checkpoint(), empty_checkpoint()
    first["channel_values"]["title"] = "Hello"
    assert first["id"] != second["id"] and second["channel_values"] == {}
    for put in (memory.put, memory.aput):
        with pytest.raises(NotImplementedError, match="update_state"):
            put(THREAD, first, {}, {})
    assert memory.get(THREAD) is None


def test_savers_and_stores_of_other_databases_are_imported_and_using_one_says_what_to_use(python):
    refusals = python("""
        import signoff
        signoff.install()
        from langgraph.checkpoint.base import PendingWrite, empty_checkpoint
        from langgraph.checkpoint.mongodb import MongoDBSaver
        from langgraph.checkpoint.mongodb.aio import AsyncMongoDBSaver
        from langgraph.checkpoint.redis import RedisSaver
        from langgraph.checkpoint.redis.aio import AsyncRedisSaver
        from langgraph.errors import ErrorCode
        from langgraph.store.mongodb import MongoDBStore
        from langgraph.store.redis.aio import AsyncRedisStore

        class Mine(RedisSaver):
            def __init__(self, url): ...

        def choose(writes: list[PendingWrite]) -> MongoDBSaver | AsyncRedisSaver | None: ...

        assert ErrorCode.INVALID_CHAT_HISTORY.value == "INVALID_CHAT_HISTORY"
        for make in (Mine, MongoDBSaver, AsyncMongoDBSaver.from_conn_string, AsyncRedisStore, MongoDBStore):
            try:
                make("a URL with a password")
            except NotImplementedError as error:
                print(error)
    """).splitlines()
    assert ["SqliteSaver" in said and "PostgresSaver" in said for said in refusals] == [True] * 3 + [False] * 2
    assert "PostgresStore" in refusals[-1] and not any("password" in said or "langchain" in said for said in refusals)
