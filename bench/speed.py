"""The same graph code on signoff and on LangGraph."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from bench import programs
from bench.probes import LIBRARIES, Effort, bytes_beside, compared, fresh, postgres, python, sqlite_file
from bench.programs import Library
from bench.report import Bar, Table, duration, size, times

# The standard modules that nearly any application has loaded already are not counted.
_IMPORT = """
import asyncio, importlib, operator, pathlib, sys, tempfile, time, typing
started = time.perf_counter()
graph, types = (importlib.import_module(f"{sys.argv[1]}.{name}") for name in ("graph", "types"))
print(time.perf_counter() - started)
graph.StateGraph, types.interrupt
"""


def steps(library: str, count: int, db: str | None) -> float:
    with (lib := Library(library)).saver(db) as saver:
        return programs.loop(lib, saver, count, programs.no_entry) / count


def approvals(library: str, count: int, db: str | None) -> float:
    with (lib := Library(library)).saver(db) as saver:
        return programs.round_trips(lib, programs.payments(lib, saver), range(count)) / count


def async_approvals(library: str, count: int, db: str | None) -> float:
    with (lib := Library(library)).saver(db) as saver:
        return programs.async_round_trips(lib, programs.payments(lib, saver), range(count)) / count


def messages(library: str, count: int, db: str | None) -> float:
    with (lib := Library(library)).saver(db) as saver:
        return programs.loop(lib, saver, count, programs.one_message) / count


def branches(library: str, count: int, db: str | None) -> float:
    with (lib := Library(library)).saver(db) as saver:
        return programs.fan_out(lib, saver, count) / count


def _in_memory(probe: Callable[..., float], library: str, count: int) -> float:
    return fresh(probe, library, count, None)


def _on_file(probe: Callable[..., float], library: str, count: int) -> float:
    with sqlite_file() as db:
        return fresh(probe, library, count, db)


def _bytes_of_chat(library: str, count: int) -> float:
    with sqlite_file() as db:
        fresh(messages, library, count, db)
        return bytes_beside(db)


def _import_time(library: str, count: int) -> float:
    return python(_IMPORT, library)


class Workload(NamedTuple):
    measure: Callable[[str, int], float]
    count: int
    must_reach: int
    goal: int
    shown: Callable[[float], str] = duration


WORKLOADS = {
    "step": Workload(partial(_in_memory, steps), 2000, 20, 40),
    "approval_memory": Workload(partial(_in_memory, approvals), 300, 15, 25),
    "approval_async": Workload(partial(_in_memory, async_approvals), 200, 10, 20),
    "approval_sqlite": Workload(partial(_on_file, approvals), 150, 5, 7),
    "chat_time": Workload(partial(_on_file, messages), 500, 5, 10),
    "chat_bytes": Workload(_bytes_of_chat, 500, 100, 150, size),
    "fan_out": Workload(partial(_in_memory, branches), 1000, 20, 50),
    "import_time": Workload(_import_time, 1, 10, 20),
}


def _costs(workload: Workload, effort: Effort) -> tuple[float, float]:
    count = effort.size(workload.count, 10)
    return compared(lambda library: [workload.measure(library, count)], effort.repeats)[0]


def group(effort: Effort, only: Iterable[str] = WORKLOADS) -> Table:
    table = Table("workload", "signoff", "LangGraph", "ratio", "must reach", "goal", "reached")
    for library in LIBRARIES:
        python(_IMPORT, library)  # Fills the bytecode cache.
    for name in only:
        workload = WORKLOADS[name]
        ours, theirs = _costs(workload, effort)
        ratio, must, goal = theirs / ours, workload.must_reach, workload.goal
        reached = "goal" if ratio >= goal else "must reach" if ratio >= must else "neither"
        table.add(name, workload.shown(ours), workload.shown(theirs), times(ratio), f"{must}x", f"{goal}x", reached)
        table.bars.append(Bar(name, ratio, must, goal))
    return table


def postgres_group(effort: Effort) -> Table:
    with postgres() as server:
        workload = Workload(lambda library, count: fresh(approvals, library, count, server.new_database()), 150, 3, 3)
        ours, theirs = _costs(workload, effort)
    table, ratio = Table("workload", "signoff", "LangGraph", "ratio", "must reach", "reached"), theirs / ours
    reached = "yes" if ratio >= workload.must_reach else "no"
    table.add("approval_postgres", duration(ours), duration(theirs), times(ratio), f"{workload.must_reach}x", reached)
    return table
