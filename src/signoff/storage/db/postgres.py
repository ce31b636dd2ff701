"""The store on PostgreSQL: a pool of connections, the server's clock, and claims as leases.

Behind a pooler, or on a borrowed pool, it keeps no state in a session, so transaction mode works.
"""

import os
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, ClassVar, Concatenate

from signoff.errors import StorageError, missing_extra
from signoff.storage.commit import claims
from signoff.storage.db import jobs, schema
from signoff.storage.db.database import FREQUENT, Database, P, Row, T, Tx

try:
    import psycopg
    from psycopg.adapt import Transformer
    from psycopg.conninfo import conninfo_to_dict, make_conninfo
    from psycopg.rows import tuple_row
    from psycopg_pool import ConnectionPool
except ImportError as error:
    raise missing_extra("postgres", error) from error

LEASE_SECONDS = 15.0
POOL_SIZE = 10
_RENEW_SECONDS = 3.0
_CLOCK_SECONDS = 2.0
_CONNECT_SECONDS = 5
_SCHEMA_LOCK = 0x7369676E6F6666
# A process that freezes inside a transaction would otherwise keep its row locks from whoever takes over.
_BEGIN = [b"BEGIN ISOLATION LEVEL READ COMMITTED", b"SET LOCAL idle_in_transaction_session_timeout = 10000"]


@lru_cache(maxsize=512)
def _template(sql: str) -> bytes:
    return sql.replace("%", "%%").replace("?", "%s").encode()


class _Session(Tx):
    """Statements whose result nobody needs travel with the next one, so a transaction takes few round trips."""

    def __init__(self, db: Database, connection: psycopg.Connection[Any], prepares: bool) -> None:
        self.db, self.connection, self._prepares = db, connection, prepares
        self._cursor = psycopg.ClientCursor(connection, row_factory=tuple_row)
        self._quoted = Transformer(connection).as_literal  # What mogrify() uses, and sets up anew for each call.
        self._prepared: dict[str, str] = {}
        """The `EXECUTE` that stands for each statement."""
        self.waiting: list[bytes] = []
        self.hopeful = True

    def _queue(self, sql: str, params: Sequence[Any], frequent: bool) -> None:
        if frequent and self._prepares:
            sql = self._prepared.get(sql) or self._prepare(sql)
        literals = tuple([b"NULL" if value is None else self._quoted(value) for value in params])
        self.waiting.append(_template(sql) % literals if literals else sql.encode())

    def _prepare(self, sql: str) -> str:
        """psycopg prepares only a statement that travels alone, so this is done in SQL."""
        name, (first, *rest) = f"signoff_{os.urandom(4).hex()}", sql.split("?")
        numbered = "".join(f"${number}{part}" for number, part in enumerate(rest, 1))
        self._cursor.execute(f"PREPARE {name} AS {first}{numbered}")
        return self._prepared.setdefault(sql, f"EXECUTE {name}({', '.join('?' * len(rest))})")

    def _send(self, sql: str, params: Sequence[Any]) -> psycopg.ClientCursor[Row]:
        self.run(sql, params)
        self.send()
        while self._cursor.nextset():
            pass
        return self._cursor

    def send(self) -> None:
        script, self.waiting = b";".join(self.waiting), []
        if script:
            self._cursor.execute(script)

    def rows(self, sql: str, params: Sequence[Any] = ()) -> list[Row]:
        return self._send(sql, params).fetchall()

    def count(self, sql: str, params: Sequence[Any] = ()) -> int:
        return self._send(sql, params).rowcount

    def likely(self, sql: str, params: Sequence[Any]) -> bool:
        if not self.hopeful:
            return super().likely(sql, params)
        self._queue(f"WITH changed AS ({sql} RETURNING 1) SELECT 1 / count(*) FROM changed", params, sql in FREQUENT)
        return True

    def run(self, sql: str, params: Sequence[Any] = ()) -> None:
        self._queue(sql, params, sql in FREQUENT)

    def many(self, sql: str, params: Sequence[Sequence[Any]]) -> None:
        for one in params:
            self.run(sql, one)

    def announce(self, thread_id: str, graph: str) -> None:
        self.send()
        jobs.defer(self.connection, thread_id, graph)


