"""A released version's database. Each test module's `dump` fixture gives its SQL text."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from itertools import chain

import psycopg
import pytest

from signoff.checkpoint.base import open_saver
from signoff.storage.db import schema
from signoff.storage.db.postgres import PostgresDatabase
from tests.released import app, kinds


@pytest.fixture(params=[4, 5], ids="schema {}".format)
def version(request):
    """The schemas of the releases. app.py and kinds.py write the dumps of a new one."""
    return request.param


@pytest.fixture
def old_file(dump, tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as connection:
        connection.executescript(dump)
    app.calls.clear()
    kinds.paid.clear()
    return str(tmp_path / "old.db")


def load_into_postgres(file, url):
    """Make the tables of the file's own version, as that version did, and fill them with its rows."""
    with closing(sqlite3.connect(file)) as source, psycopg.connect(url) as target:
        ((version,),) = source.execute("SELECT value FROM signoff_meta WHERE key = 'version'")
        target.execute("CREATE TABLE signoff_meta (key TEXT PRIMARY KEY, value TEXT NOT NULL)")
        for statement in chain(*schema.migrations()[: int(version)]):
            target.execute(statement.format_map(PostgresDatabase.ddl))
        for (table,) in source.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB 'signoff_*'"):
            for row in source.execute(f"SELECT * FROM {table}"):
                target.execute(f"INSERT INTO {table} VALUES ({', '.join(['%s'] * len(row))})", row)
        for table in ("signoff_questions", "signoff_events"):
            target.execute(f"SELECT setval(pg_get_serial_sequence('{table}', 'n'), max(n)) FROM {table}")


@pytest.fixture(params=["sqlite", "postgres", "copied to postgres"])
def old(request, old_file):
    """The old database on SQLite, on PostgreSQL, or moved from the one to the other."""
    url = old_file
    if request.param == "postgres":
        load_into_postgres(old_file, url := request.getfixturevalue("pg_url"))
    elif request.param == "copied to postgres":
        url = request.getfixturevalue("pg_url")
        subprocess.run([sys.executable, "-m", "signoff", "copy", "--from", old_file, "--to", url], check=True)
    with open_saver(url) as saver:
        yield saver
