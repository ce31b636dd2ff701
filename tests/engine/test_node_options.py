"""Retries, caching, time limits and error handlers, and what a node can have injected."""

import asyncio
import time
from dataclasses import dataclass

import pytest

from signoff.cache.memory import InMemoryCache
from signoff.config import get_config, get_store
from signoff.errors import NodeError, NodeTimeoutError
from signoff.graph import END, StateGraph
from signoff.managed import IsLastStep, RemainingSteps
from signoff.runtime import Runtime, get_runtime
from signoff.store.memory import InMemoryStore
from signoff.types import CachePolicy, Command, RetryPolicy, TimeoutPolicy, interrupt
from tests.graph.kit import THREAD, Trip, ask, asked, flaky, line, mark, single, thread, wait_until

AT_ONCE = RetryPolicy(initial_interval=0, jitter=False)


def failing(error, attempts):
    def node(state, runtime):
        attempts.append(runtime.execution_info.node_attempt)
        raise error

    return node


@pytest.mark.parametrize(
    ("policy", "error", "count"),
    [
        (None, ConnectionError(), 1),
        (AT_ONCE, ConnectionError(), 3),
        (AT_ONCE, KeyError("a bug"), 1),
        (AT_ONCE._replace(retry_on=KeyError, max_attempts=2), KeyError(), 2),
        (AT_ONCE._replace(retry_on=lambda error: "again" in str(error)), ValueError("again"), 3),
        ([AT_ONCE._replace(retry_on=[KeyError]), AT_ONCE._replace(max_attempts=5)], ConnectionError(), 5),
    ],
)
def test_a_retry_policy_says_which_errors_are_retried_and_how_often(driver, policy, error, count):
    attempts = []
    with pytest.raises(type(error)):
        driver.invoke(single(failing(error, attempts), retry_policy=policy).compile(), {})
    assert attempts == list(range(1, count + 1))


def test_the_wait_between_attempts_grows_up_to_its_limit(monkeypatch):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    policy = RetryPolicy(initial_interval=1, backoff_factor=3, max_interval=10, max_attempts=5, jitter=False)
    single(flaky(mark("work"), *[ConnectionError()] * 4), retry_policy=policy).compile().invoke({})
    assert waits == [1, 3, 9, 10]


def test_a_pause_is_no_failure_and_a_retry_keeps_the_answer(memory):
    send = flaky(lambda answer: {"trail": [answer]}, ConnectionError())
    node = single(lambda state: send(interrupt("Send?")), retry_policy=AT_ONCE, error_handler=mark("handled"))
    graph = node.compile(memory)
    assert asked(graph.invoke({}, THREAD)) == ["Send?"]
    assert graph.invoke(Command(resume="ok"), THREAD) == {"trail": ["ok"]}


def test_an_error_handler_takes_over_after_the_last_attempt_and_chooses_the_way(memory, driver):
    def salvage(state, error: NodeError):
        return Command(update={"trail": [f"{error.node}: {error.error}"]}, goto="tow")

    attempts = []
    builder = single(failing(ConnectionError("adrift"), attempts), retry_policy=AT_ONCE, error_handler=salvage)
    builder.add_node("tow", mark("tow")).add_node("moor", mark("moor")).add_edge("work", "moor")
    assert driver.invoke(builder.compile(memory), {}, THREAD) == {"trail": ["work: adrift", "tow"]}
    assert attempts == [1, 2, 3]


def test_an_error_handler_may_ask_a_person(memory):
    graph = single(failing(OSError(), []), error_handler=ask("Abandon ship?")).compile(memory)
    assert asked(graph.invoke({}, THREAD)) == ["Abandon ship?"]
    assert graph.invoke(Command(resume="no"), THREAD) == {"trail": ["no"]}


def test_defaults_hold_for_nodes_without_options_of_their_own():
    usual, own = [], []
    builder = single(failing(ConnectionError(), usual), error_handler=lambda state: Command(goto="own"))
    builder.add_node("own", failing(ConnectionError(), own), retry_policy=AT_ONCE._replace(max_attempts=2))
    assert builder.set_node_defaults(retry_policy=AT_ONCE, error_handler=mark("default")).compile().invoke({}) == {
        "trail": ["default"]
    }
    assert (usual, own) == ([1, 2, 3], [1, 2])


def test_a_cached_node_runs_once_for_each_input_until_the_cache_is_cleared(driver):
    ran = []
    graph = single(mark("work", ran), cache_policy=CachePolicy()).compile(cache=InMemoryCache())
    assert [driver.invoke(graph, {"port": port})["trail"] for port in "aab"] == [["work"]] * 3
    assert driver.stream(graph, {"port": "a"}) == [{"work": {"trail": ["work"]}, "__metadata__": {"cached": True}}]
    assert len(ran) == 2
    graph.clear_cache()
    driver.invoke(graph, {"port": "a"})
    assert len(ran) == 3


