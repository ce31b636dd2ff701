"""Chats of real LangChain messages through `add_messages`, which both libraries run unchanged."""

import time
from typing import Any

from bench.probes import expect
from bench.programs import Library, config, kilobyte, work


def whole(library: str, count: int, db: str | None) -> float:
    """Seconds for a conversation of `count` messages, one a step."""
    from langchain_core.messages import AIMessage, HumanMessage

    def turn(state: dict[str, Any]) -> dict[str, Any]:
        number = len(state["messages"])
        return {"messages": [(AIMessage if number % 2 else HumanMessage)(work(kilobyte(number)))]}

    lib = Library(library)
    builder, end = lib.graph.StateGraph(lib.graph.MessagesState).add_node(turn), lib.graph.END
    builder.add_conditional_edges("turn", lambda state: "turn" if len(work(state["messages"])) < count else end)
    with lib.saver(db) as saver:
        graph = builder.add_edge(lib.graph.START, "turn").compile(checkpointer=saver)
        started = time.perf_counter()
        done = graph.invoke({"messages": []}, config())
        took = time.perf_counter() - started
    expect([each.content for each in done["messages"]] == list(map(kilobyte, range(count))), "every message is there")
    return took


def _message(number: int) -> Any:
    """A person's words, the model's tool call, the tool's result and the model's reply, over and over."""
    from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

    text, id, call = kilobyte(number), f"m{number}", f"call{number // 4}"
    match number % 4:
        case 0:
            return HumanMessage(text, id=id)
        case 1:
            return AIMessage(text, id=id, tool_calls=[{"name": "look_up", "args": {"order": number}, "id": call}])
        case 2:
            return ToolMessage(text, id=id, tool_call_id=call)
        case _:
            return AIMessage(text, id=id, usage_metadata={"input_tokens": 9, "output_tokens": 1, "total_tokens": 10})


def _pausing(lib: Library, saver: Any, count: int) -> Any:
    """Talks until there are `count` messages, and from then on asks before each one."""
    builder = lib.graph.StateGraph(lib.graph.MessagesState)
    builder.add_node("talk", lambda state: {"messages": [_message(len(state["messages"]))]})
    builder.add_node("ask", lambda state: {"messages": [_message(lib.types.interrupt("Which message is next?"))]})
    builder.add_conditional_edges("talk", lambda state: "talk" if len(work(state["messages"])) < count else "ask")
    return builder.add_edge(lib.graph.START, "talk").add_edge("ask", "ask").compile(checkpointer=saver)


def talk_and_pause(library: str, count: int, db: str) -> None:
    with (lib := Library(library)).saver(db) as saver:
        paused = _pausing(lib, saver, count).invoke({"messages": [_message(0)]}, config())
    expect(paused["__interrupt__"] and len(paused["messages"]) == count, "the chat pauses after its last message")


def resume(library: str, count: int, db: str) -> float:
    """Seconds to load a paused chat of `count` messages, add one and pause again."""
    expected = [_message(number) for number in range(count + 1)]
    with (lib := Library(library)).saver(db) as saver:
        graph = _pausing(lib, saver, count)
        started = time.perf_counter()
        paused = graph.invoke(lib.types.Command(resume=count), config())
        took = time.perf_counter() - started
    expect(paused["messages"] == expected, "a new process loads the same messages, of the same classes")
    return took
