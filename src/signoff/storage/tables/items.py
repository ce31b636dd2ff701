"""The long-term store's table."""

from collections.abc import Iterator, Sequence

from signoff.model.text import checked_name
from signoff.storage.db.database import Row, Tx

Namespace = tuple[str, ...]
COLUMNS = "namespace, key, value, created_at, updated_at, vectors"
_KEY = "/*md5*/(namespace) = /*md5*/(?) AND /*md5*/(key) = /*md5*/(?)"
_INDEXED = 500
"""How many characters of a namespace PostgreSQL's index has."""


def path_of(namespace: Sequence[str], *, may_be_empty: bool = False) -> str:
    """A namespace as text. Every label ends with a dot, so a prefix matches whole labels only."""
    if isinstance(namespace, str) or not (namespace or may_be_empty):
        raise ValueError(f"A namespace is a tuple of labels, such as ('users', 'u1'), not {namespace!r}.")
    for label in namespace:
        checked_name(label, "A namespace's label")
    return "".join(label.replace("%", "%25").replace(".", "%2E") + "." for label in namespace)


def namespace_of(path: str) -> Namespace:
    return tuple(label.replace("%2E", ".").replace("%25", "%") for label in path.split(".")[:-1])


def _within(path: str) -> tuple[str, tuple[str, ...]]:
    if not path:
        return "1 = 1", ()
    end, start = path[:-1] + "/", f"substr(namespace, 1, {_INDEXED})"  # "/" is the character after ".".
    where = f"namespace >= ? AND namespace < ? AND {start} >= ? AND {start} <= ?"
    return where, (path, end, path[:_INDEXED], end[:_INDEXED])


def get(tx: Tx, path: str, key: str) -> Row | None:
    return next(iter(tx.rows(f"SELECT {COLUMNS} FROM signoff_items WHERE {_KEY}", (path, key))), None)


def put(tx: Tx, path: str, key: str, value: bytes, vectors: bytes | None, times: Sequence[float] = ()) -> None:
    """`times` are when it was made and last changed, if not now."""
    tx.run(
        f"INSERT INTO signoff_items ({COLUMNS}) VALUES (?, ?, ?, ?, ?, ?) "
        " ON CONFLICT (/*md5*/(namespace), /*md5*/(key)) DO UPDATE"
        " SET value = excluded.value, updated_at = excluded.updated_at, vectors = excluded.vectors",
        (path, key, value, *(times or [tx.db.now()] * 2), vectors),
    )


def delete(tx: Tx, path: str, key: str) -> None:
    tx.run(f"DELETE FROM signoff_items WHERE {_KEY}", (path, key))


def scan(tx: Tx, path: str, first_page: int) -> Iterator[Row]:
    """The items under a prefix, oldest first, in pages that grow."""
    where, params = _within(path)
    sql = f"SELECT {COLUMNS} FROM signoff_items WHERE {where} ORDER BY created_at, namespace, key LIMIT ? OFFSET ?"
    offset, size = 0, max(first_page, 1)
    while True:
        rows = tx.rows(sql, (*params, size, offset))
        yield from rows
        if len(rows) < size:
            return
        offset, size = offset + size, size * 8


def namespaces(tx: Tx) -> list[Namespace]:
    return [namespace_of(path) for (path,) in tx.rows("SELECT DISTINCT namespace FROM signoff_items")]
