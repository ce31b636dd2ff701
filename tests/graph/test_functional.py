"""`@entrypoint` and `@task`."""

import asyncio
import threading

import pytest

from signoff.cache.memory import InMemoryCache
from signoff.func import entrypoint, task
from signoff.types import CachePolicy, Command, RetryPolicy, interrupt
from tests.graph.kit import PATIENCE, THREAD, ask, asked, flaky, line, open_questions, thread


@pytest.fixture
def weighed():
    return []


@pytest.fixture
def weigh(weighed):
    @task
    def weigh(crate):
        weighed.append(crate)
        return crate, len(weighed)

    return weigh


def test_a_task_that_finished_before_a_pause_gives_its_result_again_without_running(saver, driver, weigh, weighed):
    @entrypoint(saver)
    def ship(crates):
        return [(weigh(crate).result(), interrupt(f"Load {crate}?")) for crate in crates]

    assert asked(driver.invoke(ship, ["tea", "tea"], THREAD)) == ["Load tea?"]
    driver.invoke(ship, Command(resume=True), THREAD)
    assert driver.invoke(ship, Command(resume=False), THREAD) == [(("tea", 1), True), (("tea", 2), False)]
    assert weighed == ["tea", "tea"]


def test_a_task_is_not_repeated_after_a_failure_or_in_a_retry(memory, weigh, weighed):
    hoist = flaky(lambda weight: weight, ConnectionError(), ValueError())

    @entrypoint(memory, retry_policy=RetryPolicy(initial_interval=0, jitter=False))
    def ship(crate):
        return hoist(weigh(crate).result())

    with pytest.raises(ValueError):
        ship.invoke("tea", THREAD)
    assert (ship.invoke(None, THREAD), weighed) == (("tea", 1), ["tea"])


def test_a_task_inside_a_node_a_task_or_an_inner_entrypoint_is_kept_too(memory, weigh, weighed):
    @entrypoint()
    def inspect(crate):
        return [weigh(crate).result(), interrupt("Sound?")]

    @task
    def handle(crate):
        return [weigh(crate).result(), inspect.invoke("rum")]

    graph = line(load=lambda state: {"trail": [weigh("salt").result(), handle("tea").result()]}).compile(memory)
    graph.invoke({}, THREAD)
    assert graph.invoke(Command(resume="ok"), THREAD) == {"trail": [("salt", 1), [("tea", 2), [("rum", 3), "ok"]]]}
    assert weighed == ["salt", "tea", "rum"]


def test_an_entrypoint_may_call_a_graph_that_pauses(memory):
    inner = line(clear=ask("Clear it?")).compile()
    ship = entrypoint(memory)(lambda port: inner.invoke({"port": port})["trail"])
    assert asked(ship.invoke("Accra", THREAD)) == ["Clear it?"]
    assert ship.invoke(Command(resume="ok"), THREAD) == ["ok"]


def test_tasks_overlap(driver):
    together = threading.Barrier(3)
    meet = task(lambda _: together.wait(PATIENCE), name="meet")
    ship = entrypoint()(lambda count: sorted(future.result() for future in [meet(n) for n in range(count)]))
    assert driver.invoke(ship, 3) == [0, 1, 2]


def test_parallel_async_tasks_each_ask_and_get_their_own_answer(saver):
    @task
    async def inspect(crate):
        await asyncio.sleep(0)
        return interrupt(crate)

    @entrypoint(saver)
    async def ship(crates):
        return await asyncio.gather(*map(inspect, crates))

    assert sorted(asked(asyncio.run(ship.ainvoke(["a", "b", "c"], THREAD)))) == ["a", "b", "c"]
    for crate in "bca":
        result = asyncio.run(ship.ainvoke(Command(resume={open_questions(ship)[crate]: crate.upper()}), THREAD))
    assert result == ["A", "B", "C"]


def test_a_tasks_error_can_be_caught_and_one_that_nobody_looks_at_fails_the_run():
    sink = task(lambda: 1 / 0, name="sink")
    assert entrypoint()(lambda _: type(sink().exception())).invoke(1) is ZeroDivisionError
    with pytest.raises(ZeroDivisionError):
        entrypoint()(lambda _: sink() and None).invoke(1)


def test_previous_is_what_the_thread_last_returned_or_saved(saver, driver):
    @entrypoint(saver)
    def tally(tonnes, *, previous):
        total = (previous or 0) + tonnes
        return total if tonnes < 10 else entrypoint.final(value="full", save=-total)

    assert [driver.invoke(tally, tonnes, THREAD) for tonnes in (2, 3, 10, 1)] == [2, 5, "full", -14]
    assert (tally.get_state(THREAD).values, tally.invoke(0, thread("other"))) == (-14, 0)


def test_streams_report_each_task_and_then_the_entrypoint(driver, weigh):
    @entrypoint()
    def ship(crate):
        return weigh(crate).result()[0]

    assert driver.stream(ship, "tea") == [{"weigh": ("tea", 1)}, {"ship": "tea"}]
    events = driver.stream(ship, "tea", stream_mode="tasks")
    assert [(event["name"], "result" in event) for event in events] == [
        ("ship", False),
        ("weigh", False),
        ("weigh", True),
        ("ship", True),
    ]


def test_a_task_has_its_own_retries_and_cache():
    policies = {"retry_policy": RetryPolicy(initial_interval=0, jitter=False), "cache_policy": CachePolicy()}
    quotes = iter(range(9))
    quote = task(flaky(lambda port: (port, next(quotes)), ConnectionError()), name="quote", **policies)
    ship = entrypoint(cache=(cache := InMemoryCache()))(lambda port: quote(port).result())
    assert [ship.invoke(port) for port in "aba"] == [("a", 0), ("b", 1), ("a", 0)]
    assert next(ship.stream("a")) == {"quote": ("a", 0), "__metadata__": {"cached": True}}
    quote.clear_cache(cache)
    assert ship.invoke("a") == ("a", 2)


def test_misuse_is_refused_with_what_to_do(weigh):
    with pytest.raises(RuntimeError, match=r"'weigh'.*outside a running graph"):
        weigh("tea")
    with pytest.raises(TypeError, match="parentheses"):
        entrypoint(lambda crate: crate)
    with pytest.raises(ValueError, match="parameter for its input"):
        entrypoint()(lambda: None)
    with pytest.raises(NotImplementedError, match="get_stream_writer"):
        entrypoint()(lambda crate: (yield crate))
