"""Graphs on an event loop: overlap, cancellation, and a loop that stays free."""

import asyncio
import sqlite3
import threading
from contextlib import closing

import pytest

from signoff.checkpoint.sqlite import SqliteSaver
from signoff.errors import ThreadBusy
from signoff.graph import START
from signoff.types import Command, interrupt
from tests.graph.kit import PATIENCE, THREAD, abreast, line, mark, thread


def run(main):
    return asyncio.run(asyncio.wait_for(main, PATIENCE))


async def when_free(graph):
    while True:
        try:
            return await graph.ainvoke(None, THREAD)
        except ThreadBusy:
            await asyncio.sleep(0.01)


def test_async_nodes_and_edges_overlap_on_the_callers_loop():
    together = asyncio.Barrier(2)

    async def meet(state):
        await together.wait()
        return {"trail": [asyncio.get_running_loop()]}

    async def both(state):
        return ["a", "b"]

    async def main():
        builder = line(first=lambda state: None).add_node("a", meet).add_node("b", meet)
        result = await builder.add_conditional_edges(START, both).compile().ainvoke({})
        assert result["trail"] == [asyncio.get_running_loop()] * 2

    run(main())


def test_an_async_node_under_invoke_is_refused_by_name():
    async def sail(state):
        return None

    with pytest.raises(TypeError, match=r"'sail'.*ainvoke"):
        line(sail=sail).compile().invoke({})


def test_a_sync_node_does_not_block_the_loop():
    async def main():
        loop = asyncio.get_running_loop()

        def needs_the_loop(state):
            return {"trail": [asyncio.run_coroutine_threadsafe(asyncio.sleep(0, "free"), loop).result(PATIENCE)]}

        return await line(wait=needs_the_loop).compile().ainvoke({})

    assert run(main()) == {"trail": ["free"]}


class Client:
    """Stands for anything that blocks. It reports the thread that called it."""

    def get(self, *_):
        return threading.get_ident()


SHARED = Client()
opened_later = None


def uses_a_global(state):
    return {"trail": [SHARED.get("/tides")]}


def uses_a_global_that_is_set_at_start_up(state):
    return {"trail": [opened_later.get("/tides")]}


def uses_a_default(state, client=SHARED):
    return {"trail": [client.get("/tides")]}


def uses_its_config(state, config):
    return {"trail": [config["configurable"]["client"].get("/tides")]}


def uses_its_context(state, runtime):
    return {"trail": [runtime.context.get("/tides")]}


def uses_a_module(state):
    return {"trail": [threading.get_ident()]}


@pytest.mark.parametrize(
    "node",
    [
        uses_a_global,
        uses_a_global_that_is_set_at_start_up,
        uses_a_default,
        uses_its_config,
        uses_its_context,
        uses_a_module,
    ],
)
def test_however_a_short_sync_node_reaches_its_client_it_runs_off_the_loop(memory, monkeypatch, node):
    graph = line(fetch=node).compile(memory)
    monkeypatch.setitem(globals(), "opened_later", SHARED)
    (caller,) = run(graph.ainvoke({}, thread("t", client=SHARED), context=SHARED))["trail"]
    assert caller != threading.get_ident()


def test_a_sync_node_whose_unstored_state_holds_a_client_runs_off_the_loop():
    graph = line(fetch=lambda state: {"trail": [state["port"].get("/tides")]}).compile()
    assert run(graph.ainvoke({"port": SHARED}))["trail"] != [threading.get_ident()]


@pytest.mark.parametrize(
    "write",
    [
        lambda graph: graph.ainvoke({}, THREAD),
        lambda graph: graph.aupdate_state(THREAD, {"port": "Aden"}),
        lambda graph: graph.checkpointer.adelete_thread("shipment-7"),
    ],
    ids=["ainvoke", "aupdate_state", "adelete_thread"],
)
def test_waiting_for_a_locked_database_does_not_block_the_loop(sqlite_url, write):
    async def sail(state):
        return {"trail": ["sail"]}

    async def main(graph, rival):
        await graph.ainvoke({}, THREAD)
        rival.execute("BEGIN IMMEDIATE")
        writing = asyncio.create_task(write(graph))
        await asyncio.sleep(0.05)
        reading = asyncio.create_task(graph.aget_state(THREAD))
        await asyncio.sleep(0.05)
        assert not writing.done()
        rival.execute("COMMIT")
        await asyncio.gather(writing, reading)

    with SqliteSaver(sqlite_url) as saver, closing(sqlite3.connect(sqlite_url, isolation_level=None)) as rival:
        run(main(line(sail=sail).compile(saver), rival))


