"""Fixtures that repeat a test on each database and under each driver."""

import asyncio
import inspect
import os
import signal

import pytest

from signoff.checkpoint.base import open_saver
from signoff.checkpoint.memory import InMemorySaver
from tests import postgres

IN_ONE_PROCESS = ("approvals", "engine", "graph", "prebuilt", "storage")
URLS = {"sqlite": "sqlite_url", "postgres": "pg_url"}


def pytest_configure():
    """A shell starts a background job with SIGINT ignored. The tests' processes would inherit that, and miss Ctrl-C."""
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def need(present, what):
    """Skip a test whose programs are not installed, unless skipping is forbidden, as it is in CI."""
    if not present:
        (pytest.fail if os.environ.get("SIGNOFF_NO_SKIPS") else pytest.skip)(f"{what} is not installed")


@pytest.fixture(scope="session")
def pg_server():
    need(postgres.find_programs(), "PostgreSQL (initdb and pg_ctl)")
    with postgres.Server() as server:
        yield server


@pytest.fixture
def pg_url(pg_server):
    url = pg_server.new_database()
    yield url
    pg_server.drop_database(url)


@pytest.fixture
def sqlite_url(tmp_path):
    return str(tmp_path / "审批 runs.db")


def pytest_generate_tests(metafunc):
    """A test that needs only a saver, and no second way into its database, runs in memory too."""
    if "db_url" in metafunc.fixturenames:
        in_one_process = metafunc.definition.path.parent.name in IN_ONE_PROCESS
        alone = in_one_process and "db_url" not in inspect.signature(metafunc.function).parameters
        metafunc.parametrize("db_url", ["memory"] * alone + ["sqlite", "postgres"], indirect=True)


@pytest.fixture
def db_url(request):
    """An empty database. If a test asks for it by name, other processes can open it too."""
    return ":memory:" if request.param == "memory" else request.getfixturevalue(URLS[request.param])


@pytest.fixture
def saver(db_url):
    """A saver on each database."""
    with InMemorySaver() if db_url == ":memory:" else open_saver(db_url) as opened:
        yield opened


@pytest.fixture
def memory():
    return InMemorySaver()


class Driver:
    """Calls a graph's sync methods, or their async twins: `driver.invoke(graph, input, config)`."""

    def __init__(self, is_async):
        self.is_async = is_async

    def __getattr__(self, method):
        def call(graph, *args, **kwargs):
            listed = method in ("stream", "get_state_history")
            if not self.is_async:
                result = getattr(graph, method)(*args, **kwargs)
                return list(result) if listed else result

            async def twin():
                result = getattr(graph, f"a{method}")(*args, **kwargs)
                return [item async for item in result] if listed else await result

            return asyncio.run(twin())

        return call


@pytest.fixture(params=["sync", "async"])
def driver(request):
    return Driver(request.param == "async")
