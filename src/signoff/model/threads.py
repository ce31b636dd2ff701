"""A thread's bookkeeping: who holds it, and whether work is due on it."""

from typing import Literal, NamedTuple

ThreadStatus = Literal["running", "paused", "done", "failed", "cancelled"]
Standing = Literal["running", "paused", "stuck", "done", "failed", "cancelled"]
"""The status that operators see. A thread with work due is running, or stuck if no worker can do it."""


Durability = Literal["sync", "async", "exit"]


class ThreadRow(NamedTuple):
    """A row of `signoff_threads`."""

    thread_id: str
    graph: str
    nonce: str
    """Random, so that a deleted thread's ids and idempotency keys do not come back with its name."""
    status: ThreadStatus = "done"
    fence: int = 0
    """How many claims it has had. Zero means that it is not stored yet."""
    stamp: int = 0
    """Grows with every change made without the claim, so that a run about to claim it notices."""
    batch: int = 0
    """The holder's last committed batch, so that a commit of unknown fate can be sent again."""
    holder: str | None = None
    lease_until: float | None = None
    due_at: float | None = None
    """Set while there is work to do: a run is under way, has died, or has a decision to carry out."""
    woken: int = 0
    """A decision came in after the claim was taken."""
    crashes: int = 0
    failure: bytes | None = None
    settings: bytes | None = None
    created_at: float = 0.0
    updated_at: float = 0.0


class ThreadOutcome(NamedTuple):
    """How a thread has ended: `status` is "done", "failed" or "cancelled"."""

    thread_id: str
    status: ThreadStatus
    error: str | None = None
