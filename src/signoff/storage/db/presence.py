"""Showing other processes that this one lives, with no heartbeat.

A process holds an exclusive lock on an empty SQLite file beside the database, and the system drops the lock when the
process dies.
"""

import os
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from signoff.storage.db import locks

_SETTLED = 60
"""Seconds after which a lock file that is unlocked is surely abandoned, not about to be locked."""


def _lock_file(database: str, token: str) -> str:
    return f"{database}-live-{token}"


class Presence:
    """This process's lock."""

    def __init__(self, database: str, token: str) -> None:
        _sweep(database)
        self._path = _lock_file(database, token)
        if locks.AVAILABLE:
            self._lock: Any = open(self._path, "wb", buffering=0)  # noqa: SIM115
            locks.lock(self._lock.fileno(), "WR", locks.SHARED)
        else:
            self._lock = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
            self._lock.execute("PRAGMA journal_mode = OFF")
            self._lock.execute("BEGIN EXCLUSIVE")

    def disown(self) -> None:
        """Let go of a lock that belongs to the parent process."""
        self._lock.close()

    def end(self) -> None:
        self._lock.close()
        Path(self._path).unlink(missing_ok=True)


def is_present(database: str, token: str) -> bool:
    path = Path(_lock_file(database, token))
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=0)) as probe:
            probe.execute("PRAGMA schema_version")
    except sqlite3.OperationalError:
        return path.exists()
    return False


def _sweep(database: str) -> None:
    folder, prefix = os.path.split(_lock_file(database, ""))
    for entry in os.scandir(folder):
        token = entry.name.removeprefix(prefix)
        with suppress(OSError):
            if token != entry.name and entry.stat().st_mtime < time.time() - _SETTLED:
                if is_present(database, token):
                    continue
                os.unlink(entry)
