"""A run as its caller holds it: events, projections and outcome. Reading any of them advances the run."""

from collections.abc import AsyncIterator, Iterator
from types import MappingProxyType
from typing import Any, Self

from signoff.stream.base import ProtocolEvent, Scope
from signoff.stream.mux import StreamMux
from signoff.stream.stream_channel import StreamChannel, interleaved


class _Run:
    values: StreamChannel[Any]
    messages: StreamChannel[Any]
    lifecycle: StreamChannel[Any]
    subgraphs: StreamChannel[Any]

    def __init__(self, mux: StreamMux) -> None:
        self._mux, self.extensions = mux, MappingProxyType(mux.extensions)
        vars(self).update(mux.native)

    def __getattr__(self, name: str) -> Any:
        if hasattr(type(self), name):  # A property has raised the run's own AttributeError, which must not be lost.
            return object.__getattribute__(self, name)
        known = ", ".join(vars(self).get("extensions", ()))
        raise AttributeError(f"This run has no attribute {name!r}. The projections in its `extensions` are {known}.")

    def _outcome(self) -> StreamMux:
        if self._mux._error is not None:
            raise self._mux._error
        return self._mux


class GraphRunStream(_Run):
    """What `stream_events(version="v3")` returns. As a context manager, it aborts the run on leaving."""

    def __iter__(self) -> Iterator[ProtocolEvent]:
        return iter(self._mux._events)

    def interleave(self, *names: str) -> Iterator[tuple[str, Any]]:
        """The items of several projections as they arrive, each as `(name, item)`."""
        channels = {name: self.extensions[name] for name in names}
        if others := [name for name, channel in channels.items() if not isinstance(channel, StreamChannel)]:
            raise TypeError(f"Cannot interleave {others[0]!r}, which is not a StreamChannel.")
        items: Iterator[tuple[str, Any]] = interleaved(self._mux.pump, channels)
        return items

    def _finished(self) -> StreamMux:
        while not self._mux._events._closed and self._mux.pump.more():
            pass
        return self._outcome()

    @property
    def output(self) -> Any:
        """The state at the end or at the pause, to which this runs the graph."""
        return self._finished().values

    @property
    def interrupts(self) -> list[Any]:
        return list(self._finished().interrupts)

    @property
    def interrupted(self) -> bool:
        return bool(self._finished().interrupts)

    def abort(self) -> None:
        """Stop the run and free its thread. The finished steps are kept. A subgraph's stream only ends itself."""
        self._mux.close() if self._mux.scope else self._mux.pump.abort()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.abort()


class AsyncGraphRunStream(_Run):
    """What `await astream_events(version="v3")` returns. Several tasks may read its projections at once."""

    def __aiter__(self) -> AsyncIterator[ProtocolEvent]:
        return aiter(self._mux._events)

    async def _finished(self) -> StreamMux:
        while not self._mux._events._closed and await self._mux.pump.more():
            pass
        return self._outcome()

    async def output(self) -> Any:
        return (await self._finished()).values

    async def interrupts(self) -> list[Any]:
        return list((await self._finished()).interrupts)

    async def interrupted(self) -> bool:
        return bool((await self._finished()).interrupts)

    async def abort(self) -> None:
        await (self._mux.aclose() if self._mux.scope else self._mux.pump.abort())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.abort()


class _Subgraph(_Run):
    def __init__(
        self, mux: StreamMux, *, path: Scope, graph_name: str | None = None, trigger_call_id: str | None = None
    ) -> None:
        super().__init__(mux)
        self.path, self.graph_name, self.trigger_call_id = path, graph_name, trigger_call_id
        self.status = "started"
        self.error: str | None = None
        self._seen_terminal, self._observe_event = False, mux.observe


class SubgraphRunStream(_Subgraph, GraphRunStream):
    """One call of a subgraph. Begin to read its projections before you take the next item of `run.subgraphs`."""


class AsyncSubgraphRunStream(_Subgraph, AsyncGraphRunStream):
    """The same in an async run."""
