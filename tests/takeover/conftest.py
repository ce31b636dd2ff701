from contextlib import contextmanager

import pytest

from tests.cli.conftest import Cli
from tests.server.conftest import serve  # noqa: F401
from tests.takeover.kit import names_of, opened


@pytest.fixture
def on(db_url):
    """`with on("langgraph", build) as (graph, lib)`, where `build(lib, saver)` makes the graph."""

    @contextmanager
    def run(library, build, **options):
        with opened(library, db_url, **options) as saver:
            yield build(lib := names_of(library), saver), lib

    return run


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SIGNOFF_DB", raising=False)
    return Cli()
