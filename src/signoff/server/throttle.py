"""The limit on failed sign-ins."""

import math
import time
from collections import OrderedDict

from signoff.inbox.users import digest
from signoff.server.problems import Problem

MAX_FAILURES = 10
WINDOW_SECONDS = 60
_MAX_ADDRESSES = 10_000


class Throttle:
    """Counts wrong secrets by the client's address, in this process. Use it from the event loop only.

    A key that has worked here before is let through, so that one bad client cannot lock out the others behind its
    address. That tells a guesser nothing short of a whole key.
    """

    def __init__(self) -> None:
        self._failures: OrderedDict[str, tuple[float, int]] = OrderedDict()
        self._proven: set[str] = set()

    def _window(self, address: str) -> tuple[float, int]:
        """When the address's window ends, and its failures so far."""
        now = time.monotonic()
        ends, count = self._failures.get(address, (now, 0))
        return (ends, count) if ends > now else (now + WINDOW_SECONDS, 0)

    def check(self, address: str, secret: str) -> None:
        ends, count = self._window(address)
        if count >= MAX_FAILURES and digest(secret) not in self._proven:
            wait = str(math.ceil(ends - time.monotonic()))
            detail = f"{MAX_FAILURES} sign-ins from this address failed within a minute. Try again in {wait} s."
            raise Problem(429, "TooManyAttempts", detail, {"Retry-After": wait})

    def record(self, address: str, secret: str, worked: bool) -> None:
        if worked:
            self._proven.add(digest(secret))
            return
        self._proven.discard(digest(secret))
        ends, count = self._window(address)
        self._failures[address] = (ends, count + 1)
        if len(self._failures) > _MAX_ADDRESSES:
            self._failures.popitem(last=False)
