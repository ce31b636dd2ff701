"""The long-term store, the same on every database."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import islice
from typing import Any, Literal, TypedDict

from signoff.model.encoding import codec
from signoff.model.text import checked_name, moment
from signoff.storage.db.database import Database, Row, Tx
from signoff.storage.db.handle import Handle, async_twin
from signoff.storage.langgraph.items import Items
from signoff.storage.langgraph.source import through
from signoff.storage.tables import items
from signoff.storage.tables.items import Namespace
from signoff.store.matching import Index, matches, similarity, texts_at
from signoff.store.operations import (
    NOT_PROVIDED,
    GetOp,
    ListNamespacesOp,
    MatchCondition,
    NotProvided,
    Op,
    PutOp,
    SearchOp,
)

__all__ = [
    "NOT_PROVIDED",
    "BaseStore",
    "GetOp",
    "IndexConfig",
    "Item",
    "ListNamespacesOp",
    "MatchCondition",
    "NotProvided",
    "Op",
    "PutOp",
    "SearchItem",
    "SearchOp",
]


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

    Items never expire, so a `ttl` is refused and `refresh_ttl` has nothing to refresh.
    """

    def __init__(self, db: Database, index: Mapping[str, Any] | None = None) -> None:
        super().__init__(db)
        self._index = None if index is None else Index(index)
        if db.langgraph and not db.is_old:
            Items(through(db)).bring(db)

    def get(self, namespace: Namespace, key: str, *, refresh_ttl: bool | None = None) -> Item | None:
        row = self._db.read(items.get, items.path_of(namespace), checked_name(str(key), "A key"))
        return None if row is None else Item(**_fields(row))

    def put(
        self,
        namespace: Namespace,
        key: str,
        value: Any,
        index: Literal[False] | Sequence[str] | None = None,
        *,
        ttl: float | NotProvided | None = NOT_PROVIDED,
    ) -> None:
        """Store a value; None deletes. `index` names the fields to embed, or False for none."""
        self.batch([PutOp(namespace, key, value, index, ttl)])

    def _change(self, op: PutOp) -> Callable[[Tx], object]:
        """Check, encode and embed a value before its transaction begins."""
        if not isinstance(op.ttl, NotProvided | None):
            raise NotImplementedError(
                f"signoff's stores take no ttl, so {op.key!r} would never expire. Nothing was stored. "
                "Leave ttl out, and delete old items by their updated_at."
            )
        path, key = items.path_of(op.namespace), checked_name(str(op.key), "A key")
        if op.value is None:
            return lambda tx: items.delete(tx, path, key)
        encoded, vectors = codec.dumps(op.value, f"the item {op.key!r}"), None
        if self._index is not None and op.index is not False:
            texts = [text for place in op.index or self._index.fields for text in texts_at(op.value, place)]
            vectors = codec.pack(self._index.vectors(texts))
        return lambda tx: items.put(tx, path, key, encoded, vectors)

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
        refresh_ttl: bool | None = None,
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
        conditions = [MatchCondition("prefix", prefix or ()), MatchCondition("suffix", suffix or ())]
        return self._namespaces(ListNamespacesOp(conditions, max_depth, limit, offset))

    def _namespaces(self, op: ListNamespacesOp) -> list[Namespace]:
        found = {
            namespace[: op.max_depth]
            for namespace in self._db.read(items.namespaces)
            if all(condition.holds_for(namespace) for condition in op.match_conditions or ())
        }
        return sorted(found)[op.offset : op.offset + op.limit]

    def batch(self, ops: Iterable[Op]) -> list[Any]:
        """A result for each operation. Reads see the store as it was before; the writes are made all or none."""
        ops = list(ops)
        changes = [self._change(op) for op in ops if isinstance(op, PutOp)]
        results = [None if isinstance(op, PutOp) else self._result(op) for op in ops]
        if changes:
            self._db.write(lambda tx: [change(tx) for change in changes])
        return results

    def _result(self, op: Op) -> Any:
        match op:
            case GetOp():
                return self.get(op.namespace, op.key)
            case SearchOp(prefix):
                return self.search(prefix, query=op.query, filter=op.filter, limit=op.limit, offset=op.offset)
            case ListNamespacesOp():
                return self._namespaces(op)
        raise TypeError(f"batch() takes GetOp, PutOp, SearchOp and ListNamespacesOp, not {op!r:.100}. Nothing changed.")

    aget, aput, adelete = async_twin(get), async_twin(put), async_twin(delete)
    asearch, alist_namespaces, abatch = async_twin(search), async_twin(list_namespaces), async_twin(batch)
