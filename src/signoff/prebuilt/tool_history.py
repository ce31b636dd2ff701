"""Finding the tool calls in a node's input, and showing an approver's edits in the message that made them."""

import json
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, ToolCall, ToolMessage

from signoff.approvals.tool_rules import Rules
from signoff.constants import ROOT_KEY
from signoff.engine.frames import Frame


class Turn(NamedTuple):
    """The calls that a tool node is to make."""

    calls: list[ToolCall]
    state: Any
    key: str | None
    """Where the messages go, or None if the state is a bare list of them."""
    message: AIMessage | None
    """The message that made the calls, if the state has it."""


def value_of(state: Any, key: str) -> Any:
    return state.get(key) if isinstance(state, Mapping) else getattr(state, key, None)


def messages_of(state: Any, key: str = "messages") -> Sequence[Any]:
    return state if isinstance(state, list) else value_of(state, key) or ()


def last_ai_message(messages: Sequence[Any]) -> AIMessage | None:
    return next((message for message in reversed(messages) if isinstance(message, AIMessage)), None)


def replies_to(message: AIMessage, messages: Sequence[Any]) -> list[ToolMessage]:
    since = takewhile(lambda later: later is not message, reversed(messages))
    return [later for later in since if isinstance(later, ToolMessage)]


def unanswered(message: AIMessage, messages: Sequence[Any]) -> list[ToolCall]:
    """A message's calls that nobody has replied to. A reply that is there already, such as a refusal, stands."""
    answered = {reply.tool_call_id for reply in replies_to(message, messages)}
    return [call for call in message.tool_calls if call["id"] not in answered]


def _graph_state(frame: Frame | None) -> Any:
    if frame is None:
        return {}
    return frame.run.blueprint.state.read(frame.run.position.values, frame.run.position.remaining_steps)


def turn_of(input: Any, key: str, frame: Frame | None) -> Turn:
    """Read a state, a list of messages, or bare tool calls, which get the state of the graph around them."""
    if isinstance(input, Mapping) and input.get("__type") == "tool_call_with_context":
        calls, state = [input["tool_call"]], input["state"]
    elif isinstance(input, list) and input and isinstance(input[-1], Mapping) and input[-1].get("type") == "tool_call":
        calls, state = input, _graph_state(frame)
    elif not (messages := messages_of(input, key)):
        raise ValueError(f"No message found in input. A tool node takes a list of messages, or a state with {key!r}.")
    elif (message := last_ai_message(messages)) is None:
        raise ValueError("No AIMessage found in input. A tool node makes the tool calls of the last one.")
    else:
        return Turn(unanswered(message, messages), input, None if isinstance(input, list) else key, message)
    message = last_ai_message(messages_of(state, key))
    made = message is not None and any(call["id"] == calls[0]["id"] for call in message.tool_calls)
    if message is not None and made:
        answered = {call["id"] for call in message.tool_calls} - {
            c["id"] for c in unanswered(message, messages_of(state, key))
        }
        calls = [call for call in calls if call["id"] not in answered]
    return Turn(calls, state, None if isinstance(state, list) else key, message if made else None)


def why_not_editable(turn: Turn, frame: Frame, guards: Sequence[Rules]) -> str | None:
    """What would keep the history from showing an edit of these calls."""
    if (message := turn.message) is None:
        return None
    own = {call["id"] for call in turn.calls}
    waiting = unanswered(message, messages_of(turn.state, turn.key or ""))
    if any(guard.of(call["name"]) for call in waiting if call["id"] not in own for guard in guards):
        return "the calls of its message are sent to the node apart, so one edit would overwrite another"
    reducer = frame.run.blueprint.layout.reducers.get(turn.key or ROOT_KEY)
    if reducer is not None and len(reducer([message.model_copy()] if message.id else [], [message.model_copy()])) > 1:
        return "the state's reducer does not replace a message by its id, as add_messages does"
    if reducer is not None and message.id is None:
        return "its message has no id, which add_messages would give it"
    return None


def _mirrored(item: Any, edits: Mapping[str | None, dict[str, Any]]) -> Any:
    """A provider's own copy of a call, which is sent back to it beside `tool_calls` or in their place."""
    if not isinstance(item, dict) or (id := item.get("call_id") or item.get("id")) is None or id not in edits:
        return item
    text = json.dumps(edits[id], ensure_ascii=False)
    given = edits[id].get("__arg1") if item.get("type") == "custom_tool_call" else edits[id]
    forms = {"args": edits[id], "input": given, "arguments": text, "partial_json": text}
    item = {name: forms.get(name, value) for name, value in item.items()}
    return {**item, "function": {**item["function"], "arguments": text}} if "function" in item else item


def is_signed(message: AIMessage) -> bool:
    """Whether the model's thinking has signed its turn, which the provider then takes back only as it was."""
    blocks = (block for block in message.content if isinstance(block, dict))
    return any(
        b.get("type") == "redacted_thinking" or "signature" in b or "signature" in b.get("extras", ()) for b in blocks
    )


def with_edits(message: AIMessage, edits: Mapping[str | None, dict[str, Any]]) -> AIMessage:
    """The message with other arguments for the calls of these ids."""
    update: dict[str, Any] = {"tool_calls": [_mirrored(call, edits) for call in message.tool_calls]}
    if isinstance(message.content, list):
        update["content"] = [_mirrored(block, edits) for block in message.content]
    if raw := message.additional_kwargs.get("tool_calls"):
        update["additional_kwargs"] = {**message.additional_kwargs, "tool_calls": [_mirrored(c, edits) for c in raw]}
    return message.model_copy(update=update)
