"""Classes that libraries import, subclass or name in annotations, and that signoff cannot make an instance of."""

from typing import Any, ClassVar, NoReturn


class _Refused:
    _instead: ClassVar[str]

    def __class_getitem__(cls, _: Any) -> type:
        return cls

    def __new__(cls, *_: Any, **__: Any) -> NoReturn:  # type: ignore[misc]
        raise NotImplementedError(f"signoff cannot make a {cls.__name__}: {cls._instead}")


class RemoteGraph(_Refused):
    _instead = "it does not run a graph on another server. Call that server with langgraph_sdk's client in a node."


class _EventStreaming(_Refused):
    _instead = 'it has no stream_events(version="v3"), which this is a part of. Use stream(version="v2").'


class StreamTransformer(_EventStreaming): ...


class ToolCallTransformer(StreamTransformer): ...


class _TasksLifecycleBase(StreamTransformer): ...


class StreamChannel(_EventStreaming): ...


class SubgraphRunStream(_EventStreaming): ...


class AsyncSubgraphRunStream(_EventStreaming): ...


class SubgraphStatus(_EventStreaming): ...
