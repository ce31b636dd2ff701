"""A database that fails at each point of an approval's life in turn."""

import itertools
import os
import resource
import threading

import pytest

from signoff import Inbox
from signoff.checkpoint.base import database_of, open_saver
from signoff.errors import StorageError
from signoff.types import Command
from tests.approvals.support import T, ask, finish, gate, later, until
from tests.storage.commit.life import Life
from tests.storage.commit.processes import exit_code


class Outage:
    """Fails a database from its nth use until mended. Reads count too.

    With `committed` that use takes effect and is reported as failed. Without, it is rolled back at its very end.
    """

    def __init__(self, db, monkeypatch, committed):
        self.db, self.committed, self.left, self.down = db, committed, -1, False
        monkeypatch.setattr(db, "patience", 0.0)
        monkeypatch.setattr(db, "read", self._guard(db.read, db.write))
        monkeypatch.setattr(db, "write", self._guard(db.write, db.write))

    def fail(self, *_):
        raise self.db.failure(OSError("the test has cut it off"))

    def _guard(self, use, write):
        def guarded(work, *args):
            if self.down:
                self.fail()
            self.left -= 1
            if self.left != -1:
                return use(work, *args)
            self.down = True
            if self.committed:
                self.fail(use(work, *args))
            return write(lambda tx: self.fail(work(tx, *args)))

        return guarded

    def mend(self):
        self.down = False


@pytest.mark.parametrize("committed", [False, True], ids=["before the commit", "after the commit"])
@pytest.mark.parametrize("way", ["resume", "worker", "deadline"])
@pytest.mark.parametrize("durability", ["sync", "async"])
def test_after_a_failure_at_any_point_a_retry_loses_and_doubles_nothing(saver, monkeypatch, way, committed, durability):
    outage = Outage(database_of(saver), monkeypatch, committed)
    # The pauses with which a worker spares a struggling database would be most of this test's time.
    wait = threading.Event.wait
    monkeypatch.setattr(threading.Event, "wait", lambda event, timeout=None: wait(event, timeout and timeout / 100))
    for point in itertools.count():
        life, outage.left = Life(saver, f"t{point}", way, outage.mend, durability), point
        life.live()
        survived, outage.left = outage.left >= 0, -1
        outage.mend()
        life.check()
        assert len(life.payments) == 1, "a process that lives keeps the result until it can be stored"
        if survived:
            break
    assert point > 10


def test_a_decision_reported_as_failed_but_committed_is_carried_out_by_another_worker(db_url, saver, monkeypatch):
    graph, outage = gate(saver), Outage(database_of(saver), monkeypatch, committed=True)
    question, outage.left = ask(graph), 2
    with pytest.raises(StorageError):
        graph.invoke(Command(resume=True), T)
    outage.mend()
    with open_saver(db_url) as other:
        assert Inbox(other).get(question).outcome == "approved"
        later(other, 30)
        assert until(lambda: finish(gate(other)).get("result"), 10).approved


def live_on_a_filling_disk(path):
    """The system refuses to let the log grow, three pages later each time."""
    unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
    for pages in itertools.count(step=3):
        with open_saver(f"{path}-{pages}") as saver:
            life = Life(saver, "t", "resume", lambda: resource.setrlimit(resource.RLIMIT_FSIZE, unlimited))
            room = os.path.getsize(f"{path}-{pages}-wal") + 1048 * pages
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, unlimited[1]))
            life.live()
            life.mend()
            life.check()
            assert database_of(saver).read(lambda tx: tx.rows("PRAGMA integrity_check")) == [("ok",)]
        if not life.failures:
            assert pages > 20
            return


def test_after_a_full_disk_a_retry_loses_and_doubles_nothing(sqlite_url):
    assert exit_code(live_on_a_filling_disk, sqlite_url) == 0


def test_a_full_database_says_so_and_keeps_the_question(sqlite_url):
    with open_saver(sqlite_url) as saver:
        graph, db = gate(saver), database_of(saver)
        question = ask(graph)
        db.write(lambda tx: tx.rows("PRAGMA max_page_count = 1"))
        with pytest.raises(StorageError, match="disk is full"):
            graph.invoke(Command(resume=True, update={"amount": "x" * 100_000}), T)
        assert Inbox(saver).get(question).status == "pending"
        db.write(lambda tx: tx.rows("PRAGMA max_page_count = 100000"))
        assert graph.invoke(Command(resume=True), T)["result"].approved
