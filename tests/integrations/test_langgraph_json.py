"""A `langgraph.json` names graphs for the command line."""

import json
import os
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.cli.conftest import ROOT

GRAPHS = """
import os
from contextlib import asynccontextmanager, contextmanager
from typing import TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

from .words import GREETING


class State(TypedDict):
    said: str


def greet(state, store):
    interrupt("Greet?")
    store.put(("seen",), "last", {"who": os.environ["WHO"]})
    return {"said": f"{GREETING} {store.get(('seen',), 'last').value['who']} {os.environ['WHERE']}"}


builder = StateGraph(State).add_node(greet).add_edge(START, "greet")
compiled = builder.compile(name="its own name")


def factory(config):
    return builder if config["configurable"] == {} else None


async def awaited():
    return compiled


@contextmanager
def entered():
    yield compiled


@asynccontextmanager
async def connected():
    yield compiled
"""
KINDS = ("compiled", "builder", "factory", "awaited", "entered")
PROJECT = "my project/langgraph.json"


def project(**settings):
    package = Path("my project/src/shop")
    package.mkdir(parents=True)
    for name, source in {"__init__": "", "words": "GREETING = 'hello'", "graph": GRAPHS}.items():
        (package / f"{name}.py").write_text(source)
    Path("my project/.env").write_text('# who\nexport WHO="张三"\nWHERE=file\n', "utf-8-sig")
    graphs = {kind: f"./src/shop/graph.py:{kind}" for kind in KINDS}
    graphs["客服"] = {"path": "shop.graph:compiled", "description": "Greets."}
    usual = {"dependencies": [".", "langchain"], "graphs": graphs, "env": ".env", "python_version": "3.12"}
    Path(PROJECT).write_text(json.dumps(usual | settings))


def test_each_kind_of_graph_runs_under_its_key_with_the_environment_and_a_store(process, cli):
    project()
    for name in (*KINDS, "客服"):
        ran = process("run", f"{PROJECT}:{name}", "--thread", name, "--input", "{}", "--json")
        [question] = json.loads(ran.ok())["questions"]
        assert question["graph"] == name
        cli("answer", question["id"], "yes").ok()
    process("worker", PROJECT, "--until-idle", env={"WHERE": "shell"}).ok()
    assert cli.json("inbox") == []
    for name in ("factory", "客服"):
        ran = process("run", f"{PROJECT}:{name}", "--thread", name, "--json")
        assert json.loads(ran.ok())["values"] == {"said": "hello 张三 shell"}


def test_files_of_one_name_in_two_folders_are_two_graphs(process):
    for name in ("a", "b"):
        Path(name).mkdir()
        Path(name, "graph.py").write_text(
            f"from langgraph.graph import *\n"
            f"graph = StateGraph(dict).add_node('{name}', dict).add_edge(START, '{name}')"
        )
    Path("langgraph.json").write_text(json.dumps({"graphs": {name: f"./{name}/graph.py:graph" for name in "ab"}}))
    assert "Working on 'a', 'b'" in process("worker", "langgraph.json", "--until-idle").err


@pytest.mark.parametrize(
    ("settings", "name", "told"),
    [
        ({"store": {"ttl": {"default_ttl": 5}}}, ":builder", "the key 'store'"),
        ({"novel": True}, ":builder", "the key 'novel'"),
        ({"graphs": []}, "", "names no graphs"),
        ({"graphs": {"a": 5}}, "", "where graph 'a' is"),
        ({"graphs": {"a": "./gone.py:graph"}}, "", "There is no file"),
        ({"graphs": {"a": "./src/shop/graph.py:connected"}}, "", "async context manager"),
        ({"env": {"SIGNOFF_DB": "other.db"}}, ":builder", "sets SIGNOFF_DB"),
        ({}, "", "has several graphs"),
        ({}, ":other", "one of: compiled, builder"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name_and_no_database_is_made(process, settings, name, told):
    project(**settings)
    assert told in process("run", PROJECT + name, "--input", "{}").refusal()
    assert not Path("signoff.db").exists()


def test_a_projects_auth_lets_nobody_in_and_the_server_says_so(process):
    project(auth={"path": "./auth.py:auth"})
    Path("my project/auth.py").write_text("raise SystemExit('It must not run.')")
    key = json.loads(process("users", "add", "olga", "--role", "operator", "--json").ok())["key"]
    line = [sys.executable, "-m", "signoff", "serve", PROJECT, "--port", "0", "--json"]
    env = {**os.environ, "PYTHONPATH": str(ROOT / "src")}
    with subprocess.Popen(line, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8") as server:
        try:
            with httpx.Client(base_url=json.loads(server.stdout.readline())["url"], trust_env=False) as http:
                theirs, ours = (
                    http.post("/assistants/search", json={}, headers={"x-api-key": given}) for given in ("token", key)
                )
        finally:
            server.terminate()
        said = server.communicate(timeout=60)[1]
    assert (theirs.status_code, len(ours.json())) == (401, len(KINDS) + 1)
    assert '"auth"' in said and "own operators" in said