@pytest.mark.parametrize("shape", [line, abreast])
def test_cancelling_a_call_cancels_its_async_node_and_frees_the_thread(saver, shape):
    ran, started = [], asyncio.Event()

    async def load(state):
        return mark("load", ran)(state)

    async def sail(state):
        try:
            if not started.is_set():
                started.set()
                await asyncio.Event().wait()
        except asyncio.CancelledError:
            ran.append("cancelled")
            raise
        return {"trail": ["sail"]}

    async def main():
        graph = shape(load=load, sail=sail).compile(saver)
        call = asyncio.create_task(graph.ainvoke({}, THREAD))
        await started.wait()
        while (await graph.aget_state(THREAD)).next != ("sail",):
            await asyncio.sleep(0.01)
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call
        assert ran == ["load", "cancelled"]
        return await graph.ainvoke(None, THREAD)

    assert run(main()) == {"trail": ["load", "sail"]}
    assert ran == ["load", "cancelled"]


def test_a_sync_node_that_outlives_its_cancelled_call_holds_the_thread_and_is_not_run_twice(saver):
    ran, started, go = [], threading.Event(), threading.Event()

    def load(state):
        started.set()
        go.wait(PATIENCE)
        return mark("load", ran)(state)

    async def main():
        graph = line(load=load, sail=mark("sail", ran)).compile(saver)
        call = asyncio.create_task(graph.ainvoke({}, THREAD))
        await asyncio.to_thread(started.wait, PATIENCE)
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call
        with pytest.raises(ThreadBusy):
            await graph.ainvoke(None, THREAD)
        go.set()
        return await when_free(graph)

    assert run(main())["trail"] == ran == ["load", "sail"]


@pytest.mark.parametrize("turns", [0, 1, 2, 3, 5, 8, 13, 40])
def test_a_call_cancelled_at_any_moment_leaves_a_thread_that_can_finish(sqlite_url, turns):
    async def hop(state):
        await asyncio.sleep(0)
        return {"trail": ["hop"]}

    async def main(graph):
        await graph.aupdate_state(THREAD, {"port": "Aden"}, as_node=START)
        call = asyncio.create_task(graph.ainvoke(None, THREAD))
        for _ in range(turns):
            await asyncio.sleep(0.0002)
        call.cancel()
        await asyncio.wait([call])
        return await when_free(graph)

    builder = abreast(a=hop, b=mark("b")).add_sequence([("c", hop), ("d", mark("d"))]).add_edge("a", "c")
    with SqliteSaver(sqlite_url) as saver:
        assert run(main(builder.compile(saver)))["trail"] == ["hop", "b", "hop", "d"]


def test_a_failure_cancels_the_async_siblings_that_still_run():
    started, ended = asyncio.Event(), []

    async def endless(state):
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            ended.append(True)

    async def fail(state):
        await started.wait()
        raise OSError("aground")

    async def main():
        with pytest.raises(OSError, match="aground"):
            await abreast(endless=endless, fail=fail).compile().ainvoke({})
        assert ended == [True]

    run(main())


def test_many_threads_pause_and_resume_at_once_on_one_loop(saver):
    async def clear(state):
        await asyncio.sleep(0)
        return {"trail": [interrupt(state["port"])]}

    async def voyage(graph, port):
        (question,) = (await graph.ainvoke({"port": port}, thread(port)))["__interrupt__"]
        return (await graph.ainvoke(Command(resume=f"{question.value}!"), thread(port)))["trail"]

    async def main():
        graph = line(clear=clear).compile(saver)
        return await asyncio.gather(*(voyage(graph, str(number)) for number in range(25)))

    assert run(main()) == [[f"{number}!"] for number in range(25)]
