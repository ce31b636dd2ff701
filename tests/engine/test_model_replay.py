"""With nothing set up, a resumed node gets back the model replies that it had before it paused."""

import asyncio
import itertools
import subprocess
import sys

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.globals import set_llm_cache
from langchain_core.language_models import FakeListChatModel, FakeListLLM
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate

from bench.commits import commits_during
from signoff import Inbox, Worker
from signoff.checkpoint.sqlite import SqliteSaver
from signoff.func import entrypoint, task
from signoff.graph import END
from signoff.prebuilt import ToolNode
from signoff.types import Command, RetryPolicy, interrupt
from tests.graph.kit import abreast, asked, line, mark, single, thread
from tests.prebuilt.kit import THREAD, Scripted, alone, call, replies, turn

YES = Command(resume=True)
DRAFTS = [f"draft {n}" for n in range(9)]


@pytest.fixture
def model():
    return Scripted(script=DRAFTS)


def reviewed(write):
    """A node that shows what `write` gives, and adds it to the trail on a yes."""

    def node(state):
        draft = write(state)
        return {"trail": [draft] if interrupt(draft) else []}

    return node


def writer(model):
    ticks = itertools.count()
    return lambda state: model.invoke(f"It is 9:{next(ticks)}. Write to {state.get('port')}.").content


def test_the_approved_draft_goes_out_though_the_prompt_holds_the_time(saver, driver, model):
    graph = single(reviewed(writer(model))).compile(saver)
    assert asked(driver.invoke(graph, {}, THREAD)) == ["draft 0"]
    assert asked(driver.invoke(graph, None, THREAD)) == ["draft 0"]
    assert driver.invoke(graph, YES, THREAD) == {"trail": ["draft 0"]}
    assert len(model.heard) == 1


