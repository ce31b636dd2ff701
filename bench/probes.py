"""Running one measurement in a process of its own."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

ROOT = Path(__file__).parent.parent
LIBRARIES = ("signoff", "langgraph")
_CALL = """
import importlib, json, sys
module, name, args = sys.argv[1:]
print(json.dumps(getattr(importlib.import_module(module), name)(*json.loads(args))))
"""


class BenchError(Exception):
    """A workload gave a wrong result, or could not run."""


class Effort(NamedTuple):
    quick: bool
    repeats: int

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full


def expect(holds: object, what: str) -> None:
    if not holds:
        raise BenchError(f"Expected that {what}.")


def environment() -> dict[str, str]:
    """Bytecode is cached, as after an install. The caller's own tracing, database and destinations are left out."""
    left_out = ("PYTHONDONTWRITEBYTECODE", "SIGNOFF_", "LANGSMITH_", "LANGCHAIN_")
    return {name: value for name, value in os.environ.items() if not name.startswith(left_out)}


def python(script: str, *args: str) -> Any:
    """Run a script in a fresh process, and return the JSON on its last line."""
    command = [sys.executable, "-c", script, *args]
    ran = subprocess.run(command, cwd=ROOT, env=environment(), capture_output=True, encoding="utf-8")
    if ran.returncode:
        raise BenchError(f"{' '.join(args)} ended with status {ran.returncode}:\n{ran.stderr}")
    return json.loads(ran.stdout.splitlines()[-1])


def fresh(probe: Callable[..., Any], *args: Any) -> Any:
    """Call a module's function in a fresh process. Its arguments and result travel as JSON."""
    return python(_CALL, probe.__module__, probe.__name__, json.dumps(args))


def compared(measure: Callable[[str], list[float]], repeats: int) -> list[tuple[float, float]]:
    """For each figure that `measure(library)` gives, signoff's median and LangGraph's. The two take turns."""
    rounds = [[measure(library) for library in LIBRARIES] for _ in range(repeats)]
    ours, theirs = (map(median, zip(*runs, strict=True)) for runs in zip(*rounds, strict=True))
    return list(zip(ours, theirs, strict=True))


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


@contextmanager
def sqlite_file() -> Iterator[str]:
    """The path for a new database, alone in a folder that is removed afterwards."""
    with tempfile.TemporaryDirectory(prefix="signoff-bench-") as folder:
        yield os.path.join(folder, "bench.db")


def bytes_beside(path: str) -> int:
    return sum(file.stat().st_size for file in Path(path).parent.rglob("*") if file.is_file())


@contextmanager
def postgres() -> Iterator[Any]:
    """A throwaway server that syncs to disk."""
    from tests.postgres import Server, find_programs

    expect(find_programs(), "PostgreSQL's initdb and pg_ctl are installed")
    with Server(fsync=True) as server:
        yield server
