"""What a released version stored opens whole, and its runs finish."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from signoff import Inbox, Worker
from signoff.checkpoint.base import open_saver
from signoff.server import create_app
from signoff.storage.db import schema
from signoff.store.sqlite import SqliteStore
from signoff.types import Command
from tests.released import app

DUMPS = sorted(Path(__file__).parent.glob("version_*.sql"))


@pytest.fixture(params=DUMPS, ids=lambda dump: dump.stem)
def dump(request):
    return request.param.read_text("utf-8")


@pytest.fixture
def old_file(dump, tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as connection:
        connection.executescript(dump)
    app.calls.clear()
    return str(tmp_path / "old.db")


@pytest.fixture(params=["sqlite", "postgres"])
def old(request, old_file):
    """The old database where it is, or moved to PostgreSQL."""
    url = old_file
    if request.param == "postgres":
        url = request.getfixturevalue("pg_url")
        subprocess.run([sys.executable, "-m", "signoff", "copy", "--from", old_file, "--to", url], check=True)
    with open_saver(url) as saver:
        yield saver


def test_the_current_version_has_its_database_here():
    assert f"version_{len(schema.migrations())}" in [dump.stem for dump in DUMPS]


def test_every_waiting_run_finishes_without_repeating_work(old):
    inbox, graphs = Inbox(old), app.graphs(old)
    asked = {question.thread_id: question for question in inbox.pending()}
    assert {name: question.kind for name, question in asked.items()} == {
        "voted": "approval",
        "nested": "interrupt",
        "stopped": "breakpoint",
    }
    assert [(vote.actor, vote.comment) for vote in asked["voted"].votes] == [("ana", "少退一点")]
    inbox.approve(asked["voted"].id, actor="ben", revision=asked["voted"].revision)
    inbox.approve(asked["stopped"].id, actor="ben")
    inbox.retry("failed", actor="ben")
    graphs["nested"].invoke(Command(resume={asked["nested"].id: "signed"}), app.thread("nested"))
    Worker(*graphs.values()).run_until_idle()

    states = {name: graph.get_state(app.thread(name)) for name, graph in graphs.items()}
    assert {name: state.values["log"] for name, state in states.items()} == {
        "voted": [*app.LINES, Decimal("40.25")],
        "decided": [Decimal("99.50")],
        "nested": ["auto", "signed"],
        "failed": ["yes"],
        "stopped": app.LINES,
    }
    assert all(state.next == () and state.values["customer"] == app.CUSTOMER for state in states.values())
    assert [message.content for message in states["voted"].values["messages"]] == ["你好"]
    assert app.calls == ["legal"]


def test_history_and_the_audit_trail_are_whole(old):
    history = list(app.graphs(old)["voted"].get_state_history(app.thread("voted")))
    assert [(state.next, len(state.values["log"])) for state in history] == [
        (("refund",), 60),
        (("grow",), 50),
        (("greet",), 0),
        (("__start__",), 0),
    ]
    assert history[1].tasks[0].result == {"log": app.LINES[50:]}
    assert [event.kind for event in Inbox(old).audit("voted")] == ["ran", "ran", "asked", "edited", "voted"]


def test_an_old_key_still_signs_in(old, dump):
    key = dump.partition("\n")[0].rpartition(" ")[2]
    client = TestClient(create_app(db=old), base_url="http://localhost", headers={"x-api-key": key})
    assert "40.25" in client.get("/api/questions").text


def test_long_term_memory_is_kept(old_file):
    with SqliteStore(old_file) as store:
        assert store.get(("customers",), "张三").value == {"customer": app.CUSTOMER}
