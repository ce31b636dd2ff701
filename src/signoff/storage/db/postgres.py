"""The store on PostgreSQL: a pool of connections, the server's clock, and claims as leases.

Behind a pooler, or on a borrowed pool, it keeps no state in a session, so transaction mode works.
"""

import logging
import os
import re
import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import cached_property, lru_cache, partial
from typing import Any, ClassVar, Concatenate

from signoff.errors import StorageError, missing_extra
from signoff.storage.commit import claims
from signoff.storage.db import jobs, schema
from signoff.storage.db.database import Database, P, Params, Row, T, Tx

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict, make_conninfo
    from psycopg.rows import tuple_row
    from psycopg_pool import ConnectionPool

    from signoff.storage.db.addresses import address_of, location_of
except ImportError as error:
    raise missing_extra("postgres", error) from error

logger = logging.getLogger("signoff.storage")

LEASE_SECONDS = 15.0
POOL_SIZE = 10
_RENEW_SECONDS = 3.0
_CLOCK_SECONDS = 2.0
_CONNECT_SECONDS = 5
_KEPT_BYTES = 1 << 16
"""A cursor holds on to its last parameters, so larger ones get a cursor that is not kept."""
_SCHEMA_LOCK = 0x7369676E6F6666
# A process that freezes inside a transaction would otherwise keep its row locks from whoever takes over, and a server
# that does not wait for its disk would lose decisions.
_SETTINGS = (
    "SELECT set_config('idle_in_transaction_session_timeout', '10000', {local}), set_config('synchronous_commit',"
    " replace(current_setting('synchronous_commit'), 'off', 'on'), {local})"
)
_RENEW = (
    "UPDATE signoff_threads SET lease_until = ?, stamp = stamp + 1 WHERE thread_id IN"
    " (SELECT thread_id FROM signoff_threads WHERE thread_id = ANY (?) AND holder = ANY (?) FOR UPDATE SKIP LOCKED)"
)
_MODE = "ISOLATION LEVEL READ COMMITTED READ WRITE"
_BEGIN = f"BEGIN {_MODE}"


@lru_cache(maxsize=512)
def _template(sql: str) -> bytes:
    sql = sql.replace("%", "%%").replace("?", "%s").replace("/*md5*/", "md5")
    return re.sub(r"(?<![:\w]):([a-z_]+)", r"%(\1)s", sql).encode()


class _OwnConnection(psycopg.Connection[Any]):
    """One whose session is ours alone, so that it has our settings and may keep prepared statements."""

    @cached_property
    def cursor_for(self) -> Callable[[str], psycopg.Cursor[Any]]:
        """psycopg works out how to send a statement's parameters once for each cursor."""
        return lru_cache(32)(lambda sql: psycopg.Cursor(self))


class _Session(Tx):
    """In a pipeline, statements whose result nobody needs travel with the next one that is waited for."""

    db: "PostgresDatabase"

    def __init__(self, db: "PostgresDatabase", connection: psycopg.Connection[Any]) -> None:
        self.db, self.connection = db, connection
        self._own = connection if isinstance(connection, _OwnConnection) else None
        self._pipeline: psycopg.Pipeline | None = None
        self.committing = False

    def _execute(self, cursor: psycopg.Cursor[Row], sql: str, params: Params) -> psycopg.Cursor[Row]:
        # Results in binary are exact, whatever the server's `extra_float_digits`.
        return cursor.execute(_template(sql), params, prepare=None if self._own else False, binary=True)

    def _change(self, sql: str, params: Params) -> psycopg.Cursor[Row]:
        if (
            self._own
            and sum(
                len(param)
                for param in (params.values() if isinstance(params, Mapping) else params)
                if type(param) is bytes
            )
            < _KEPT_BYTES
        ):
            return self._execute(self._own.cursor_for(sql), sql, params)
        return self._execute(psycopg.Cursor(self.connection), sql, params)

    def run(self, sql: str, params: Params = ()) -> None:
        self._change(sql, params)

    def rows(self, sql: str, params: Params = ()) -> list[Row]:
        return self._execute(psycopg.Cursor(self.connection, row_factory=tuple_row), sql, params).fetchall()

    def count(self, sql: str, params: Params = ()) -> int:
        cursor = self._change(sql, params)
        if self._pipeline is not None:
            self._pipeline.sync()
        return cursor.rowcount

    def many(self, sql: str, params: Sequence[Params]) -> None:
        for one in params:
            self.run(sql, one)

    def announce(self, thread_id: str, graph: str) -> None:
        jobs.defer(self, thread_id, graph)

    def transact(self, work: Callable[[Tx], T]) -> T:
        # psycopg ends a pipeline with a Flush after the Sync. If that comes late, PgBouncer takes it for the start of
        # a transaction, and keeps a server connection for this idle one while its other clients wait.
        with nullcontext() if self.db.pooled else self.connection.pipeline() as self._pipeline:
            self.run(_BEGIN)
            if not self._own:
                self.run(_SETTINGS.format(local="true"))
            result = work(self)
            self.committing = True
            self.connection.execute("COMMIT", prepare=False)
        return result

    def commit_one(self, sql: str, params: Params) -> int:
        return self.count(sql, params) if self._own else self.transact(lambda tx: tx.count(sql, params))


