"""The store on PostgreSQL: a pool of connections, the server's clock, and claims as leases.

Behind a pooler, or on a borrowed pool, it keeps no state in a session, so transaction mode works.
"""

import logging
import os
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, ClassVar, Concatenate

from signoff.errors import StorageError, missing_extra
from signoff.storage.commit import claims
from signoff.storage.db import jobs, schema
from signoff.storage.db.database import Conflict, Database, P, Params, Row, T, Tx

try:
    import psycopg
    from psycopg.adapt import Transformer
    from psycopg.conninfo import conninfo_to_dict, make_conninfo
    from psycopg_pool import ConnectionPool

    from signoff.storage.db import pipeline
    from signoff.storage.db.addresses import address_of, location_of
    from signoff.storage.db.pipeline import Statement

except ImportError as error:
    raise missing_extra("postgres", error) from error

logger = logging.getLogger("signoff.storage")

LEASE_SECONDS = 15.0
POOL_SIZE = 10
_RENEW_SECONDS = 3.0
_CLOCK_SECONDS = 2.0
_CONNECT_SECONDS = 5
_MAX_QUEUED = 1000
_GUARD_FAILED = "SG001"
"""The SQLSTATE with which `signoff_require` fails a transaction."""
_CLOCK = "SELECT extract(epoch FROM clock_timestamp())::float8"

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


class _OwnConnection(psycopg.Connection[Any]):
    """One whose session is ours alone, so that it has our settings and may keep prepared statements."""

    @cached_property
    def named(self) -> pipeline.Prepared:
        return {}


class _Session(Tx):
    """Statements wait here until somebody needs a result or the transaction ends, and then travel together."""

    db: "PostgresDatabase"

    def __init__(self, db: "PostgresDatabase", connection: psycopg.Connection[Any]) -> None:
        self.db, self.connection, self._adapters = db, connection, Transformer(connection)
        self._prepared = connection.named if isinstance(connection, _OwnConnection) else None
        self._queued: list[Statement] = []
        self._owes = False
        """Something is queued that has to be sent though nobody waits for it."""
        self._sets_clock = False
        self.committing = False

    def _queue(self, sql: str, params: Params = ()) -> Statement:
        if len(self._queued) >= _MAX_QUEUED:
            self._send()
        self._queued.append(statement := Statement(self._adapters, sql, params))
        return statement

    def _send(self) -> None:
        clock = [Statement(self._adapters, _CLOCK, ())] if self._sets_clock else []
        statements, self._queued, self._owes, self._sets_clock = self._queued + clock, [], False, False
        try:
            pipeline.exchange(self.connection, statements, self._prepared)
        except psycopg.Error as error:
            if error.sqlstate == _GUARD_FAILED:
                raise Conflict from None
            raise
        if clock:
            self.db.set_clock(clock[0].rows()[0][0])

    def _sent(self, statement: Statement) -> Statement:
        if statement.result is None:
            self._send()
        return statement

    def run(self, sql: str, params: Params = ()) -> None:
        self._queue(sql, params)
        self._owes = True

    def later(self, sql: str, params: Params = ()) -> Callable[[], list[Row]]:
        statement = self._queue(sql, params)
        return lambda: self._sent(statement).rows()

    def rows(self, sql: str, params: Params = ()) -> list[Row]:
        return self.later(sql, params)()

    def count(self, sql: str, params: Params = ()) -> int:
        return self._sent(self._queue(sql, params)).count()

    def many(self, sql: str, params: Sequence[Params]) -> None:
        for one in params:
            self.run(sql, one)

    def require(self, sql: str, params: Params = ()) -> None:
        self.run(f"WITH changed AS ({sql} RETURNING 1) SELECT signoff_require(count(*)) FROM changed", params)

    def announce(self, thread_id: str, graph: str) -> None:
        jobs.defer(self, thread_id, graph)

    def read(self, work: Callable[[Tx], T]) -> T:
        self._sets_clock = self.db.is_clock_old()
        result = work(self)
        if self._owes:
            self._send()
        return result

    def transact(self, work: Callable[["_Session"], T]) -> T:
        for _ in range(2):  # A server that has hung up sent a message and then the end. Better to find it out now.
            self.connection.pgconn.consume_input()
        self.run(_BEGIN)
        if self._prepared is None:
            self.run(_SETTINGS.format(local="true"))
        result = work(self)
        self.run("COMMIT")
        self.committing = True
        self._send()
        return result

    def commit_one(self, sql: str, params: Params) -> int:
        if self._prepared is not None:
            return self.count(sql, params)
        return self.transact(lambda session: session._queue(sql, params)).count()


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
    durable = is_remote = True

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
        self._offset, self._synced_at = 0.0, float("-inf")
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
                    kwargs={"autocommit": True, "prepare_threshold": None},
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
            self.lock_schema(tx)
            if not jobs.is_installed(tx):
                tx.connection.execute(jobs.schema_script(), prepare=False)

        self.write(install)

    def is_clock_old(self) -> bool:
        return time.monotonic() - self._synced_at > _CLOCK_SECONDS

    def set_clock(self, server_time: float) -> None:
        """The server has just said what time it is."""
        self._synced_at = time.monotonic()
        self._offset = server_time - self._synced_at

    def now(self) -> float:
        return time.monotonic() + self._offset + self.skew

    def read(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._use(lambda session: session.read(lambda tx: work(tx, *args, **kwargs)))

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
            return work(tx)
        except BaseException as error:
            broken = connection.closed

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
    time.sleep(_RENEW_SECONDS)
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
