"""What the engine's chunks mean in the SDK's stream modes."""

from collections.abc import Collection, Iterator
from typing import Any

from langchain_core.messages import BaseMessageChunk

from signoff.model.secrets import without_secrets
from signoff.server.sdk.events import Event, event

_MADE_FROM = {"messages-tuple": ("messages",), "events": ("tasks", "messages", "tools")}
# For each of the engine's tool events: the SDK's name for it, and the engine's and the SDK's key for its content.
_TOOL_EVENTS = {
    "tool-started": ("on_tool_start", "input", "input"),
    "tool-output-delta": ("on_tool_event", "delta", "data"),
    "tool-finished": ("on_tool_end", "output", "output"),
    "tool-error": ("on_tool_error", "message", "error"),
}


class Modes:
    """Translates the chunks of one run into the modes that were asked for."""

    def __init__(self, asked: Collection[str]) -> None:
        self._asked = {mode: _MADE_FROM.get(mode, (mode,)) for mode in asked}
        self.needed = {source for sources in self._asked.values() for source in sources}
        """The engine's modes that it takes."""
        self._messages: dict[str, Any] = {}
        self._tools: dict[str, str] = {}

    def events_of(self, path: tuple[str, ...], source: str, data: Any) -> Iterator[tuple[Event, str]]:
        """Each event with its mode."""
        where = "".join(f"|{part}" for part in path)
        if source == "tools":
            data = self._tool_event(data)
        elif source == "messages":  # Its metadata has the run's, and others than the sender may be reading.
            data = data[0], without_secrets(data[1])
        for mode in (mode for mode, sources in self._asked.items() if source in sources):
            if mode == "messages":
                yield from ((event(name + where, told), mode) for name, told in self._so_far(*data))
            elif mode != "events":
                yield event(source + where, data), mode
            elif told := _as_callback(source, data):
                yield event(mode, told), mode

    def _so_far(self, message: Any, metadata: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        """The "messages" mode repeats a message as it grows."""
        if (earlier := self._messages.get(message.id)) is None:
            yield "messages/metadata", {message.id: {"metadata": metadata}}
        partial = isinstance(message, BaseMessageChunk)
        whole = self._messages[message.id] = earlier + message if partial and earlier is not None else message
        yield "messages/partial" if partial else "messages/complete", [whole]

    def _tool_event(self, chunk: dict[str, Any]) -> dict[str, Any]:
        call, (kind, ours, theirs) = chunk["tool_call_id"], _TOOL_EVENTS[chunk["event"]]
        name = self._tools[call] = chunk.get("tool_name", self._tools.get(call, ""))
        return {"event": kind, "toolCallId": call, "name": name, theirs: chunk.get(ours)}


def _as_callback(source: str, chunk: Any) -> dict[str, Any] | None:
    """A node's start or end, a token or a tool's event, in the form of LangChain's `astream_events`."""
    if source == "messages":
        message, metadata = chunk
        if not isinstance(message, BaseMessageChunk):
            return None
        kind, name, id, data = "on_chat_model_stream", metadata.get("ls_model_name", ""), message.id, {"chunk": message}
    elif source == "tools":
        kind, name, id, metadata = chunk["event"], chunk["name"], chunk["toolCallId"], {}
        data = {key: value for key, value in chunk.items() if key not in ("event", "name", "toolCallId")}
    else:
        name, id, metadata = chunk["name"], chunk["id"], {"langgraph_node": chunk["name"]}
        kind = "on_chain_end" if "result" in chunk else "on_chain_start"
        data = {"output": chunk["result"]} if "result" in chunk else {"input": chunk.get("input")}
    return {"event": kind, "name": name, "run_id": id, "tags": [], "metadata": metadata, "data": data}
