"""`Worker` inside the test's process. Workers that are killed or signalled are in tests/storage/commit."""

import asyncio
import threading
from contextlib import closing
from dataclasses import dataclass

import pytest

from signoff import Inbox, Worker, approve, idempotency_key, once
from signoff.checkpoint.memory import InMemorySaver
from signoff.errors import GraphDrained, InvalidAnswer, MissingConfig, SignoffError, ThreadBusy
from signoff.func import entrypoint
from signoff.runtime import RunControl, get_runtime
from signoff.types import Command
from tests.approvals.support import (
    DAY,
    HOUR,
    PATIENCE,
    Hold,
    T,
    ask,
    asked,
    chain,
    finish,
    gate,
    kinds,
    later,
    running,
    thread,
    until,
)


def test_a_worker_finds_each_graph_by_name_and_leaves_others_alone(saver, inbox):
    graphs = {name: gate(saver, {"graph": name}, name=name) for name in ("a", "b", "not mine")}
    for name, graph in graphs.items():
        inbox.approve(ask(graph, thread(name)), actor="ana")
    Worker(graphs["b"], graphs["a"]).run_until_idle()
    assert [graphs[name].get_state(thread(name)).values["result"].args["graph"] for name in "ab"] == ["a", "b"]
    assert kinds(inbox, "not mine") == ["asked", "approved"]


def test_a_worker_refuses_graphs_that_it_could_not_serve(memory):
    with pytest.warns(UserWarning, match="no name"):
        Worker(gate(memory, name=None))
    with pytest.raises(ValueError, match="Two graphs"):
        Worker(gate(memory, name=None), gate(memory, name=None))
    with pytest.raises(SignoffError, match="no checkpointer"):
        Worker(gate(None))
    with pytest.raises(TypeError, match="compile"):
        Worker(gate(memory).builder)
    with pytest.raises(ValueError, match="concurrency"):
        Worker(gate(memory), concurrency=0)


def test_one_worker_serves_graphs_on_several_databases(saver):
    graphs = [gate(saver, name="a"), gate(InMemorySaver(), name="b")]
    for graph in graphs:
        Inbox(graph.checkpointer).approve(ask(graph), actor="ana")
    Worker(*graphs).run_until_idle()
    assert all(graph.get_state(T).values["result"] for graph in graphs)


def test_a_worker_resumes_with_the_plain_configurable_values_of_the_run_that_paused(saver, inbox):
    def node(state, config):
        approve("go")
        for key in ("__token", "client"):
            with pytest.raises(MissingConfig, match=key):
                config["configurable"].get(key)
        return {"result": [config["configurable"].get(key) for key in ("tenant", "limits", "never_given")]}

    graph = chain(saver, node)
    config = thread("t", tenant="acme", limits={"daily": [1]}, client=threading.Lock(), __token="secret")
    inbox.approve(ask(graph, config), actor="ana")
    graph.invoke({"log": []}, thread("other", tenant="other"))
    assert finish(graph)["result"] == ["acme", {"daily": [1]}, None]


@dataclass
class Bank:
    name: str


def test_context_is_never_stored_and_comes_from_the_worker(saver, inbox):
    graph = chain(saver, ("node", lambda state: {"result": approve("go") and get_runtime().context}))
    for context, wanted in [(None, None), (Bank("one"), Bank("one")), (Bank, Bank("t"))]:
        inbox.approve(asked(graph.invoke({"log": []}, T, context=Bank("the caller's"))), actor="ana")
        assert finish(graph, context=context)["result"] == wanted


def test_a_context_function_that_raises_fails_only_its_thread(saver, inbox):
    graph = gate(saver)
    for name in ("known", "unknown"):
        inbox.approve(ask(graph, thread(name)), actor="ana")
    assert finish(graph, thread("known"), context=lambda name: {"known": 1}[name])["result"]
    assert "KeyError" in inbox.audit("unknown")[-1].detail["error"]
    inbox.retry("unknown", actor="ops")
    assert finish(graph, thread("unknown"))["result"]


def test_async_graphs_all_run_on_one_loop(saver, inbox):
    loops = []

    async def node(state):
        approve("go")
        loops.append(asyncio.get_running_loop())
        return {"result": await once("wait", asyncio.sleep, 0, "done")}

    graph = chain(saver, node)
    for n in range(5):
        inbox.approve(asked(asyncio.run(graph.ainvoke({"log": []}, thread(n)))), actor="ana")
    assert finish(graph, thread(4))["result"] == "done"
    assert (len(loops), len(set(loops))) == (5, 1)


def test_a_worker_finishes_an_entrypoint(saver, inbox):
    @entrypoint(checkpointer=saver)
    def refund(amount):
        return approve("refund", {"amount": amount}).outcome

    inbox.approve(asked(refund.invoke(40, T)), actor="ana")

    assert finish(refund) == "approved"


@pytest.mark.parametrize("error", [ValueError("bad"), SystemExit(3), asyncio.CancelledError()], ids=repr)
def test_a_node_that_raises_stops_neither_the_worker_nor_other_threads(saver, inbox, error):
    def node(state):
        if approve("go") and state["amount"] == 0:
            raise error
        return {"result": "done"}

    graph = chain(saver, node)
    for n in range(3):
        inbox.approve(ask(graph, thread(n), amount=n), actor="ana")
    assert finish(graph, thread(2), concurrency=1)["result"] == "done"
    assert kinds(inbox, 0) == ["asked", "approved", "failed"]


