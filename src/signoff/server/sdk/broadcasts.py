"""Handing the tokens and values of this process's runs to those who follow their thread."""

import asyncio
from collections import deque
from contextlib import suppress
from typing import Any, NamedTuple

from signoff.server.problems import logger
from signoff.server.sdk.events import GAP, Cursor, Event, Feed
from signoff.server.sdk.modes import Modes
from signoff.server.sdk.responses import has_interrupts
from signoff.threads.running import Listener
from signoff.threads.runs import Runs

_MAX_WAITING = 4
"""Of the runs that come while a follower is this many behind, it gets each step's values and no tokens."""


class Live(NamedTuple):
    """The events of the run that made a thread's claim number `fence`."""

    fence: int
    events: Cursor


class Subscription:
    """Until it is closed, it is given each run that this application begins on a thread."""

    def __init__(self, runs: Runs, thread_id: str) -> None:
        self.loop, self.arrived = asyncio.get_running_loop(), asyncio.Event()
        self.waiting: deque[Live] = deque()
        self._key = runs, thread_id
        _subscriptions[self._key] = (*_subscriptions.get(self._key, ()), self)

    def close(self) -> None:
        if others := tuple(each for each in _subscriptions[self._key] if each is not self):
            _subscriptions[self._key] = others
        else:
            del _subscriptions[self._key]
        while self.waiting:
            self.waiting.pop().events.close()


_subscriptions: dict[tuple[Runs, str], tuple[Subscription, ...]] = {}
"""By application and thread. The worker's threads read it too, so a value is replaced and never changed."""


class Broadcast(Listener):
    """Listens to one run. Its public methods may be called on any thread."""

    def __init__(self, key: tuple[Runs, str], loop: asyncio.AbstractEventLoop, is_listed: bool) -> None:
        self._key, self._loop = key, loop
        self._is_listed, self._is_offered = is_listed, False
        self._modes, self._feed = Modes(["values", "messages-tuple"]), Feed()
        super().__init__(self._modes.needed)

    def listed(self) -> None:
        """The run is now among its thread's runs, where followers learn of its start."""
        self._is_listed = True
        self._loop.call_soon_threadsafe(self._offer)

    def end(self) -> None:
        with suppress(RuntimeError):  # The server's loop has closed.
            self._loop.call_soon_threadsafe(self._feed.end)

    def hear(self, path: tuple[str, ...], mode: str, data: Any) -> None:
        # Followers read a pause from the database, as they do that of another process.
        if mode == "values" and (path or has_interrupts(data)):
            return
        try:
            made = [told for told, _ in self._modes.events_of(path, mode, data)]
        except Exception:  # A run must not fail for being watched.
            logger.exception("A chunk of thread %r cannot be sent to those who follow it.", self._key[1])
            made = [GAP]
        with suppress(RuntimeError):
            for told in made:
                self._loop.call_soon_threadsafe(self._put, told)

    def _put(self, told: Event) -> None:
        self._feed.put(told)
        self._offer()

    def _offer(self) -> None:
        # Only a chunk shows that a worker's run has got its claim.
        if self._is_listed and self._feed.count and not self._is_offered:
            self._is_offered = True
            for subscription in _subscriptions.get(self._key, ()):
                if len(subscription.waiting) < _MAX_WAITING:
                    subscription.waiting.append(Live(self.fence, Cursor(self._feed)))
                subscription.arrived.set()


def broadcast_of(runs: Runs, thread_id: str, *, is_listed: bool = True) -> Broadcast | None:
    """For a run that is about to begin. None if nobody follows its thread, so that it costs the run nothing.

    A worker's run is listed with its claim. Any other says when it is.
    """
    subscriptions = _subscriptions.get((runs, thread_id))
    return Broadcast((runs, thread_id), subscriptions[0].loop, is_listed) if subscriptions else None
