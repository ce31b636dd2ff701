"""Payments that outlast their process, and a process that is killed right after it has made one."""

import multiprocessing
import os
import signal

from signoff import Worker
from tests.approvals.support import PATIENCE, later


class Bank:
    def __init__(self, folder):
        self._file, self._fatal = folder / "paid", None
        self._file.touch()

    @property
    def paid(self):
        return self._file.read_text().split()

    def pay(self, what):
        with open(self._file, "a") as ledger:
            print(what, file=ledger)
        if self._fatal and self._fatal(what):
            os.kill(os.getpid(), signal.SIGKILL)
        return f"paid {what}"

    def crash(self, graph, work=None, at=lambda what: True):
        """Run a worker, or other `work`, in a process that is killed at a payment. Its lease then runs out."""

        def doomed():
            self._fatal = at
            (work or Worker(graph).run_until_idle)()

        (child := multiprocessing.get_context("fork").Process(target=doomed, daemon=True)).start()
        child.join(PATIENCE)
        assert child.exitcode == -signal.SIGKILL
        later(graph.checkpointer, 60)
