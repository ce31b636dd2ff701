"""Workers in other processes: how soon they take up a decision, how idle they are, and how much they get through."""

import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from bench import seeding
from bench.probes import ROOT, BenchError, Effort, environment, expect, percentile, postgres, sqlite_file, wait_until
from bench.report import Table, duration


@contextmanager
def running(command: str, db: str, *options: str) -> Iterator[subprocess.Popen[bytes]]:
    """`signoff worker` or `signoff serve` on the benchmark's application. A failure inside quotes its output."""
    main = [sys.executable, "-c", "from signoff.cli import main; main()"]
    line = [*main, command, "bench/app.py:graph", "--db", db, *options]
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(line, cwd=ROOT, env=environment(), stdout=log, stderr=log)
        try:
            yield process
        except BenchError as error:
            log.seek(0)
            raise BenchError(f"{error}\nsignoff {command} said: {log.read().decode()[-2000:]}") from None
        finally:
            process.kill()
            process.wait()


class Desk:
    """A seeded database as its approvers see it."""

    def __init__(self, db: str) -> None:
        from bench.app import build
        from signoff import Actor, Inbox
        from signoff.checkpoint.base import open_saver

        self.saver = open_saver(db)
        self.inbox, self.graph, self.actor = Inbox(self.saver), build(self.saver), Actor("ana", seeding.TEAMS)

    def __enter__(self) -> "Desk":
        return self

    def __exit__(self, *_: object) -> None:
        self.saver.close()

    def question(self, number: int) -> str:
        (pending,) = self.inbox.pending(thread_id=seeding.thread_id(number))
        return pending.id

    def approve(self, question: str) -> None:
        expect(self.inbox.approve(question, actor=self.actor).outcome == "approved", "the approval is taken")

    def result(self, number: int) -> dict[str, Any]:
        """Wait for a thread to finish."""

        def finished() -> dict[str, Any] | None:
            values = self.graph.get_state(seeding.config(number)).values
            return values if "paid" in values else None

        values = wait_until(finished, f"a worker finishes thread {number}")
        expect(values["paid"] == seeding.AMOUNT, "what was approved is paid")
        return values

    def pick_ups(self, numbers: Iterable[int]) -> list[float]:
        """Seconds from the call that decides to the resumed node, one thread at a time. The first only warms up."""
        waits, pause = [], random.Random(0)
        for number in numbers:
            question = self.question(number)
            time.sleep(pause.uniform(0, 0.1))  # Or decisions would fall in step with the worker's polls.
            decided_at = time.time()
            self.approve(question)
            waits.append(self.result(number)["resumed_at"] - decided_at)
        return waits[1:]


def _responsiveness(table: Table, db: str, effort: Effort, targets: dict[int, float]) -> None:
    """`targets` gives the most seconds allowed at a percentile."""
    count, rest = effort.size(100, 3), effort.size(10, 1)
    seeding.seed(db, effort.size(1000, 10))
    with Desk(db) as desk, running("worker", db):
        waits = desk.pick_ups(range(count + 1))
        time.sleep(rest)
        desk.approve(desk.question(count + 1))
        before, after = desk.result(count), desk.result(count + 1)
    for percent, name in [(50, "p50"), (99, "p99"), (100, "slowest")]:
        wait, target = percentile(waits, percent), targets.get(percent)
        verdict = ("", "") if target is None else (f"under {duration(target)}", "yes" if wait < target else "no")
        table.add(f"decision to resumed node, {name} of {count}", duration(wait), *verdict)
    share = (after["cpu"] - before["cpu"]) / (after["resumed_at"] - before["resumed_at"])
    table.add("idle worker, share of one core", f"{share:.2%}", "", "")


def pickup_group(effort: Effort) -> Table:
    table = Table("measure", "figure", "target", "reached")
    with sqlite_file() as db:
        _responsiveness(table, db, effort, {100: 0.25})
    return table


def _throughput(new_database: Callable[[], str], workers: int, count: int) -> float:
    """Threads a second. All are decided beforehand, and the clock starts once every worker is up and holds some."""
    db = new_database()
    with tempfile.TemporaryDirectory() as gate, ExitStack() as stack:
        seeding.seed(db, count, gate)
        desk = stack.enter_context(Desk(db))
        for question in desk.inbox.pending(limit=count):
            desk.approve(question.id)
        for _ in range(workers):
            stack.enter_context(running("worker", db))
        wait_until(lambda: len(list(Path(gate).glob("*.pid"))) == workers, "every worker takes a thread")
        started = time.time()
        Path(gate, "open").touch()
        results = [desk.result(number) for number in reversed(range(count))]
        expect(len({result["pid"] for result in results}) == workers, "every worker takes part")
    return count / (max(result["resumed_at"] for result in results) - started)


def fleet_group(effort: Effort) -> Table:
    table = Table("measure", "figure", "target", "reached")
    with postgres() as server:
        _responsiveness(table, server.new_database(), effort, {50: 0.05})
        for workers, name in [(1, "one worker"), (2, "two workers")]:
            rate = _throughput(server.new_database, workers, effort.size(1000, 20))
            table.add(f"decided threads finished, {name}", f"{rate:,.0f} a second", "", "")
    return table
