"""Keeping a chat usable when its run is given up while tool calls wait: a model's API refuses a call with no reply."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from signoff.engine import records
from signoff.engine.frames import Run
from signoff.engine.run.position import Written
from signoff.engine.state import Values, Writes
from signoff.errors import GraphChanged
from signoff.model.control import Command
from signoff.storage.encoding import codec

_NOT_MADE = "This call was not made. It waited for a person, and was withdrawn before anybody decided."
_NO_RESULT = "This call left no result, because its run was stopped. It may or may not have had an effect."


def _field(message: Any, name: str) -> Any:
    return message.get(name) if isinstance(message, Mapping) else getattr(message, name, None)


def _waiting_calls(history: Any, coming: Any) -> list[Any]:
    """The calls at the end of a list of messages that neither it, nor what is coming, answers or takes away."""
    coming = coming if isinstance(coming, list) else [coming]
    answered = {_field(message, "tool_call_id") for message in coming}
    for message in reversed(history) if isinstance(history, list) else ():
        if getattr(message, "type", None) == "tool":
            answered.add(message.tool_call_id)
            continue
        for new in coming:
            kind = _field(new, "role") or _field(new, "type")
            if kind == "remove" or (kind == "tool" and not _field(new, "tool_call_id")):
                return []
            if _field(new, "id") is not None and _field(new, "id") == _field(message, "id"):
                return []
        return [call for call in getattr(message, "tool_calls", ()) if call["id"] not in answered]
    return []


def _tool_messages(value: Any) -> Iterator[Any]:
    if getattr(value, "type", None) == "tool":
        yield value
    elif isinstance(value, Command):
        yield from _tool_messages(value.update)
    elif isinstance(value, list | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _tool_messages(part)


def _recorded_replies(run: Run) -> dict[str, Any]:
    """The replies of the calls that did run while the others waited, by the call's id."""
    found: dict[str, Any] = {}
    for record in run.ledger.records_in():
        for _, blob in records.results_in(record):
            with suppress(GraphChanged):
                found |= {m.tool_call_id: m for m in _tool_messages(codec.loads(blob, run.blueprint.classes))}
    return found


def answered(run: Run, values: Values, input: Any) -> tuple[Values, Written]:
    """The state with a reply for each call that the head's step would have made, and the write that adds them."""
    messages, layout = sys.modules.get("langchain_core.messages"), run.blueprint.layout
    if messages is None or not run.position.head.tasks:
        return values, Written([])
    # A step that asked nothing, or went on after an answer, may have been in the middle of a call.
    asked = run.ledger.questions.values()
    text = _NOT_MADE if asked and not any(each.is_decided for each in asked) else _NO_RESULT
    writes: Writes = []
    for key, reducer in layout.reducers.items():
        coming = input if run.blueprint.state.single else _field(input, key)
        if reducer is not None and (calls := _waiting_calls(values.get(key), coming)):
            known = _recorded_replies(run)
            replies = [
                known.get(call["id"])
                or messages.ToolMessage(text, name=call["name"], tool_call_id=call["id"], status="error")
                for call in calls
            ]
            writes.append((key, replies))
    return layout.apply(values, writes), Written(writes)
