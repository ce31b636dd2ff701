"""The long-term store, the same on every database."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import islice
from typing import Any, Literal, TypedDict

from signoff.model.text import checked_name, moment
from signoff.storage.db.database import Database, Row, Tx
from signoff.storage.db.handle import Handle, async_twin
from signoff.storage.encoding import codec
from signoff.storage.tables import items
from signoff.storage.tables.items import Namespace
from signoff.store.matching import Index, matches, similarity, texts_at

__all__ = ["BaseStore", "IndexConfig", "Item", "SearchItem"]


class IndexConfig(TypedDict, total=False):
    embed: Any
    dims: int
    fields: list[str] | None


@dataclass(frozen=True, kw_only=True)
class Item:
    namespace: Namespace
    key: str
    value: Any = field(hash=False)
    created_at: datetime
    updated_at: datetime

    def dict(self) -> Any:
        times = {"created_at": self.created_at.isoformat(), "updated_at": self.updated_at.isoformat()}
        return {**vars(self), "namespace": list(self.namespace), **times}


@dataclass(frozen=True, kw_only=True)
class SearchItem(Item):
    score: float | None = None
    """How near it is to the query, in a store with an index."""


def _fields(row: Row) -> dict[str, Any]:
    times = {"created_at": moment(row[3]), "updated_at": moment(row[4])}
    return {"namespace": items.namespace_of(row[0]), "key": row[1], "value": codec.loads(row[2]), **times}


class BaseStore(Handle):
    """The type of signoff's stores. Each method has an async twin whose name starts with `a`.

    With `index={"embed": ..., "dims": ..., "fields": [...]}`, `search(query=)` ranks by meaning. It compares the query
    with every item under the prefix, which suits thousands of items and not millions.
    """

    def __init__(self, db: Database, index: Mapping[str, Any] | None = None) -> None:
        super().__init__(db)
        self._index = None if index is None else Index(index)

    def get(self, namespace: Namespace, key: str) -> Item | None:
        row = self._db.read(items.get, items.path_of(namespace), checked_name(str(key), "A key"))
        return None if row is None else Item(**_fields(row))

    def put(
        self, namespace: Namespace, key: str, value: Any, index: Literal[False] | Sequence[str] | None = None
    ) -> None:
        """Store a value; None deletes. `index` names the fields to embed, or False for none."""
        if value is None:
            return self.delete(namespace, key)
        path, encoded, vectors = items.path_of(namespace), codec.dumps(value, f"the item {key!r}"), None
        if self._index is not None and index is not False:
            texts = [text for place in index or self._index.fields for text in texts_at(value, place)]
            vectors = codec.pack(self._index.vectors(texts))
        return self._db.write(items.put, path, checked_name(str(key), "A key"), encoded, vectors)

    def delete(self, namespace: Namespace, key: str) -> None:
        self._db.write(items.delete, items.path_of(namespace), checked_name(str(key), "A key"))

    def search(
        self,
        namespace_prefix: Namespace,
        /,
        *,
        query: str | None = None,
        filter: Mapping[str, Any] | None = None,
        limit: int = 10,
        offset: int = 0,
    ) -> list[SearchItem]:
        """Items under a prefix, oldest first, or nearest to `query` first. Without an index no item has a score."""
        path = items.path_of(namespace_prefix, may_be_empty=True)
        target = self._index.query(query) if query and self._index else None

        def select(tx: Tx) -> list[tuple[SearchItem, bytes | None]]:
            rows = items.scan(tx, path, offset + limit if target is None else 1 << 30)
            found = ((SearchItem(**_fields(row)), row[5]) for row in rows)
            kept = (pair for pair in found if not filter or matches(pair[0].value, filter))
            return list(islice(kept, offset + limit if target is None else None))

        ranked = []
        for item, vectors in self._db.read(select):
            scores = [similarity(target, vector) for vector in codec.unpack(vectors)] if target and vectors else []
            ranked.append(replace(item, score=max(scores)) if scores else item)
        ranked.sort(key=lambda item: 2.0 if item.score is None else -item.score)
        return ranked[offset : offset + limit]

    def list_namespaces(
        self,
        *,
        prefix: Namespace | None = None,
        suffix: Namespace | None = None,
        max_depth: int | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> list[Namespace]:
        """The namespaces that hold items. In `prefix` and `suffix`, "*" stands for any label."""
        found = {
            namespace[:max_depth]
            for namespace in self._db.read(items.namespaces)
            if _starts(namespace, prefix or ()) and _starts(namespace[::-1], (suffix or ())[::-1])
        }
        return sorted(found)[offset : offset + limit]

    aget, aput, adelete = async_twin(get), async_twin(put), async_twin(delete)
    asearch, alist_namespaces = async_twin(search), async_twin(list_namespaces)


def _starts(namespace: Namespace, labels: Sequence[str]) -> bool:
    return len(labels) <= len(namespace) and all(a in ("*", b) for a, b in zip(labels, namespace, strict=False))
