"""The programs that both libraries run, unchanged. Each checks its result and returns the seconds that it took."""

import asyncio
import operator
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Annotated, Any, TypedDict

from bench.probes import expect


class Payment(TypedDict):
    amount: int
    answer: str
    paid: int


class Journal(TypedDict):
    n: int
    log: Annotated[list, operator.add]


class Library:
    def __init__(self, name: str) -> None:
        self.name, self.graph, self.types = name, import_module(f"{name}.graph"), import_module(f"{name}.types")

    @contextmanager
    def saver(self, db: str | None) -> Iterator[Any]:
        """The library's own saver, with its defaults: in memory, on a SQLite file or on PostgreSQL."""
        if db is None:
            yield import_module(f"{self.name}.checkpoint.memory").InMemorySaver()
        elif db.startswith("postgresql://"):
            with import_module(f"{self.name}.checkpoint.postgres").PostgresSaver.from_conn_string(db) as saver:
                saver.setup()
                yield saver
        else:
            with import_module(f"{self.name}.checkpoint.sqlite").SqliteSaver.from_conn_string(db) as saver:
                yield saver


def config(number: int = 0) -> dict[str, Any]:
    return {"configurable": {"thread_id": f"t{number}"}, "recursion_limit": 1_000_000}


def kilobyte(number: int) -> str:
    return f"{number:08d}" * 128


def no_entry(number: int) -> list[Any]:
    return []


def one_message(number: int) -> list[Any]:
    return [{"role": "assistant", "content": kilobyte(number)}]


def payments(lib: Library, saver: Any) -> Any:
    """Three nodes in a row, of which the second asks."""
    builder, interrupt = lib.graph.StateGraph(Payment), lib.types.interrupt
    builder.add_node("draft", lambda state: {"amount": state["amount"] + 1})
    builder.add_node("confirm", lambda state: {"answer": interrupt({"amount": state["amount"]})})
    builder.add_node("pay", lambda state: {"paid": state["amount"] if state["answer"] == "yes" else 0})
    builder.add_edge(lib.graph.START, "draft").add_edge("draft", "confirm").add_edge("confirm", "pay")
    return builder.add_edge("pay", lib.graph.END).compile(checkpointer=saver)


def round_trips(lib: Library, graph: Any, threads: range, durability: str = "sync") -> float:
    """On each thread: start, pause, resume, finish."""
    started = time.perf_counter()
    for number in threads:
        paused = graph.invoke({"amount": number}, config(number), durability=durability)
        done = graph.invoke(lib.types.Command(resume="yes"), config(number), durability=durability)
        expect(paused["__interrupt__"] and done["paid"] == number + 1, "the run pauses and then pays")
    return time.perf_counter() - started


def async_round_trips(lib: Library, graph: Any, threads: range) -> float:
    async def run() -> float:
        started = time.perf_counter()
        for number in threads:
            paused = await graph.ainvoke({"amount": number}, config(number))
            done = await graph.ainvoke(lib.types.Command(resume="yes"), config(number))
            expect(paused["__interrupt__"] and done["paid"] == number + 1, "the run pauses and then pays")
        return time.perf_counter() - started

    return asyncio.run(run())


def looping(lib: Library, saver: Any, steps: int, entry: Callable[[int], list[Any]]) -> Any:
    """One node that runs `steps` times, and each time adds `entry(n)` to a list."""
    builder, end = lib.graph.StateGraph(Journal), lib.graph.END
    builder.add_node("turn", lambda state: {"n": state["n"] + 1, "log": entry(state["n"])})
    builder.add_conditional_edges("turn", lambda state: "turn" if state["n"] < steps else end)
    return builder.add_edge(lib.graph.START, "turn").compile(checkpointer=saver)


def loop(lib: Library, saver: Any, steps: int, entry: Callable[[int], list[Any]]) -> float:
    graph = looping(lib, saver, steps, entry)
    started = time.perf_counter()
    done = graph.invoke({"n": 0}, config(), durability="sync")
    took = time.perf_counter() - started
    expect(done["n"] == steps, "every step runs")
    stored = graph.get_state(config()).values["log"]
    expect(stored == [item for number in range(steps) for item in entry(number)], "every entry is stored")
    return took


def fan_out(lib: Library, saver: Any, branches: int) -> float:
    """Every branch pauses, and one resume answers them all."""
    builder, interrupt, send = lib.graph.StateGraph(Journal), lib.types.interrupt, lib.types.Send
    builder.add_node("ask", lambda number: {"log": [interrupt(number)]})
    builder.add_conditional_edges(lib.graph.START, lambda state: [send("ask", number) for number in range(state["n"])])
    graph = builder.compile(checkpointer=saver)
    started = time.perf_counter()
    answers = {asked.id: asked.value + 1 for asked in graph.invoke({"n": branches}, config())["__interrupt__"]}
    done = graph.invoke(lib.types.Command(resume=answers), config())
    expect(done["log"] == list(range(1, branches + 1)), "each branch gets its own answer")
    return time.perf_counter() - started
