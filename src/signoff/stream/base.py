"""An event of a v3 stream, and the base of what turns events into projections."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, ClassVar, Literal, NotRequired, TypedDict

logger = logging.getLogger("signoff.stream")

Scope = tuple[str, ...]


class EventParams(TypedDict):
    namespace: list[str]
    timestamp: int
    """Milliseconds since 1970."""
    data: Any
    interrupts: NotRequired[tuple[Any, ...]]


class ProtocolEvent(TypedDict):
    type: Literal["event"]
    method: str
    params: EventParams
    seq: NotRequired[int]


def event_of(method: str, path: Sequence[str], data: Any) -> ProtocolEvent:
    params: EventParams = {"namespace": list(path), "timestamp": int(time.time() * 1000), "data": data}
    return {"type": "event", "method": method, "params": params}


class StreamTransformer(ABC):
    """Sees each event of a run. One is made for the run, and one for each subgraph in it, whose path is its `scope`."""

    required_stream_modes: ClassVar[tuple[str, ...]] = ()
    """The modes whose events the run must emit for it."""
    before_builtins: ClassVar[bool] = False
    """It sees an event first, so what it changes there is changed in every projection."""
    requires_async: ClassVar[bool] = False
    supports_sync: ClassVar[bool] = False
    """It has async methods, and yet works without them."""
    _native: ClassVar[bool] = False
    """Its projections are also attributes of the run."""

    scope: Scope = ()
    _mux: Any = None
    _scheduled: set[asyncio.Task[Any]]

    def __init__(self, scope: Scope = ()) -> None:
        self.scope = scope

    @abstractmethod
    def init(self) -> dict[str, Any]:
        """Its projections by name, for `run.extensions`. Those that are channels end when the run does."""

    def process(self, event: ProtocolEvent) -> bool:
        """Take an event. False keeps it from those who iterate over the run itself."""
        raise NotImplementedError(f"{type(self).__name__} needs a process() or an aprocess() method.")

    async def aprocess(self, event: ProtocolEvent) -> bool:
        return self.process(event)

    def finalize(self) -> None:  # noqa: B027
        """The run has ended, paused or been aborted."""

    async def afinalize(self) -> None:
        self.finalize()

    def fail(self, err: BaseException) -> None:  # noqa: B027
        """The run has raised."""

    async def afail(self, err: BaseException) -> None:
        self.fail(err)

    def schedule(
        self, coro: Coroutine[Any, Any, Any], *, on_error: Literal["log", "raise"] = "log"
    ) -> asyncio.Task[Any]:
        """Run a coroutine beside an async stream, which waits for it at its end, or cancels it on failing."""

        def forget(task: asyncio.Task[Any]) -> None:
            if task.cancelled() or (error := task.exception()) is None:
                self._scheduled.discard(task)
            elif on_error == "log":
                self._scheduled.discard(task)
                logger.error("Work that %s scheduled has failed.", type(self).__name__, exc_info=error)

        self._scheduled.add(task := asyncio.get_running_loop().create_task(coro))
        task.add_done_callback(forget)
        return task

    def _on_register(self, mux: Any) -> None:
        self._mux = mux

    def _needs_loop(self) -> bool:
        kind, twins = type(self), ("aprocess", "afinalize", "afail")
        awaits = any(getattr(kind, name) is not getattr(StreamTransformer, name) for name in twins)
        return self.requires_async or (awaits and not self.supports_sync)


TransformerFactory = Callable[[Scope], StreamTransformer]
