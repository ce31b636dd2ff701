"""Where a run's chunks go: its readers, each with the modes and the shape that it asked for."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from pprint import pformat
from typing import Any, NamedTuple

from signoff.constants import INTERRUPT
from signoff.engine.drivers.bell import Bell
from signoff.engine.state import View
from signoff.model.control import Interrupt

MODES = ("values", "updates", "messages", "custom", "tools", "tasks", "checkpoints", "debug")
_FROM_INSIDE_TASKS = frozenset(["messages", "custom", "tools"])


class Shown(NamedTuple):
    """The data of a `values` chunk."""

    values: Any
    interrupts: tuple[Interrupt, ...] = ()


Listener = Callable[[tuple[str, ...], str, Any], None]
"""Is handed each chunk's namespace, mode and data at once, on whichever thread makes it. It must not block."""


def print_chunk(path: tuple[str, ...], mode: str, data: Any) -> None:
    print(f"[{mode}]", *([f"[graph={path}]"] if path else []), pformat(data))


class Reader:
    """The caller of `stream`, or somebody who only listens, such as the terminal under `print_mode`."""

    def __init__(
        self, modes: Sequence[str], *, several: bool, subgraphs: bool, version: str, listener: Listener | None = None
    ) -> None:
        if unknown := [mode for mode in modes if mode not in MODES]:
            raise ValueError(f"There is no stream mode {unknown[0]!r}. Choose from {', '.join(MODES)}.")
        self.modes, self.subgraphs, self.listener = frozenset(modes), subgraphs, listener
        self.chunks: deque[Any] = deque()
        self.bell = Bell()
        self._several, self._version = several, version

    def put(self, ns: str, state: View, mode: str, data: Any) -> None:
        if mode not in self.modes:
            return
        path = tuple(ns.split("|")) if ns else ()
        if self.listener is not None:
            self.listener(path, mode, _bare(data))
        else:
            self.chunks.append(_v2(path, state, mode, data) if self._version == "v2" else self._v1(path, mode, data))
            self.bell.ring()

    def _v1(self, path: tuple[str, ...], mode: str, data: Any) -> Any:
        data = _bare(data)
        if self.subgraphs:
            return (path, mode, data) if self._several else (path, data)
        return (mode, data) if self._several else data


def _v2(path: tuple[str, ...], state: View, mode: str, data: Any) -> dict[str, Any]:
    if type(data) is not Shown:
        return {"type": mode, "ns": path, "data": data}
    return {"type": mode, "ns": path, "data": typed(state, data.values), "interrupts": data.interrupts}


def _bare(data: Any) -> Any:
    if type(data) is not Shown:
        return data
    if not data.interrupts:
        return data.values
    return {**(data.values if isinstance(data.values, dict) else {}), INTERRUPT: data.interrupts}


def typed(view: View, values: Any) -> Any:
    """Values as an instance of their schema, where that is a class and they are complete enough for one."""
    if view.build is None or not isinstance(values, dict):
        return values
    try:
        return view.make(view.pick(values))
    except (TypeError, ValueError):
        return values


class Outlet:
    """A run's readers: its caller's, and those further out that asked for subgraphs."""

    def __init__(self, own: Sequence[Reader], outer: Outlet | None, *, has_calls: bool = False) -> None:
        """`has_calls` says that the graph reports its progress from inside a task, as an entrypoint does."""
        self._readers: list[Reader] = [*own, *(each for each in (outer._readers if outer else ()) if each.subgraphs)]
        self._held: list[partial[None]] = outer._held if outer else []
        self._reported: set[object] = set()
        self.modes = {mode for reader in self._readers for mode in reader.modes}
        self.reader = reader = next((each for each in own if each.listener is None), None)
        """The one to which this run's generator hands chunks."""
        self.eager = reader is not None and (reader.subgraphs or has_calls or bool(reader.modes & _FROM_INSIDE_TASKS))
        """Chunks come from inside tasks, so tasks run beside the stream and not within it."""

    def emit(self, ns: str, state: View, mode: str, data: Any, hold: bool = False) -> None:
        """With `hold`, readers further out get the chunk only at `release()`."""
        for reader in self._readers:
            if hold and reader is not self.reader:
                self._held.append(partial(reader.put, ns, state, mode, data))
            else:
                reader.put(ns, state, mode, data)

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
