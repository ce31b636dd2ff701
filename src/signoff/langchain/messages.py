"""Keeping a chat valid for the providers, who want a reply to every tool call, right after it and in its own form."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any
from uuid import uuid4

from signoff.engine import records
from signoff.engine.frames import Run
from signoff.engine.state import Values, Writes
from signoff.errors import GraphChanged
from signoff.langchain.reviews import reviews_of
from signoff.model.control import Command
from signoff.model.encoding import codec
from signoff.model.modules import loaded

_NOT_MADE = "This call was not made. It waited for a person, and was withdrawn before anybody decided."
_INVALID = "This call was not made, because its arguments could not be read."
NO_RETRY = "Do not retry this call unless the user asks for it."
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
        made = [*getattr(message, "tool_calls", ()), *getattr(message, "invalid_tool_calls", ())]
        return [call for call in made if call["id"] and call["id"] not in answered]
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


def _failure(call: Mapping[str, Any], text: str) -> Any:
    text = _INVALID if call.get("type") == "invalid_tool_call" else text
    return loaded("langchain_core.messages").ToolMessage(
        text, name=call["name"], tool_call_id=call["id"], status="error"
    )


def _fit(reply: Any, message: Any) -> Any:
    """Give a reply the form that its call needs: OpenAI takes only its own block for a custom tool."""
    blocks = (
        [block for block in message.content if isinstance(block, dict)] if isinstance(message.content, list) else []
    )
    is_custom = any(
        (own := block.get("value", block)).get("type") == "custom_tool_call"
        and own.get("call_id") == reply.tool_call_id
        for block in blocks
    )
    if is_custom:
        parts = reply.content if isinstance(reply.content, list) else [reply.content]
        texts = (part if isinstance(part, str) else part.get("output") or part.get("text", "") for part in parts)
        reply.content = [{"type": "custom_tool_call_output", "output": "\n\n".join(map(str, texts))}]
    return reply


def closing_writes(run: Run, values: Values, input: Any) -> Writes:
    """A reply for each call that the head's step would have made."""
    if loaded("langchain_core.messages") is None or not run.position.head.tasks:
        return []
    # A step that asked nothing, or went on after an answer, may have been in the middle of a call.
    asked = run.ledger.questions.values()
    text = _NOT_MADE if asked and not any(each.is_decided for each in asked) else _NO_RESULT
    writes: Writes = []
    for key, reducer in run.blueprint.layout.reducers.items():
        coming = input if run.blueprint.state.single else _field(input, key)
        if reducer is not None and (calls := _waiting_calls(values.get(key), coming)):
            known, message = _recorded_replies(run), next(m for m in reversed(values[key]) if m.type != "tool")
            writes.append((key, [known.get(call["id"]) or _fit(_failure(call, text), message) for call in calls]))
    return writes


def _mended(run: Run, chat: list[Any]) -> list[Any]:
    """A chat that ends with tool replies, with all of them right after the message that made their calls."""
    start = next((at for at in reversed(range(len(chat))) if getattr(chat[at], "type", None) == "ai"), None)
    if start is None:
        return chat
    message, replies, others = chat[start], list[Any](), list[Any]()
    made = {call["id"] for call in (*message.tool_calls, *message.invalid_tool_calls)}
    for later in chat[start + 1 :]:
        (replies if getattr(later, "tool_call_id", None) in made else others).append(later)
    waiting = made - {reply.tool_call_id for reply in replies}
    if not any(call["id"] in waiting for call in message.tool_calls):
        for call in (each for each in message.invalid_tool_calls if each["id"] and each["id"] in waiting):
            replies.append(_failure(call, _INVALID).model_copy(update={"id": str(uuid4())}))
    for reply in replies:
        is_rejected = any(each.action.decision == "reject" for each in reviews_of(run, message.id, reply.tool_call_id))
        if is_rejected and isinstance(reply.content, str) and NO_RETRY[:12] not in reply.content:
            reply.content += f"\n\n{NO_RETRY}"
        _fit(reply, message)
    return [*chat[: start + 1], *replies, *others]


def after_decided_step(run: Run, values: Values, writes: Writes) -> Values:
    """Mend the chats to which a step has added tool replies. A decision may have come with the user's next message."""
    for key in dict(writes):
        if type(chat := values.get(key)) is list and chat and getattr(chat[-1], "type", None) == "tool":
            values = {**values, key: _mended(run, chat)}
    return values
