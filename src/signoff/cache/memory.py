"""A cache that lasts as long as the process."""

import math
import threading
import time
from collections.abc import Sequence

from signoff.cache.base import BaseCache, Space

__all__ = ["InMemoryCache"]


class InMemoryCache(BaseCache):
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries: dict[tuple[Space, str], tuple[bytes, float]] = {}
        self._sweep_at = 64

    def get(self, space: Space, key: str) -> bytes | None:
        value, expires = self._entries.get((space, key), (None, 0.0))
        return value if time.monotonic() < expires else None

    def set(self, space: Space, key: str, value: bytes, ttl: float | None) -> None:
        now = time.monotonic()
        with self._lock:
            self._entries[space, key] = (value, math.inf if ttl is None else now + ttl)
            if len(self._entries) > self._sweep_at:
                self._entries = {place: entry for place, entry in self._entries.items() if entry[1] > now}
                self._sweep_at = 64 + 2 * len(self._entries)

    def clear(self, namespaces: Sequence[Space] | None = None) -> None:
        with self._lock:
            entries = () if namespaces is None else self._entries.items()
            self._entries = {place: entry for place, entry in entries if place[0] not in (namespaces or ())}
