"""The thread that a run has open, which its subgraphs share."""

import os
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple

from signoff.engine.drivers import pool
from signoff.engine.drivers.effects import INLINE, Call, Steps, io, wait_for
from signoff.engine.questions.ledger import Ledger
from signoff.errors import StorageError, ThreadBusy
from signoff.model.questions import StoredQuestion
from signoff.model.threads import ThreadRow
from signoff.storage.commit.batch import Ending
from signoff.storage.commit.journal import Journal
from signoff.storage.tables.checkpoints import Checkpoint


class Found(NamedTuple):
    """A thread as it was read, before the run claimed it."""

    thread: ThreadRow
    held: bool
    """A live run has its claim."""
    head: Checkpoint | None
    questions: list[StoredQuestion]
    """Those that have been asked since the run's input."""
    records: dict[str, bytes]
    """Those of the head's step."""


def new_thread(thread_id: str) -> Found:
    return Found(ThreadRow(thread_id, "", os.urandom(5).hex()), False, None, [], {})


class OpenThread:
    """Its methods make the requests by which a run's generators use the database."""

    __slots__ = ("found", "id", "journal", "ledger", "nonce")

    def __init__(self, found: Found, journal: Journal) -> None:
        self.found, self.journal = found, journal
        self.id, self.nonce = found.thread.thread_id, found.thread.nonce
        self.ledger = Ledger(journal, found.head.round if found.head else 0, found.questions, found.records)

    def commit(self, ending: Ending | None = None) -> Call:
        """Commit what is staged; with `ending`, release the claim too."""
        return self.journal.flush, None if self.journal.blocks else INLINE, (ending,), None

    def commit_behind(self, *, at_once: bool = False) -> Steps[None]:
        """Commit what is staged, and wait for that only if the run's durability or its decisions call for it.

        `at_once` waits until it is on its way to a remote database.
        """

        journal = self.journal
        if not journal.may_lag or self.ledger.any_code_may_act or not journal.seal():
            yield self.commit()
        elif journal.db.is_remote and at_once:
            sent: Future[None] = Future()
            pool.SENDERS.submit(partial(journal.send_now, sent), at_once=True)
            yield from wait_for([sent])
        elif journal.db.is_remote:
            journal.send_soon(pool.SENDERS.submit)
        else:
            yield journal.send_behind, None, (), None
            if isinstance(journal.stop, StorageError | ThreadBusy):
                raise journal.stop

    def confirm(self) -> Steps[None]:
        """Wait for the commits that the run has left behind, and raise if one of them has stopped it."""
        if self.journal.is_behind():
            yield self.commit()
        if self.journal.stop is not None:
            raise self.journal.stop

    def check_claim(self) -> Call:
        """Raise unless the run still holds the thread and it has not been cancelled. It confirms, too."""
        return self.journal.check, None if self.journal.blocks else INLINE, (), None

    def read(self, query: Callable[..., Any], *args: Any) -> Call:
        return io(self.journal.db, self.journal.read, query, *args)
