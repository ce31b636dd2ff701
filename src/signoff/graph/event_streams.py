"""`stream_events(version="v3")`: the engine's events as protocol events, read through the projections of a run."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from signoff.engine.drivers import aio, sync
from signoff.engine.observe.events import State
from signoff.engine.observe.outlet import Reader
from signoff.graph import calling
from signoff.graph.streams import makers_for, typed
from signoff.langchain.events import Message, MessagePart
from signoff.stream import AsyncGraphRunStream, GraphRunStream, LifecycleTransformer, SubgraphTransformer
from signoff.stream.base import ProtocolEvent, TransformerFactory, event_of
from signoff.stream.mux import StreamMux
from signoff.stream.pump import AsyncPump, SyncPump
from signoff.stream.transformers import MessagesTransformer, ValuesTransformer

_BUILT_IN = (ValuesTransformer, MessagesTransformer, LifecycleTransformer, SubgraphTransformer)


def _reader(modes: Collection[str]) -> Reader:
    makers = makers_for(modes)
    makers[MessagePart] = makers[Message]

    def encode(path: tuple[str, ...], event: Any) -> Iterator[ProtocolEvent]:
        if type(event) is State:
            values = event_of("values", path, typed(event.schema, event.values))
            values["params"]["interrupts"] = event.interrupts
            yield values
        else:
            yield from (event_of(mode, path, make(event)) for mode, make in makers[type(event)])

    return Reader(makers, encode, subgraphs=True)


def _begin(
    pump: SyncPump | AsyncPump,
    graph: Any,
    input: Any,
    config: Any,
    transformers: Sequence[TransformerFactory],
    given: Any,
) -> Any:
    if fixed := given.keys() & {"stream_mode", "subgraphs"}:
        raise TypeError(f"A v3 stream takes no {min(fixed)}: it has every subgraph, and its transformers' modes.")
    pump.mux = mux = StreamMux([*_BUILT_IN, *graph.stream_transformers, *transformers], pump)
    loop = pump.loop if isinstance(pump, AsyncPump) else None
    given = {**given, "subgraphs": True}
    call = calling.prepare(graph, input, config, given, graph.debug, loop=loop, listeners=[_reader(mux.modes)])
    source: Any = sync.stream(call.steps()) if loop is None else aio.stream(lambda _: call.steps())
    pump.source, pump.has_thread = source, bool(graph.checkpointer)
    pump.keep_for(run := GraphRunStream(mux) if loop is None else AsyncGraphRunStream(mux))
    return run


def stream(*call: Any) -> Any:
    return _begin(SyncPump(), *call)


async def astream(*call: Any) -> Any:
    return _begin(AsyncPump(), *call)
