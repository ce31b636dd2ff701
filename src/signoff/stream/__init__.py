"""What `stream_events(version="v3")` returns, and the parts for adding projections to it."""

from signoff.stream.base import ProtocolEvent, StreamTransformer
from signoff.stream.lifecycle import LifecyclePayload, LifecycleTransformer, SubgraphStatus, SubgraphTransformer
from signoff.stream.run_stream import AsyncGraphRunStream, AsyncSubgraphRunStream, GraphRunStream, SubgraphRunStream
from signoff.stream.stream_channel import StreamChannel
from signoff.stream.transformers import (
    CheckpointsTransformer,
    CustomTransformer,
    DebugTransformer,
    TasksTransformer,
    UpdatesTransformer,
)

__all__ = [
    "AsyncGraphRunStream",
    "AsyncSubgraphRunStream",
    "CheckpointsTransformer",
    "CustomTransformer",
    "DebugTransformer",
    "GraphRunStream",
    "LifecyclePayload",
    "LifecycleTransformer",
    "ProtocolEvent",
    "StreamChannel",
    "StreamTransformer",
    "SubgraphRunStream",
    "SubgraphStatus",
    "SubgraphTransformer",
    "TasksTransformer",
    "UpdatesTransformer",
]
