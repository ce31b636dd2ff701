"""Small graphs and shorthands for tests of the promises."""

import operator
import threading
import time
from contextlib import contextmanager
from typing import Annotated, Any, TypedDict

from signoff import Worker, approve
from signoff.checkpoint.base import database_of
from signoff.graph import START, StateGraph

HOUR, DAY = 3600, 86_400
PATIENCE = 90
REFUND = {"to": "张三", "amount": 40}


class State(TypedDict, total=False):
    log: Annotated[list, operator.add]
    amount: Any
    result: Any


class Crash(BaseException):
    """Ends a run as Ctrl-C would: no `except Exception` sees it."""


def thread(name, **configurable):
    return {"configurable": {"thread_id": name, **configurable}}


T = thread("t")


def chain(saver, *nodes, name="job", **options):
    """A graph that runs these functions, or (name, function) pairs, one after another."""
    builder, last = StateGraph(State), START
    for node in nodes:
        label, work = node if isinstance(node, tuple) else (node.__name__, node)
        builder.add_node(label, work).add_edge(last, label)
        last = label
    return builder.compile(checkpointer=saver, name=name, **options)


def side_by_side(saver, *nodes, name="job"):
    builder = StateGraph(State)
    for node in nodes:
        builder.add_node(node).add_edge(START, node.__name__)
    return builder.compile(checkpointer=saver, name=name)


def gate(saver, args=REFUND, name="job", **terms):
    """A graph whose result is the decision on a refund."""
    return chain(saver, ("gate", lambda state: {"result": approve("refund", args, **terms)}), name=name)


def ask(graph, config=T, **input):
    """Start a run, and return the id of the one question that it stops at."""
    return asked(graph.invoke({"log": [], **input}, config))


def asked(output):
    (interrupt,) = output["__interrupt__"]
    return interrupt.id


def finish(graph, config=T, **options):
    """Let a worker do what is due, and return the thread's state."""
    Worker(graph, **options).run_until_idle()
    return graph.get_state(config).values


def kinds(inbox, thread_id="t"):
    return [event.kind for event in inbox.audit(thread_id)]


def ids(questions):
    return [question.id for question in questions]


def later(saver, seconds):
    database_of(saver).skew += seconds


def until(condition, seconds=PATIENCE):
    """Wait for a condition to give something true, and return that."""
    give_up = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < give_up, "the condition never came true"
        time.sleep(0.02)
    return found


class Hold:
    """Keeps a node at one place until the test lets it go."""

    def __init__(self):
        self.reached, self.released = threading.Event(), threading.Event()

    def __call__(self):
        self.reached.set()
        assert self.released.wait(PATIENCE)

    @contextmanager
    def holding(self):
        assert self.reached.wait(PATIENCE)
        try:
            yield
        finally:
            self.released.set()


@contextmanager
def running(worker):
    beside = threading.Thread(target=worker.run)
    beside.start()
    try:
        yield worker
    finally:
        worker.stop()
        beside.join(PATIENCE)
    assert not beside.is_alive()
