"""An application's async code runs on one event loop, and waiting calls take no threads."""

import asyncio
import threading
import time
from contextvars import Context

import httpx
import pytest

from signoff import Inbox, Worker, approve, once
from signoff.checkpoint.sqlite import SqliteSaver
from signoff.server import create_app
from signoff.testing import Rehearsal
from signoff.types import Command
from tests.engine.hosts.support import client, eventually, one_node, row, thread
from tests.server.running import Site, listening, until
from tests.worker.notify.support import Endpoint


@pytest.fixture
def loops():
    return []


@pytest.fixture
def pay(loops):
    async def pay(state):
        loops.append(asyncio.get_running_loop())
        return {"paid": bool(approve("pay"))}

    return pay


def test_the_server_starts_and_resumes_runs_with_one_async_client(saver):
    bank = Endpoint()
    shared = httpx.AsyncClient(trust_env=False)
    loops = set()

    async def call(path):
        loops.add(asyncio.get_running_loop())
        return (await shared.post(bank.url + path)).status_code

    async def pay(state):
        await once("quote", call, "/quote")
        return {"paid": bool(approve("pay")) and await once("charge", call, "/charge")}

    app = create_app(one_node(saver, pay))
    with (
        listening(app) as url,
        Site(app, url) as site,
        client(url, headers={"x-api-key": site.keys["operator"]}) as http,
    ):
        for name in "abc":
            http.post("/threads", json={"thread_id": name})
            paused = http.post(f"/threads/{name}/runs/wait", json={"assistant_id": "payments", "input": {}}).json()
            http.post(f"/api/questions/{paused['__interrupt__'][0]['id']}/approve").raise_for_status()
        until(lambda: all(row(saver, name).status == "done" for name in "abc"))
    bank.close()
    assert (len(loops), [call.path for call in bank.calls].count("/hook/charge")) == (1, 3)


def test_arun_resumes_on_the_callers_loop_and_stops_when_cancelled(saver, pay, loops):
    graph = one_node(saver, pay)

    async def main():
        working = asyncio.create_task(Worker(graph).arun())
        (question,) = (await graph.ainvoke({}, thread("t")))["__interrupt__"]
        await Inbox(saver).aapprove(question.id, actor="ana")
        await eventually(lambda: row(saver, "t").status == "done")
        working.cancel()
        await asyncio.wait([working])
        assert (working.cancelled(), loops) == (True, [asyncio.get_running_loop()] * 2)

    asyncio.run(main())


def test_run_until_idle_keeps_its_loop_between_calls_and_workers(memory, pay, loops):
    graph = one_node(memory, pay)
    questions = [asyncio.run(graph.ainvoke({}, thread(name)))["__interrupt__"][0] for name in "ab"]
    loops.clear()
    for question in questions:
        Inbox(memory).approve(question.id, actor="ana")
        Worker(graph).run_until_idle()
    assert loops == [loops[0]] * 2


def test_a_rehearsal_starts_and_resumes_on_one_loop(pay, loops):
    assert Rehearsal(one_node(None, pay), {}).approve().result == {"paid": True}
    assert loops == [loops[0]] * 2


def test_five_thousand_round_trips_at_once_take_fewer_than_a_hundred_threads(sqlite_url):
    counts = []

    async def pay(state):
        counts.append(threading.active_count())
        return {"paid": bool(approve("pay"))}

    async def round_trip(graph, number):
        await graph.ainvoke({}, thread(number))
        return await graph.ainvoke(Command(resume=True), thread(number))

    async def main(graph):
        return await asyncio.gather(*(round_trip(graph, number) for number in range(5000)))

    before = threading.active_count()
    with SqliteSaver(sqlite_url) as saver:
        assert asyncio.run(main(one_node(saver, pay))) == [{"paid": True}] * 5000
    assert max(counts) - before < 100


def test_more_sync_nodes_than_there_are_threads_may_each_wait_for_an_async_call():
    inner = one_node(None, lambda state: {"paid": True})

    def pay(state):
        time.sleep(0.2)
        return Context().run(asyncio.run, inner.ainvoke({}))

    async def main(graph):
        return await asyncio.wait_for(asyncio.gather(*(graph.ainvoke({}) for _ in range(55))), 20)

    assert asyncio.run(main(one_node(None, pay))) == [{"paid": True}] * 55
