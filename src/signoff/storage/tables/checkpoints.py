"""The checkpoints' table: a thread's state between steps, each row a change to its parent's.

A number `seq` orders a thread's checkpoints across all namespaces. Its high half is the fencing number of the claim
that wrote it, so no two runs ever choose the same one. `base` is the nearest ancestor that holds a full copy.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from signoff.model.encoding import codec
from signoff.storage.db.database import Row, Tx
from signoff.storage.encoding import deltas
from signoff.storage.encoding.deltas import Delta

META = ""
"""The key under which a checkpoint's metadata is stored beside the state's keys."""
NO_META = codec.pack({})
NEWEST = 2**63 - 1
_ROW_COST = 200
"""What reading one more row costs, counted in bytes."""
_SLACK = 8192

Results = list[list[Any]]
"""What the tasks of a step wrote: `[index, [[key, encoded value], ...]]` for each."""

INSERT = "INSERT INTO signoff_checkpoints VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
_IN_NAMESPACE = "FROM signoff_checkpoints WHERE thread_id = ? AND /*md5*/(ns) = /*md5*/(?)"
_SELECT = f"SELECT seq, parent, base, owner, body {_IN_NAMESPACE}"


class Planned(NamedTuple):
    """A task that comes next."""

    number: int
    """Its index in the step."""
    node: str
    input: bytes | None
    """Encoded, if it was sent one."""


class Trace(NamedTuple):
    """What the planner remembers of how a run got to a checkpoint."""

    ran: list[str]
    """The nodes of the step before."""
    pinned: list[int]
    """The tasks that no edge would bring back, if an edit has those nodes' edges followed again."""
    joins: dict[str, list[str]]
    """Which nodes have arrived at each join."""
    deferred: list[str]
    spare: int
    """The first task index that is unused."""


NO_TRACE = Trace([], [], {}, [], 0)


@dataclass(slots=True, eq=False)
class Checkpoint:
    """State, and the tasks that run on it next."""

    ns: str
    owner: str
    """The key of the call that runs this subgraph; empty at the top."""
    seq: int
    round: int
    """The `seq` at which its tasks were planned. An edit keeps it, and so the tasks' ids and questions."""
    step: int
    source: str
    at: float
    tasks: list[Planned]
    trace: Trace
    blobs: dict[str, Any]
    """Encoded values by key. A run holds a long list as `Pieces`; what is read from the table is bytes."""
    results: Results
    parent: int | None = None
    prior: "Checkpoint | None" = None
    """Until it is stored: the stored checkpoint that it will be a change to."""
    base: int = 0
    """Zero until it is stored."""
    cost: int = 0
    """Bytes that a load reads after the full copy."""

    @property
    def meta(self) -> dict[str, Any]:
        blob = self.blobs.get(META, NO_META)
        return {} if blob == NO_META else dict(codec.unpack(blob))


def as_row(thread_id: str, point: Checkpoint) -> Row:
    """Turn a checkpoint into its row, which from then on counts as stored."""
    prior, blobs = point.prior, point.blobs
    changes: dict[str, Delta | None] | None = None
    point.base, point.prior = point.seq, None
    if prior is not None:
        point.parent, old, cost = prior.seq, prior.blobs, prior.cost + _ROW_COST
        changed: dict[str, Delta | None] = {}
        for key in old:
            if key not in blobs:
                changed[key] = None
        for key, blob in blobs.items():
            if (before := old.get(key)) != blob:
                delta = changed[key] = blob if len(blob) < deltas.SMALL else deltas.difference(before, blob)
                cost += len(delta[2] if type(delta) is list else delta)
        # A full copy is due once the changes cost twice as much to read as the state does. That bounds a load by the
        # size of the state, and all the copies together by the size of the changes.
        if cost < _SLACK or cost < _SLACK + 2 * sum(map(len, blobs.values())):
            changes, point.base, point.cost = changed, prior.base, cost
    if changes is None:
        changes = {key: bytes(blob) for key, blob in blobs.items()}
    tasks = [*map(list, point.tasks)]
    body = [point.round, point.step, point.source, point.at, tasks, [*point.trace], point.results, point.cost, changes]
    return thread_id, point.ns, point.seq, point.parent, point.base, point.owner, codec.pack(body)


def _assemble(ns: str, wanted: Iterable[int], rows: Sequence[Row]) -> list[Checkpoint]:
    """Build the wanted checkpoints, oldest first, from rows that hold their ancestry back to a full copy."""
    by_seq = {row[0]: row for row in rows}
    built: dict[int, Checkpoint] = {}
    for seq in sorted(wanted):
        _, parent, base, owner, body = by_seq[seq]
        round, step, source, at, tasks, trace, results, cost, changes = codec.unpack(body)
        chains: dict[str, list[Delta]] = {}
        older = seq
        while True:
            for key, delta in changes.items():
                chain = chains.setdefault(key, [])
                if not chain or type(chain[-1]) is list:
                    chain.append(delta)
            if older == base:
                break
            older = by_seq[older][1]
            if older in built:
                changes, older = built[older].blobs, base
            else:
                changes = codec.unpack(by_seq[older][4])[-1]
        blobs = {key: deltas.rebuild(chain) for key, chain in chains.items() if chain[0] is not None}
        tasks, trace = list(map(Planned._make, tasks)), Trace(*trace)
        built[seq] = Checkpoint(
            ns, owner, seq, round, step, source, at, tasks, trace, blobs, results, parent, None, base, cost
        )
    return list(built.values())


