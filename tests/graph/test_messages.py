"""Conversations as state, and a model's tokens as a stream."""

from typing import Annotated, TypedDict

import pytest
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, ChatMessage, HumanMessage, RemoveMessage, ToolMessage

from signoff.constants import TAG_NOSTREAM
from signoff.errors import InvalidUpdateError
from signoff.graph import START, MessagesState, StateGraph, add_messages
from signoff.graph.message import REMOVE_ALL_MESSAGES
from signoff.types import Command, interrupt
from tests.graph.kit import THREAD, line, open_questions

CHAT = [HumanMessage("ahoy", id="1"), AIMessage("who goes there", id="2")]


def said(messages):
    return [(message.type, message.content) for message in messages]


def speaker(text, **config):
    model = GenericFakeChatModel(messages=iter([text])).with_config(config)
    return lambda state: {"messages": [model.invoke(state["messages"])]}


def test_strings_pairs_dicts_and_chunks_become_messages_with_ids():
    merged = add_messages([], ["a", ("ai", "b"), {"role": "system", "content": "c"}, AIMessageChunk("d")])
    assert said(merged) == [("human", "a"), ("ai", "b"), ("system", "c"), ("ai", "d")]
    assert len({message.id for message in merged} - {None}) == 4


def test_a_known_id_is_replaced_in_its_place():
    assert said(add_messages(CHAT, HumanMessage("hello", id="1"))) == [("human", "hello"), ("ai", "who goes there")]
    assert CHAT[0].content == "ahoy"


def test_messages_are_removed_one_by_one_or_all_at_once():
    assert add_messages(CHAT, [RemoveMessage("1")]) == CHAT[1:]
    assert said(add_messages(CHAT, [RemoveMessage(REMOVE_ALL_MESSAGES), "summary"])) == [("human", "summary")]
    with pytest.raises(ValueError, match="'9'"):
        add_messages(CHAT, [RemoveMessage("9")])


def test_the_openai_format_converts_content_blocks():
    picture = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    (message,) = add_messages(format="langchain-openai")([], [HumanMessage([picture])])
    assert message.content == [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]


def test_a_message_keeps_its_id_across_a_pause_so_that_it_can_be_edited(saver):
    graph = line(MessagesState, draft=lambda state: {"messages": [("ai", "rude")]}, check=lambda s: interrupt("Send?"))
    graph = graph.compile(saver)
    shown = graph.invoke({"messages": "ahoy"}, THREAD)["messages"]
    graph.update_state(THREAD, {"messages": [AIMessage("polite", id=shown[1].id)]})
    assert graph.invoke(Command(resume=None), THREAD)["messages"] == [shown[0], AIMessage("polite", id=shown[1].id)]


def waiting_on_tools(saver, *call_ids):
    graph = line(MessagesState, tools=lambda state: interrupt("Run them?")).compile(saver)
    calls = [{"name": "sound", "args": {}, "id": id} for id in call_ids]
    graph.invoke({"messages": [AIMessage("", tool_calls=calls)]}, THREAD)
    return graph


REPLY = {"messages": [{"role": "tool", "content": "9 fathoms"}]}


def test_a_tool_reply_without_an_id_is_linked_to_the_only_open_call(memory):
    graph = waiting_on_tools(memory, "c1")
    graph.update_state(THREAD, REPLY, as_node="tools")
    reply = graph.get_state(THREAD).values["messages"][-1]
    assert (type(reply), reply.tool_call_id) == (ToolMessage, "c1")


def test_with_several_open_calls_it_is_refused_and_the_question_stays(memory):
    graph = waiting_on_tools(memory, "c1", "c2")
    with pytest.raises(InvalidUpdateError, match=r"'c1', 'c2'"):
        graph.update_state(THREAD, REPLY, as_node="tools")
    assert (len(graph.get_state(THREAD).values["messages"]), list(open_questions(graph))) == (1, ["Run them?"])


def test_with_no_open_call_it_is_kept_as_a_plain_message_with_a_warning(memory):
    graph = waiting_on_tools(memory)
    with pytest.warns(UserWarning, match="tool_call_id"):
        graph.update_state(THREAD, REPLY, as_node="tools")
    reply = graph.invoke(None, THREAD)["messages"][-1]
    assert (type(reply), reply.role, reply.content) == (ChatMessage, "tool", "9 fathoms")


def test_the_messages_mode_gives_tokens_and_returned_messages_once_each_with_their_node(driver):
    builder = line(
        MessagesState,
        hail=speaker("all well", tags=["radio"]),
        think=lambda state: speaker("in private", tags=[TAG_NOSTREAM])(state) and None,
        log=lambda state: {"messages": [*state["messages"], AIMessage("logged")]},
    )
    chunks = driver.stream(builder.compile(), {"messages": "status?"}, stream_mode="messages")
    assert [(message.content, about["langgraph_node"]) for message, about in chunks] == [
        ("all", "hail"),
        (" ", "hail"),
        ("well", "hail"),
        ("logged", "log"),
    ]
    assert chunks[0][1]["tags"] == ["radio"]


@pytest.mark.parametrize(("subgraphs", "contents"), [(True, ["all", " ", "well"]), (False, ["all well"])])
def test_a_subgraphs_model_gives_tokens_if_asked_for_and_else_its_finished_message(driver, subgraphs, contents):
    graph = line(MessagesState, agent=line(MessagesState, hail=speaker("all well")).compile()).compile()
    chunks = driver.stream(graph, {"messages": "status?"}, stream_mode="messages", subgraphs=subgraphs, version="v2")
    assert [chunk["data"][0].content for chunk in chunks] == contents


@pytest.mark.parametrize("reducer", [add_messages, lambda left, right: add_messages(left, right)[-9:]])
@pytest.mark.parametrize("kind", [AIMessage, AIMessageChunk])
def test_a_message_written_beside_a_pause_keeps_one_id(driver, memory, reducer, kind):
    builder = StateGraph(TypedDict("Chat", {"messages": Annotated[list, reducer]}))
    builder.add_node("say", lambda _: {"messages": [kind("hello", id=None)]}).add_edge(START, "say")
    builder.add_node("ask", lambda _: interrupt("Go on?") and None).add_edge(START, "ask")
    app = builder.compile(memory)
    [said] = driver.invoke(app, {"messages": []}, THREAD)["messages"]
    assert said.id and [message.id for message in app.get_state(THREAD).values["messages"]] == [said.id]
    assert [message.id for message in driver.invoke(app, Command(resume="yes"), THREAD)["messages"]] == [said.id]
