"""`stream_events(version="v3")`."""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.tools import tool

from signoff import Inbox
from signoff.checkpoint.base import open_saver
from signoff.stream import StreamChannel, StreamTransformer
from signoff.stream.transformers import ToolCallTransformer
from signoff.types import Command, interrupt
from tests.graph.kit import THREAD, line, mark

CALL = {"trail": []}, THREAD


def test_the_events_are_those_that_langgraph_gives():
    command = [sys.executable, str(Path(__file__).with_name("v3_runs.py"))]
    ours, theirs = (subprocess.check_output([*command, each], text=True) for each in ("signoff", "langgraph"))
    assert ours.splitlines() == theirs.splitlines() and "toolCall" in ours


def test_a_subgraphs_question_is_committed_before_it_is_shown(saver):
    graph = line(outer=line(ask=lambda _: {"port": interrupt("Where?")}).compile()).compile(saver)
    shown = []
    for event in graph.stream_events(*CALL, version="v3"):
        for question in event["params"].get("interrupts", ()):
            shown.append(Inbox(saver).get(question.id).id)
    assert graph.stream_events(Command(resume={shown[0]: "Oslo"}), THREAD, version="v3").output["port"] == "Oslo"


def test_a_tool_that_asks_is_not_reported_as_failed(memory):
    @tool
    def pay() -> str:
        """Pay."""
        return interrupt("Pay?")

    graph = line(a=lambda _: pay.invoke({})).compile(memory, transformers=[ToolCallTransformer])
    run = graph.stream_events(*CALL, version="v3")
    assert [(call.tool_name, call.error) for call in list(run.tool_calls)] == [("pay", None)] and run.interrupted


@pytest.mark.parametrize("aborts", [True, False])
def test_an_aborted_or_dropped_stream_frees_its_thread_for_another_process(sqlite_url, aborts):
    carry_on = f"""
from signoff.checkpoint.base import open_saver
from tests.graph.kit import THREAD, line, mark
print(line(a=mark("a"), b=mark("b")).compile(open_saver({sqlite_url!r})).invoke(None, THREAD)["trail"])"""
    with open_saver(sqlite_url) as saver:
        run = line(a=mark("a"), b=mark("b")).compile(saver).stream_events(*CALL, version="v3")
        for values in run.values:
            if values["trail"]:
                break
        if aborts:
            run.abort()
        else:
            del run
        said = subprocess.check_output([sys.executable, "-c", carry_on], cwd=Path(__file__).parents[2], text=True)
    assert said == "['a', 'b']\n"


def test_cancelling_the_only_reader_stops_the_node_and_frees_the_thread(memory):
    async def main():
        begun = asyncio.Event()

        async def slow(_):
            if not begun.is_set():
                begun.set()
                await asyncio.Event().wait()
            return {"port": "Oslo"}

        graph = line(slow=slow).compile(memory)
        run = await graph.astream_events(*CALL, version="v3")
        reading = asyncio.create_task(run.output())
        await begun.wait()
        reading.cancel()
        await asyncio.wait([reading])
        with pytest.raises(RuntimeError, match="cancelled"):
            await run.output()
        return await graph.ainvoke(None, THREAD)

    assert asyncio.run(main())["port"] == "Oslo"


def test_a_transformer_redacts_the_stream_and_not_the_state():
    class Redact(StreamTransformer):
        before_builtins = True

        def init(self):
            return {}

        def process(self, event):
            if event["method"] == "messages":
                part = event["params"]["data"][0]
                part.get("delta", part.get("content", {}))["text"] = "*"
            return True

    model = GenericFakeChatModel(messages=iter(["secret"]))
    graph = line(a=lambda _: {"port": model.invoke("Where?").text}).compile()
    run = graph.stream_events(*CALL, version="v3", transformers=[Redact])
    assert [reply.output.text for reply in run.messages] == ["*"] and run.output["port"] == "secret"


def test_an_async_stream_waits_for_scheduled_work_and_a_sync_one_refuses_it():
    class Late(StreamTransformer):
        requires_async = True

        def init(self):
            self.channel = StreamChannel()
            return {"late": self.channel}

        async def push(self, data):
            await asyncio.sleep(0.01)
            self.channel.push(data["trail"])

        def process(self, event):
            if event["method"] == "values":
                self.schedule(self.push(event["params"]["data"]))
            return True

    graph = line(a=mark("a")).compile(transformers=[Late])

    async def main():
        return [item async for item in (await graph.astream_events(*CALL, version="v3")).extensions["late"]]

    assert asyncio.run(main()) == [[], ["a"]]
    with pytest.raises(RuntimeError, match="astream_events"):
        graph.stream_events(*CALL, version="v3")
