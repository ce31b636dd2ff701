"""What `signoff import` takes for the threads of a database of LangGraph's."""

import resource
import sys
import time
from collections import Counter
from importlib import import_module
from pathlib import Path
from typing import Any

from bench.probes import Effort, Place, expect, fresh, postgres, sqlite_file, timed
from bench.report import Table, duration
from signoff.checkpoint.base import is_postgres, open_saver

_TURNS = 2


def _graph(library: str, saver: Any) -> Any:
    """A chat whose every turn is answered, and whose last one waits for a person."""
    graph, types = import_module(f"{library}.graph"), import_module(f"{library}.types")

    def reply(state: Any) -> dict[str, Any]:
        if len(state["messages"]) == 2 * _TURNS - 1:
            types.interrupt({"refund": 500})
        return {"messages": [("ai", "A reply of a usual length. " * 8)]}

    builder = graph.StateGraph(graph.MessagesState).add_node("reply", reply)
    return builder.add_edge(graph.START, "reply").compile(saver, name="chat")


def fill(db: str, count: int) -> None:
    """Have LangGraph run each thread, since copies of one would share their questions' ids."""
    if is_postgres(db):
        from langgraph.checkpoint.postgres import PostgresSaver

        opened: Any = PostgresSaver.from_conn_string(db)
    else:
        from langgraph.checkpoint.sqlite import SqliteSaver

        opened = SqliteSaver.from_conn_string(db)
    with opened as saver:
        saver.setup()
        saver.conn.execute("SET synchronous_commit = off" if is_postgres(db) else "PRAGMA synchronous = OFF")
        graph = _graph("langgraph", saver)
        for number in range(count):
            for _ in range(_TURNS):
                graph.invoke({"messages": ["Where is my order?"]}, {"configurable": {"thread_id": f"chat-{number}"}})


def _peak_memory() -> int:
    if sys.platform == "linux":  # Its getrusage() would count the process that started this one.
        return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def bring(db: str, count: int) -> tuple[float, float, int]:
    """Seconds, the process's CPU seconds, and the most memory that the process has held, in bytes."""
    from signoff.storage.langgraph.source import open_source
    from signoff.takeover.bulk import Import

    with open_source(db) as source, open_saver(db) as saver:
        graph, totals = _graph("signoff", saver), Counter[tuple[str, int]]()
        outcomes = Import(source, saver).threads([graph])
        started = time.process_time()
        seconds = timed(totals.update, ((outcome.status, outcome.questions) for outcome in outcomes))
        cpu = time.process_time() - started
        expect(totals == {("imported", 1): count}, "every thread comes over with its question")
        state = graph.get_state({"configurable": {"thread_id": "chat-0"}})
        expect(len(state.values["messages"]) == 2 * _TURNS - 1, "a chat keeps its messages")
    return seconds, cpu, _peak_memory()


def _table(title: str, place: Place, effort: Effort) -> Table:
    table = Table(title, "time", "CPU time", "peak memory")
    for count in (effort.size(1000, 3), effort.size(10_000, 30)):
        with place() as db:
            fresh(fill, db, count)
            seconds, cpu, memory = fresh(bring, db, count)
        table.add(f"{count:,} threads", duration(seconds), duration(cpu), f"{memory / 1e6:.0f} MB")
    return table


def on_sqlite(effort: Effort) -> Table:
    return _table("SQLite", sqlite_file, effort)


def on_postgres(effort: Effort) -> Table:
    with postgres() as place:
        return _table("PostgreSQL", place, effort)
