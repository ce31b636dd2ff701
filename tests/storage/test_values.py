"""What you store is what you load, and what cannot be stored is refused by name."""

import collections
import dataclasses
import gc
import json
import subprocess
import sys
import threading
from pathlib import Path
from uuid import uuid4

import pytest
from hypothesis import HealthCheck, given, settings

from signoff import register_type
from signoff.errors import InvalidAnswer, UnstorableValue
from signoff.model.encoding.stdtypes import RECIPES
from signoff.store.memory import InMemoryStore
from signoff.types import Command, interrupt
from tests.graph.kit import THREAD, ask, line, mark, open_questions, thread
from tests.storage.values import SAMPLES, VALUES, Crate, Manifest, hold, outline

ROOT = Path(__file__).parents[2]
seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))

READER = """
import json, sys
from signoff.checkpoint.base import open_saver
from tests.storage.values import hold, outline
with open_saver(sys.argv[1]) as saver:
    cargo = hold(saver).get_state({"configurable": {"thread_id": "all"}}).values["cargo"]
print(json.dumps([outline(value) for value in cargo]))
"""


@settings(seeded, max_examples=250)
@given(value=VALUES)
def test_a_value_comes_back_exactly_as_state_as_question_and_as_answer(memory, value):
    config, expected = thread(str(uuid4())), outline(value)
    graph = hold(memory, lambda state: {"cargo": [state["cargo"], interrupt(value)]})
    graph.invoke({"cargo": value}, config)
    (question,) = graph.get_state(config).interrupts
    assert outline(question.value) == expected
    graph.invoke(Command(resume={question.id: value}), config)
    assert [outline(part) for part in graph.get_state(config).values["cargo"]] == [expected, expected]


@pytest.fixture(scope="module")
def many_values():
    values = list(SAMPLES)

    @settings(seeded, max_examples=150)
    @given(VALUES)
    def collect(value):
        values.append(value)

    collect()
    return values


def test_values_come_back_exactly_in_a_fresh_process(saver, db_url, many_values):
    hold(saver).invoke({"cargo": many_values}, thread("all"))
    read = subprocess.run([sys.executable, "-c", READER, db_url], cwd=ROOT, capture_output=True, text=True)
    assert read.returncode == 0, read.stderr
    assert json.loads(read.stdout) == [outline(value) for value in many_values]


def test_the_random_values_reach_every_standard_type_that_can_be_stored(many_values):
    text = outline(many_values)
    assert [name for name in RECIPES if f"{name}(" not in text and RECIPES[name].module != "numpy"] == []


@pytest.mark.parametrize(
    ("value", "path", "kind"),
    [
        (threading.Lock(), "", "_thread.lock"),
        ({"crew": [1, object()]}, " at ['crew'][1]", "builtins.object"),
        (Crate({"on": lambda: 1}), " at .holds['on']", "builtins.function"),
        (Manifest(Cargo=(1, ValueError())), " at .cargo[1]", "builtins.ValueError"),
        ([collections.defaultdict(lambda: 1)], " at [0]", "collections.defaultdict"),
        ({"rows": iter([])}, " at ['rows']", "builtins.list_iterator"),
        ([type("Special", (dict,), {"__module__": "yard"})()], " at [0]", "yard.Special"),
    ],
)
def test_a_value_that_cannot_be_stored_fails_its_step_naming_key_path_and_type(memory, value, path, kind):
    results = [value, "mended"]
    graph = hold(memory, lambda state: {"cargo": results.pop(0)})
    with pytest.raises(UnstorableValue) as refusal:
        graph.invoke({"cargo": "before"}, THREAD)
    assert f"key 'cargo'{path}: it is a {kind}" in str(refusal.value)
    assert graph.get_state(THREAD)[:2] == ({"cargo": "before"}, ("stow",))
    assert graph.invoke(None, THREAD) == {"cargo": "mended"}


def test_input_that_cannot_be_stored_starts_no_thread(saver):
    with pytest.raises(UnstorableValue, match=r"builtins\.object"):
        hold(saver).invoke({"cargo": object()}, THREAD)
    assert list(hold(saver).get_state_history(THREAD)) == []


