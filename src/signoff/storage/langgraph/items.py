"""Taking over the items of LangGraph's store, with their times and vectors."""

import json
from array import array
from collections.abc import Iterator
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any, NamedTuple

from signoff.model.encoding import codec
from signoff.storage.db import schema
from signoff.storage.db.database import Database, Row, Tx
from signoff.storage.langgraph.refusals import reading
from signoff.storage.langgraph.source import Source
from signoff.storage.tables import items

_PAGE = 200
_SUMMARY = "langgraph_items"


class _Item(NamedTuple):
    path: str
    key: str
    value: bytes
    vectors: bytes | None
    created_at: float
    updated_at: float


def _seconds(stored: Any) -> float:
    """SQLite has times as text, in UTC unless it says."""
    moment: datetime = datetime.fromisoformat(stored) if isinstance(stored, str) else stored
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _put(tx: Tx, item: _Item) -> bool:
    """Each version of an item comes over once, and never replaces a later one."""
    digest, version = sha256(codec.pack([item.path, item.key])).hexdigest(), sha256(item.value).hexdigest()
    if not tx.count(
        "INSERT INTO signoff_imported_items VALUES (?, ?) ON CONFLICT (digest) DO UPDATE SET version = excluded.version"
        " WHERE signoff_imported_items.version <> excluded.version",
        (digest, version),
    ):
        return False
    if (ours := items.get(tx, item.path, item.key)) and ours[4] > item.updated_at:
        return False
    items.put(tx, item.path, item.key, item.value, item.vectors, (item.created_at, item.updated_at))
    return True


def _put_all(tx: Tx, page: list[_Item]) -> int:
    return sum(_put(tx, item) for item in page)


class Items:
    """The table of a store in one database."""

    def __init__(self, source: Source) -> None:
        self._source, columns = source, source.columns("store")
        self.exist = {"prefix", "key", "value", "created_at", "updated_at"} <= columns
        self._expires = "expires_at" if "expires_at" in columns else "NULL"
        self._has_vectors = self.exist and "embedding" in source.columns("store_vectors")

    def summary(self) -> tuple[int, str]:
        """How many there are, and a text that changes when they do."""
        sql = "SELECT count(*), max(updated_at) FROM store"
        count, latest = self._source.rows(sql, ())[0] if self.exist else (0, None)
        return count, f"{count} {latest and _seconds(latest)}"

    def _vectors(self, prefix: str, key: str) -> bytes | None:
        if not self._has_vectors:
            return None
        column = "embedding::text" if self._source.postgres else "embedding"
        rows = self._source.rows(f"SELECT {column} FROM store_vectors WHERE prefix = ? AND key = ?", (prefix, key))
        return codec.pack([json.loads(each) if type(each) is str else [*array("f", each)] for (each,) in rows if each])

    def _item(self, row: Row, now: float) -> _Item | None:
        prefix, key, value, created_at, updated_at, expires_at = row
        with reading(f"the item {key!r} in {prefix!r}"):
            if expires_at is not None and _seconds(expires_at) <= now:
                return None
            path, encoded = items.path_of(prefix.split(".")), codec.dumps(json.loads(value))
            return _Item(path, key, encoded, self._vectors(prefix, key), _seconds(created_at), _seconds(updated_at))

    def copy(self, db: Database | None, now: float) -> Iterator[tuple[int, int]]:
        """Yields, for each page, how many were read and how many of them were stored. Without `db` it only reads."""
        value = "value::text" if self._source.postgres else "value"
        sql = f"SELECT prefix, key, {value}, created_at, updated_at, {self._expires} FROM store"
        where, last = "", list[str]()
        while self.exist and (rows := self._source.rows(f"{sql} {where} ORDER BY prefix, key LIMIT ?", (*last, _PAGE))):
            page = [item for row in rows if (item := self._item(row, now))]
            yield len(rows), db.write(_put_all, page) if db else 0
            where, last = "WHERE (prefix, key) > (?, ?)", [*rows[-1][:2]]

    def bring(self, db: Database) -> None:
        """For a store that is being opened on the same database. It reads them only if they have changed."""
        if self.exist and (summary := self.summary()[1]) != db.read(schema.get_meta, _SUMMARY):
            for _ in self.copy(db, db.now()):
                pass
            db.write(schema.set_meta, _SUMMARY, summary)
