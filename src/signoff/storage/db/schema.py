"""The schema's version, and the ordered migrations that lead to it.

A migration is a numbered file in `migrations/`, each statement ending a line. Once released it never changes. `{name}`
in it is filled in from the dialect's `ddl`; a statement that starts with `{postgres}` is left out on SQLite.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from signoff.errors import StorageError
from signoff.storage.db import upgrades
from signoff.storage.db.database import Database, Tx

may_upgrade: ContextVar[bool] = ContextVar("signoff_may_upgrade", default=True)
"""False while a command runs that only reads: the release that uses the database would refuse a newer schema."""


@contextmanager
def left_as_it_is() -> Iterator[None]:
    """Databases that are opened inside this keep their schema."""
    token = may_upgrade.set(False)
    try:
        yield
    finally:
        may_upgrade.reset(token)


@cache
def migrations() -> list[list[str]]:
    """Each migration's statements, oldest first."""
    folder = os.path.join(os.path.dirname(__file__), "migrations")
    found = []
    for name in sorted(name for name in os.listdir(folder) if name.endswith(".sql")):
        with open(os.path.join(folder, name), encoding="utf-8") as file:
            script = "".join(line for line in file if not line.lstrip().startswith("--"))
        found.append([statement for statement in script.split(";\n") if statement.strip()])
    return found


def get_meta(tx: Tx, key: str) -> str | None:
    rows = tx.rows("SELECT value FROM signoff_meta WHERE key = ?", (key,))
    return str(rows[0][0]) if rows else None


def set_meta(tx: Tx, key: str, value: str) -> None:
    tx.run(
        "INSERT INTO signoff_meta VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value", (key, value)
    )


def version(tx: Tx) -> int:
    """The stored version. One that is newer than this code is refused."""
    found = int(get_meta(tx, "version") or 0) if tx.db.is_set_up(tx) else 0
    if found > len(migrations()):
        raise StorageError(
            f"The database {tx.db.location} has schema version {found}, newer than the {len(migrations())} that this "
            "signoff knows. It was left untouched. Upgrade signoff to open it."
        )
    return found


def require(tx: Tx) -> None:
    if not version(tx):
        raise StorageError(
            f"The database {tx.db.location} holds no signoff data. It was left untouched. Check its name."
        )


def is_old(tx: Tx) -> bool:
    return 0 < version(tx) < len(migrations())


def migrate(db: Database, *, is_copy: bool = False) -> None:
    if (found := db.read(version)) == len(migrations()):
        db.is_old = False
    elif found and not (is_copy or may_upgrade.get()):
        db.is_old = True
    else:
        db.write(_upgrade)


def _upgrade(tx: Tx) -> None:
    tx.db.lock_schema(tx)
    done = version(tx)
    meta = "CREATE TABLE IF NOT EXISTS signoff_meta (key TEXT PRIMARY KEY, value TEXT NOT NULL) {clustered}"
    for statement in [meta, *(statement for migration in migrations()[done:] for statement in migration)]:
        if not (sql := statement.format_map(tx.db.ddl).strip()).startswith("--"):
            tx.run(sql)
    if 0 < done < 6:
        upgrades.to_schema_6(tx)
    set_meta(tx, "version", str(len(migrations())))
