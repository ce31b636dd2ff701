"""Handing each event to the transformers of one graph, and ending their projections with it.

LangChain's transformer of sub-agents uses the members here whose names have an underscore.
"""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import Any

from signoff.stream.base import ProtocolEvent, Scope, StreamTransformer, TransformerFactory, event_of
from signoff.stream.stream_channel import StreamChannel


def _made(factory: TransformerFactory, scope: Scope, is_async: bool) -> StreamTransformer:
    if not callable(factory) or not isinstance(transformer := factory(scope), StreamTransformer):
        raise TypeError(
            f"transformers takes StreamTransformer classes, or functions that make one from a scope, not {factory!r}."
        )
    if not is_async and transformer._needs_loop():
        raise RuntimeError(f"{type(transformer).__name__} requires an async run. Use astream_events().")
    return transformer


class StreamMux:
    def __init__(self, factories: Sequence[TransformerFactory], pump: Any, scope: Scope = ()) -> None:
        self._factories, self.pump, self.scope, self.is_async = factories, pump, scope, pump.is_async
        self.extensions: dict[str, Any] = {}
        self.native: dict[str, Any] = {}
        self.values: Any = None
        self.interrupts: list[Any] = []
        self._path, self._seq = list(scope), count(1)
        self._scheduled: set[asyncio.Task[Any]] = set()
        self._error: BaseException | None = None
        self._events = StreamChannel[ProtocolEvent]()
        self._events._pump = pump
        made = (_made(factory, scope, self.is_async) for factory in factories)
        self._transformers = sorted(made, key=lambda transformer: not transformer.before_builtins)
        for transformer in self._transformers:
            self._register(transformer)

    def _register(self, transformer: StreamTransformer) -> None:
        transformer._scheduled = self._scheduled
        for key, projection in (projections := transformer.init()).items():
            if key in self.extensions:
                raise ValueError(
                    f"{type(transformer).__name__}'s projection {key!r} conflicts with another. Rename it."
                )
            if isinstance(projection, StreamChannel):
                projection._pump = self.pump
                if name := projection.name:
                    projection._forward = partial(self._forward, name if transformer._native else f"custom:{name}")
        self.extensions |= projections
        self.native |= projections if transformer._native else {}
        transformer._on_register(self)

    def _make_child(self, scope: Scope) -> "StreamMux":
        return StreamMux(self._factories, self.pump, scope)

    @property
    def modes(self) -> set[str]:
        return {mode for transformer in self._transformers for mode in transformer.required_stream_modes}

    def _forward(self, method: str, item: Any) -> None:
        self._log(event_of(method, (), item))

    def _log(self, event: ProtocolEvent) -> None:
        if not self.scope:
            event["seq"] = next(self._seq)
        self._events.push(event)

    def push(self, event: ProtocolEvent) -> None:
        if all([transformer.process(event) for transformer in self._transformers]):  # noqa: C419
            self._log(event)

    async def apush(self, event: ProtocolEvent) -> None:
        if all([await transformer.aprocess(event) for transformer in self._transformers]):
            self._log(event)

    def observe(self, event: ProtocolEvent) -> None:
        """Note the graph's latest state, and its questions."""
        if event["method"] == "values" and (params := event["params"])["namespace"] == self._path:
            self.values = params["data"]
            self.interrupts += params.get("interrupts", ())

    @contextmanager
    def _keeping_error(self) -> Iterator[None]:
        """Every transformer hears of the end, and readers get the first error."""
        try:
            yield
        except Exception as error:
            self._error = self._error or error

    def _end_channels(self) -> None:
        for channel in (*self.extensions.values(), self._events):
            if isinstance(channel, StreamChannel):
                channel.close() if self._error is None else channel.fail(self._error)

    def close(self) -> None:
        if self._events._closed:
            return
        for transformer in self._transformers:
            with self._keeping_error():
                transformer.finalize() if self._error is None else transformer.fail(self._error)
        self._end_channels()

    async def aclose(self) -> None:
        if self._events._closed:
            return
        with self._keeping_error():
            while self._scheduled and self._error is None:
                for task in (await asyncio.wait(self._scheduled, return_when=asyncio.FIRST_COMPLETED))[0]:
                    if task in self._scheduled and not task.cancelled():
                        task.result()
        for task in self._scheduled:
            task.cancel()
        await asyncio.gather(*self._scheduled, return_exceptions=True)
        for transformer in self._transformers:
            with self._keeping_error():
                await (transformer.afinalize() if self._error is None else transformer.afail(self._error))
        self._end_channels()

    def fail(self, err: BaseException) -> None:
        self._error = err
        self.close()

    async def afail(self, err: BaseException) -> None:
        self._error = err
        await self.aclose()
