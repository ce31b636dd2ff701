"""After a pause, a model's or a tool's reply goes only to the call that it was for."""

import asyncio
from contextlib import suppress
from itertools import count
from time import time as now
from typing import Any

import pytest
from langchain_core.language_models import LLM, BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from pydantic import Field

from signoff import ReplayCache
from signoff.types import Command, interrupt
from tests.approvals.support import T, chain

pytestmark = pytest.mark.filterwarnings("ignore::langchain_core._api.LangChainBetaWarning")
YES = Command(resume=True)


class Writer(BaseChatModel):
    """Repeats its prompt, with the number of the call."""

    model: str = "small"
    numbers: Any = Field(default_factory=lambda: count(1))
    fails: list[str] = Field(default_factory=list)

    @property
    def _llm_type(self):
        return "writer"

    def _words(self, messages):
        if (prompt := messages[-1].content) in self.fails:
            self.fails.remove(prompt)
            raise ConnectionError
        return [f"{self.model} ", f"{prompt} ", str(next(self.numbers))]

    def _generate(self, messages, *_, **__):
        return ChatResult(generations=[ChatGeneration(message=AIMessage("".join(self._words(messages))))])

    def _stream(self, messages, *_, **__):
        return (ChatGenerationChunk(message=AIMessageChunk(word)) for word in self._words(messages))


class Completer(LLM):
    numbers: Any = Field(default_factory=lambda: count(1))

    @property
    def _llm_type(self):
        return "completer"

    def _call(self, prompt, *_, **__):
        return f"{prompt} {next(self.numbers)}"


def both_times(saver, work):
    """What `work` gives before its node's pause, and after it. It is told which time it is."""
    seen = []

    def node(state):
        seen.append(work(len(seen)))
        interrupt("Send?")

    async def anode(state):
        seen.append(await work(len(seen)))
        interrupt("Send?")

    graph = chain(saver, anode if asyncio.iscoroutinefunction(work) else node)
    for input in ({}, YES):
        asyncio.run(graph.ainvoke(input, T))
    return seen


WAYS = {
    "invoke": lambda model: model.invoke("Hi").content,
    "batch": lambda model: [each.content for each in model.batch(["Alice", "Bob"])],
    "batch_as_completed": lambda model: {n: each.content for n, each in model.batch_as_completed(["Alice", "Bob"])},
    "stream": lambda model: "".join(each.content for each in model.stream("Hi")),
    "events": lambda model: "".join(model.stream_events("Hi", version="v3").text),
    "events' output": lambda model: model.stream_events("Hi", version="v3").output.text,
    "with_retry": lambda model: model.with_retry().invoke("Hi").content,
}


@pytest.mark.parametrize("way", WAYS)
def test_each_way_of_calling_a_model_is_replayed(memory, way):
    model = Writer()
    before, after = both_times(memory, lambda _: WAYS[way](model))
    assert before == after
    assert "small" in str(after)


@pytest.mark.parametrize("way", ["ainvoke", "abatch", "astream", "v2", "v2 of a chain", "v3"])
def test_each_async_way_is_too(memory, way):
    model = Writer()

    async def invoking(prompt):
        return await model.ainvoke(prompt)

    async def work(_):
        if way == "astream":
            return "".join([each.content async for each in model.astream("Hi")])
        if way.startswith("v2"):
            events = (model if way == "v2" else RunnableLambda(invoking)).astream_events("Hi", version="v2")
            return "".join(
                [each["data"]["chunk"].text async for each in events if each["event"] == "on_chat_model_stream"]
            )
        if way == "v3":
            return (await (await model.astream_events("Hi", version="v3"))).text
        return (await model.ainvoke("Hi") if way == "ainvoke" else (await model.abatch(["Hi"]))[0]).text

    assert both_times(memory, work) == ["small Hi 1"] * 2


def test_a_text_model_is_replayed(memory):
    model = Completer()
    before, after = both_times(memory, lambda _: [model.invoke("a"), *model.batch(["b", "c"]), *model.stream("d")])
    assert before == after == ["a 1", "b 2", "c 3", "d 4"]


