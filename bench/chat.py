"""A chat of real LangChain messages through `add_messages`, which pauses and is resumed by another process."""

import time
from typing import Any

from bench.probes import Effort, bytes_beside, compared, expect, fresh, sqlite_file
from bench.programs import Library, config, kilobyte
from bench.report import Table, duration, size, times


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


def _graph(lib: Library, saver: Any, count: int) -> Any:
    builder = lib.graph.StateGraph(lib.graph.MessagesState)
    builder.add_node("talk", lambda state: {"messages": [_message(len(state["messages"]))]})
    builder.add_node("ask", lambda state: {"messages": [_message(lib.types.interrupt("Which message is next?"))]})
    builder.add_conditional_edges("talk", lambda state: "talk" if len(state["messages"]) < count else "ask")
    return builder.add_edge(lib.graph.START, "talk").compile(checkpointer=saver)


def talk(library: str, count: int, db: str) -> float:
    """Seconds to add `count` messages, one a step, and pause."""
    with (lib := Library(library)).saver(db) as saver:
        graph, first = _graph(lib, saver, count), _message(0)
        started = time.perf_counter()
        paused = graph.invoke({"messages": [first]}, config(), durability="sync")
        took = time.perf_counter() - started
    expect(paused["__interrupt__"] and len(paused["messages"]) == count, "the chat pauses after its last message")
    return took


def resume(library: str, count: int, db: str) -> float:
    expected = [_message(number) for number in range(count + 1)]
    with (lib := Library(library)).saver(db) as saver:
        graph = _graph(lib, saver, count)
        started = time.perf_counter()
        done = graph.invoke(lib.types.Command(resume=count), config(), durability="sync")
        took = time.perf_counter() - started
    expect(done["messages"] == expected, "a new process loads the same messages, of the same classes")
    return took


def group(effort: Effort) -> Table:
    count = effort.size(500, 8)

    def measure(library: str) -> list[float]:
        with sqlite_file() as db:
            return [fresh(talk, library, count, db) / count, bytes_beside(db), fresh(resume, library, count, db)]

    table = Table(f"{count} LangChain messages", "signoff", "LangGraph", "ratio")
    rows = [("adding one", duration), ("on disk", size), ("resuming in a new process", duration)]
    for (name, shown), (ours, theirs) in zip(rows, compared(measure, effort.repeats), strict=True):
        table.add(name, shown(ours), shown(theirs), times(theirs / ours))
    return table
