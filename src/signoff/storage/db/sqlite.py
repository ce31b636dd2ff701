"""The store on SQLite: one connection that writes and, for a file, several that read beside it."""

import os
import random
import sqlite3
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from typing import Any, ClassVar, Concatenate, cast

from signoff.errors import StorageError
from signoff.storage.db import locks, schema
from signoff.storage.db.database import Database, P, Params, Row, T, Tx
from signoff.storage.db.presence import Presence, is_present

MEMORY = ":memory:"
_BUSY_SECONDS = 30
_LOWEST_VERSION = (3, 24)
"""It brought ON CONFLICT DO UPDATE."""
_READERS = 16
_WAL_BYTES = 4 << 20
_LARGE_WRITE_SECONDS = 0.002
"""No write of several megabytes is quicker."""


class _Connection(sqlite3.Connection):
    if sys.version_info >= (3, 13):

        def __del__(self) -> None:
            """A saver may be dropped without being closed, which sqlite3 would warn of."""
            with suppress(sqlite3.ProgrammingError):  # It never opened.
                self.close()


class _Cursor(Tx):
    def __init__(self, db: Database, connection: sqlite3.Connection) -> None:
        self.db, self.connection = db, connection
        self._cursor = connection.cursor()
        self._cursor.row_factory = None
        self.execute, self.syncs = self._cursor.execute, True

    def rows(self, sql: str, params: Params = ()) -> list[Row]:
        return self.execute(sql, params).fetchall()

    def count(self, sql: str, params: Params = ()) -> int:
        return self.execute(sql, params).rowcount

    def run(self, sql: str, params: Params = ()) -> None:
        self.execute(sql, params)

    def many(self, sql: str, params: Sequence[Params]) -> None:
        self._cursor.executemany(sql, params)

    def transact(self, work: Callable[..., T], args: Sequence[Any], kwargs: dict[str, Any]) -> T:
        try:
            self.execute("BEGIN IMMEDIATE")
            result = work(self, *args, **kwargs)
            self.execute("COMMIT")
        except BaseException:
            with suppress(sqlite3.Error):
                self.connection.rollback()
            raise
        return result


