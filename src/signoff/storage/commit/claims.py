"""Whether a claim on a thread still stands.

A holder's name is `token:number`. The token stands for an open database in some process, and the number for one claim.
"""

import os
import time
from itertools import count
from typing import Protocol

from signoff.model.threads import ThreadRow
from signoff.storage.db.database import Database, Tx
from signoff.storage.tables import threads


class Claim(Protocol):
    thread_id: str
    ended: bool
    suspended_at: float | None
    """Since when its stream has waited for its reader, on the monotonic clock."""

    def give_way(self) -> bool:
        """Release the thread if nobody is running it; say whether it is now free."""

    def send_behind(self) -> None:
        """Commit the steps that its run has not waited for."""

    def cancel(self) -> None:
        """Start nothing more: the thread was cancelled."""


UNREAD_SECONDS = 0.25
"""A stream counts as left by its reader after waiting this long, and not while the reader handles a chunk."""

LEASE_MARGIN = 5.0

local: dict[str, Claim] = {}
"""The claims of this process, by holder."""
_numbers = count(1)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=local.clear)


def new_holder(db: Database) -> str:
    return f"{db.token}:{next(_numbers)}"


def is_held(db: Database, thread: ThreadRow) -> bool:
    """Whether a live run holds the thread."""
    if thread.holder is None:
        return False
    if thread.holder in local:
        return True
    token = thread.holder.partition(":")[0]
    return token != db.token and db.is_alive(token, thread.lease_until)


def unread_in(thread: ThreadRow) -> float | None:
    """If a suspended stream of this process holds the thread, the seconds until it would give way."""
    claim = local.get(thread.holder or "")
    since = claim and claim.suspended_at
    return max(0.0, since + UNREAD_SECONDS - time.monotonic()) if since else None


def make_way(thread: ThreadRow, *, streams: bool = True) -> bool:
    """Ask a holder in this process to let go, if its run has ended or its stream lies unread. Says whether it did."""
    claim = local.get(thread.holder or "")
    return claim is not None and (streams or claim.ended) and claim.give_way()


def catch_up(db: Database, thread: ThreadRow) -> bool:
    """Have a run in this process store the steps that it has streamed. Says whether there is such a run."""
    if (claim := local.get(thread.holder or "") if db.is_remote else None) is not None:
        claim.send_behind()
    return claim is not None


def renew(tx: Tx, thread_id: str, holder: str) -> bool:
    """Extend a lease, if it is still the holder's. The stamp turns back anybody who has just seen it lapse."""
    sql = "UPDATE signoff_threads SET lease_until = ?, stamp = stamp + 1 WHERE thread_id = ? AND holder = ?"
    return bool(tx.count(sql, (tx.db.lease(), thread_id, holder)))


def standing(db: Database, thread_id: str, holder: str) -> ThreadRow | None:
    """The thread, if it is still the holder's. A lease that is nearly out, as after a freeze, is renewed first."""
    thread = db.read(threads.find, thread_id)
    if thread is None or thread.holder != holder:
        return None
    nearly_out = thread.lease_until is not None and thread.lease_until < db.now() + LEASE_MARGIN
    return None if nearly_out and not db.write(renew, thread_id, holder) else thread