def test_a_key_function_says_which_inputs_are_the_same():
    policy = CachePolicy(key_func=lambda state: state["port"].lower())
    graph = single(lambda state: {"trail": [state["port"]]}, cache_policy=policy).compile(cache=InMemoryCache())
    assert [graph.invoke({"port": port})["trail"] for port in ("Bari", "BARI", "Split")] == [
        ["Bari"],
        ["Bari"],
        ["Split"],
    ]


def test_nodes_made_by_one_function_do_not_share_results():
    builder, cache = StateGraph(Trip), InMemoryCache()
    for name in ("fore", "aft"):
        builder.add_node(name, mark(name), cache_policy=CachePolicy()).set_entry_point(name)
    assert builder.compile(cache=cache).invoke({}, {"max_concurrency": 1}) == {"trail": ["aft", "fore"]}


def test_a_cached_result_expires():
    ran = []
    graph = single(mark("work", ran), cache_policy=CachePolicy(ttl=0.02)).compile(cache=InMemoryCache())
    wait_until(lambda: graph.invoke({}) and len(ran) == 2)


def test_the_cache_never_answers_for_a_person(memory):
    graph = single(ask("Clear it?"), cache_policy=CachePolicy()).compile(memory, cache=InMemoryCache())
    graph.invoke({}, THREAD)
    graph.invoke(Command(resume="ok"), THREAD)
    assert asked(graph.invoke({}, thread("other"))) == ["Clear it?"]


@pytest.mark.parametrize(("timeout", "kind"), [(0.02, "run"), (TimeoutPolicy(idle_timeout=0.02), "idle")])
def test_a_node_that_takes_too_long_is_cancelled_and_may_be_retried(timeout, kind):
    cancelled = []

    async def becalmed(state):
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.append(True)

    with pytest.raises(NodeTimeoutError) as raised:
        asyncio.run(single(becalmed, timeout=timeout, retry_policy=AT_ONCE).compile().ainvoke({}))
    assert (raised.value.node, raised.value.kind, len(cancelled)) == ("work", kind, 3)


def test_heartbeats_hold_off_the_idle_limit_but_not_the_run_limit():
    async def rowing(state, runtime):
        while True:
            runtime.heartbeat()
            await asyncio.sleep(0)

    with pytest.raises(NodeTimeoutError) as raised:
        asyncio.run(single(rowing, timeout=TimeoutPolicy(run_timeout=0.8, idle_timeout=0.5)).compile().ainvoke({}))
    assert raised.value.kind == "run"


def test_a_time_limit_on_a_sync_node_is_refused():
    with pytest.raises(ValueError, match="'work' is sync"):
        single(mark("work"), timeout=5).compile()


def test_config_context_and_store_reach_a_node_in_a_subgraph_by_parameter_and_by_call(memory, driver):
    @dataclass
    class Crew:
        captain: str

    def look(state, config, *, store, runtime: Runtime[Crew]):
        assert store is runtime.store is get_store() is shared
        assert runtime.context == get_runtime(Crew).context == Crew("mei")
        assert config["configurable"]["flag"] == get_config()["configurable"]["flag"] == "mt"
        return {"trail": [config["tags"], config["metadata"]["deck"], runtime.execution_info.thread_id]}

    shared, inner = InMemoryStore(), single(look, metadata={"deck": 2}).compile()
    graph = StateGraph(Trip, Crew).add_node("inner", inner).set_entry_point("inner").compile(memory, store=shared)
    result = driver.invoke(graph.with_config(tags=["night"]), {}, thread("t", flag="mt"), context={"captain": "mei"})
    assert result == {"trail": [["night"], 2, "t"]}


def test_context_is_not_stored_so_a_resume_brings_its_own(memory):
    graph = single(lambda state, runtime: {"trail": [interrupt("?"), runtime.context]}).compile(memory)
    graph.invoke({}, THREAD, context=object())
    assert graph.invoke(Command(resume="ok"), THREAD, context="second") == {"trail": ["ok", "second"]}


def test_remaining_steps_let_a_loop_end_before_the_limit():
    class Counted(Trip):
        left: RemainingSteps
        last: IsLastStep

    builder = line(Counted, lap=lambda state: {"trail": [(state["left"], state["last"])]})
    graph = builder.add_conditional_edges("lap", lambda state: END if state["last"] else "lap").compile()
    assert graph.invoke({}, {"recursion_limit": 4}) == {"trail": [(3, False), (2, False), (1, True)]}