WAYS = {
    "stream": lambda model: "".join(chunk.content for chunk in model.stream("Write.")),
    "batch": lambda model: [reply.content for reply in model.batch(["To Li.", "To Wu.", "To Ho."])],
    "chain": lambda model: (ChatPromptTemplate(["To {who}."]) | model | StrOutputParser()).invoke({"who": "Li"}),
    "streamed chain": lambda model: "".join((model | StrOutputParser()).stream("Write.")),
    "bound": lambda model: model.bind(stop=["."]).with_retry().invoke("Write.").content,
    "same prompt twice": lambda model: [model.invoke("Write.").content, model.invoke("Write.").content],
    "whole message": lambda model: model.invoke("Write."),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("kind", ["whole", "in tokens"])
def test_every_way_to_call_a_model_is_replayed(memory, model, way, kind):
    model = model if kind == "whole" else FakeListChatModel(responses=DRAFTS)
    graph = single(reviewed(lambda state: WAYS[way](model))).compile(memory)
    shown = asked(graph.invoke({}, THREAD))
    assert graph.invoke(YES, THREAD) == {"trail": shown}


async def one(model):
    return (await model.ainvoke("Write.")).content


async def streamed(model):
    return "".join([chunk.content async for chunk in model.astream("Write.")])


async def gathered(model):
    return [reply.content for reply in await asyncio.gather(*(model.ainvoke(f"To {who}.") for who in "abc"))]


async def batched(model):
    return [reply.content for reply in await model.abatch(["To Li.", "To Wu."])]


@pytest.mark.parametrize("write", [one, streamed, gathered, batched])
def test_an_awaited_call_is_replayed(memory, model, write):
    async def node(state):
        draft = await write(model)
        return {"trail": [draft] if interrupt(draft) else []}

    graph = single(node).compile(memory)
    shown, calls = asked(asyncio.run(graph.ainvoke({}, THREAD))), len(model.heard)
    assert asyncio.run(graph.ainvoke(YES, THREAD)) == {"trail": shown}
    assert len(model.heard) == calls


def test_a_run_whose_tokens_are_streamed_is_replayed_by_a_worker(memory):
    graph = single(reviewed(writer(FakeListChatModel(responses=DRAFTS)))).compile(memory, name="mail")
    assert "".join(token.content for token, _ in graph.stream({}, THREAD, stream_mode="messages")) == "draft 0"
    Inbox(memory).answer(Inbox(memory).pending()[0].id, True, actor="ana")
    Worker(graph).run_until_idle()
    assert graph.get_state(THREAD).values == {"trail": ["draft 0"]}


def test_a_text_model_is_replayed(memory):
    model = FakeListLLM(responses=DRAFTS)
    graph = single(reviewed(lambda state: model.invoke("Write."))).compile(memory)
    graph.invoke({}, THREAD)
    assert graph.invoke(YES, THREAD) == {"trail": ["draft 0"]}


def test_a_model_that_opts_out_of_caching_is_replayed(memory):
    graph = single(reviewed(writer(Scripted(script=DRAFTS, cache=False)))).compile(memory)
    graph.invoke({}, THREAD)
    assert graph.invoke(YES, THREAD) == {"trail": ["draft 0"]}


def test_an_applications_own_cache_keeps_working(memory, model, request):
    set_llm_cache(InMemoryCache())
    request.addfinalizer(lambda: set_llm_cache(None))
    graph = single(reviewed(lambda state: model.invoke("Write.").content)).compile(memory)
    assert asked(graph.invoke({}, THREAD)) == asked(graph.invoke({}, thread("other"))) == ["draft 0"]
    set_llm_cache(InMemoryCache())
    assert graph.invoke(YES, THREAD) == {"trail": ["draft 0"]}
    assert len(model.heard) == 1


PROGRAM = """
import sys, time
from signoff.checkpoint.sqlite import SqliteSaver
from signoff.graph import START, StateGraph
from signoff.types import Command, interrupt

def write(state):
    from langchain_core.language_models import SimpleChatModel

    class Writer(SimpleChatModel):
        _llm_type = "writer"

        def _call(self, *args, **kwargs):
            return sys.argv[2]

    draft = Writer().invoke(f"It is {time.time()}.").content
    return {"sent": interrupt(draft) and draft}

graph = StateGraph(dict).add_node(write).add_edge(START, "write").compile(SqliteSaver(sys.argv[1]))
print(graph.invoke({} if sys.argv[2] == "first" else Command(resume=True), {"configurable": {"thread_id": "t"}}))
"""


def test_a_fresh_process_replays_a_model_that_its_node_imports(sqlite_url):
    for life in ("first", "second"):
        ended = subprocess.run([sys.executable, "-c", PROGRAM, sqlite_url, life], capture_output=True, text=True)
        assert ended.returncode == 0, ended.stderr
    assert ended.stdout.strip() == "{'sent': 'first'}"


def test_each_round_of_a_redraft_loop_in_a_node_calls_the_model_once(memory, model):
    def node(state):
        while not interrupt(draft := model.invoke("Write.").content):
            pass
        return {"trail": [draft]}

    graph, no = single(node).compile(memory), Command(resume=False)
    assert [asked(graph.invoke(given, THREAD))[0] for given in ({}, no, no)] == DRAFTS[:3]
    assert graph.invoke(YES, THREAD) == {"trail": ["draft 2"]}
    assert len(model.heard) == 3


def test_a_node_that_the_graph_comes_back_to_drafts_afresh(memory, model):
    builder = single(reviewed(writer(model))).add_conditional_edges("work", lambda s: END if s["trail"] else "work")
    graph = builder.compile(memory)
    graph.invoke({}, THREAD)
    assert asked(graph.invoke(Command(resume=False), THREAD)) == ["draft 1"]
    assert graph.invoke(YES, THREAD) == {"trail": ["draft 1"]}


def test_new_input_and_other_threads_draft_afresh(memory, model):
    graph = single(reviewed(writer(model))).compile(memory)
    assert [asked(graph.invoke({}, config))[0] for config in (THREAD, THREAD, thread("other"))] == DRAFTS[:3]


def test_a_retry_keeps_the_approved_draft_and_repeats_the_call_that_went_wrong(memory):
    model = Scripted(script=["draft", "seven", "7"])

    def node(state):
        interrupt(draft := model.invoke("Write.").content)
        return {"trail": [draft, int(model.invoke("How urgent?").content)]}

    graph = single(node, retry_policy=RetryPolicy(initial_interval=0, jitter=False, retry_on=ValueError))
    graph = graph.compile(memory)
    graph.invoke({}, THREAD)
    assert graph.invoke(YES, THREAD) == {"trail": ["draft", 7]}


def test_a_bad_reply_from_before_the_pause_does_not_fail_every_retry(memory):
    model = Scripted(script=["seven", "7"])

    def node(state):
        count = model.invoke("How many?").content
        return {"trail": [int(count)] if interrupt("Order them?") else []}

    graph = single(node).compile(memory)
    graph.invoke({}, THREAD)
    with pytest.raises(ValueError, match="seven"):
        graph.invoke(YES, THREAD)
    assert graph.invoke(None, THREAD) == {"trail": [7]}


def test_a_draft_for_edited_input_is_new_and_is_shown_before_it_goes_out(memory, model):
    graph = single(reviewed(writer(model))).compile(memory)
    graph.invoke({"port": "Goa"}, THREAD)
    assert asked(graph.invoke(Command(update={"port": "Vigo"}, resume=True), THREAD)) == ["draft 1"]
    assert graph.invoke(YES, THREAD)["trail"] == ["draft 1"]


def test_an_edit_that_the_prompt_does_not_hold_keeps_the_draft(memory, model):
    graph = single(reviewed(lambda state: model.invoke("Write.").content)).compile(memory)
    graph.invoke({"port": "Goa"}, THREAD)
    assert graph.invoke(Command(update={"port": "Vigo"}, resume=True), THREAD)["trail"] == ["draft 0"]


def test_parallel_nodes_each_get_their_own_reply(memory, model):
    graph = abreast(a=reviewed(writer(model)), b=reviewed(writer(model))).compile(memory)
    first, second = graph.invoke({}, THREAD)["__interrupt__"]
    graph.invoke(Command(resume={second.id: True}), THREAD)
    assert graph.invoke(Command(resume={first.id: True}), THREAD) == {"trail": [first.value, second.value]}


def test_replies_are_replayed_inside_a_subgraph_and_in_the_node_that_calls_it(memory, model):
    inner, write = single(reviewed(writer(model))).compile(), writer(model)
    graph = single(lambda state: inner.invoke({"trail": [write(state)]})).compile(memory)
    graph.invoke({}, THREAD)
    assert graph.invoke(YES, THREAD) == {"trail": DRAFTS[:2]}
    assert len(model.heard) == 2


def test_a_reply_is_replayed_inside_a_tool(memory, driver, model):
    def mail():
        """Write a mail."""
        return reviewed(writer(model))({})["trail"][0]

    app = alone(ToolNode([mail]), memory)
    driver.invoke(app, turn(call("mail")), THREAD)
    assert replies(driver.invoke(app, YES, THREAD)) == {"1": "draft 0"}


def test_a_reply_is_replayed_inside_a_router(memory):
    model = Scripted(script=["air", "rail"])

    def route(state):
        way = model.invoke("Which way?").content
        return way if interrupt(way) else END

    builder = single(mark("plan")).add_node("air", mark("air")).add_node("rail", mark("rail"))
    graph = builder.add_conditional_edges("work", route).compile(memory)
    graph.invoke({}, THREAD)
    assert graph.invoke(YES, THREAD) == {"trail": ["plan", "air"]}


def test_replies_are_replayed_inside_an_entrypoint_and_its_task(memory, model):
    @task
    def body():
        return reviewed(writer(model))({})["trail"][0]

    @entrypoint(checkpointer=memory)
    def mail(state):
        return [model.invoke("A subject?").content, body().result()]

    mail.invoke({}, THREAD)
    assert mail.invoke(YES, THREAD) == DRAFTS[:2]


def test_a_model_call_costs_no_commit(sqlite_url, model):
    def commits(write, name):
        graph = line(a=lambda state: {"trail": [write(state)]}, b=reviewed(write)).compile(saver)
        return commits_during(sqlite_url, lambda: graph.invoke({}, thread(name)))

    with SqliteSaver(sqlite_url) as saver:
        assert 0 < commits(writer(model), "model") == commits(lambda state: "draft", "plain")
