"""Processes and databases to measure in."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple, Self

ROOT = Path(__file__).parent.parent
LIBRARIES = ("signoff", "langgraph")
_SERVE = """
import importlib, json, sys
replies, sys.stdout = sys.stdout, sys.stderr
for line in sys.stdin:
    module, name, args = json.loads(line)
    print(json.dumps(getattr(importlib.import_module(module), name)(*args)), file=replies, flush=True)
"""

Place = Callable[[], AbstractContextManager[str | None]]
"""Makes an empty database and gives its address, or None for a saver in memory."""


class BenchError(Exception):
    """A workload gave a wrong result, or could not run."""


class Effort(NamedTuple):
    quick: bool
    turns: int

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full


def expect(holds: object, what: str) -> None:
    if not holds:
        raise BenchError(f"Expected that {what}.")


def environment() -> dict[str, str]:
    """Bytecode is cached, as after an install. The caller's own tracing, database and destinations are left out."""
    left_out = ("PYTHONDONTWRITEBYTECODE", "SIGNOFF_", "LANGSMITH_", "LANGCHAIN_")
    return {name: value for name, value in os.environ.items() if not name.startswith(left_out)}


class Child:
    """A Python process that calls functions on request, and sleeps in between. Values travel as JSON."""

    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-c", _SERVE],
            cwd=ROOT,
            env=environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            encoding="utf-8",
        )

    def call(self, probe: Callable[..., Any], *args: Any) -> Any:
        print(json.dumps([probe.__module__, probe.__name__, args]), file=self._process.stdin, flush=True)
        if reply := self._process.stdout.readline():
            return json.loads(reply)
        status = self._process.wait()
        self._log.seek(0)
        raise BenchError(f"{probe.__name__}{args} ended with status {status}:\n{self._log.read().decode()[-4000:]}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._log, self._process:
            self._process.kill()


def fresh(probe: Callable[..., Any], *args: Any) -> Any:
    """Call a module's function in a process of its own."""
    with Child() as child:
        return child.call(probe, *args)


def timed(work: Callable[..., object], *args: Any, **kwargs: Any) -> float:
    started = time.perf_counter()
    work(*args, **kwargs)
    return time.perf_counter() - started


def percentile(values: list[float], percent: int) -> float:
    """The smallest value that at least this share of them does not exceed."""
    return sorted(values)[-(-len(values) * percent // 100) - 1]


def wait_until(condition: Callable[[], Any], what: str, seconds: float = 120) -> Any:
    give_up = time.monotonic() + seconds
    while not (found := condition()):
        expect(time.monotonic() < give_up, f"{what} within {seconds} s")
        time.sleep(0.025)
    return found


def in_memory() -> AbstractContextManager[None]:
    return nullcontext()


@contextmanager
def sqlite_file() -> Iterator[str]:
    """The path for a new database, alone in a folder that is removed afterwards."""
    with tempfile.TemporaryDirectory(prefix="signoff-bench-") as folder:
        yield os.path.join(folder, "bench.db")


def bytes_beside(path: str) -> int:
    return sum(file.stat().st_size for file in Path(path).parent.rglob("*") if file.is_file())


@contextmanager
def postgres() -> Iterator[Place]:
    """A throwaway server that syncs to disk."""
    from tests.postgres import Server, find_programs

    expect(find_programs(), "PostgreSQL's initdb and pg_ctl are installed")
    with Server(fsync=True) as server:
        yield lambda: nullcontext(server.new_database())
