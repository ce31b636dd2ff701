"""How the class of a stored value is found again, and what happens when it has changed or gone."""

import dataclasses
import subprocess
import sys
import types
from typing import TypedDict

import pydantic
import pytest

from signoff import Inbox, register_type
from signoff.errors import GraphChanged
from signoff.types import Command, interrupt
from tests.graph.kit import THREAD, line
from tests.storage.values import hold

SCRIPT = """
import sys
from dataclasses import dataclass
from typing import TypedDict
from signoff.checkpoint.sqlite import SqliteSaver
from signoff.graph import START, StateGraph
from signoff.types import interrupt

@dataclass
class Parcel:
    grams: int

class State(TypedDict):
    parcels: list[Parcel]

def weigh(state):
    interrupt("Weigh it?")
    print(type(state["parcels"][0]) is Parcel, state["parcels"])

graph = StateGraph(State).add_node(weigh).add_edge(START, "weigh").compile(SqliteSaver("runs.db"))
config = {"configurable": {"thread_id": "p"}}
if __name__ == "__main__":
    graph.invoke({"parcels": [Parcel(250)]}, config)
"""
DATACLASS = "from dataclasses import dataclass, field\n@dataclass\nclass Parcel:\n"
MODEL = "from pydantic import BaseModel, Field\nclass Parcel(BaseModel):\n"
NAMED_TUPLE = "from typing import NamedTuple\nclass Parcel(NamedTuple):\n"


@pytest.fixture
def deploy(monkeypatch, request):
    """Replace the code of a module of the test's own, as a deploy does."""
    name = f"depot_{abs(hash(request.node.nodeid))}"

    def load(source):
        module = types.ModuleType(name)
        monkeypatch.setitem(sys.modules, name, module)
        exec(source, vars(module))
        return module

    return load


@pytest.mark.parametrize("imported_as", ["post", "renamed"])
def test_a_class_of_a_script_is_found_by_a_process_that_imports_the_script(tmp_path, imported_as):
    (tmp_path / "post.py").write_text(SCRIPT)
    subprocess.run([sys.executable, "post.py"], cwd=tmp_path, check=True)
    (tmp_path / "post.py").rename(tmp_path / f"{imported_as}.py")
    resume = f"from {imported_as} import *; import signoff.types as t; graph.invoke(t.Command(resume=1), config)"
    resumed = subprocess.run([sys.executable, "-c", resume], cwd=tmp_path, capture_output=True, text=True)
    assert resumed.stdout == "True [Parcel(grams=250)]\n", resumed.stderr


def test_a_class_defined_in_a_function_works_within_its_process(saver):
    @dataclasses.dataclass
    class Parcel:
        grams: int

    hold(saver).invoke({"cargo": Parcel(5)}, THREAD)
    assert hold(saver).get_state(THREAD).values == {"cargo": Parcel(5)}


def test_a_graph_that_is_built_again_gets_instances_of_its_own_local_classes(memory):
    def build():
        class Parcel(pydantic.BaseModel):
            grams: int

        class State(TypedDict):
            parcel: Parcel | None

        return line(State, weigh=lambda state: {"parcel": Parcel(grams=5)}).compile(memory), Parcel

    (first, _), (second, parcel) = build(), build()
    first.invoke({"parcel": None}, THREAD)
    assert second.get_state(THREAD).values == {"parcel": parcel(grams=5)}


def test_a_class_that_is_gone_is_named_and_the_thread_waits_for_its_return(saver, deploy):
    graph = hold(saver, lambda state: {"cargo": (state["cargo"].grams, interrupt("Post it?"))})
    graph.invoke({"cargo": deploy(DATACLASS + "  grams: int").Parcel(80)}, THREAD)
    deploy("")
    with pytest.raises(GraphChanged, match=r"depot_\d+\.Parcel"):
        graph.invoke(Command(resume="yes"), THREAD)
    assert [question.value for question in Inbox(saver).pending()] == ["Post it?"]
    deploy(DATACLASS + "  grams: int")
    assert graph.invoke(Command(resume="no"), THREAD) == {"cargo": (80, "no")}


