from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from signoff import Inbox
from signoff.checkpoint.base import open_saver


@pytest.fixture(scope="package")
def migrated_pg_url(pg_server):
    url = pg_server.new_database()
    open_saver(url).close()
    yield url
    pg_server.drop_database(url)


@pytest.fixture
def pg_url(migrated_pg_url):
    """One database, emptied after each test, since making one takes longer than most of these tests do."""
    yield migrated_pg_url
    with psycopg.connect(migrated_pg_url) as connection:
        tables = "SELECT tablename FROM pg_tables WHERE tablename LIKE 'signoff%' AND tablename <> 'signoff_meta'"
        for (table,) in [*connection.execute(tables), ("procrastinate_jobs",)]:
            connection.execute(f"DELETE FROM {table}")


@pytest.fixture
def inbox(saver):
    return Inbox(saver)


@pytest.fixture
def beside():
    """Starts a call on another thread, and returns its future."""
    with ThreadPoolExecutor(8) as pool:
        yield pool.submit
