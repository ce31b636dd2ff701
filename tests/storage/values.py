"""Values of every kind that can be stored, a strict way to compare them, and a graph to keep them in."""

import array
import collections
import dataclasses
import datetime
import enum
import ipaddress
import pathlib
import re
import types
import zoneinfo
from typing import Any, Generic, NamedTuple, TypedDict, TypeVar

import pydantic
from hypothesis import strategies as st
from langchain_core import messages
from langchain_core.documents import Document

from signoff.graph import START, StateGraph
from signoff.model.yes_no import TypedNo, YesOrNo

T = TypeVar("T")


class Tide(enum.Enum):
    HIGH = (1, "up")
    LOW = None


class Deck(enum.IntEnum):
    UPPER = 1


class Flagged(enum.StrEnum):
    MALTA = "mt"


class Hazard(enum.Flag):
    FIRE = 1
    ACID = 2


class Berth(NamedTuple):
    quay: Any
    number: int = 0


@dataclasses.dataclass
class Crate:
    holds: Any
    sealed: bool = dataclasses.field(init=False, default=False)

    def __post_init__(self):
        self.sealed, self.stamp = True, "not a field"


@dataclasses.dataclass(frozen=True, slots=True)
class Seal:
    code: Any


@pydantic.dataclasses.dataclass
class Permit:
    covers: Any


class Manifest(pydantic.BaseModel, extra="allow"):
    cargo: Any = pydantic.Field(alias="Cargo")
    weight: int = 0
    _clerk: Any = pydantic.PrivateAttr(None)

    @classmethod
    def of(cls, value):
        made = cls(Cargo=value, remark=("extra",))
        made._clerk = {"id": 7}
        return made


class Pallet(pydantic.BaseModel, Generic[T]):
    load: T


class Codes(pydantic.RootModel[Any]):
    pass


class Label(str):
    pass


class Tonnes(float):
    pass


class Count(int):
    pass


def _one_of(items):
    """Like `sampled_from`, whose description of itself would list every item at every level of nesting."""
    return st.integers(0, len(items) - 1).map(lambda index: items[index])


