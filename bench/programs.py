"""The programs that both libraries run, unchanged. Each checks its result.

A workload takes a library's name, a size and a database, and returns seconds.
"""

import operator
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Annotated, Any, TypedDict

from bench.probes import expect, timed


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


def importing(library: str) -> float:
    """Meant for a new process, which has loaded only what this module imports."""
    return timed(Library, library)


def config(number: int = 0) -> dict[str, Any]:
    return {"configurable": {"thread_id": f"t{number}"}, "recursion_limit": 1_000_000}


def work(value: Any) -> Any:
    """Stands for the application's own code, which every real node calls."""
    time.monotonic()
    return value


def kilobyte(number: int) -> str:
    return f"{number:08d}" * 128


def payments(lib: Library, saver: Any) -> Any:
    """Three nodes in a row, of which the second asks."""
    builder, interrupt = lib.graph.StateGraph(Payment), lib.types.interrupt
    builder.add_node("draft", lambda state: {"amount": work(state["amount"] + 1)})
    builder.add_node("confirm", lambda state: {"answer": interrupt(work({"amount": state["amount"]}))})
    builder.add_node("pay", lambda state: {"paid": work(state["amount"]) if state["answer"] == "yes" else 0})
    builder.add_edge(lib.graph.START, "draft").add_edge("draft", "confirm").add_edge("confirm", "pay")
    return builder.add_edge("pay", lib.graph.END).compile(checkpointer=saver)


def round_trips(lib: Library, graph: Any, threads: range) -> float:
    """On each thread: start, pause, resume, finish."""
    started = time.perf_counter()
    for number in threads:
        paused = graph.invoke({"amount": number}, config(number))
        done = graph.invoke(lib.types.Command(resume="yes"), config(number))
        expect(paused["__interrupt__"] and done["paid"] == number + 1, "the run pauses and then pays")
    return time.perf_counter() - started


def approvals(library: str, count: int, db: str | None) -> float:
    """Seconds for one round trip."""
    with (lib := Library(library)).saver(db) as saver:
        return round_trips(lib, payments(lib, saver), range(count)) / count


def _loop(library: str, count: int, db: str | None, entry: Callable[[int], list[Any]]) -> float:
    """Seconds for one step of a loop that adds `entry(n)` to a list."""
    lib = Library(library)
    builder, end = lib.graph.StateGraph(Journal), lib.graph.END
    builder.add_node("turn", lambda state: {"n": state["n"] + 1, "log": entry(state["n"])})
    builder.add_conditional_edges("turn", lambda state: "turn" if work(state["n"]) < count else end)
    with lib.saver(db) as saver:
        graph = builder.add_edge(lib.graph.START, "turn").compile(checkpointer=saver)
        started = time.perf_counter()
        done = graph.invoke({"n": 0}, config())
        took = time.perf_counter() - started
        stored = graph.get_state(config()).values["log"]
    expect(done["n"] == count, "every step runs")
    expect(stored == [item for number in range(count) for item in entry(number)], "every entry is stored")
    return took / count


def plain_messages(library: str, count: int, db: str | None) -> float:
    return _loop(library, count, db, lambda number: [{"role": "assistant", "content": kilobyte(number)}])


def fan_out(library: str, count: int, db: str | None) -> float:
    """Seconds for one branch, of many that all pause and are answered in one call."""
    lib = Library(library)
    builder, interrupt, send = lib.graph.StateGraph(Journal), lib.types.interrupt, lib.types.Send
    builder.add_node("ask", lambda number: {"log": [interrupt(work(number))]})
    builder.add_conditional_edges(lib.graph.START, lambda state: [send("ask", number) for number in range(state["n"])])
    with lib.saver(db) as saver:
        graph = builder.compile(checkpointer=saver)
        started = time.perf_counter()
        answers = {asked.id: asked.value + 1 for asked in graph.invoke({"n": count}, config())["__interrupt__"]}
        done = graph.invoke(lib.types.Command(resume=answers), config())
        took = time.perf_counter() - started
    expect(done["log"] == list(range(1, count + 1)), "each branch gets its own answer")
    return took / count
