"""The projections that are each made of one stream mode's events, in one graph and not in its subgraphs."""

from typing import Any, ClassVar

from signoff.stream.base import ProtocolEvent, StreamTransformer
from signoff.stream.stream_channel import StreamChannel


class _OneMode(StreamTransformer):
    _native = True
    _key: ClassVar[str | None] = None
    """The projection's name, if that is not the mode's."""

    def init(self) -> dict[str, Any]:
        self._channel, self._path, self._mode = StreamChannel[Any](), list(self.scope), self.required_stream_modes[0]
        return {self._key or self._mode: self._channel}

    def process(self, event: ProtocolEvent) -> bool:
        if event["method"] == self._mode and event["params"]["namespace"] == self._path:
            self._take(event["params"]["data"])
        return True

    def _take(self, data: Any) -> None:
        self._channel.push(data)


class ValuesTransformer(_OneMode):
    required_stream_modes = ("values",)


class UpdatesTransformer(_OneMode):
    required_stream_modes = ("updates",)


class CustomTransformer(_OneMode):
    required_stream_modes = ("custom",)


class CheckpointsTransformer(_OneMode):
    required_stream_modes = ("checkpoints",)


class DebugTransformer(_OneMode):
    required_stream_modes = ("debug",)


class TasksTransformer(_OneMode):
    required_stream_modes = ("tasks",)


class MessagesTransformer(_OneMode):
    """`run.messages`: one of LangChain's `ChatModelStream`s for each reply of a model."""

    required_stream_modes = ("messages",)

    def init(self) -> dict[str, Any]:
        self._replies: dict[str | None, Any] = {}
        return super().init()

    def _take(self, data: Any) -> None:
        payload, metadata = data
        if not self._channel._readers:
            return
        if isinstance(payload, dict):
            self._dispatch(payload, metadata)
        elif getattr(payload, "type", None) in ("ai", "AIMessageChunk"):
            from langchain_core.language_models._compat_bridge import message_to_events

            for event in message_to_events(payload, message_id=payload.id):
                self._dispatch(event, metadata)

    def _dispatch(self, event: Any, metadata: dict[str, Any]) -> None:
        call = metadata.get("run_id")
        if event["event"] == "message-start" and event.get("role") != "tool":
            self._replies[call] = self._new_reply(event.get("id"), metadata.get("langgraph_node"))
            self._channel.push(self._replies[call])
        if (reply := self._replies.get(call)) is not None:
            reply.dispatch(event)
            if reply.done:
                del self._replies[call]

    def _new_reply(self, message_id: str | None, node: str | None) -> Any:
        from langchain_core.language_models.chat_model_stream import AsyncChatModelStream, ChatModelStream

        pump = self._mux.pump
        kind = AsyncChatModelStream if pump.is_async else ChatModelStream
        reply: Any = kind(namespace=list(self.scope), node=node, message_id=message_id)
        (reply.set_arequest_more if pump.is_async else reply.set_request_more)(pump.more)
        return reply

    def fail(self, err: BaseException) -> None:
        for reply in self._replies.values():
            reply.fail(err)


class ToolCallStream:
    """One call of a tool. `completed` says that no more will come; `output` and `error` say how it went, if known."""

    def __init__(self, tool_call_id: str, tool_name: str, input: Any = None) -> None:
        self.tool_call_id, self.tool_name, self.input = tool_call_id, tool_name, input
        self.output_deltas = StreamChannel[Any]()
        self.output: Any = None
        self.error: str | None = None
        self.completed = False

    def __iter__(self) -> Any:
        return iter(self.output_deltas)

    def __aiter__(self) -> Any:
        return aiter(self.output_deltas)

    def _end(self, output: Any = None, error: str | None = None) -> None:
        self.output, self.error, self.completed = output, error, True
        self.output_deltas.close()


class ToolCallTransformer(_OneMode):
    """`run.tool_calls`: a `ToolCallStream` for each call of a tool."""

    required_stream_modes = ("tools",)
    _key = "tool_calls"

    def init(self) -> dict[str, Any]:
        self._calls: dict[str, ToolCallStream] = {}
        return super().init()

    def _take(self, data: Any) -> None:
        kind, call_id = data["event"], data["tool_call_id"]
        if kind == "tool-started":
            call = self._calls[call_id] = ToolCallStream(call_id, data["tool_name"], data.get("input"))
            call.output_deltas._pump = self._mux.pump
            self._channel.push(call)
        elif call_id in self._calls and kind == "tool-output-delta":
            self._calls[call_id].output_deltas.push(data["delta"])
        elif call_id in self._calls:
            self._calls.pop(call_id)._end(data.get("output"), data.get("message"))

    def finalize(self) -> None:
        for call in self._calls.values():
            call._end()

    def fail(self, err: BaseException) -> None:
        for call in self._calls.values():
            call.output_deltas.fail(err)
            call._end(error=str(err))
