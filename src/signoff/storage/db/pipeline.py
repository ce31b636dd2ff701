"""Sending several statements to PostgreSQL in one round trip.

This uses libpq's pipeline mode through `psycopg.pq`. psycopg's own pipeline follows its Sync with a Flush, which
PgBouncer takes for the start of another transaction, and it waits once more for each result that is fetched.
"""

import re
from collections import deque
from collections.abc import Generator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import psycopg
from psycopg.abc import Transformer
from psycopg.adapt import PyFormat
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus, Format
from psycopg.pq.abc import PGconn, PGresult
from psycopg.waiting import Wait

from signoff.storage.db.database import Params, Row, when_sent

_MAX_PREPARED = 512
_PARAMETER = re.compile(r"\?|(?<![:\w]):([a-z_]+)")

Prepared = dict[tuple[bytes, Sequence[int] | None], bytes | None]
"""The names of a session's prepared statements, by text and types. One that has been used only once has no name."""


@lru_cache(maxsize=512)
def _numbered(sql: str) -> tuple[bytes, list[str]]:
    """A statement with PostgreSQL's own placeholders, and the name of each, which is empty for a `?`."""
    names: list[str] = []

    def number(match: re.Match[str]) -> str:
        if match[1] in names:
            return f"${names.index(match[1]) + 1}"
        names.append(match[1] or "")
        return f"${len(names)}"

    return _PARAMETER.sub(number, sql.replace("/*md5*/", "md5")).encode(), names


class Statement:
    """A statement with its parameters bound. It has a `result` once it has been sent."""

    __slots__ = ("_adapters", "formats", "result", "text", "types", "values")

    def __init__(self, adapters: Transformer, sql: str, params: Params) -> None:
        self.text, names = _numbered(sql)
        ordered = [params[name] for name in names] if isinstance(params, Mapping) else params
        self.values = adapters.dump_sequence(ordered, [PyFormat.AUTO] * len(ordered))
        self.types, self.formats, self._adapters = adapters.types, adapters.formats, adapters
        self.result: PGresult | None = None

    def rows(self) -> list[Row]:
        assert self.result is not None
        self._adapters.set_pgresult(self.result)
        return self._adapters.load_rows(0, self.result.ntuples, tuple)

    def count(self) -> int:
        assert self.result is not None
        return self.result.command_tuples or 0


def _results(pgconn: PGconn) -> Generator[Wait, Any, deque[PGresult]]:
    """Write what is queued and read up to the Sync. psycopg does the waiting, so Ctrl-C and gevent work as usual."""
    results: deque[PGresult] = deque()
    while pgconn.flush():
        yield Wait.RW
        pgconn.consume_input()
    when_sent.get()()
    while True:
        while pgconn.is_busy():
            yield Wait.R
            pgconn.consume_input()
        if (result := pgconn.get_result()) is not None:
            if result.status == ExecStatus.PIPELINE_SYNC:
                return results
            results.append(result)
        elif pgconn.status == psycopg.pq.ConnStatus.BAD:
            raise psycopg.OperationalError(pgconn.error_message.decode(errors="replace"))


def exchange(connection: psycopg.Connection[Any], statements: Sequence[Statement], prepared: Prepared | None) -> None:
    """Send statements together and wait for their results. The first error is raised, and skips those after it."""
    pgconn, binary = connection.pgconn, Format.BINARY  # Exact, whatever the server's `extra_float_digits`.
    naming: Prepared = {}
    prepares: list[bool] = []
    try:
        pgconn.enter_pipeline_mode()
        for each in statements:
            key = each.text, each.types
            name = None if prepared is None else prepared.get(key) or naming.get(key)
            prepares.append(name is None and prepared is not None and key in prepared)
            if prepared is not None and prepares[-1]:
                name = naming[key] = b"signoff_%d" % [*prepared].index(key)
                pgconn.send_prepare(name, each.text, each.types)
            if name is not None:
                pgconn.send_query_prepared(name, each.values, each.formats, binary)
                continue
            pgconn.send_query_params(each.text, each.values, each.types, each.formats, binary)
            if prepared is not None and each.values and len(prepared) < _MAX_PREPARED:
                prepared[key] = None
        pgconn.pipeline_sync()
        results = connection.wait(_results(pgconn))
        pgconn.exit_pipeline_mode()
    except BaseException:
        pgconn.finish()  # Nobody knows how far it got.
        raise
    for each, was_prepared in zip(statements, prepares, strict=True):
        if was_prepared and prepared is not None:
            _checked(results.popleft())
            prepared[each.text, each.types] = naming[each.text, each.types]
        each.result = _checked(results.popleft())


def _checked(result: PGresult) -> PGresult:
    if result.status == ExecStatus.FATAL_ERROR:
        raise error_from_result(result)
    return result
