"""What a step that has not ended keeps of its tasks and calls. A record's key says which kind it is.

Each is stored as a map of its fields, so a new field needs a default.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, cast

from signoff.engine.state import Layout, Writes
from signoff.model import keys
from signoff.model.control import Send
from signoff.model.encoding import codec
from signoff.model.encoding.classes import Classes
from signoff.model.encoding.fields import as_map, from_stored

EncodedWrites = list[list[Any]]
"""`[key, encoded value]` for each write."""
EncodedTargets = list[Any]
"""For each target, a node's name or `[node, encoded input]`."""


class TaskRecord(NamedTuple):
    """How far a node's task got."""

    writes: EncodedWrites | None = None
    """None unless its node has finished."""
    gotos: EncodedTargets | None = None
    routes: EncodedTargets | None = None
    """None unless its edges have been followed too."""
    handled: bool = False
    error: str | None = None
    revisions: int = 0
    """How often its answers had been replaced when its node finished."""


class CallRecord(NamedTuple):
    """A `@task`, `once()` or tool call."""

    result: bytes | None = None
    """None while it has only been started."""
    arguments: list[Any] | None = None
    generation: int = 0
    """How often a person has had it run afresh."""
    awaited: bool = False
    """It was a plain function that returned something to await, so its caller awaits the replay too."""
    writes: EncodedWrites | None = None
    """What it wrote to the state while it ran."""
    head: int = 0
    """The checkpoint at which it ran. An edit of the state makes another."""


class BegunRecord(NamedTuple):
    """A call that acts on a decision has been started."""

    generation: int
    """How often a person has said that it did not happen."""
    is_open: bool
    """It has neither raised nor paused since, so without a result nobody knows how far it got."""


class Mark(NamedTuple):
    """Something has happened, which its key names."""

    at: float


class FailureRecord(NamedTuple):
    """The error whose handler has paused."""

    cls: str
    text: str


class RepliesRecord(NamedTuple):
    """What models and tools replied to code before it paused."""

    input: bytes
    """A digest of the node's input at the time."""
    replies: list[list[Any]]


Record = TaskRecord | CallRecord | BegunRecord | Mark | FailureRecord | RepliesRecord
_BY_SEGMENT: dict[str, type[Record]] = {
    keys.HANDLING: FailureRecord,
    keys.REPLIES: RepliesRecord,
    keys.BEGUN: BegunRecord,
    keys.WRAPPED: BegunRecord,
    keys.ACTED: Mark,
    keys.KEYED: Mark,
    keys.AWAITED: Mark,
    keys.TRIED: Mark,
    keys.CUT: Mark,
}


def encode(record: Record) -> bytes:
    body = codec.pack(as_map(record))
    codec.check_row(len(body), "a task's result, with what it sends")
    return body


def decode(key: str, body: bytes) -> Record:
    kind = TaskRecord if keys.is_task(key) else _BY_SEGMENT.get(keys.last(key).partition("#")[0], CallRecord)
    return cast(Record, from_stored(kind, codec.unpack(body)))


def results_in(record: Record) -> Iterator[tuple[str | None, bytes]]:
    """The encoded values that a resume would load from a record, each with the state's key if it is a write."""
    if isinstance(record, CallRecord) and record.result is not None:
        yield None, record.result
        yield from ((key, value) for key, value in record.writes or ())
    elif isinstance(record, TaskRecord):
        yield from ((key, value) for key, value in record.writes or ())
        targets = [*(record.gotos or ()), *(record.routes or ())]
        yield from ((None, target[1]) for target in targets if not isinstance(target, str))


def encode_writes(layout: Layout, writes: Writes) -> EncodedWrites:
    return [[key, codec.dumps(value, "key", key)] for key, value in layout.tracked(writes)]


def encode_targets(layout: Layout, targets: Sequence[str | Send] | None, sender: str) -> EncodedTargets | None:
    if targets is None:
        return None
    return [
        t if isinstance(t, str) else [t.node, codec.dumps(layout.storable(t.arg), f"what {sender!r} sends")]
        for t in targets
    ]


def decode_targets(stored: EncodedTargets, classes: Classes) -> list[str | Send]:
    return [t if isinstance(t, str) else Send(t[0], codec.loads(t[1], classes)) for t in stored]


def decode_writes(stored: EncodedWrites, classes: Classes) -> list[tuple[str, Any]]:
    return [(key, codec.loads(blob, classes)) for key, blob in stored]


def with_renamed_targets(key: str, body: bytes, rename: Callable[[str], str]) -> bytes:
    if not isinstance(record := decode(key, body), TaskRecord):
        return body
    gotos, routes = (
        targets and [rename(t) if isinstance(t, str) else [rename(t[0]), t[1]] for t in targets]
        for targets in (record.gotos, record.routes)
    )
    return encode(record._replace(gotos=gotos, routes=routes))
