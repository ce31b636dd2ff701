"""Reading the rows of LangGraph's savers. Values stay encoded."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from msgpack import packb, unpackb

from signoff.constants import START
from signoff.storage.langgraph.source import Source
from signoff.storage.langgraph.values import Blob, Unreadable

FORMAT = 4
"""The version of LangGraph's checkpoints that is known."""
_PAGE = 500
EDGE, JOIN, SENDS = "branch:to:", "join:", "__pregel_tasks"


def is_wiring(channel: str) -> bool:
    return channel.startswith((EDGE, JOIN)) or channel in (START, SENDS)


class Write(NamedTuple):
    task_id: str
    task_path: str
    """Empty in tables from before it was stored."""
    channel: str
    value: Blob


@dataclass(slots=True, eq=False)
class Saved:
    """One of LangGraph's checkpoints."""

    ns: str
    id: str
    parent: str | None
    at: float
    values: dict[str, Blob]
    versions: dict[str, Any]
    seen: dict[str, dict[str, Any]]
    """For each node, the versions of the channels that it last ran on."""
    metadata: dict[str, Any]
    writes: list[Write] = field(default_factory=list)
    """What its tasks wrote, in the order in which that applies."""

    @property
    def step(self) -> int:
        return int(self.metadata["step"])

    @property
    def parents(self) -> dict[str, str]:
        """The checkpoints of the graphs around it by namespace, from the top down."""
        found = self.metadata.get("parents", {})
        return {ns: found[ns] for ns in sorted(found, key=lambda ns: (ns.count("|"), len(ns))) if ns != self.ns}


def _saved(ns: str, id: str, parent: str | None, body: dict[str, Any], metadata: str | bytes | None) -> Saved:
    if body.get("v") != FORMAT:
        raise Unreadable(f"a checkpoint has format version {body.get('v')!r}, and only {FORMAT} is known")
    at = datetime.fromisoformat(body["ts"]).timestamp()
    values = {channel: Blob("msgpack", packb(value)) for channel, value in body.get("channel_values", {}).items()}
    versions, seen = body["channel_versions"], body["versions_seen"]
    return Saved(ns, id, parent, at, values, versions, seen, json.loads(metadata or "{}"))


def _json_number(digits: str) -> int | float:
    """jsonb spells a large float out."""
    return number if -(2**63) <= (number := int(digits)) < 2**64 else float(digits)


class Tables:
    """The tables of a saver in one database."""

    def __init__(self, source: Source) -> None:
        self.source = source
        writes, value = ("checkpoint_writes", "blob") if source.postgres else ("writes", "value")
        columns, write_columns = source.columns("checkpoints"), source.columns(writes)
        self.exist = {"thread_id", "checkpoint"} <= columns and "task_id" in write_columns
        self.names = ["checkpoints", writes, *["checkpoint_blobs"] * source.postgres]
        self._is_known = {"checkpoint_ns", "checkpoint_id", "parent_checkpoint_id"} <= columns
        path = "task_path" if "task_path" in write_columns else "''"
        self._writes = (
            f"SELECT {path}, task_id, idx, checkpoint_ns, checkpoint_id, channel, type, {value} FROM {writes}"
            " WHERE thread_id = ?"
        )
        newest = "SELECT max(checkpoint_id) FROM checkpoints WHERE thread_id = t.id"
        self.version_sql = (
            f"({newest}) || (SELECT ' ' || count(*) || ' ' || coalesce(sum(length({value})), 0) FROM {writes}"
            f" WHERE thread_id = t.id AND checkpoint_id >= ({newest} AND checkpoint_ns = ''))"
            if self._is_known
            else "(SELECT 'unknown' FROM checkpoints WHERE thread_id = t.id LIMIT 1)"
        )
        """For the thread `t.id`: a text that changes when LangGraph goes on with it, and not when its past is pruned.
        It is NULL if the thread has no rows."""

    def version(self, thread_id: str) -> str | None:
        sql = f"SELECT {self.version_sql} FROM (SELECT CAST(? AS TEXT) AS id) t"
        version: str | None = self.source.rows(sql, (thread_id,))[0][0]
        return version

    def count(self) -> int:
        return int(self.source.rows("SELECT count(DISTINCT thread_id) FROM checkpoints", ())[0][0])

    def thread_ids(self) -> Iterator[str]:
        where, last = "", list[str]()
        sql = "SELECT DISTINCT thread_id FROM checkpoints {} ORDER BY thread_id LIMIT ?"
        while page := self.source.rows(sql.format(where), (*last, _PAGE)):
            yield from (thread_id for (thread_id,) in page)
            where, last = "WHERE thread_id > ?", [page[-1][0]]

    def read(self, thread_id: str) -> list[Saved]:
        """A thread's checkpoints in all its namespaces, oldest first."""
        if not self._is_known:
            raise Unreadable("its table is not that of SqliteSaver or PostgresSaver in a version that is known")
        rows = self._from_postgres(thread_id) if self.source.postgres else self._from_sqlite(thread_id)
        found = {(saved.ns, saved.id): saved for saved in rows}
        writes = sorted(self.source.rows(self._writes, (thread_id,)), key=lambda row: row[:3])
        for path, task_id, _, ns, id, channel, type, value in writes:
            if saved := found.get((ns, id)):
                saved.writes.append(Write(task_id, path, channel, Blob(type, value)))
        return sorted(found.values(), key=lambda saved: saved.id)

    def _checkpoints(self, thread_id: str, columns: str) -> list[tuple[Any, ...]]:
        sql = f"SELECT checkpoint_ns, checkpoint_id, parent_checkpoint_id, {columns} FROM checkpoints"
        return self.source.rows(f"{sql} WHERE thread_id = ?", (thread_id,))

    def _from_sqlite(self, thread_id: str) -> Iterator[Saved]:
        for ns, id, parent, type, body, metadata in self._checkpoints(thread_id, "type, checkpoint, metadata"):
            fields = unpackb(Blob(type, body).msgpack, strict_map_key=False, use_list=False)
            yield _saved(ns, id, parent, fields, metadata)

    def _from_postgres(self, thread_id: str) -> Iterator[Saved]:
        """A checkpoint holds its plain values itself, and names the others by their versions."""
        rows = self._checkpoints(thread_id, "checkpoint::text, metadata::text")
        sql = "SELECT checkpoint_ns, channel, version, type, blob FROM checkpoint_blobs WHERE thread_id = ?"
        blobs = {row[:3]: Blob(*row[3:]) for row in self.source.rows(sql, (thread_id,)) if row[3] != "empty"}
        for ns, id, parent, body, metadata in rows:
            saved = _saved(ns, id, parent, json.loads(body, parse_int=_json_number), metadata)
            for channel, version in saved.versions.items():
                if blob := blobs.get((ns, channel, str(version))):
                    saved.values[channel] = blob
            yield saved
