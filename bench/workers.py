"""Workers in other processes: how soon they take up a decision, and how much they get through."""

import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from bench.desk import Desk
from bench.probes import ROOT, BenchError, Effort, environment, expect, percentile, postgres, sqlite_file, wait_until
from bench.report import Table, duration


@contextmanager
def _worker(graph: str, db: str, *options: str) -> Iterator[int]:
    """`signoff worker` on one of the application's graphs. Gives its process id; a failure inside quotes its output."""
    line = [sys.executable, "-m", "signoff", "worker", f"bench/app.py:{graph}", "--db", db, *options]
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(line, cwd=ROOT, env=environment(), stdout=log, stderr=log)
        try:
            yield process.pid
        except BenchError as error:
            log.seek(0)
            raise BenchError(f"{error}\nThe worker said: {log.read().decode()[-2000:]}") from None
        finally:
            process.kill()
            process.wait()


def _on_both(table: Table, measure: Callable[[str, Effort], list[str]], effort: Effort) -> Table:
    with sqlite_file() as db:
        table.add("SQLite", *measure(db, effort))
    with postgres() as place, place() as db:
        table.add("PostgreSQL", *measure(db, effort))
    return table


def _pick_ups(db: str, effort: Effort) -> list[str]:
    """From the call that decides to the resumed node, one thread at a time. The first only warms up."""
    waits, pause = [], random.Random(0)
    with Desk(db) as desk, _worker("graph", db):
        for number in range(effort.size(50, 2) + 1):
            question = desk.ask(number)
            time.sleep(pause.uniform(0, 0.1))  # Or decisions would fall in step with the worker's polls.
            decided_at = time.time()
            desk.approve(question)
            waits.append(desk.result(number)["resumed_at"] - decided_at)
    return [duration(percentile(waits[1:], percent)) for percent in (50, 100)]


def pickup(effort: Effort) -> Table:
    return _on_both(Table("decision to resumed node", "median", "slowest"), _pick_ups, effort)


def _throughput(db: str, workers: int, count: int) -> float:
    """Runs a second. All are decided beforehand, and the clock starts once every worker is up and holds some."""
    with tempfile.TemporaryDirectory() as gate, Desk(db) as desk, ExitStack() as stack:
        for number in range(count):
            desk.approve(desk.ask(number, gate))
        for _ in range(workers):
            stack.enter_context(_worker("graph", db))
        wait_until(lambda: len(list(Path(gate).glob("*.pid"))) == workers, "every worker takes a thread")
        started = time.time()
        Path(gate, "open").touch()
        results = [desk.result(number) for number in reversed(range(count))]
        expect(len({result["pid"] for result in results}) == workers, "every worker takes part")
    return count / (max(result["resumed_at"] for result in results) - started)


def fleet(effort: Effort) -> Table:
    table = Table("workers on PostgreSQL", "runs a second")
    with postgres() as place:
        for workers in (1, 2):
            with place() as db:
                table.add(str(workers), f"{_throughput(db, workers, effort.size(1000, 20)):,.0f}")
    return table


@contextmanager
def _peaks(*gauges: Callable[[], int]) -> Iterator[list[int]]:
    """Gives a list that holds the highest reading of each gauge once the block has ended."""
    peaks, ended = [0] * len(gauges), threading.Event()

    def watch() -> None:
        while not ended.wait(0.02):
            peaks[:] = [max(peak, gauge()) for peak, gauge in zip(peaks, gauges, strict=True)]

    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(watch)
        try:
            yield peaks
        finally:
            ended.set()
        watching.result()


def _times_open(pid: int, path: str) -> int:
    """Each SQLite connection holds the database's file open once."""
    wanted, found = os.path.realpath(path), 0
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):  # It was closed meanwhile.
            found += os.readlink(link) == wanted
    return found


def _worker_sessions(desk: Desk) -> int:
    sql = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'measured'"
    return desk.database.read(lambda tx: tx.rows(sql))[0][0]


def _in_flight(db: str, effort: Effort) -> list[str]:
    from signoff.checkpoint.base import is_postgres

    expect(Path("/proc/self/task").exists(), "this is Linux, where threads are counted in /proc")
    count, wait = effort.size(1000, 10), 0.1 if effort.quick else 2
    address = f"{db}?application_name=measured" if is_postgres(db) else db
    with Desk(db) as desk:
        for question in desk.ask_async(count, wait):
            desk.approve(question)
        started = time.perf_counter()
        with _worker("waiting_graph", address, "--concurrency", "500") as pid:
            sessions = partial(_worker_sessions, desk) if is_postgres(db) else partial(_times_open, pid, db)
            with _peaks(lambda: len(os.listdir(f"/proc/{pid}/task")), sessions) as peaks:
                for number in range(count):
                    desk.result(number)
                took = time.perf_counter() - started
    expect(all(peaks), "the worker's threads and connections are seen")
    return [duration(took), *map(str, peaks)]


def in_flight(effort: Effort) -> Table:
    return _on_both(Table("database", "all finished in", "peak OS threads", "peak connections"), _in_flight, effort)
