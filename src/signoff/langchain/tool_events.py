"""The `tools` stream: each tool call's start and its result or error. A tool adds its own progress in between."""

from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler

from signoff.constants import TAG_NOSTREAM
from signoff.engine.frames import Run, running
from signoff.engine.observe.outlet import Reader
from signoff.errors import GraphBubbleUp
from signoff.langchain.events import ToolProgress


def report_progress(tool_call_id: str | None, delta: Any) -> None:
    if (frame := running()) is not None:
        frame.progress()
        frame.run.emit(ToolProgress("tool-output-delta", tool_call_id, {"delta": delta}))


class ToolEvents(BaseCallbackHandler):
    """Serves one reader, in its graph and in the subgraphs that it asked for."""

    run_inline = True

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._calls: dict[UUID, tuple[Run, str]] = {}

    def _send(self, run: Run, call_id: str, event: str, **data: Any) -> None:
        self._reader.put(run.position.place.ns, ToolProgress(event, call_id, data))

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, *, run_id: UUID, **given: Any) -> None:
        frame = running()
        if frame and frame.run.outlet.serves(self._reader) and TAG_NOSTREAM not in (given.get("tags") or ()):
            call = self._calls[run_id] = frame.run, given.get("tool_call_id") or str(run_id)
            inputs = {} if given.get("inputs") is None else {"input": given["inputs"]}
            self._send(*call, "tool-started", tool_name=serialized.get("name", ""), **inputs)

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        if call := self._calls.pop(run_id, None):
            self._send(*call, "tool-finished", output=output)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        # A pause is no error, and its text would show a question that is not yet committed.
        if (call := self._calls.pop(run_id, None)) and not isinstance(error, GraphBubbleUp):
            self._send(*call, "tool-error", message=str(error))
