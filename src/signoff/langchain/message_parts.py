"""A v3 stream's messages: a model's reply as the events of its content blocks, and whole messages otherwise."""

from copy import deepcopy
from typing import Any
from uuid import UUID

from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, LLMResult

from signoff.engine.observe.outlet import Reader
from signoff.engine.run.settings import Settings
from signoff.langchain.events import MessagePart
from signoff.langchain.tokens import Messages

try:
    from langchain_core.tracers._streaming import _V2StreamingCallbackHandler
except ImportError as error:
    raise ImportError('A v3 stream needs a newer langchain-core. Upgrade it, or use stream(version="v2").') from error


class MessageParts(Messages, _V2StreamingCallbackHandler):
    """The second base has a model send its events to `on_stream_event`, even inside `invoke`."""

    def __init__(self, settings: Settings, reader: Reader) -> None:
        super().__init__(settings, reader)
        self._streamed: set[UUID] = set()

    def _send(self, message: BaseMessage, metadata: dict[str, Any]) -> None:
        if not isinstance(message, ToolMessage):
            super()._send(message, metadata)

    def on_llm_new_token(self, token: Any, **_: Any) -> None:
        """A model that the node streams by itself sends no events, so its reply goes out whole."""

    def on_stream_event(self, event: Any, *, run_id: UUID, **_: Any) -> None:
        if metadata := self._models.get(run_id):
            self._streamed.add(run_id)
            # A transformer may redact the event in place, while the model is still making its reply of it.
            self._reader.put(metadata["signoff_ns"], MessagePart(deepcopy(event), {**metadata, "run_id": str(run_id)}))

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        if run_id in self._streamed:
            self._streamed.remove(run_id)
            self._models.pop(run_id, None)
            replies = (reply for each in response.generations for reply in each if isinstance(reply, ChatGeneration))
            self._seen.update(reply.message.id for reply in replies)
        else:
            super().on_llm_end(response, run_id=run_id)
