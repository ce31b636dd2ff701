"""The long-term store, in memory, in SQLite and in PostgreSQL."""

import asyncio
from datetime import date

import pytest

from signoff.checkpoint.base import is_postgres
from signoff.errors import UnstorableValue
from signoff.store.base import NOT_PROVIDED, GetOp, ListNamespacesOp, MatchCondition, PutOp, SearchOp
from signoff.store.memory import InMemoryStore
from signoff.store.postgres import PostgresStore
from signoff.store.sqlite import SqliteStore
from tests.graph.kit import line, thread

CREW = ("ships", "aurora", "crew")


def letters(texts):
    return [[text.count(letter) for letter in "abc"] for text in texts]


def durable(url, **options):
    return (PostgresStore if is_postgres(url) else SqliteStore).from_conn_string(url, **options)


@pytest.fixture(params=["memory", "sqlite_url", "pg_url"])
def store(request):
    index = {"embed": letters, "dims": 3, "fields": ["note"]}
    in_memory = request.param == "memory"
    with (
        InMemoryStore(index=index) if in_memory else durable(request.getfixturevalue(request.param), index=index) as it
    ):
        yield it


def keys(items):
    return [item.key for item in items]


def test_an_item_is_put_replaced_and_deleted(store):
    assert store.get(CREW, "梅") is None
    store.put(CREW, "梅", {"since": date(2030, 1, 2), "watch": (4, 8), "raw": "\0"})
    first = store.get(CREW, "梅")
    assert (first.namespace, first.value) == (CREW, {"since": date(2030, 1, 2), "watch": (4, 8), "raw": "\0"})
    store.put(CREW, "梅", {"rank": "mate"})
    second = store.get(CREW, "梅")
    assert (second.value, second.created_at) == ({"rank": "mate"}, first.created_at)
    assert second.updated_at >= first.updated_at
    store.delete(CREW, "梅")
    assert (store.get(CREW, "梅"), store.list_namespaces()) == (None, [])


def test_a_prefix_matches_whole_labels_only(store):
    spaces = [("a",), ("a", "b"), ("a.b",), ("ab",), ("A",), ("a%",), ("a_",), ("a%2Eb",), ("a/",)]
    for space in spaces:
        store.put(space, "k", {})
    assert [item.namespace for item in store.search(("a",))] == spaces[:2]
    assert [[item.namespace for item in store.search(space)] for space in spaces[1:]] == [[s] for s in spaces[1:]]
    assert store.list_namespaces() == sorted(spaces)


def test_search_filters_and_pages_oldest_first(store):
    for number in range(30):
        store.put(CREW, f"{number:02}", {"age": number, "papers": {"valid": number % 10 == 9}})
    assert len(store.search(CREW)) == 10
    assert keys(store.search(CREW, limit=2, offset=27)) == ["27", "28"]
    assert keys(store.search((), filter={"papers": {"valid": True}}, limit=2, offset=1)) == ["19", "29"]
    assert keys(store.search(CREW, filter={"age": {"$gte": 5, "$lt": 8, "$ne": 6}})) == ["05", "07"]
    with pytest.raises(ValueError, match=r"\$near"):
        store.search(CREW, filter={"age": {"$near": 5}})


def test_a_query_ranks_by_meaning_and_unindexed_items_come_last(store):
    store.put(CREW, "hidden", {"note": "c"}, index=False)
    store.put(CREW, "far", {"note": "aaa", "other": "c"})
    store.put(CREW, "near", {"note": "bc"})
    store.put(CREW, "same", {"notes": [{"text": "a"}, {"text": "cc"}]}, index=["notes[*].text"])
    found = store.search(CREW, query="c")
    assert keys(found) == ["same", "near", "far", "hidden"]
    assert [item.score for item in found] == [pytest.approx(1), pytest.approx(0.5**0.5), 0, None]


def test_namespaces_are_listed_by_prefix_suffix_and_depth(store):
    for space in (CREW, ("ships", "borealis", "crew"), ("ships", "borealis", "cargo"), ("ports",)):
        store.put(space, "k", {})
    assert store.list_namespaces(max_depth=1) == [("ports",), ("ships",)]
    assert store.list_namespaces(prefix=("ships", "*", "cargo")) == [("ships", "borealis", "cargo")]
    assert store.list_namespaces(suffix=("crew",), limit=1) == [CREW]


def test_a_bad_namespace_or_value_is_refused_and_nothing_is_stored(store):
    for namespace in ((), "ships", ("ships", ""), ("nul\0",)):
        with pytest.raises(ValueError, match="namespace"):
            store.put(namespace, "k", {})
    with pytest.raises(UnstorableValue, match=r"'k' at \['radio'\]"):
        store.put(CREW, "k", {"radio": object()})
    assert store.search(()) == []


def test_every_method_has_an_async_twin(store):
    async def main():
        await store.aput(CREW, "k", {"note": "a"})
        seen = (await store.aget(CREW, "k")).value, keys(await store.asearch(CREW)), await store.alist_namespaces()
        await store.adelete(CREW, "k")
        return seen

    assert (asyncio.run(main()), store.get(CREW, "k")) == (({"note": "a"}, ["k"], [CREW]), None)


def test_the_embedding_function_may_be_async():
    async def embed(texts):
        return letters(texts)

    async def main(store):
        for text in ("aa", "bb"):
            await store.aput(CREW, text, {"note": text})
        return keys(await store.asearch(CREW, query="b"))

    assert asyncio.run(main(InMemoryStore(index={"embed": embed, "dims": 3}))) == ["bb", "aa"]


def test_threads_share_a_store_that_lives_in_the_savers_database_and_outlives_them(saver, db_url, driver):
    def sign(state, store):
        store.put(CREW, state["port"], {})
        return {"trail": keys(store.search(CREW))}

    for port in ("Hull", "Ystad"):
        with durable(db_url) as store:
            result = driver.invoke(line(sign=sign).compile(saver, store=store), {"port": port}, thread(port))
        saver.delete_thread(port)
    assert result["trail"] == ["Hull", "Ystad"]


def test_a_batch_reads_what_was_there_and_writes_all_or_nothing(store):
    store.put(CREW, "ana", {"rank": 1})
    crews = ListNamespacesOp([MatchCondition("suffix", ("*", "crew"))], max_depth=2)
    ops = [PutOp(CREW, "ana", None), PutOp(CREW, "ben", {"rank": 2}), GetOp(CREW, "ana"), SearchOp(("ships",)), crews]
    deleted, written, ana, found, namespaces = asyncio.run(store.abatch(ops))
    assert (deleted, written, ana.value, namespaces) == (None, None, {"rank": 1}, [("ships", "aurora")])
    assert [item.key for item in found] == ["ana"]
    with pytest.raises(UnstorableValue):
        store.batch([PutOp(CREW, "ben", None), PutOp(CREW, "cy", {"rank": object()})])
    assert [item.key for item in store.search(CREW)] == ["ben"]


def test_a_ttl_is_refused_by_name(store):
    with pytest.raises(NotImplementedError, match="ttl"):
        store.put(CREW, "ana", {"rank": 1}, ttl=5)
    store.put(CREW, "ben", {"rank": 2}, ttl=NOT_PROVIDED)
    assert [item.key for item in store.search(CREW, refresh_ttl=True)] == ["ben"]
