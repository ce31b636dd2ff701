"""`cli` runs a command in this process, and `process` in a real one. Both start in an empty folder."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import pytest
from typer.testing import CliRunner

from signoff.cli import app

ROOT = Path(__file__).parents[2]
SHOP = "tests.cli.shop"


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    def ok(self):
        assert self.code == 0, self.err
        return self.out

    def refusal(self):
        """The one line that a refused command prints."""
        assert (self.code, self.out, self.err.count("\n")) == (1, "", 1), self
        return self.err


class Cli:
    def __call__(self, *args, input=None):
        # The hook would outlast the command, and other tests in this process use the real LangGraph.
        ran = CliRunner(env={"SIGNOFF_NO_INSTALL": "1"}).invoke(
            app, list(map(str, args)), input=input, catch_exceptions=False
        )
        return Ran(ran.exit_code, ran.stdout, ran.stderr)

    def json(self, *args, **options):
        return json.loads(self(*args, "--json", **options).ok())

    def start(self, graph, thread="t", **state):
        """Run one of the shop's graphs, and return the id of its question if it asks one."""
        ran = self.json("run", f"{SHOP}:{graph}", "--thread", thread, "--input", json.dumps(state))
        return next((question["id"] for question in ran["questions"]), None)

    def finish(self, graph, thread="t"):
        return self.json("run", f"{SHOP}:{graph}", "--thread", thread)["values"].get("result")


class Process:
    def __init__(self):
        self.started = []

    def start(self, *args, env=(), **pipes):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **pipes}
        env = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, [ROOT / "src", ROOT])), **dict(env)}
        self.started.append(subprocess.Popen([sys.executable, "-m", "signoff", *map(str, args)], env=env, **pipes))
        return self.started[-1]

    def end(self, child, input=b""):
        out, err = child.communicate(input, timeout=120)
        return Ran(child.returncode, (out or b"").decode(), err.decode())

    def __call__(self, *args, input="", env=()):
        return self.end(self.start(*args, env=env), input.encode())


def wait_for(condition):
    give_up = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.05)


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in [name for name in os.environ if name.startswith("SIGNOFF_") and name != "SIGNOFF_NO_SKIPS"]:
        monkeypatch.delenv(name)


@pytest.fixture
def each_db(db_url, monkeypatch):
    monkeypatch.setenv("SIGNOFF_DB", db_url)
    return db_url


@pytest.fixture
def cli():
    return Cli()


@pytest.fixture
def process():
    process = Process()
    yield process
    for child in process.started:
        with child:
            child.kill()
