"""Whether a claim on a thread still stands.

A holder's name is `token:number`. The token stands for an open database in some process, and the number for one claim.
"""

import os
from itertools import count
from typing import Protocol

from signoff.checkpoint.database import Database, Tx
from signoff.model.threads import ThreadRow


class Claim(Protocol):
    thread_id: str

    def give_way(self) -> bool:
        """Release the thread if nobody is running it; say whether it is now free."""

    def cancel(self) -> None:
        """Start nothing more: the thread was cancelled."""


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


def make_way(thread: ThreadRow) -> bool:
    """Ask a holder in this process that is only a suspended stream to let go. Says whether one did."""
    claim = local.get(thread.holder or "")
    return claim is not None and claim.give_way()


def renew(tx: Tx, thread_id: str, holder: str) -> bool:
    """Extend a lease, if it is still the holder's. The stamp turns back anybody who has just seen it lapse."""
    sql = "UPDATE signoff_threads SET lease_until = ?, stamp = stamp + 1 WHERE thread_id = ? AND holder = ?"
    return bool(tx.count(sql, (tx.db.lease(), thread_id, holder)))
