"""Classes that libraries import, subclass or name in annotations, for features that signoff refuses."""

from typing import Any, ClassVar, NoReturn


class _Refused:
    _instead: ClassVar[str]

    def __class_getitem__(cls, _: Any) -> type:
        return cls

    def __new__(cls, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError(f"signoff cannot make {cls.__name__}: {cls._instead}")


class RemoteGraph(_Refused):
    _instead = "it does not run a graph on another server. Call that server with langgraph_sdk's client in a node."


class _EventStreaming(_Refused):
    _instead = 'it has no stream_events(version="v3"), which this is a part of. Use stream(version="v2").'


class StreamTransformer:
    """The base of middleware's transformers. Only the v3 event stream would call one, and asking for it raises."""

    def __init__(self, scope: tuple[str, ...] = ()) -> None:
        self.scope = scope


class ToolCallTransformer(_EventStreaming): ...


class _TasksLifecycleBase(_EventStreaming): ...


class StreamChannel(_EventStreaming): ...


class SubgraphRunStream(_EventStreaming): ...


class AsyncSubgraphRunStream(_EventStreaming): ...


class SubgraphStatus(_EventStreaming): ...