def _conninfo(source: Any) -> str:
    """How to connect to where a URL, connection or pool leads."""
    if isinstance(source, str):
        return make_conninfo(source)
    if isinstance(source, psycopg.BaseConnection):
        conninfo = make_conninfo(source.info.dsn, password=source.info.password or None)
        if isinstance(source, psycopg.Connection):
            with source.transaction(), source.cursor(row_factory=tuple_row) as cursor:
                cursor.execute("SELECT setting FROM pg_settings WHERE name = 'search_path' AND source = 'session'")
                for (path,) in cursor:
                    options = f"{source.info.options} -c search_path={path.replace(', ', ',')}"
                    conninfo = make_conninfo(conninfo, options=options)
        return conninfo
    if isinstance(getattr(source, "conninfo", None), str):
        known = {option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()}
        return make_conninfo(source.conninfo, **{k: v for k, v in (source.kwargs or {}).items() if k in known})
    raise TypeError(f"Give a postgresql:// URL, a psycopg connection or a pool made from a URL, not {type(source)}.")


def _location(given: dict[str, Any]) -> str:
    port, options = given.get("port"), given.get("options")
    address = f"postgresql://{given.get('host', '')}{f':{port}' if port else ''}/{given.get('dbname', '')}"
    return f"{address}?options={options}" if options else address


