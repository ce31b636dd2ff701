"""Filling a database with pending questions, by running a few and copying their rows under new ids."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from hashlib import sha256
from typing import Any

TEAMS = [f"team{number}" for number in range(10)]
AMOUNT = 120
_OF_THREAD = {
    "signoff_threads": "thread_id = {mark}",
    "signoff_checkpoints": "thread_id = {mark}",
    "signoff_records": "thread_id = {mark}",
    "signoff_questions": "thread_id = {mark}",
    "signoff_audience": "n IN (SELECT n FROM signoff_questions WHERE thread_id = {mark})",
    "signoff_events": "thread_id = {mark}",
}


def thread_id(number: int) -> str:
    """All of one length, so that one can replace another inside an encoded value."""
    return f"refund-{number:09d}"


def config(number: int) -> dict[str, Any]:
    return {"configurable": {"thread_id": thread_id(number)}}


def seed(db: str, count: int, gate: str = "") -> None:
    """Leave threads 0 to `count` - 1 waiting, each with a deadline and for one of the teams in turn."""
    from bench.app import build
    from signoff.checkpoint.base import is_postgres, open_saver

    with open_saver(db) as saver:
        graph = build(saver)
        ids = [
            graph.invoke({"amount": AMOUNT, "team": team, "gate": gate}, config(number))["__interrupt__"][0].id
            for number, team in enumerate(TEAMS)
        ]
    (_fill_postgres if is_postgres(db) else _fill_sqlite)(db, ids, count)


def _originals(connection: Any, table: str, mark: str) -> list[list[dict[str, Any]]]:
    """Each original thread's rows in a table."""
    found = []
    for number in range(len(TEAMS)):
        sql = f"SELECT * FROM {table} WHERE {_OF_THREAD[table].format(mark=mark)}"
        cursor = connection.execute(sql, (thread_id(number),))
        found.append([dict(zip((column[0] for column in cursor.description), row, strict=True)) for row in cursor])
    if table == "signoff_events":  # The database numbers these; a question's number is set, for its audience's sake.
        return [[{name: value for name, value in row.items() if name != "n"} for row in rows] for rows in found]
    return found


def _copies(originals: list[list[dict[str, Any]]], ids: list[str], count: int) -> Iterator[list[Any]]:
    for number in range(len(TEAMS), count):
        source, thread = number % len(TEAMS), thread_id(number)
        question = sha256(thread.encode()).hexdigest()[:32]
        new = {"thread_id": thread, "id": question, "question_id": question, "n": number + 1}
        for row in originals[source]:
            copy = [value if value is None else new.get(name, value) for name, value in row.items()]
            if "id" in row:
                body = row["body"].replace(thread_id(source).encode(), thread.encode())
                copy[list(row).index("body")] = body.replace(ids[source].encode(), question.encode())
            yield copy


def _fill_sqlite(db: str, ids: list[str], count: int) -> None:
    with closing(sqlite3.connect(db)) as connection, connection:
        connection.execute("PRAGMA cache_size = -200000")
        for table in _OF_THREAD:
            if (originals := _originals(connection, table, "?"))[0]:
                columns = originals[0][0]
                sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
                connection.executemany(sql, _copies(originals, ids, count))


def _fill_postgres(db: str, ids: list[str], count: int) -> None:
    import psycopg

    with psycopg.connect(db, autocommit=True) as connection:
        for table in _OF_THREAD:
            if (originals := _originals(connection, table, "%s"))[0]:
                with connection.cursor().copy(f"COPY {table} ({', '.join(originals[0][0])}) FROM STDIN") as copy:
                    for row in _copies(originals, ids, count):
                        copy.write_row(row)
        connection.execute("SELECT setval(pg_get_serial_sequence('signoff_questions', 'n'), %s)", (count,))
        # A backlog that grew over days would have had both, and they would otherwise run during the measurement.
        connection.execute(f"VACUUM ANALYZE {', '.join(_OF_THREAD)}")
        connection.execute("CHECKPOINT")
