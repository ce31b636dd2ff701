"""Where a run's events go: its readers, each with the kinds that it asked for."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import Any

from signoff.engine.drivers.bell import Bell
from signoff.engine.observe.events import Event

Encoder = Callable[[tuple[str, ...], Any], Iterable[Any]]
"""Makes chunks of an event and its namespace, at once and on whichever thread emits it. It must not block."""


class Reader:
    """The caller of `stream`, or somebody who `only_listens`, and whose encoder does all that there is to do."""

    def __init__(
        self, kinds: Collection[type[Event]], encode: Encoder, *, subgraphs: bool, only_listens: bool = False
    ) -> None:
        self.kinds, self._encode, self.subgraphs, self.only_listens = frozenset(kinds), encode, subgraphs, only_listens
        self.chunks: deque[Any] = deque()
        self.bell = Bell()

    def put(self, ns: str, event: Event) -> None:
        if type(event) in self.kinds:
            self.chunks += self._encode(tuple(ns.split("|")) if ns else (), event)
            if self.chunks:
                self.bell.ring()


class Outlet:
    """A run's readers: its caller's, and those further out that asked for subgraphs."""

    def __init__(self, own: Sequence[Reader], outer: Outlet | None, *, has_calls: bool = False) -> None:
        """`has_calls` says that the graph reports its progress from inside a task, as an entrypoint does."""
        self._readers: list[Reader] = [*own, *(each for each in (outer._readers if outer else ()) if each.subgraphs)]
        self._held: list[partial[None]] = outer._held if outer else []
        self._reported: set[object] = set()
        self.kinds = {kind for reader in self._readers for kind in reader.kinds}
        self.reader = reader = next((each for each in own if not each.only_listens), None)
        """The one to which this run's generator hands chunks."""
        self.eager = reader is not None and (
            reader.subgraphs or has_calls or any(kind.from_inside_task for kind in reader.kinds)
        )
        """Chunks come from inside tasks, so tasks run beside the stream and not within it."""

    def emit(self, ns: str, event: Event, hold: bool = False) -> None:
        """With `hold`, readers further out get the chunk only at `release()`."""
        for reader in self._readers:
            if hold and reader is not self.reader:
                self._held.append(partial(reader.put, ns, event))
            else:
                reader.put(ns, event)

    def serves(self, reader: Reader) -> bool:
        return reader in self._readers

    def release(self) -> None:
        while self._held:
            self._held.pop(0)()

    def discard(self) -> None:
        """Drop the chunks that the reader has yet to get."""
        if self.reader is not None:
            self.reader.chunks.clear()

    def begin_step(self) -> None:
        self._reported.clear()

    def is_news(self, task: object) -> bool:
        """True the first time in a step that it is asked about a task."""
        if task in self._reported:
            return False
        self._reported.add(task)
        return True


NO_OUTLET = Outlet((), None)
