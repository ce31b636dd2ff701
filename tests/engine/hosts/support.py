"""A graph of one node, waiting, and child processes."""

import asyncio
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypedDict

import httpx

from signoff import Inbox, approve, once
from signoff.graph import START, StateGraph
from signoff.threads.reader import ThreadReader

ROOT = Path(__file__).parents[3]


class State(TypedDict, total=False):
    value: Any
    paid: Any


def one_node(saver, node, name="pay"):
    return StateGraph(State).add_node(name, node).add_edge(START, name).compile(saver, name="payments")


def paying(saver, charge):
    """Asks for an approval, and then calls `charge(value)` once."""
    return one_node(saver, lambda state: {"paid": bool(approve("pay")) and once("charge", charge, state.get("value"))})


def thread(thread_id):
    return {"configurable": {"thread_id": str(thread_id)}}


def approved(graph, thread_id, value=None):
    """Run a thread to its question, and approve that in the inbox."""
    (question,) = graph.invoke({"value": value}, thread(thread_id))["__interrupt__"]
    Inbox(graph.checkpointer).approve(question.id, actor="ana")


def row(saver, thread_id):
    return ThreadReader(saver).get(str(thread_id))


def client(url, **options):
    return httpx.Client(base_url=url, trust_env=False, timeout=20, **options)


async def eventually(condition, seconds=20):
    give_up = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < give_up, "the condition never came true"
        await asyncio.sleep(0.002)


@contextmanager
def child(*args, cwd, env=(), **options):
    """Python with these arguments, which can import `tests`."""
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    env = os.environ | {"PYTHONPATH": path, **dict(env)}
    with subprocess.Popen([sys.executable, *args], cwd=cwd, env=env, encoding="utf-8", **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(15)
            finally:
                process.kill()