class PostgresDatabase(Database):
    """Borrows from a sync pool, and of anything else takes only the address.

    That way it never joins the application's transactions, and serves both sync and async callers.
    """

    ddl: ClassVar[dict[str, str]] = {
        "serial": "BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY",
        "clustered": "",
        "bytewise": 'COLLATE "C"',
    }
    for_update = " FOR UPDATE"
    patience = 20.0
    durable = True

    def __init__(self, source: Any, *, create: bool = True) -> None:
        self.location = "at that address"
        try:
            given = conninfo_to_dict(_conninfo(source))
            self.conninfo = make_conninfo("", **{"connect_timeout": _CONNECT_SECONDS, **given})
            self.location = _location(given)
            with psycopg.connect(self.conninfo, autocommit=True, prepare_threshold=None) as probe:
                ((pid,),) = probe.execute("SELECT pg_backend_pid()")
                self.pooled = pid != probe.info.backend_pid
                """A pooler such as PgBouncer is in between, so LISTEN would hear nothing."""
        except psycopg.Error as error:
            raise self.failure(error) from None
        self.recent = {}
        self._borrowed = source if isinstance(source, ConnectionPool) else None
        self._offset, self._synced_at = 0.0, -_CLOCK_SECONDS
        self._start()
        try:
            if not create:
                self.read(schema.require)
            schema.migrate(self)
            if not self.read(jobs.is_installed):
                self.write(self._install_jobs)
        except BaseException:
            self.close()
            raise

    def _start(self) -> None:
        """Also after a fork, which leaves the child without the pool's threads and with no right to its sockets."""
        self._pid, self.token = os.getpid(), os.urandom(8).hex()
        self._renewing = threading.Lock()
        self._sessions: dict[psycopg.Connection[Any], _Session] = {}
        self._pool: ConnectionPool[Any] = self._borrowed or ConnectionPool(
            self.conninfo,
            kwargs={"autocommit": True, "prepare_threshold": None},
            min_size=1,
            max_size=POOL_SIZE,
            reconnect_timeout=2,
            open=True,
        )
        self._end = weakref.finalize(self, _close, None if self._borrowed else self._pool, self._pid)

    def _install_jobs(self, tx: Tx) -> None:
        self.lock_schema(tx)
        if not jobs.is_installed(tx):
            tx.run(jobs.schema_script())

    def now(self) -> float:
        return time.monotonic() + self._offset + self.skew

    def read(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._use(False, lambda tx: work(tx, *args, **kwargs))

    def write(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._use(True, lambda tx: work(tx, *args, **kwargs))

    def _session_on(self, connection: psycopg.Connection[Any]) -> _Session:
        if self._borrowed is not None:
            return _Session(self, connection, prepares=False)
        for closed in [known for known in list(self._sessions) if known.closed]:
            self._sessions.pop(closed, None)
        return self._sessions.setdefault(connection, _Session(weakref.proxy(self), connection, not self.pooled))

    def _use(self, transaction: bool, work: Callable[[Tx], T], hopeful: bool = True, again: bool = True) -> T:
        if self._pid != os.getpid():
            self._start()
        try:
            connection = self._pool.getconn(2 * _CONNECT_SECONDS)
        except psycopg.Error as error:
            raise self.failure(error) from error
        was_autocommit, committing = connection.autocommit, False
        try:
            if not was_autocommit:
                connection.autocommit = True
            tx = self._sessions.get(connection) or self._session_on(connection)
            tx.hopeful, tx.waiting = hopeful, []
            if time.monotonic() - self._synced_at > _CLOCK_SECONDS:
                ((server,),) = tx.rows("SELECT extract(epoch FROM clock_timestamp())::float8")
                self._synced_at = time.monotonic()
                self._offset = server - self._synced_at
            tx.waiting = [*_BEGIN] if transaction else []
            result = work(tx)
            committing = transaction
            if tx.waiting[:2] == _BEGIN:
                del tx.waiting[1]  # It all goes in one message, so it is never idle.
            tx.waiting += [b"COMMIT"] if transaction else []
            tx.send()
            return result
        except BaseException as error:
            broken = connection.broken
            with suppress(psycopg.Error):
                connection.rollback()
            if not (isinstance(error, psycopg.Error) or isinstance(error.__cause__, psycopg.Error)):
                raise
            unlucky = hopeful and isinstance(error, psycopg.errors.DivisionByZero)
            if not (unlucky or (broken and again and not committing)):
                raise self.failure(error.__cause__ or error) from error
        finally:
            if not was_autocommit and not connection.closed:
                connection.autocommit = False
            self._pool.putconn(connection)
        # Nothing was committed: a likely statement changed no row, or the connection had gone stale in the pool.
        if broken:
            self._pool.check()
        return self._use(transaction, work, hopeful=False, again=again and not broken)

    def is_set_up(self, tx: Tx) -> bool:
        # The catalogue and not to_regclass(), whose cache may not show a table made while this waited for the lock.
        sql = "SELECT 1 FROM pg_tables WHERE tablename = 'signoff_meta' AND schemaname = ANY (current_schemas(false))"
        return bool(tx.rows(sql))

    def lock_schema(self, tx: Tx) -> None:
        tx.rows("SELECT pg_advisory_xact_lock(?)", (_SCHEMA_LOCK,))

    def lease(self) -> float:
        if self._renewing.acquire(blocking=False):
            threading.Thread(target=_renew, args=(weakref.ref(self),), name="signoff-leases", daemon=True).start()
        return self.now() + LEASE_SECONDS

    def is_alive(self, token: str, lease_until: float | None) -> bool:
        return lease_until is not None and self.now() < lease_until

    def close(self) -> None:
        self.closed = True
        self._end()


def _close(pool: ConnectionPool[Any] | None, pid: int) -> None:
    if pool is not None and pid == os.getpid():
        with suppress(RuntimeError):  # The garbage collector may run this on one of the pool's own threads.
            pool.close()


def _renew(reference: weakref.ref[PostgresDatabase]) -> None:
    while (db := reference()) is not None and not db.closed:
        for holder, claim in list(claims.local.items()):
            if holder.startswith(db.token):
                with suppress(StorageError):  # The run learns of it by itself, and this tries again soon.
                    db.read(claims.renew, claim.thread_id, holder)
        del db
        time.sleep(_RENEW_SECONDS)