def test_a_question_stays_readable_without_its_class(memory, deploy):
    parcel = deploy(MODEL + "  grams: int").Parcel(grams=80)
    hold(memory, lambda state: interrupt({"parcel": parcel})).invoke({}, THREAD)
    deploy("")
    assert [question.value for question in Inbox(memory).pending()] == [{"parcel": {"grams": 80}}]


@pytest.mark.parametrize("kind", [DATACLASS, MODEL, NAMED_TUPLE], ids=["dataclass", "model", "named tuple"])
def test_a_field_that_was_added_since_takes_its_default(memory, deploy, kind):
    hold(memory).invoke({"cargo": deploy(kind + "  grams: int").Parcel(grams=80)}, THREAD)
    newer = deploy(kind + "  grams: int\n  fragile: bool = True")
    assert hold(memory).get_state(THREAD).values["cargo"] == newer.Parcel(grams=80, fragile=True)


@pytest.mark.parametrize("kind", [DATACLASS, MODEL, NAMED_TUPLE], ids=["dataclass", "model", "named tuple"])
def test_a_required_field_that_was_added_since_is_refused_by_the_name_of_its_class(memory, deploy, kind):
    hold(memory).invoke({"cargo": deploy(kind + "  grams: int").Parcel(grams=80)}, THREAD)
    deploy(kind + "  grams: int\n  sender: str")
    with pytest.raises(GraphChanged, match="Parcel"):
        hold(memory).get_state(THREAD)


def test_an_enum_member_that_is_gone_is_refused(memory, deploy):
    source = "import enum\nclass Speed(enum.Enum):\n  SLOW = 1\n"
    hold(memory).invoke({"cargo": deploy(source + "  FAST = 2").Speed.FAST}, THREAD)
    deploy(source)
    with pytest.raises(GraphChanged, match=r"Speed.*FAST"):
        hold(memory).get_state(THREAD)


def test_loading_imports_no_module_that_the_data_names(memory, deploy, tmp_path, monkeypatch):
    module = deploy(DATACLASS + "  grams: int")
    hold(memory).invoke({"cargo": module.Parcel(80)}, THREAD)
    (tmp_path / f"{module.__name__}.py").write_text(DATACLASS + "  grams: int")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, module.__name__)
    with pytest.raises(GraphChanged, match="not imported"):
        hold(memory).get_state(THREAD)
    assert module.__name__ not in sys.modules


@pytest.mark.parametrize(
    "now",
    [
        "def Parcel(*args, **kwargs): calls.append(1)",
        "class Parcel:\n  def __new__(cls, *args, **kwargs): calls.append(1)",
        "def __getattr__(name): calls.append(name); raise AttributeError(name)",
        DATACLASS + "  @property\n  def grams(self): return 0\n  @grams.setter\n  def grams(self, to): calls.append(1)",
    ],
    ids=["function", "plain class", "lazy attribute", "property"],
)
def test_loading_calls_nothing_that_now_stands_under_a_stored_name(memory, deploy, now):
    hold(memory).invoke({"cargo": deploy(DATACLASS + "  grams: int").Parcel(80)}, THREAD)
    module = deploy(f"calls = []\n{now}")
    with pytest.raises(GraphChanged, match="Parcel"):
        hold(memory).get_state(THREAD)
    assert module.calls == []


@pytest.mark.parametrize(
    "source",
    [
        DATACLASS + "  grams: int\n  def __post_init__(self): self.grams += 10",
        MODEL + "  grams: int\n  def model_post_init(self, _): self.grams += 10",
    ],
    ids=["dataclass", "model"],
)
def test_loading_runs_no_constructor(memory, deploy, source):
    hold(memory).invoke({"cargo": deploy(source).Parcel(grams=80)}, THREAD)
    assert hold(memory).get_state(THREAD).values["cargo"].grams == 90


def test_a_registered_type_must_be_registered_where_it_is_loaded(memory, deploy):
    old = deploy("class Stamp: pass")
    register_type(old.Stamp, lambda stamp: "penny black", lambda name: old.Stamp())
    hold(memory).invoke({"cargo": old.Stamp()}, THREAD)
    deploy("class Stamp: pass")
    with pytest.raises(GraphChanged, match=r"Stamp.*not registered"):
        hold(memory).get_state(THREAD)
