"""Wherever a caller is cancelled, a call is neither repeated nor dropped, and the thread is let go."""

import asyncio
import itertools
import time
import types

import anyio
import pytest
from langchain_core.tools import StructuredTool

from signoff import Inbox, Worker, approve, once
from signoff.checkpoint.base import database_of
from signoff.prebuilt import ToolNode
from signoff.types import Command
from tests.engine.hosts.support import eventually, one_node, row, thread
from tests.prebuilt.kit import alone


class Moments:
    """Cancels at the chosen one of a run's moments: each await of its caller, and each side of a write or a call."""

    def __init__(self):
        self.aim(-1, None)

    def aim(self, chosen, cancel):
        self._count, self._chosen, self._cancel, self.fired = itertools.count(), chosen, cancel, False

    def passing(self):
        if next(self._count) == self._chosen:
            self.fired = True
            self._cancel()

    @types.coroutine
    def through(self, coroutine):
        step, sent = coroutine.send, None
        while True:
            try:
                awaited = step(sent)
            except StopIteration:
                return
            self.passing()
            try:
                step, sent = coroutine.send, (yield awaited)
            except BaseException as error:
                step, sent = coroutine.throw, error


def build(kind, saver, moments, log):
    def charge():
        log.append("start")
        moments.passing()
        time.sleep(0.01)
        moments.passing()
        log.append("end")
        return "paid"

    async def acharge():
        moments.passing()
        await asyncio.sleep(0.002)  # A cancel may cut this short, and then it has not paid.
        moments.passing()
        log.extend(["start", "end"])
        return "paid"

    def pay(state):
        return {"paid": bool(approve("pay")) and once("charge", charge)}

    async def apay(state):
        return {"paid": bool(approve("pay")) and await once("charge", acharge)}

    if kind.endswith("once"):
        return one_node(saver, pay if kind == "sync once" else apay), {}
    how = {"func": charge} if kind == "sync tool" else {"coroutine": acharge}
    tool = StructuredTool.from_function(**how, name="charge", description="Pay.")
    asking = {"role": "assistant", "content": "", "tool_calls": [{"name": "charge", "args": {}, "id": "1"}]}
    return alone(ToolNode([tool], approval={"charge": True}), saver).copy({"name": "agent"}), {"messages": [asking]}


async def resume(graph, config, mode):
    if mode == "ainvoke":
        await graph.ainvoke(Command(resume=True), config)
    else:
        async for _ in graph.astream(Command(resume=True), config, stream_mode=mode):
            await asyncio.sleep(0)


async def cancelled_at(chosen, moments, style, work):
    loop, scope = asyncio.get_running_loop(), anyio.CancelScope()

    async def caller():
        with scope:
            await moments.through(work)

    task = asyncio.create_task(caller())
    moments.aim(chosen, lambda: loop.call_soon_threadsafe(task.cancel if style == "plain" else scope.cancel))
    await asyncio.wait([task])
    fired = moments.fired
    moments.aim(-1, None)
    assert task.cancelled() or task.result() is None
    return fired


@pytest.mark.parametrize("mode", ["ainvoke", "updates", "messages", "custom"])
@pytest.mark.parametrize("style", ["plain", "anyio"])
@pytest.mark.parametrize("kind", ["sync once", "async once", "sync tool", "async tool"])
def test_a_cancel_at_any_moment_pays_once(memory, monkeypatch, kind, style, mode):
    moments, log, db, inbox = Moments(), [], database_of(memory), Inbox(memory)
    graph, start = build(kind, memory, moments, log)
    worker, write = Worker(graph), db.write

    def watched_write(*args, **kwargs):
        moments.passing()
        result = write(*args, **kwargs)
        moments.passing()
        return result

    monkeypatch.setattr(db, "write", watched_write)

    async def main():
        for chosen in itertools.count():
            log.clear()
            await graph.ainvoke(start, thread(chosen))
            fired = await cancelled_at(chosen, moments, style, resume(graph, thread(chosen), mode))
            await worker.arun_until_idle()  # At once, while the cancelled call may still be going.
            await eventually(lambda name=chosen: row(memory, name).holder is None)
            for question in inbox.pending():  # The cancel came before the answer was stored.
                assert log == []
                inbox.approve(question.id, actor="ana")
            await worker.arun_until_idle()
            state = graph.get_state(thread(chosen))
            outcome = state.values.get("paid") or state.values["messages"][-1].content
            assert (log, outcome, state.next, row(memory, chosen).holder) == (["start", "end"], "paid", (), None), (
                chosen
            )
            if not fired:
                break
        assert chosen > 5

    asyncio.run(main())