class _Slot:
    """A connection that is opened when it is first needed, and that one thread uses at a time."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.tx: _Cursor | None = None

    def disconnect(self) -> None:
        if self.tx is not None:
            self.tx.connection.close()
            self.tx = None


class SqliteDatabase(Database):
    ddl: ClassVar[dict[str, str]] = {
        "serial": "INTEGER PRIMARY KEY",
        "clustered": "WITHOUT ROWID",
        "bytewise": "",
        "postgres": "--",
    }
    for_update = ""  # A write transaction has the whole file to itself.
    patience = 0.0

    def __init__(self, path: str | os.PathLike[str] = MEMORY, *, create: bool = True) -> None:
        path = os.fspath(path)
        self.durable = path not in (MEMORY, "")
        self.location = os.path.realpath(os.path.expanduser(path)) if self.durable else MEMORY
        self.token = os.urandom(8).hex()
        if sqlite3.sqlite_version_info < _LOWEST_VERSION:
            raise StorageError(
                f"This Python has SQLite {sqlite3.sqlite_version}, and signoff needs 3.24 or later. Nothing was "
                "opened. Use a newer Python or PostgreSQL."
            )
        self._create, self._writer, self._syncs = create, _Slot(), True
        # In memory a connection is the database, so there is only one.
        self._readers = [_Slot() for _ in range(_READERS)] if self.durable else [self._writer]
        self._presence: Presence | None = None
        self._absent: Callable[[], object] = lambda: None
        self._guard: locks.Guard | None = None
        self._unguard: Callable[[], object] = lambda: None
        self._guarding, self._file = threading.Lock(), self.location
        _open.add(self)
        try:
            if self.durable and not schema.may_upgrade.get():
                self._copy_if_old()
            schema.migrate(self, is_copy=self._file != self.location)
        except BaseException:
            self.close()
            raise

    def _copy_if_old(self) -> None:
        """Read a database of an older release through a copy, so that the release can go on using it."""
        if self.read(schema.is_old):
            import shutil
            import tempfile

            folder = tempfile.mkdtemp(prefix="signoff-")
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            with closing(sqlite3.connect(file := os.path.join(folder, "copy.db"))) as copy:
                self.read(lambda tx: cast(_Cursor, tx).connection.backup(copy))
            self._disconnect()
            self._file = file

    def _disconnect(self) -> None:
        for slot in self._slots():
            slot.lock.acquire()
        try:
            self._unguard()  # First, so that the last connection can fold the log into the file.
            self._guard = None
            for slot in self._slots():
                slot.disconnect()
        finally:
            for slot in self._slots():
                slot.lock.release()

    def _keep_guard(self, tx: Tx) -> None:
        with self._guarding:
            if locks.AVAILABLE and self._guard is None:
                tx.rows("PRAGMA schema_version")  # A read makes the log's index.
                self._guard = locks.Guard(self._file)
                self._unguard = weakref.finalize(self, self._guard.release)

    def _connect(self, slot: _Slot) -> _Cursor:
        if self.closed:
            raise sqlite3.ProgrammingError("it was closed, as happens at the end of its `with` block")
        connection = sqlite3.connect(
            self._file, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False, factory=_Connection
        )
        tx = _Cursor(weakref.proxy(self), connection)
        try:
            # A commit copies every page that it touches, for rows that are mostly small. A file keeps the size it has.
            tx.run("PRAGMA page_size = 1024")
            if self.durable:
                # Before the journal mode changes, so that a database that is refused is left untouched.
                (schema.version if self._create else schema.require)(tx)
                _enter_wal(tx)
                self._keep_guard(tx)
                tx.run("PRAGMA synchronous = FULL")
                tx.run("PRAGMA fullfsync = ON")  # On macOS a plain fsync leaves the data in the drive's cache.
                tx.rows(f"PRAGMA journal_size_limit = {_WAL_BYTES}")
                # A short log is soon written over in place, which syncs faster than a log that grows.
                tx.rows("PRAGMA wal_autocheckpoint = 512")
            else:
                tx.rows("PRAGMA locking_mode = EXCLUSIVE")
        except BaseException:
            connection.close()
            raise
        slot.tx = tx
        return tx

    def now(self) -> float:
        return time.time() + self.skew

    def _free_reader(self) -> _Slot:
        """A slot whose lock has been taken."""
        for slot in self._readers:
            if slot.lock.acquire(blocking=False):
                return slot
        (slot := random.choice(self._readers)).lock.acquire()
        return slot

    def read(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        slot = self._free_reader()
        try:
            return work(slot.tx or self._connect(slot), *args, **kwargs)
        except sqlite3.Error as error:
            raise self.failure(error) from error
        finally:
            slot.lock.release()

    def write(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        result: T = self._on_writer(_Cursor.transact, work, args, kwargs)
        return result

    def write_one(self, sql: str, params: Params) -> int:
        return self._on_writer(_Cursor.count, sql, params)

    @contextmanager
    def unsynced(self) -> Iterator[None]:
        with self._writer.lock:
            self._syncs = False
            try:
                yield
            finally:
                self._syncs = True

    def _on_writer(self, method: Callable[..., T], *args: Any) -> T:
        with self._writer.lock:
            began = time.monotonic()
            try:
                tx = self._writer.tx or self._connect(self._writer)
                if tx.connection.in_transaction:
                    # The garbage collector can close an abandoned stream in the middle of another write.
                    raise sqlite3.ProgrammingError("a transaction is already open")
                if tx.syncs != self._syncs:
                    tx.run(f"PRAGMA synchronous = {'FULL' if self._syncs else 'NORMAL'}")
                    tx.syncs = self._syncs
                with self._guard.writing(_BUSY_SECONDS) if self._guard else nullcontext():
                    result = method(tx, *args)
                    if self.durable and time.monotonic() - began > _LARGE_WRITE_SECONDS:
                        self._shrink_log(tx)
            except (sqlite3.Error, TimeoutError) as error:
                raise self.failure(error) from error
        return result

    def _shrink_log(self, tx: Tx) -> None:
        """A large value leaves the log as large until the next write. If somebody is reading, that write shrinks it."""
        with suppress(OSError, sqlite3.Error):
            if os.path.getsize(f"{self._file}-wal") > 2 * _WAL_BYTES:
                tx.rows("PRAGMA busy_timeout = 0")
                try:
                    tx.rows("PRAGMA wal_checkpoint(TRUNCATE)")
                finally:
                    tx.rows(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}")

    def wipe_free_space(self) -> None:
        """Rows leave copies behind as they move, so only rewriting the whole file will do."""

        def rewrite(tx: Tx) -> None:
            tx.run("VACUUM")
            if self.durable and tx.rows("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
                raise sqlite3.OperationalError("a reader keeps its log in use, with what was deleted")

        self._on_writer(rewrite)

    def is_set_up(self, tx: Tx) -> bool:
        return bool(tx.rows("SELECT 1 FROM sqlite_master WHERE name = 'signoff_meta'"))

    def lease(self) -> None:
        if self.durable and self._presence is None:
            with self._writer.lock:
                if self._presence is None:
                    self._presence = Presence(self.location, self.token)
                    self._absent = weakref.finalize(self, self._presence.end)

    def is_alive(self, token: str, lease_until: float | None) -> bool:
        return self.durable and is_present(self.location, token)

    def close(self) -> None:
        self.closed = True
        self._disconnect()
        self._absent()

    def _slots(self) -> list[_Slot]:
        return [*self._readers, self._writer] if self.durable else [self._writer]

    def before_fork(self) -> None:
        """A connection to a file must not cross a fork, so both sides open new ones."""
        for slot in self._slots():
            slot.lock.acquire()
        if self.durable:
            self._disconnect()

    def after_fork(self, in_child: bool) -> None:
        for slot in self._slots():
            if in_child:
                slot.lock = threading.RLock()
            else:
                slot.lock.release()
        if not in_child:
            return
        self.token = os.urandom(8).hex()
        if self._presence is not None and isinstance(self._absent, weakref.finalize):
            self._absent.detach()
            self._presence.disown()
            self._presence = None


def _enter_wal(tx: Tx) -> None:
    """The switch ignores the busy timeout when several processes create the file together."""
    give_up = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            tx.rows("PRAGMA journal_mode = WAL")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > give_up:
                raise
            time.sleep(0.01)
        else:
            return


_open: weakref.WeakSet[SqliteDatabase] = weakref.WeakSet()
_forking: list[SqliteDatabase] = []
_fork_lock = threading.Lock()


def _before_fork() -> None:
    _fork_lock.acquire()
    _forking[:] = _open
    for db in _forking:
        db.before_fork()


def _after_fork(in_child: bool) -> None:
    if in_child:
        locks.forget_all()
    while _forking:
        _forking.pop().after_fork(in_child)
    _fork_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=lambda: _after_fork(False), after_in_child=lambda: _after_fork(True)
    )


def file_of(connection: Any) -> str:
    """The file behind a `sqlite3` or `aiosqlite` connection, or a path given in its place.

    signoff opens a connection of its own to that file, so that it never joins or ends the application's transactions.
    """
    if isinstance(connection, sqlite3.Connection):
        cursor = connection.cursor()
        cursor.row_factory = None
        return str(cursor.execute("PRAGMA database_list").fetchone()[2])
    if type(connection).__module__.startswith("aiosqlite"):
        from inspect import getclosurevars

        # Its only public way to name the file is a query that has to be awaited.
        connection = getclosurevars(connection._connector).nonlocals["database"]
    return os.fsdecode(connection)
