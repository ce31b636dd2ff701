"""Commits in an approval's round trip, counted in SQLite's own log, so that neither library is taken at its word."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from bench import programs
from bench.desk import Desk
from bench.probes import LIBRARIES, Effort, expect, fresh, sqlite_file
from bench.programs import Library
from bench.report import Table

_LOG_HEADER, _FRAME_HEADER = 32, 24


def commits_during(db: str, work: Callable[[], object]) -> int:
    with closing(sqlite3.connect(db, isolation_level=None)) as reader:
        expect(reader.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone() == (0, 0, 0), "the log can be emptied")
        # An open read keeps SQLite from starting the log over.
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM sqlite_master").fetchall()
        work()
        log = Path(f"{db}-wal").read_bytes()
    frames = range(_LOG_HEADER, len(log), _FRAME_HEADER + int.from_bytes(log[8:12]))
    # Only the frame that ends a transaction gives the database's size.
    return sum(any(log[start + 4 : start + 8]) for start in frames)


def with_interrupt(library: str, db: str, count: int) -> float:
    with (lib := Library(library)).saver(db) as saver:
        graph = programs.payments(lib, saver)
        programs.round_trips(lib, graph, range(1))
        return commits_during(db, lambda: programs.round_trips(lib, graph, range(1, count + 1))) / count


def with_inbox(db: str, count: int) -> float:
    from signoff import Worker

    def round_trips() -> None:
        for number in range(count):
            desk.approve(desk.ask(number))
            Worker(desk.graph).run_until_idle()
            desk.result(number)

    with Desk(db) as desk:
        return commits_during(db, round_trips) / count


def count_commits(effort: Effort) -> Table:
    count, found = effort.size(20, 2), []
    for library in LIBRARIES:
        with sqlite_file() as db:
            found.append(f"{fresh(with_interrupt, library, db, count):g}")
    table = Table("commits in one round trip", "signoff", "LangGraph")
    table.add("three nodes, `interrupt()` and `Command(resume=)`", *found)
    with sqlite_file() as db:
        table.add("one node, `approve()`, `Inbox`, a worker and `once()`", f"{fresh(with_inbox, db, count):g}", "")
    return table
