"""How signoff's costs grow: with ten times the work, and over a long life. Memory is read from Linux's /proc."""

import gc
import re
import time
from pathlib import Path

from bench import chat, programs, speed
from bench.probes import Effort, bytes_beside, expect, fresh, sqlite_file
from bench.programs import Library
from bench.report import Table, duration, size, times


def _memory(field: str) -> int:
    """Bytes: `VmRSS` is resident now, and `VmHWM` the most so far."""
    status = Path("/proc/self/status")
    expect(status.exists(), "this is Linux, for the figures on memory")
    return int(re.findall(rf"{field}:\s*(\d+) kB", status.read_text())[0]) * 1024


def _history(count: int, db: str) -> dict[str, float]:
    with (lib := Library("signoff")).saver(db) as saver:
        writing = programs.loop(lib, saver, count, programs.no_entry)
        graph = programs.looping(lib, saver, count, programs.no_entry)
        started = time.perf_counter()
        seen = [snapshot.values.get("n") for snapshot in graph.get_state_history(programs.config())]
        reading = time.perf_counter() - started
    expect(seen[: count + 1] == list(range(count, -1, -1)), "the history holds every step, latest first")
    return {"time to write": writing, "time to read": reading}


_USUAL = {
    "messages": (500, lambda count, db: {"time": speed.messages("signoff", count, db) * count}),
    "LangChain messages": (500, lambda count, db: {"time": chat.talk("signoff", count, db)}),
    "branches": (1000, lambda count, db: {"time": speed.branches("signoff", count, db) * count}),
    "steps of history": (2000, _history),
}


def at_size(name: str, count: int) -> dict[str, float]:
    """A tiny run comes first, so that imports count towards neither the time nor the memory."""
    _, work = _USUAL[name]
    with sqlite_file() as db:
        work(2, db)
    with sqlite_file() as db:
        before = _memory("VmRSS")
        return {**work(count, db), "bytes on disk": bytes_beside(db), "peak memory added": _memory("VmHWM") - before}


def scale_group(effort: Effort) -> Table:
    table = Table("workload", "measure", "usual size", "ten times the size", "ratio")
    for name, (usual, _) in _USUAL.items():
        count = effort.size(usual, usual // 50)
        small, large = fresh(at_size, name, count), fresh(at_size, name, 10 * count)
        for measure in small:
            shown = duration if measure.startswith("time") else size
            ratio = times(large[measure] / small[measure]) if small[measure] > 0 else ""
            table.add(f"{count:,} {name}", measure, shown(small[measure]), shown(large[measure]), ratio)
    return table


def resident_after(counts: list[int]) -> list[int]:
    """The process's memory after each of these numbers of round trips, every one on a new thread."""
    found = []
    with sqlite_file() as db, (lib := Library("signoff")).saver(db) as saver:
        graph = programs.payments(lib, saver)
        for start, end in zip([0, *counts], counts, strict=False):
            programs.round_trips(lib, graph, range(start, end), durability="exit")
            gc.collect()
            found.append(_memory("VmRSS"))
    return found


def memory_group(effort: Effort) -> Table:
    counts = [effort.size(10_000, 20), effort.size(100_000, 200)]
    early, late = fresh(resident_after, counts)
    table = Table("measure", *(f"after {count:,} threads" for count in counts), "ratio")
    table.add("resident memory", size(early), size(late), f"{late / early:.3f}x")
    return table