def _conninfo(address: Callable[[], str]) -> str:
    options = {"connect_timeout": _CONNECT_SECONDS, **conninfo_to_dict(address()), "client_encoding": "UTF8"}
    return make_conninfo("", **options)


class PostgresDatabase(Database):
    """Borrows from a sync pool, and of anything else takes only the address.

    That way it never joins the application's transactions, and serves both sync and async callers.
    """

    ddl: ClassVar[dict[str, str]] = {
        "serial": "BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY",
        "clustered": "",
        "bytewise": 'COLLATE "C"',
        "postgres": "",
    }
    for_update = " FOR UPDATE"
    patience = 20.0
    durable = True

    def __init__(self, source: Any, *, create: bool = True) -> None:
        self.location = "at that address"
        try:
            self.conninfo = partial(_conninfo, address_of(source))
            """Gives the connection string as it is now."""
            self.location = location_of(conninfo_to_dict(conninfo := self.conninfo()))
            with psycopg.connect(conninfo, autocommit=True, prepare_threshold=None) as probe:
                ((pid,),) = probe.execute("SELECT pg_backend_pid()")
                self.pooled = pid != probe.info.backend_pid
                """A pooler such as PgBouncer is in between, so LISTEN would hear nothing."""
                encoding = probe.info.parameter_status("server_encoding")
        except psycopg.Error as error:
            raise self.failure(error) from None
        if encoding != "UTF8":
            raise StorageError(
                f"The database {self.location} has the encoding {encoding}, and signoff needs UTF8, which holds every "
                "name and text. It was left untouched. Use CREATE DATABASE ... ENCODING 'UTF8' TEMPLATE template0."
            )
        self._borrowed = source if isinstance(source, ConnectionPool) else None
        self._offset, self._synced_at = 0.0, -_CLOCK_SECONDS
        self._pool: ConnectionPool[Any] | None = self._borrowed
        self._end: Callable[[], object] = lambda: None
        self._begin_process()
        _open.add(self)
        try:
            if not create:
                self.read(schema.require)
            schema.migrate(self)
            if not self.read(jobs.is_installed) and not self.is_old:
                self._install_jobs()
        except BaseException:
            self.close()
            raise

    def _begin_process(self) -> None:
        self.token, self._opening, self._renewing = os.urandom(8).hex(), threading.Lock(), threading.Lock()

    def after_fork(self) -> None:
        """The child has none of a pool's threads and no right to its sockets, so it opens its own when it needs one."""
        _inherited.append(self._pool)
        self._pool = self._borrowed = None
        self._begin_process()

    def _own_pool(self) -> ConnectionPool[Any]:
        with self._opening:
            if self._pool is None:
                self._pool = ConnectionPool(
                    self.conninfo,
                    connection_class=psycopg.Connection if self.pooled else _OwnConnection,
                    kwargs={"autocommit": True, "prepare_threshold": None if self.pooled else 1},
                    configure=None if self.pooled else _configure,
                    min_size=1,
                    max_size=POOL_SIZE,
                    reconnect_timeout=2,
                    open=True,
                )
                self._end = weakref.finalize(self, _close, self._pool, os.getpid())
            return self._pool

    def _install_jobs(self) -> None:
        """Procrastinate's schema is one script, which a pipeline does not take."""

        def install(tx: Any) -> None:
            with tx.connection.transaction():
                tx.run(f"SET TRANSACTION {_MODE}")
                self.lock_schema(tx)
                if not jobs.is_installed(tx):
                    tx.connection.execute(jobs.schema_script(), prepare=False)

        self.read(install)

    def now(self) -> float:
        return time.monotonic() + self._offset + self.skew

    def read(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._use(lambda tx: work(tx, *args, **kwargs))

    def write(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._use(lambda session: session.transact(lambda tx: work(tx, *args, **kwargs)))

    def write_one(self, sql: str, params: Params) -> int:
        return self._use(lambda session: session.commit_one(sql, params))

    def _use(self, work: Callable[[_Session], T], again: bool = True) -> T:
        pool = self._pool or self._own_pool()
        try:
            connection = pool.getconn(2 * _CONNECT_SECONDS)
        except psycopg.Error as error:
            raise self.failure(error) from error
        was_autocommit = connection.autocommit
        tx = _Session(self, connection)
        try:
            if not was_autocommit:
                connection.autocommit = True
            if time.monotonic() - self._synced_at > _CLOCK_SECONDS:
                ((server,),) = tx.rows("SELECT extract(epoch FROM clock_timestamp())::float8")
                self._synced_at = time.monotonic()
                self._offset = server - self._synced_at
            return work(tx)
        except BaseException as error:
            broken = connection.broken
            with suppress(psycopg.Error):
                connection.rollback()
            if not (isinstance(error, psycopg.Error) or isinstance(error.__cause__, psycopg.Error)):
                raise
            if not (broken and again) or tx.committing:
                raise self.failure(error.__cause__ or error) from error
        finally:
            if not was_autocommit and not connection.closed:
                connection.autocommit = False
            pool.putconn(connection)
        # Nothing was committed that may not be repeated, and the connection had gone stale in the pool.
        pool.check()
        return self._use(work, again=False)

    def is_set_up(self, tx: Tx) -> bool:
        # The catalogue and not to_regclass(), whose cache may not show a table made while this waited for the lock.
        sql = "SELECT 1 FROM pg_tables WHERE tablename = 'signoff_meta' AND schemaname = ANY (current_schemas(false))"
        return bool(tx.rows(sql))

    def lock_schema(self, tx: Tx) -> None:
        tx.rows("SELECT pg_advisory_xact_lock(?)", (_SCHEMA_LOCK,))

    def writers(self, tx: Tx, table: str) -> set[str]:
        sql = (
            "SELECT virtualtransaction FROM pg_locks WHERE relation = to_regclass(?) AND mode = 'RowExclusiveLock'"
            " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
            " AND pid <> pg_backend_pid()"
        )
        return {writer for (writer,) in tx.rows(sql, (table,))}

    def lease(self) -> float:
        if self._renewing.acquire(blocking=False):
            threading.Thread(target=_renew, args=(weakref.ref(self),), name="signoff-leases", daemon=True).start()
        return self.now() + LEASE_SECONDS

    def is_alive(self, token: str, lease_until: float | None) -> bool:
        return lease_until is not None and self.now() < lease_until

    def close(self) -> None:
        self.closed = True
        self._end()


def _configure(connection: psycopg.Connection[Any]) -> None:
    connection.execute(f"SET SESSION CHARACTERISTICS AS TRANSACTION {_MODE}")
    connection.execute(_SETTINGS.format(local="false"))


def _close(pool: ConnectionPool[Any], pid: int) -> None:
    if pid == os.getpid():
        with suppress(RuntimeError):  # The garbage collector may run this on one of the pool's own threads.
            pool.close()


def _renew(reference: weakref.ref[PostgresDatabase]) -> None:
    """Extend this process's leases, on a connection made for that: a pool may be busy for longer than they last."""
    while (db := reference()) is not None and not db.closed:
        held = {holder: claim.thread_id for holder, claim in list(claims.local.items()) if holder.startswith(db.token)}
        if held:
            try:
                with psycopg.connect(db.conninfo(), autocommit=True, prepare_threshold=None) as connection:
                    _Session(db, connection).commit_one(_RENEW, (db.lease(), [*held.values()], [*held]))
            except Exception as error:  # A run learns of a lost lease by itself, and this tries again soon.
                logger.warning("Could not renew the leases on %d thread(s) in %s: %s", len(held), db.location, error)
        del db
        time.sleep(_RENEW_SECONDS)


_open: weakref.WeakSet[PostgresDatabase] = weakref.WeakSet()
_inherited: list[object] = []
"""A parent's pools. They are kept, since dropping one would wait for its threads."""


def _after_fork() -> None:
    for db in list(_open):
        db.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
