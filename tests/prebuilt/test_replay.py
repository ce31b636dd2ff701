import asyncio
import os
import subprocess
import sys
from pathlib import Path

import pytest
from langchain_core.globals import set_llm_cache
from langchain_core.language_models import FakeListLLM
from langchain_core.messages import AIMessage

from signoff import ReplayCache
from signoff.graph import END, START, MessagesState, StateGraph
from signoff.prebuilt import ToolNode
from signoff.types import Command, RetryPolicy, Send, interrupt
from tests.prebuilt.kit import THREAD, Scripted, alone, call, contents, replies, turn

pytestmark = pytest.mark.filterwarnings("error::signoff.errors.QuestionChanged")
NOTHING = {"messages": []}


@pytest.fixture
def model():
    return Scripted(script=[f"draft {n}" for n in range(9)], cache=ReplayCache())


def reviewed(write, checkpointer, **options):
    """A graph that writes some texts, has them reviewed, and keeps them."""

    def node(state):
        texts = write()
        interrupt(texts)
        return {"messages": texts}

    return alone(node, checkpointer, **options)


def through_the_pause(app, config=THREAD):
    app.invoke(NOTHING, config)
    return contents(app.invoke(Command(resume=True), config)["messages"])


def test_the_same_prompt_twice_is_two_calls_and_neither_is_repeated_on_resume(saver, model):
    app = reviewed(lambda: [model.invoke("write").content for _ in range(2)], saver)
    assert (through_the_pause(app), len(model.heard)) == (["draft 0", "draft 1"], 2)


def test_async_calls_are_replayed(saver, model):
    async def node(state):
        drafts = await model.abatch(["one", "two"])
        interrupt(contents(drafts))
        return {"messages": drafts}

    async def main():
        app = alone(node, saver)
        (shown,) = (await app.ainvoke(NOTHING, THREAD))["__interrupt__"]
        assert contents((await app.ainvoke(Command(resume=True), THREAD))["messages"]) == shown.value

    asyncio.run(main())
    assert len(model.heard) == 2


def test_a_batch_on_threads_is_replayed(memory, model):
    through_the_pause(reviewed(lambda: contents(model.batch(["a", "b", "c"])), memory))
    assert len(model.heard) == 3


def test_a_prompt_that_holds_an_earlier_reply_is_replayed_too(memory):
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    model = Scripted(script=[AIMessage("plan", usage_metadata=usage), "mail"], cache=ReplayCache())
    app = reviewed(lambda: [model.invoke([model.invoke("plan"), "now write"]).content], memory)
    assert through_the_pause(app) == ["mail"]


def test_a_call_that_failed_and_was_tried_again_is_replayed(memory):
    model = Scripted(script=[ConnectionError(), "second try", "another"], cache=ReplayCache())
    patient = model.with_retry(wait_exponential_jitter=False)
    assert through_the_pause(reviewed(lambda: [patient.invoke("write").content], memory)) == ["second try"]


def test_a_retry_of_the_node_replays(memory, model):
    failures = [ConnectionError()]

    def node(state):
        reply = model.invoke("write")
        if failures:
            raise failures.pop()
        return {"messages": [reply]}

    app = alone(node, memory, retry_policy=RetryPolicy(initial_interval=0, jitter=False))
    assert contents(app.invoke(NOTHING, THREAD)["messages"]) == ["draft 0"]


def test_in_a_retry_another_prompt_or_setting_is_another_call(memory, model):
    requests = iter([("a", None), ("b", None), ("b", ["."])])

    def node(state):
        prompt, stop = next(requests)
        model.invoke(prompt, stop=stop)
        raise ConnectionError

    app = alone(node, memory)
    for input in (NOTHING, None, None):
        with pytest.raises(ConnectionError):
            app.invoke(input, THREAD)
    assert len(model.heard) == 3


def test_nothing_is_shared_between_threads_tasks_or_rounds_of_a_loop(memory, model):
    builder = StateGraph(MessagesState).add_node("write", lambda _: {"messages": [model.invoke("write")]})
    builder.add_node("check", lambda _: {}).add_edge(START, "check").add_edge("write", "check")
    builder.add_conditional_edges("check", lambda state: [Send("write", {})] * 2 if len(state["messages"]) < 4 else END)
    app = builder.compile(memory)
    drafts = [app.invoke(NOTHING, {"configurable": {"thread_id": thread}})["messages"] for thread in "ab"]
    assert len({*contents(drafts[0]), *contents(drafts[1])}) == 8


def test_it_does_nothing_outside_a_graph_or_without_a_checkpointer(model):
    app = alone(lambda _: {"messages": [model.invoke("write")]})
    drafts = [model.invoke("write"), asyncio.run(model.ainvoke("write")), *app.invoke(NOTHING)["messages"]]
    assert contents(drafts) == ["draft 0", "draft 1", "draft 2"]


def test_it_serves_as_the_global_cache_and_for_completion_models(memory):
    llm = FakeListLLM(responses=["first", "second"])
    set_llm_cache(ReplayCache())
    try:
        assert through_the_pause(reviewed(lambda: [llm.invoke("write")], memory)) == ["first"]
    finally:
        set_llm_cache(None)


def test_a_model_called_inside_a_tool_is_replayed(memory, driver, model):
    def mail():
        """Write a mail and have it reviewed."""
        interrupt(draft := model.invoke("write").content)
        return draft

    app = alone(ToolNode([mail]), memory)
    driver.invoke(app, turn(call("mail")), THREAD)
    assert replies(driver.invoke(app, Command(resume=True), THREAD)) == {"1": "draft 0"}


CRASHING = """
import os, sys
from signoff import ReplayCache
from signoff.checkpoint.base import open_saver
from tests.prebuilt.kit import THREAD, Scripted, alone

url, life = sys.argv[1:]
model = Scripted(script=[life], cache=ReplayCache()).bind(hook=lambda: "its repr holds an address")

def node(state):
    reply = model.invoke("write")
    if life == "first":
        os._exit(9)
    return {"messages": [reply]}

with open_saver(url) as saver:
    print(alone(node, saver).invoke({"messages": []} if life == "first" else None, THREAD)["messages"][0].content)
"""


def test_a_reply_survives_a_crash_into_a_new_process(sqlite_url):
    env = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(str(Path(__file__).parents[2] / folder) for folder in ("src", ".")),
    }
    first, second = (
        subprocess.run([sys.executable, "-c", CRASHING, sqlite_url, life], env=env, capture_output=True, text=True)
        for life in ("first", "second")
    )
    assert (first.returncode, second.stdout.strip()) == (9, "first"), first.stderr + second.stderr
