"""The requests that wait in this process for a busy thread, and the order in which they get it."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

from signoff.model.secrets import without_secrets
from signoff.server.sdk.bodies import CreateRun
from signoff.threads.runs import Plan, RunRow, Runs

KEPT_SECONDS = 3600.0

tickets: dict[tuple[Runs, str], tuple["Ticket", ...]] = {}
"""By application and thread, oldest first. Routes on other threads read it, so a value is replaced, never changed."""


class Ticket:
    """A place in the queue. Its `row` stands for the run until that has begun, and is stored nowhere."""

    task: asyncio.Task[RunRow]
    """For a run in the background, what waits in the place of its request."""

    def __init__(self, runs: Runs, plan: Plan, body: CreateRun) -> None:
        now, self._key = time.time(), (runs, plan.thread_id)
        self.row = RunRow(plan.thread_id, plan.run_id, without_secrets(body.metadata), "pending", None, now, now, 0)
        self.is_listed = body.multitask_strategy == "enqueue"
        self.is_patient = body.multitask_strategy in ("enqueue", "rollback") and body.starts_anew
        # New input would close the question that a waiting decision is for.
        self._rank = (body.starts_anew, self.is_listed)
        self.left = asyncio.Event()
        self.trying = asyncio.Lock()
        """Held while its run tries for the thread."""
        tickets[self._key] = (*tickets.get(self._key, ()), self)

    @property
    def must_wait(self) -> bool:
        """Whether it lets another request go first."""
        waiting = (ticket for ticket in tickets[self._key] if not ticket.row.is_over)
        return self.is_patient and min(waiting, key=lambda ticket: ticket._rank) is not self

    def end(self, status: str, error: dict[str, str] | None = None) -> None:
        """Its run will never begin."""
        self.row = self.row._replace(status=status, error=error, updated_at=time.time())

    async def cancel(self) -> bool:
        """False if it is too late, since its run has begun or has been refused."""
        async with self.trying:
            if is_waiting := not self.left.is_set():
                self.end("interrupted")
            return is_waiting

    @contextmanager
    def held(self) -> Iterator[None]:
        """A ticket that has ended stays for a while, so that its client can learn why."""
        try:
            yield
        finally:
            self.left.set()
            if self.row.is_over:
                asyncio.get_running_loop().call_later(KEPT_SECONDS, self._remove)
            else:
                self._remove()

    def _remove(self) -> None:
        if others := tuple(ticket for ticket in tickets[self._key] if ticket is not self):
            tickets[self._key] = others
        else:
            del tickets[self._key]


def find(runs: Runs, thread_id: str, run_id: str | None = None) -> list[Ticket]:
    """The tickets of a thread's enqueued runs, newest first, or that of one run."""
    listed = (ticket for ticket in reversed(tickets.get((runs, thread_id), ())) if ticket.is_listed)
    return [ticket for ticket in listed if run_id in (None, ticket.row.run_id)]