def test_a_worker_does_not_pass_a_breakpoint_until_a_person_lets_it_go(saver, inbox):
    graph = chain(saver, ("gate", lambda s: {"log": [approve("go").outcome]}), ("send", lambda s: {"log": ["sent"]}))
    inbox.approve(asked(graph.invoke({"log": []}, T, interrupt_before=["send"])), actor="ana")
    assert finish(graph)["log"] == finish(graph)["log"] == ["approved"]
    (stop,) = inbox.pending()
    assert (stop.kind, stop.node, graph.get_state(T).interrupts) == ("breakpoint", "send", ())
    with pytest.raises(InvalidAnswer, match="breakpoint"):
        inbox.reject(stop.id, actor="ana")
    inbox.approve(stop.id, actor="ana")
    assert finish(graph)["log"] == ["approved", "sent"]


def test_a_worker_whose_code_lacks_the_node_leaves_the_thread_to_one_that_has_it(saver, inbox):
    graph = gate(saver)
    inbox.approve(ask(graph), actor="ana")
    Worker(chain(saver, ("renamed", lambda state: {}))).run_until_idle()
    assert kinds(inbox) == ["asked", "approved"]
    assert finish(graph)["result"].approved


def test_a_running_worker_carries_out_decisions_and_deadlines_as_they_come(saver, inbox):
    graph = gate(saver, timeout=HOUR)
    decided, _ = ask(graph), ask(graph, thread("late"))
    with running(Worker(graph)):
        inbox.approve(decided, actor="ana")
        assert until(lambda: graph.get_state(T).values.get("result")).approved
        later(saver, DAY)
        assert until(lambda: graph.get_state(thread("late")).values.get("result") is not None)
    assert kinds(inbox, "late") == ["asked", "expired"]


def test_concurrency_is_how_many_runs_go_at_once(saver, inbox):
    three, inside, counts = threading.Barrier(3), [], []

    def node(state):
        approve("go")
        inside.append(1)
        three.wait(PATIENCE)
        counts.append(len(inside))
        three.wait(PATIENCE)
        inside.pop()

    graph = chain(saver, node)
    for n in range(9):
        inbox.approve(ask(graph, thread(n)), actor="ana")
    finish(graph, concurrency=3)
    assert counts == [3] * 9


def test_several_workers_run_each_thread_once(saver, inbox, beside):
    ran = []
    graph = chain(saver, ("node", lambda state: approve("go") and ran.append(state["amount"])))
    for n in range(30):
        inbox.approve(ask(graph, thread(n), amount=n), actor="ana")
    for run in [beside(Worker(graph).run_until_idle) for _ in range(3)]:
        run.result()
    assert sorted(ran) == list(range(30))


def test_a_worker_that_is_stopped_ends_its_step_and_leaves_the_rest_due(saver, inbox):
    hold = Hold()
    graph = chain(
        saver, ("one", lambda s: {"log": [approve("go").outcome, hold()]}), ("two", lambda s: {"log": ["two"]})
    )
    inbox.approve(ask(graph), actor="ana")
    with running(Worker(graph)) as worker, hold.holding():
        worker.stop()
    assert graph.get_state(T).values["log"] == ["approved", None]
    assert finish(graph)["log"] == ["approved", None, "two"]


def test_a_worker_finishes_a_resume_whose_caller_walked_away(saver):
    graph = chain(saver, ("one", lambda s: {"log": [approve("go").outcome]}), ("two", lambda s: {"log": ["two"]}))
    ask(graph)
    with closing(graph.stream(Command(resume=True), T)) as chunks:
        next(chunks)
    assert finish(graph)["log"] == ["approved", "two"]


def test_a_worker_finishes_a_resume_whose_task_was_cancelled(saver):
    keys = []

    async def pay():
        keys.append(idempotency_key())
        await asyncio.sleep(0.2)
        return "paid"

    async def node(state):
        return {"result": approve("pay") and await once("pay", pay)}

    async def hang_up():
        await graph.ainvoke({"log": []}, T)
        request = asyncio.create_task(graph.ainvoke(Command(resume=True), T))
        await asyncio.to_thread(until, lambda: keys)
        request.cancel()
        await asyncio.wait([request])

    graph = chain(saver, node)
    asyncio.run(hang_up())
    assert finish(graph)["result"] == "paid" and len(keys) == 1


def test_new_input_does_not_drop_the_steps_that_an_approval_still_has_to_run(saver, inbox):
    control = RunControl()

    def review(state):
        decision = approve("pay")
        control.request_drain("a deploy")
        return {"log": [decision.outcome]}

    graph = chain(saver, review, ("pay", lambda state: {"log": ["paid"]}))
    ask(graph)
    with pytest.raises(GraphDrained):
        graph.invoke(Command(resume=True), T, control=control)
    with pytest.raises(ThreadBusy):
        ask(graph)
    assert finish(graph)["log"] == ["approved", "paid"]
