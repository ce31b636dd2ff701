"""How to connect to where a PostgreSQL URL, connection or pool leads."""

import asyncio
import inspect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import psycopg
from psycopg.conninfo import make_conninfo
from psycopg.rows import tuple_row
from psycopg_pool import ConnectionPool

_OPTIONS = {option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()}


def _present(setting: Any) -> Any:
    """A pool's setting, which may be a function that gives the latest, as one with a rotated password does."""
    if not inspect.isawaitable(value := setting() if callable(setting) else setting):
        return value
    with ThreadPoolExecutor(1) as apart:  # This thread may have a running loop.
        return apart.submit(asyncio.run, value).result()  # type: ignore[arg-type]


def _search_path(connection: psycopg.Connection[Any]) -> dict[str, str]:
    """The options that give another connection the search path which was set on this one."""
    sql = "SELECT setting FROM pg_settings WHERE name = 'search_path' AND source = 'session'"
    with connection.transaction(), connection.cursor(row_factory=tuple_row) as cursor:
        for (path,) in cursor.execute(sql, prepare=False):
            return {"options": f"{connection.info.options} -c search_path={path.replace(', ', ',')}"}
    return {}


def _of_pool(pool: Any, path: dict[str, str]) -> str:
    """A pool's own address, since one of its connections knows only the host that it reached."""
    given = {name: value for name, value in (_present(pool.kwargs) or {}).items() if name in _OPTIONS}
    conninfo = make_conninfo(_present(pool.conninfo) or "", **given | path)
    if isinstance(pool, ConnectionPool) and pool.connection_class is not psycopg.Connection:
        with pool.connection_class.connect(conninfo) as fresh:  # Such a class may fetch the password itself.
            return make_conninfo(conninfo, password=fresh.info.password or None)
    return conninfo


def address_of(source: Any) -> Callable[[], str]:
    """A function that gives the source's connection string as it is at the time."""
    if isinstance(source, str):
        return lambda: make_conninfo(source)
    if isinstance(source, psycopg.BaseConnection):
        path = _search_path(source) if isinstance(source, psycopg.Connection) else {}
        conninfo = make_conninfo(source.info.dsn, password=source.info.password or None, **path)
        return lambda: conninfo
    if not hasattr(source, "conninfo"):
        raise TypeError(
            f"Give a postgresql:// URL, a psycopg connection or a pool made from a URL, not {type(source)}."
        )
    path = {}
    if isinstance(source, ConnectionPool):
        with source.connection() as connection:
            path = _search_path(connection)
    return lambda: _of_pool(source, path)


def location_of(given: dict[str, Any]) -> str:
    """An address without its password."""
    port, options = given.get("port"), given.get("options")
    address = f"postgresql://{given.get('host', '')}{f':{port}' if port else ''}/{given.get('dbname', '')}"
    return f"{address}?options={options}" if options else address
