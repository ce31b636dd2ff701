"""Every thread ends or says why not, and whatever is stored loads again."""

import asyncio
import collections
import datetime
import decimal
import fractions
import pathlib
import threading
import uuid

import numpy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from signoff import Inbox, Worker, approve
from signoff.checkpoint.base import open_saver
from signoff.checkpoint.memory import InMemorySaver
from signoff.errors import UnstorableValue
from signoff.graph import START, StateGraph
from signoff.model.encoding import codec
from signoff.types import Send
from tests.engine.hosts.support import State, approved, one_node, row, thread
from tests.server.running import until
from tests.worker.notify.support import working


class Timeout(BaseException):
    """As gevent's is."""


def failures(saver, thread_id):
    return [event.detail["error"] for event in Inbox(saver).audit(thread_id) if event.kind == "failed"]


def either(is_async, node):
    async def twin(state):
        return node(state)

    return twin if is_async else node


@pytest.mark.parametrize("error", [Timeout, SystemExit, KeyboardInterrupt, GeneratorExit, asyncio.CancelledError])
def test_a_node_that_raises_a_base_exception_fails_its_thread(memory, driver, error):
    runs = []

    def pay(state):
        runs.append(approve("pay"))
        raise error

    graph = one_node(memory, either(driver.is_async, pay))
    (question,) = driver.invoke(graph, {}, thread("t"))["__interrupt__"]
    Inbox(memory).approve(question.id, actor="ana")
    Worker(graph).run_until_idle()
    (failure,) = failures(memory, "t")
    assert (error.__name__ in failure, len(runs)) == (True, 1)
    assert (row(memory, "t").status, row(memory, "t").holder, row(memory, "t").due_at) == ("failed", None, None)


def test_a_step_that_is_too_large_fails_its_thread(saver, monkeypatch):
    monkeypatch.setattr(codec, "MAX_STEP_BYTES", 100_000)
    builder = StateGraph(State).add_node("gate", lambda _: {"paid": bool(approve("go"))}).add_edge(START, "gate")
    builder.add_node("check", lambda _: None)
    builder.add_conditional_edges("gate", lambda _: [Send("check", {"value": f"{n}" * 10_000}) for n in range(20)])
    approved(graph := builder.compile(saver, name="checks"), "t")
    Worker(graph).run_until_idle()
    (failure,) = failures(saver, "t")
    assert "100,000 bytes" in failure
    assert (row(saver, "t").status, row(saver, "t").holder) == ("failed", None)


@pytest.mark.parametrize("is_async", [False, True])
def test_cancelled_threads_whose_nodes_hang_free_their_slots(saver, is_async):
    hanging, release = [], threading.Event()

    def pay(state):
        if approve("pay") and state["value"]:
            hanging.append(state["value"])
            release.wait(60)
        return {"paid": True}

    async def apay(state):
        if approve("pay") and state["value"]:
            hanging.append(state["value"])
            await asyncio.to_thread(release.wait, 60)
        return {"paid": True}

    starting = one_node(saver, pay)
    with working(one_node(saver, apay if is_async else pay), concurrency=2):
        try:
            for name in "ab":
                approved(starting, name, name)
            until(lambda: len(hanging) == 2)
            approved(starting, "quick")
            for name in "ab":
                Inbox(saver).cancel(name, actor="ana")
            until(lambda: row(saver, "quick").status == "done", 20)
        finally:
            release.set()
    until(lambda: not any(row(saver, name).holder for name in "ab"))
    assert [row(saver, name).status for name in "ab"] == ["cancelled"] * 2


ARGUMENTS = {
    int: st.tuples(st.integers()),
    float: st.tuples(st.floats(allow_nan=False)),
    complex: st.tuples(st.complex_numbers(allow_nan=False)),
    str: st.tuples(st.text()),
    **dict.fromkeys([bytes, bytearray], st.tuples(st.binary())),
    **dict.fromkeys([list, tuple, set, frozenset, collections.deque], st.tuples(st.lists(st.integers()))),
    **dict.fromkeys(
        [dict, collections.OrderedDict, collections.Counter], st.tuples(st.dictionaries(st.text(), st.integers()))
    ),
    **dict.fromkeys([decimal.Decimal, fractions.Fraction, datetime.timedelta], st.tuples(st.integers(-999, 999))),
    **dict.fromkeys([datetime.date, datetime.datetime], st.tuples(st.integers(1, 9999), st.just(2), st.just(3))),
    uuid.UUID: st.tuples(st.uuids().map(str)),
    pathlib.PurePosixPath: st.tuples(st.just("a/b")),
}


def _own_constructor(base):
    def __new__(cls, unit, *args):
        return base.__new__(cls, *(args if base.__new__ is not object.__new__ else ()))

    def __init__(self, unit, *args):
        base.__init__(self, *(args if base.__init__ is not object.__init__ else ()))
        vars(self)["unit"] = unit

    return {"__new__": __new__, "__init__": __init__}


def _subclass(base, style):
    body = {"plain": {}, "slots": {"__slots__": ()}, "text": {"__str__": lambda _: "?"}, "own": _own_constructor(base)}
    name = f"{style}_{base.__name__}"
    globals()[name] = type(name, (base,), {"__module__": __name__, **body[style]})
    return globals()[name]


SUBCLASSES = [(_subclass(base, s), base, s) for base in ARGUMENTS for s in ("plain", "slots", "text", "own")]


@st.composite
def instances(draw):
    cls, base, style = draw(st.sampled_from(SUBCLASSES))
    return cls(*(["kg"] if style == "own" else []), *draw(ARGUMENTS[base]))


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(instances())
def test_an_instance_of_any_subclass_of_a_built_in_type_is_refused_or_loads_again(value):
    graph = one_node(InMemorySaver(), lambda _: {"value": [value]})
    try:
        graph.invoke({}, thread("t"))
    except UnstorableValue:
        assert not isinstance(value, str | int | float) or type(value).__name__.startswith("own")
    else:
        (loaded,) = graph.get_state(thread("t")).values["value"]
        assert (type(loaded), loaded, getattr(loaded, "unit", 0)) == (type(value), value, getattr(value, "unit", 0))


def test_numpy_scalars_and_arrays_are_asked_about_and_come_back_as_they_were(saver, db_url):
    grid = numpy.arange(6.0).reshape(2, 3)
    scalars = [grid.mean(), numpy.float32(1.5), numpy.int64(3), numpy.uint8(7), numpy.True_, numpy.complex128(1j)]
    scalars += [numpy.str_("张"), numpy.bytes_(b"a"), numpy.datetime64("2030-01-05"), numpy.timedelta64(3, "h")]
    arrays = [grid, grid.T, grid[:, ::2], numpy.array(5), numpy.array([]), numpy.array(["spam", "火腿"])]
    values = [*scalars, *arrays, numpy.zeros(2, dtype=[("x", ">i4"), ("y", "f8")])]

    def pay(state):
        return {"paid": bool(approve("publish", {"score": state["value"][0], "grid": grid}))}

    approved(one_node(saver, pay), "t", values)
    with open_saver(db_url) as reopened:
        Worker(graph := one_node(reopened, pay)).run_until_idle()
        state = graph.get_state(thread("t")).values
    assert state["paid"]
    for loaded, value in zip(state["value"], values, strict=True):
        assert type(loaded) is type(value)
        numpy.testing.assert_array_equal(loaded, value, strict=True)