@pytest.mark.parametrize(
    ("first", "second", "is_replayed"),
    [
        ("It is 2026-03-01T09:00:00", "It is 2026-03-02T17:30:12", True),
        ("现在是2026年3月1日 9点05分", "现在是2026年3月2日 17点30分", True),
        ("now={now:.2f}", "now={now:.0f}123", True),
        ("Order 1772355600", "Order 1772442000", False),
        ("Write to Alice", "Write to Bob", False),
        ("Refund 40", "Refund 4000", False),
        ("Call 13800138000", "Call 13900139000", False),
    ],
)
def test_prompts_may_differ_only_in_dates_and_times(memory, first, second, is_replayed):
    model = Writer()
    before, after = both_times(memory, lambda time: model.invoke([first, second][time].format(now=now())).content)
    assert (before == after) is is_replayed


@pytest.mark.parametrize("setting", ["temperature", "stop", "tools", "model"])
def test_a_reply_is_not_for_other_settings(memory, setting):
    model = Writer()

    def work(time):
        other = model.model_copy(update={"model": f"v{time}"})
        return (other if setting == "model" else model.bind(**{setting: [str(time)]})).invoke("Hi").content

    assert both_times(memory, work)[1].endswith("2")


def test_a_call_that_failed_does_not_get_the_next_ones_reply(memory):
    model = Writer(fails=["Alice"])

    def letters(_):
        written = {}
        for name in ("Alice", "Bob"):
            with suppress(ConnectionError):
                written[name] = model.invoke(name).content
        return written

    assert both_times(memory, letters)[1] == {"Alice": "small Alice 2", "Bob": "small Bob 1"}


def test_replies_follow_their_model_and_prompt_in_any_order(memory):
    calls = [(model, name) for model in (Writer(), Writer(model="large")) for name in ("Alice", "Bob")]

    async def work(time):
        order = calls[::-1] if time else calls
        said = await asyncio.gather(*(model.ainvoke(f"{name} at 09:0{time}") for model, name in order))
        return {(model.model, name): reply.content for (model, name), reply in zip(order, said, strict=True)}

    before, after = both_times(memory, work)
    assert before == after


def test_a_stream_that_a_pause_cut_short_is_not_a_whole_reply(memory):
    model = Writer()

    def node(state):
        words = []
        for chunk in model.stream("Hi"):
            words.append(chunk.content)
            if len(words) == 1:
                interrupt("Go on?")
        return {"result": "".join(words)}

    (graph := chain(memory, node)).invoke({}, T)
    assert graph.invoke(YES, T)["result"] == "small Hi 2"


@pytest.mark.parametrize("way", ["invoke", "stream", "events"])
def test_replay_cache_keeps_a_reply_through_a_failure(memory, way):
    model, seen = Writer(cache=ReplayCache()), []

    def node(state):
        seen.append(WAYS[way](model))
        return {"result": 1 / (len(seen) - 1)}

    with pytest.raises(ZeroDivisionError):
        (graph := chain(memory, node)).invoke({}, T)
    graph.invoke(None, T)
    assert seen == ["small Hi 1"] * 2


@pytest.mark.parametrize("second", ["Bob", "Alice"])
def test_a_tool_that_ran_before_the_next_question_does_not_run_again(saver, driver, second):
    sent = []

    @tool
    def mail(to: str) -> str:
        """Send a mail."""
        sent.append(to)
        return f"mail {len(sent)}"

    def node(state):
        return {"result": [mail.invoke({"to": to}) for to in ("Alice", second) if interrupt(f"Mail {to}?")]}

    async def anode(state):
        return {"result": [await mail.ainvoke({"to": to}) for to in ("Alice", second) if interrupt(f"Mail {to}?")]}

    graph = chain(saver, anode if driver.is_async else node)
    *_, last = (driver.invoke(graph, input, T) for input in ({}, YES, YES))
    assert (sent, last["result"]) == (["Alice", second], ["mail 1", "mail 2"])