def page(tx: Tx, thread_id: str, ns: str, before: int, limit: int) -> list[Checkpoint]:
    """A namespace's checkpoints older than `before`, newest first."""
    if not (rows := tx.rows(f"{_SELECT} AND seq < ? ORDER BY seq DESC LIMIT ?", (thread_id, ns, before, limit))):
        return []
    wanted = [row[0] for row in rows]
    base, oldest = min(row[2] for row in rows), min(wanted)
    if base < oldest:
        rows = rows + tx.rows(f"{_SELECT} AND seq >= ? AND seq < ?", (thread_id, ns, base, oldest))
    return _assemble(ns, wanted, rows)[::-1]


def _first_later(tx: Tx, thread_id: str, ns: str, where: str, *params: Any) -> Callable[[], Checkpoint | None]:
    """The first checkpoint that a query finds. One statement reads it and the rows back to its full copy."""

    found = f"{_IN_NAMESPACE} {where} LIMIT 1"
    sql = f"{_SELECT} AND seq >= (SELECT base {found}) AND seq <= (SELECT seq {found})"
    read = tx.later(sql, (thread_id, ns, *(thread_id, ns, *params) * 2))
    return lambda: _assemble(ns, [max(row[0] for row in rows)], rows)[0] if (rows := read()) else None


def _first(tx: Tx, thread_id: str, ns: str, where: str, *params: Any) -> Checkpoint | None:
    return _first_later(tx, thread_id, ns, where, *params)()


def head_later(tx: Tx, thread_id: str, ns: str = "") -> Callable[[], Checkpoint | None]:
    """A namespace's newest checkpoint."""
    return _first_later(tx, thread_id, ns, "ORDER BY seq DESC")


def latest(tx: Tx, thread_id: str, ns: str, skips: Sequence[Sequence[int]] = ()) -> Checkpoint | None:
    """A namespace's newest checkpoint, leaving out the ranges of `seq` that forks have abandoned."""
    last = NEWEST
    while point := _first(tx, thread_id, ns, "AND seq <= ? ORDER BY seq DESC", last):
        if not (starts := [start for start, end in skips if start < point.seq < end]):
            return point
        last = min(starts)
    return None


def latest_of(tx: Tx, thread_id: str, ns: str, owner: str, since: int) -> Checkpoint | None:
    """The newest checkpoint of one call of a subgraph, which began after `since`."""
    return _first(tx, thread_id, ns, "AND seq > ? AND owner = ? ORDER BY seq DESC", since, owner)


def before_call(tx: Tx, thread_id: str, ns: str, owner: str) -> Checkpoint | None:
    """A subgraph's newest checkpoint from before one call of it."""
    first = f"SELECT min(seq) {_IN_NAMESPACE} AND owner = ?"
    return _first(tx, thread_id, ns, f"AND seq < ({first}) ORDER BY seq DESC", thread_id, ns, owner)


def find(tx: Tx, thread_id: str, ns: str, seq: int) -> Checkpoint | None:
    return _first(tx, thread_id, ns, "AND seq = ?", seq)


def successor(tx: Tx, thread_id: str, point: Checkpoint) -> Checkpoint | None:
    """The first child of a checkpoint that holds the results of its tasks."""
    after = point.seq
    while child := _first(tx, thread_id, point.ns, "AND seq > ? AND parent = ? ORDER BY seq", after, point.seq):
        if child.results:
            return child
        after = child.seq
    return None


def records(tx: Tx, thread_id: str, round: int) -> dict[str, bytes]:
    """What the tasks and calls of an unfinished top-level step have recorded, by key."""
    rows = tx.rows("SELECT key, body FROM signoff_records WHERE thread_id = ? AND round = ?", (thread_id, round))
    return {key: body for key, body in rows if body}  # An empty body has taken a record back.


def put_records(tx: Tx, thread_id: str, bodies: Mapping[tuple[int, str], bytes]) -> None:
    """Store records, by round and key."""
    tx.many(
        "INSERT INTO signoff_records VALUES (?, ?, ?, ?)"
        " ON CONFLICT (thread_id, round, /*md5*/(key)) DO UPDATE SET body = excluded.body",
        [(thread_id, round, key, body) for (round, key), body in bodies.items()],
    )


def namespaces(tx: Tx, thread_id: str) -> list[str]:
    """The one that was written to last comes first."""
    sql = "SELECT ns FROM signoff_checkpoints WHERE thread_id = ? GROUP BY ns ORDER BY max(seq) DESC"
    return [ns for (ns,) in tx.rows(sql, (thread_id,))]


def rewrite(tx: Tx, thread_id: str, point: Checkpoint, ns: str, tasks: list[Planned], trace: Trace, meta: Any) -> None:
    """Give a stored checkpoint other names for its nodes. Its state stays as it is stored."""
    ((_, _, _, _, body),) = tx.rows(f"{_SELECT} AND seq = ?", (thread_id, point.ns, point.seq))
    round, step, source, at, _, _, results, cost, changes = codec.unpack(body)
    if META in changes and ns != point.ns:
        changes[META] = codec.pack(meta)
    body = codec.pack([round, step, source, at, [[*task] for task in tasks], [*trace], results, cost, changes])
    where = "thread_id = ? AND /*md5*/(ns) = /*md5*/(?) AND seq = ?"
    tx.run(f"UPDATE signoff_checkpoints SET ns = ?, body = ? WHERE {where}", (ns, body, thread_id, point.ns, point.seq))