def test_without_a_checkpointer_the_state_may_hold_anything():
    lock = threading.Lock()
    assert hold(None).invoke({"cargo": lock}) == {"cargo": lock}


def test_a_value_that_contains_itself_is_refused(memory):
    ring = []
    ring.append(ring)
    with pytest.raises(UnstorableValue, match="contains itself"):
        hold(memory).invoke({"cargo": ring}, THREAD)


def nested(depth, wrap=lambda value: [value]):
    value = "core"
    for _ in range(depth):
        value = wrap(value)
    return value


@pytest.mark.parametrize("wrap", [lambda value: [value], lambda value: (value,), lambda value: {"in": value}])
@pytest.mark.parametrize("depth", [100, 255, 256, 510, 511, 512, 1022, 1023, 1024, 5000])
def test_a_deep_value_is_refused_or_else_can_be_loaded(memory, depth, wrap):
    graph = hold(memory, lambda state: {"cargo": nested(depth, wrap)})
    try:
        graph.invoke({"cargo": None}, THREAD)
    except UnstorableValue as refusal:
        assert depth > 100 and "nested too deeply" in str(refusal)
    else:
        value = graph.get_state(THREAD).values["cargo"]
        for _ in range(depth):
            (value,) = value.values() if isinstance(value, dict) else value
        assert value == "core"


@pytest.mark.parametrize("answer", [object(), "x" * 2**21, nested(100)], ids=["unknown type", "large", "deep"])
def test_an_answer_that_cannot_be_stored_leaves_the_question_open(memory, answer):
    graph = line(clear=ask("Clear it?"), sail=mark("sail")).compile(memory)
    graph.invoke({}, THREAD)
    waiting = open_questions(graph)
    with pytest.raises(InvalidAnswer, match="still open"):
        graph.invoke(Command(resume=answer), THREAD)
    assert open_questions(graph) == waiting
    assert graph.invoke(Command(resume="ok"), THREAD) == {"trail": ["ok", "sail"]}


def test_a_registered_type_is_stored_through_its_own_functions(saver):
    class Money:
        def __init__(self, cents, currency):
            self.cents, self.currency = cents, currency

    with pytest.raises(UnstorableValue, match="register_type"):
        hold(saver).invoke({"cargo": Money(5, "CNY")}, THREAD)
    register_type(Money, lambda money: (money.cents, money.currency), lambda parts: Money(*parts))
    hold(saver).invoke({"cargo": {"fee": Money(5, "CNY")}}, THREAD)
    fee = hold(saver).get_state(THREAD).values["cargo"]["fee"]
    assert (type(fee), vars(fee)) == (Money, {"cents": 5, "currency": "CNY"})


def test_registering_a_dataclass_keeps_its_live_fields_out_of_the_database(memory):
    @dataclasses.dataclass
    class Radio:
        channel: int
        lock: object = dataclasses.field(default_factory=threading.Lock, compare=False)

    register_type(Radio, lambda radio: radio.channel, Radio)
    hold(memory).invoke({"cargo": Radio(16)}, THREAD)
    assert hold(memory).get_state(THREAD).values == {"cargo": Radio(16)}


def test_a_value_stored_while_another_is_half_encoded_is_its_own():
    """The garbage collector can run other code, or let another thread in, at any allocation."""
    outer, inner, seen, thresholds = InMemoryStore(), InMemoryStore(), [], gc.get_threshold()

    def meddle(phase, info):
        inner.put(("notes",), "n", {"text": "a"})
        seen.append(inner.get(("notes",), "n").value)

    gc.callbacks.append(meddle)
    gc.set_threshold(1)
    try:
        for _ in range(5):
            outer.put(("notes",), "n", {"rows": [[(1, 2)]]})
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(meddle)
    assert seen and all(value == {"text": "a"} for value in seen)
    assert outer.get(("notes",), "n").value == {"rows": [[(1, 2)]]}