ZONES = _one_of(
    [
        None,
        datetime.UTC,
        datetime.timezone(datetime.timedelta(minutes=-210), "NST"),
        datetime.timezone(datetime.timedelta(seconds=1)),
        zoneinfo.ZoneInfo("Asia/Shanghai"),
        pydantic.TypeAdapter(datetime.datetime).validate_python("2030-01-01T00:00+05:30").tzinfo,
    ]
)
TEXT = st.text(st.characters(), max_size=8)
URLS = ["AnyUrl", "AnyHttpUrl", "HttpUrl"]
HASHABLE_SAMPLES = [
    *Tide,
    Deck.UPPER,
    Flagged.MALTA,
    Hazard(0),
    Hazard.FIRE | Hazard.ACID,
    2**64,
    -(2**63) - 1,
    "\ud800 lone",
    "\0",
    b"",
    range(3, 90, 7),
    pathlib.Path("/srv/货物 list"),
    pathlib.PurePosixPath("a/../b"),
    pathlib.PureWindowsPath("C:/cargo"),
    ipaddress.ip_network("10.0.0.0/8"),
    ipaddress.ip_network("fd00::/8"),
    ipaddress.ip_interface("10.1.2.3/8"),
    ipaddress.ip_interface("fd00::1/8"),
    re.compile("a.b", re.DOTALL | re.IGNORECASE),
    re.compile(b"\xff+"),
    pydantic.SecretStr("hush"),
    pydantic.SecretBytes(b"hush"),
    *(getattr(pydantic, name)("https://example.com/a?b=1") for name in URLS),
    pydantic.FileUrl("file:///srv/a"),
    pydantic.FtpUrl("ftp://example.com/a"),
    pydantic.WebsocketUrl("wss://example.com/a"),
    pydantic.RedisDsn("redis://example.com:6379/0"),
    pydantic.AnyUrl("https://example.com")._url,
    datetime.datetime(2031, 10, 26, 1, 30, tzinfo=zoneinfo.ZoneInfo("Europe/London"), fold=1),
    Label("fragile"),
    TypedNo("取消"),
    Tonnes(1.5),
    Count(2**70),
]
SAMPLES = [
    *HASHABLE_SAMPLES,
    YesOrNo(False),
    -0.0,
    float("nan"),
    slice(1, None, -1),
    bytearray(b"ab"),
    (bytearray(), b"", [bytearray(b"x")]),
    memoryview(b"ab"),
    array.array("d", [1.5]),
    array.array("B", b"\xc4\x00"),
    pydantic.PostgresDsn("postgresql://example.com/db"),
    collections.defaultdict(None, a=1),
    collections.Counter({("a", 1): 2, "gone": -1}),
    Pallet[int](load=3),
    Document("bill of lading", metadata={"pages": (1, 2)}, id="d"),
    messages.SystemMessage("be brief"),
    messages.HumanMessage([{"type": "text", "text": "你好"}], name="li", id="1"),
    messages.AIMessage("", tool_calls=[{"name": "weigh", "args": {"crates": (1, 2)}, "id": "c"}]),
    messages.AIMessageChunk("par", usage_metadata={"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}),
    messages.ToolMessage("12 t", tool_call_id="c", status="error", artifact={1, 2}),
    messages.ChatMessage("hm", role="critic"),
    messages.RemoveMessage("1"),
]
_KEYS = st.recursive(
    st.one_of(
        st.none(),
        st.booleans(),
        st.integers(),
        st.floats(allow_nan=False),
        st.complex_numbers(allow_nan=False),
        TEXT,
        st.binary(max_size=8),
        st.decimals(allow_nan=False),
        st.fractions(),
        st.uuids(),
        st.dates(),
        st.times(timezones=ZONES),
        st.datetimes(datetime.datetime(2, 1, 1), datetime.datetime(9998, 1, 1), timezones=ZONES),
        st.timedeltas(),
        st.ip_addresses(),
        _one_of(HASHABLE_SAMPLES),
    ),
    lambda inner: st.tuples(inner, inner) | st.frozensets(inner, max_size=3) | inner.map(Seal) | inner.map(Berth),
    max_leaves=3,
)
_WRAPPERS = [
    Crate,
    Berth,
    Permit,
    Codes,
    Manifest.of,
    lambda value: Pallet(load=value),
    lambda value: (value,),
    lambda value: collections.deque([value], maxlen=4),
    lambda value: types.SimpleNamespace(it=value),
]
_MAPPINGS = [
    dict,
    collections.OrderedDict,
    collections.UserDict,
    lambda items: collections.defaultdict(list, items),
    lambda items: collections.ChainMap({}, items),
]


def _applied(makers, arguments):
    return st.builds(lambda make, argument: make(argument), _one_of(makers), arguments)


VALUES = st.recursive(
    _KEYS | _one_of(SAMPLES) | st.sets(_KEYS, max_size=3),
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        _applied(_WRAPPERS, inner),
        _applied(_MAPPINGS, st.dictionaries(_KEYS, inner, max_size=3)),
    ),
    max_leaves=6,
)


def outline(value):
    """Text that is equal only for values of equal types, contents, order and hidden settings, in any process."""
    return f"{type(value).__module__}.{type(value).__qualname__}({_inside(value)})"


def _inside(value):
    if isinstance(value, set | frozenset):
        return ", ".join(sorted(map(outline, value)))
    parts = _parts(value)
    return ascii(value) if parts is None else ", ".join(map(outline, parts))


def _parts(value):
    match value:
        case pydantic.BaseModel():
            return [vars(value), value.model_fields_set, value.model_extra, value.__pydantic_private__]
        case pydantic.SecretStr() | pydantic.SecretBytes():
            return [value.get_secret_value()]
        case Seal():
            return [value.code]
        case Crate() | Permit() | types.SimpleNamespace():
            return [vars(value)]
        case collections.ChainMap():
            return value.maps
        case dict() | collections.UserDict():
            return [getattr(value, "default_factory", None), *(part for item in value.items() for part in item)]
        case list() | tuple() | collections.deque():
            return [getattr(value, "maxlen", None), *value]
        case memoryview():
            return [bytes(value)]
    return None


class Hold(TypedDict, total=False):
    cargo: Any


def hold(saver, node=lambda state: None):
    """A graph that keeps whatever it is given as `cargo`."""
    return StateGraph(Hold).add_node("stow", node).add_edge(START, "stow").compile(saver)
