"""Locks on SQLite's files that last until they are released.

SQLite takes POSIX locks, which a process loses when it closes any handle to the file, as code that searches the working
folder does. Another process then takes itself for the last user, deletes the log, and with it every later commit. Locks
of an open file description conflict with SQLite's and are not lost that way, so signoff holds the same bytes with
those. Windows needs none: there a lock belongs to its handle.
"""

import os
import struct
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

if sys.platform != "win32":
    import fcntl

_SET_LOCK = 0 if sys.platform == "win32" else getattr(fcntl, "F_OFD_SETLK", 90 if sys.platform == "darwin" else 0)
AVAILABLE = bool(_SET_LOCK)

_Bytes = tuple[int, int]
SHARED: _Bytes = (0x40000002, 510)
"""Every connection holds these of the database. Whoever can lock them alone may delete the log."""
_INDEX_IN_USE: _Bytes = (128, 1)
"""Of the log's index. Whoever can lock it alone starts the index afresh."""
_WRITING: _Bytes = (0x40000200, 1)
"""SQLite does not use it."""


def lock(fd: int, how: str, where: _Bytes) -> None:
    """Take a "RD" or "WR" lock, or with "UN" release one. Raises `OSError` if somebody else is in the way."""
    kind = getattr(fcntl, f"F_{how}LCK")
    if sys.platform == "darwin":
        fcntl.fcntl(fd, _SET_LOCK, struct.pack("qqihh", *where, 0, kind, os.SEEK_SET))
    else:
        fcntl.fcntl(fd, _SET_LOCK, struct.pack("hhqqi4x", kind, os.SEEK_SET, *where, 0))


_spare: list[tuple[int, int]] = []
"""Handles that are no longer needed. Closing one would drop the locks of the application's own connections."""
_sparing = threading.RLock()


def _handles(path: str) -> tuple[int, int]:
    """Handles to a database and its index. A spare pair is closed once its index is gone, and so nobody has it open."""
    with _sparing:
        for pair in [*_spare]:
            if not (index := os.fstat(pair[1])).st_nlink:
                if not os.fstat(pair[0]).st_nlink or not os.path.exists(f"{_paths[pair]}-shm"):
                    _spare.remove(pair)
                    _close(pair)
            elif os.path.samestat(index, os.stat(f"{path}-shm")):
                _spare.remove(pair)
                return pair
        pair = os.open(path, os.O_RDWR), os.open(f"{path}-shm", os.O_RDWR)
        _paths[pair] = path
        return pair


_paths: dict[tuple[int, int], str] = {}


def _close(pair: tuple[int, int]) -> None:
    del _paths[pair]
    for fd in pair:
        os.close(fd)


def forget_all() -> None:
    """For a forked child, which shares its parent's handles and so their locks."""
    global _sparing
    _sparing = threading.RLock()
    _spare.clear()
    for pair in [*_paths]:
        _close(pair)


class Guard:
    """Keeps a database's log from being deleted or reset, for as long as connections of this process use it."""

    def __init__(self, path: str) -> None:
        self._pair = self._file, self._index = _handles(path)
        lock(self._file, "RD", SHARED)
        lock(self._index, "RD", _INDEX_IN_USE)

    def release(self) -> None:
        with _sparing:
            if self._pair in _paths:
                lock(self._file, "UN", (0, 0))
                lock(self._index, "UN", (0, 0))
                _spare.append(self._pair)

    @contextmanager
    def writing(self, seconds: float) -> Iterator[None]:
        """Be the only writer, even if SQLite's own lock is lost.

        Checkpoints happen inside this too. Before 3.51.3 one that overlaps another connection's commit can lose data.
        """
        give_up, pause = time.monotonic() + seconds, 0.0002
        while True:
            with suppress(BlockingIOError, PermissionError):
                lock(self._file, "WR", _WRITING)
                break
            if time.monotonic() > give_up:
                raise TimeoutError("database is locked")
            time.sleep(pause := min(pause * 1.5, 0.005))
        try:
            yield
        finally:
            lock(self._file, "UN", _WRITING)
