"""The `messages` stream: a chat model's tokens as they arrive, and the new messages that nodes return."""

from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import is_dataclass
from typing import Any, TypeVar
from uuid import UUID, uuid4

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, LLMResult
from pydantic import BaseModel

from signoff.constants import TAG_HIDDEN, TAG_NOSTREAM
from signoff.engine.drivers.effects import Steps
from signoff.engine.frames import Frame, Watcher
from signoff.engine.observe.outlet import Reader
from signoff.engine.run.settings import Settings
from signoff.engine.tasks.task import HandedUp
from signoff.langchain.config import metadata_of
from signoff.langchain.events import Message
from signoff.model.control import Command, Overwrite

T = TypeVar("T")


def _messages_in(value: Any, depth: int = 4) -> Iterator[BaseMessage]:
    if isinstance(value, BaseMessage):
        yield value
    elif depth:
        if isinstance(value, Command | Overwrite):
            parts: Any = [value.update if isinstance(value, Command) else value.value]
        elif isinstance(value, Mapping):
            parts = value.values()
        elif isinstance(value, BaseModel) or (is_dataclass(value) and hasattr(value, "__dict__")):
            parts = vars(value).values()
        else:
            parts = value if isinstance(value, list | tuple) else ()
        for part in parts:
            yield from _messages_in(part, depth - 1)


class Messages(Watcher, BaseCallbackHandler):
    """Serves one reader, in its graph and in every subgraph. A message goes out once."""

    inherited = True
    run_inline = True

    def __init__(self, settings: Settings, reader: Reader) -> None:
        self._settings, self._reader = settings, reader
        self._own_ns: str | None = None
        self._seen: set[str | None] = set()
        self._models: dict[UUID, dict[str, Any]] = {}

    def _send(self, message: BaseMessage, metadata: dict[str, Any]) -> None:
        """A message from a subgraph that the reader did not ask for goes out when the node around it returns it."""
        ns = metadata["signoff_ns"]
        if self._reader.subgraphs or ns == self._own_ns:
            self._seen.add(message.id)
            self._reader.put(ns, Message(message, metadata))

    def _send_if_new(self, message: BaseMessage, metadata: dict[str, Any]) -> None:
        if message.id is None:
            message.id = str(uuid4())
        if message.id not in self._seen:
            self._send(message, metadata)

    def work(self, frame: Frame, name: str, input: Any, steps: Steps[Any]) -> Steps[Any]:
        if is_own := frame.run.settings is self._settings:
            self._own_ns = frame.site.head.ns
        if self._reader.subgraphs or is_own:
            self._seen.update(message.id for message in _messages_in(input))
        value = yield from steps
        if type(value) is HandedUp:
            self._seen.update(message.id for message in _messages_in(value))
        elif frame.parent is None and TAG_HIDDEN not in frame.run.settings.config.get("tags", ()):
            for message in _messages_in(value):
                self._send_if_new(message, metadata_of(frame))
        return value

    def on_chat_model_start(
        self,
        serialized: dict[str, Any],
        messages: list[list[BaseMessage]],
        *,
        run_id: UUID,
        tags: list[str] | None = None,
        metadata: dict[str, Any] | None = None,
        **_: Any,
    ) -> None:
        if metadata and "signoff_ns" in metadata and TAG_NOSTREAM not in (tags or ()):
            shown = [tag for tag in tags or () if not tag.startswith(("seq:step", "graph:step"))]
            self._models[run_id] = {**metadata, "tags": shown} if shown else metadata

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: UUID, **_: Any) -> None:
        if isinstance(chunk, ChatGenerationChunk) and (metadata := self._models.get(run_id)):
            self._send(chunk.message, metadata)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        metadata = self._models.pop(run_id, None)
        if (
            metadata
            and response.generations
            and isinstance(first := next(iter(response.generations[0]), None), ChatGeneration)
        ):
            self._send_if_new(first.message, metadata)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._models.pop(run_id, None)

    # A model streams inside `invoke` if one of its handlers has these two methods.
    def tap_output_iter(self, run_id: UUID, output: Iterator[T]) -> Iterator[T]:
        return output

    def tap_output_aiter(self, run_id: UUID, output: AsyncIterator[T]) -> AsyncIterator[T]:
        return output
