"""What the event streams say."""

from langchain_core.language_models import GenericFakeChatModel

from signoff.config import get_stream_writer
from signoff.func import entrypoint
from signoff.graph import START, MessagesState, StateGraph
from signoff.server.sdk import events, sending
from signoff.types import interrupt
from tests.server.sdk.graphs import sdk

HELLO = {"messages": [{"type": "human", "content": "hi", "id": "1"}]}


def chat(saver):
    async def reply(state):
        get_stream_writer()({"progress": 0.5})
        return {"messages": [await GenericFakeChatModel(messages=iter(["good morning"])).ainvoke(state["messages"])]}

    inner = StateGraph(MessagesState).add_node(reply).add_edge(START, "reply").compile()
    builder = StateGraph(MessagesState).add_sequence([("inner", inner), ("ask", lambda _: interrupt("More?"))])
    return builder.add_edge(START, "inner").compile(checkpointer=saver, name="chat")


def streamed(saver, serve, **options):
    client = sdk(serve(chat(saver)))
    return list(client.runs.stream("t", "chat", input=HELLO, if_not_exists="create", version="v2", **options))


def test_a_chat_front_end_gets_tokens_custom_events_updates_and_values(saver, serve):
    parts = streamed(
        saver,
        serve,
        stream_mode=["values", "messages-tuple", "custom", "updates"],
        stream_subgraphs=True,
        stream_resumable=True,
        on_disconnect="cancel",
        multitask_strategy="reject",
    )
    assert {part["type"] for part in parts} == {"metadata", "values", "messages", "custom", "updates"}
    tokens = [part["data"] for part in parts if part["type"] == "messages"]
    assert "".join(message["content"] for message, _ in tokens) == "good morning"
    assert {(message["type"], about["langgraph_node"]) for message, about in tokens} == {("AIMessageChunk", "reply")}
    (custom,) = [part for part in parts if part["type"] == "custom"]
    assert (custom["data"], custom["ns"][0].partition(":")[0]) == ({"progress": 0.5}, "inner")
    assert [(m["type"], m["content"]) for m in parts[-1]["data"]["messages"]] == [
        ("human", "hi"),
        ("ai", "good morning"),
    ]
    assert parts[-1]["interrupts"][0]["value"] == "More?"


def test_the_messages_mode_repeats_a_message_as_it_grows(saver, serve):
    _, about, *parts = streamed(saver, serve, stream_mode="messages", stream_subgraphs=True)
    assert (about["type"], list(about["data"])) == ("messages/metadata", [parts[0]["data"][0]["id"]])
    assert {part["type"] for part in parts} == {"messages/partial"}
    assert [part["data"][0]["content"] for part in parts[:3]] == ["good", "good ", "good morning"]


def test_tasks_checkpoints_and_debug_are_streamed_only_when_asked_for(saver, serve):
    parts = streamed(saver, serve, stream_mode=["tasks", "checkpoints", "debug"])
    assert {(part["type"], *part["ns"]) for part in parts} == {("metadata",), ("tasks",), ("checkpoints",), ("debug",)}
    assert [part["data"]["next"] for part in parts if part["type"] == "checkpoints"] == [
        ["__start__"],
        ["inner"],
        ["ask"],
    ]


def test_an_entrypoint_is_served_like_any_graph(saver, serve):
    @entrypoint(checkpointer=saver)
    def double(number):
        return number * interrupt("By how much?")

    client = sdk(serve(double))
    assert (
        client.runs.wait("t", "double", input=4, if_not_exists="create")["__interrupt__"][0]["value"] == "By how much?"
    )
    assert client.runs.wait("t", "double", command={"resume": 2}) == 8
    assert client.assistants.get_schemas("double")["graph_id"] == "double"


def test_a_stream_is_rejoined_from_the_last_event_seen(bank):
    thread, modes = bank.fresh(), ["values", "updates"]
    run = bank.runs.create(thread, "slow", input={}, stream_mode=modes, stream_resumable=True)["run_id"]
    parts = bank.runs.join_stream(thread, run, last_event_id="-1")
    first = next(parts)
    bank.release.set()
    everything = [first, *parts]
    assert everything[-1].data["log"] == ["slow", "sent None"]
    assert list(bank.runs.join_stream(thread, run, last_event_id=everything[1].id)) == everything[2:]
    assert [part.event for part in bank.runs.join_stream(thread, run, stream_mode="updates")][1:] == ["updates"] * 2


def test_joining_a_stream_whose_events_are_gone_says_so_and_gives_the_values(bank):
    thread = bank.started("letter")
    gap, values = bank.runs.join_stream(thread, bank.runs.list(thread)[0]["run_id"])
    assert (gap.event, values.data["log"], values.data["__interrupt__"][0]["value"]) == ("gap", ["draft"], "Send it?")


def test_a_reader_that_falls_too_far_behind_is_told_of_the_gap(bank, monkeypatch):
    monkeypatch.setattr(events, "MAX_KEPT_BYTES", 0)
    run = bank.runs.create(thread := bank.fresh(), "letter", input={}, stream_resumable=True)["run_id"]
    bank.runs.join(thread, run)
    assert [part.event for part in bank.runs.join_stream(thread, run)] == ["gap", "values"]


def test_a_quiet_stream_is_kept_alive(bank, monkeypatch):
    monkeypatch.setattr(sending, "HEARTBEAT_SECONDS", 0.01)
    url, body = f"/threads/{bank.fresh()}/runs/stream", {"assistant_id": "slow", "input": {}}
    with bank.site.client("operator").stream("POST", url, json=body) as response:
        assert ": heartbeat" in response.iter_lines()
