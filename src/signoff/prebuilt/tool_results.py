"""Turning what tools return into a node's update."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from langchain_core.messages import BaseMessage, RemoveMessage, ToolCall, ToolMessage, convert_to_messages

from signoff.engine.state import items_of
from signoff.graph.message import REMOVE_ALL_MESSAGES
from signoff.model.control import Command, Overwrite, Send

Reply = ToolMessage | Command[Any] | list[ToolMessage | Command[Any]]


def failure(call: ToolCall, content: str, **fields: Any) -> ToolMessage:
    """The message for a call that gave no result."""
    return ToolMessage(content, name=call["name"], tool_call_id=call["id"], status="error", **fields)


def _given(command: Command[Any], call: ToolCall, key: str | None) -> list[Any]:
    """The messages that a command writes, as it has them. `key` is None where the state is a bare list."""
    update = command.update
    if key is not None:
        update = dict(items_of(update or {}, f"tool {call['name']!r}")).get(key, [])
    elif isinstance(update, Mapping):
        raise ValueError(f"The state is a list of messages, so tool {call['name']!r} must update it with a list.")
    update = update.value if isinstance(update, Overwrite) else update or []
    return update if isinstance(update, list) else [update]


def _written(command: Command[Any], call: ToolCall, key: str | None) -> list[BaseMessage]:
    return convert_to_messages(_given(command, call, key))


def error_in(reply: Reply, call: ToolCall, key: str | None) -> ToolMessage | None:
    """The message that tells the model that its call failed, if a reply has one."""
    for part in reply if isinstance(reply, list) else [reply]:
        for message in _given(part, call, key) if isinstance(part, Command) and part.graph is None else [part]:
            if isinstance(message, ToolMessage) and message.tool_call_id == call["id"] and message.status == "error":
                return message
    return None


def checked(reply: Any, call: ToolCall, key: str | None) -> Reply:
    """Refuse a reply that would leave its call unanswered in the history, which a model's API rejects."""
    if isinstance(reply, ToolMessage):
        return reply
    parts = reply if isinstance(reply, list) else [reply]
    if not all(isinstance(part, ToolMessage | Command) for part in parts):
        raise TypeError(f"Tool {call['name']!r} must give a ToolMessage or a Command, not {reply!r:.200}.")
    commands = [part for part in parts if isinstance(part, Command)]
    local = [command for command in commands if command.graph is None and command.update is not None]
    written = [message for command in local for message in _written(command, call, key)]
    answered = len(commands) == len(parts) and (not local or len(local) < len(commands))
    for message in [*parts, *written]:
        if isinstance(message, ToolMessage) and message.tool_call_id == call["id"]:
            message.name, answered = message.name or call["name"], True
        elif isinstance(message, RemoveMessage) and message.id == REMOVE_ALL_MESSAGES:
            answered = True
    if not answered:
        raise ValueError(
            f"Expected to have a matching ToolMessage in Command.update for tool {call['name']!r}, since every tool "
            "call needs one in the history. The update was not applied. Add ToolMessage(text, tool_call_id=id) to "
            "it, with the id from ToolRuntime or InjectedToolCallId."
        )
    return parts if isinstance(reply, list) else parts[0]


def add_notice(reply: Reply, call: ToolCall, key: str | None, notice: str) -> None:
    """Add a word for the model to the message that answers a call."""
    for part in reply if isinstance(reply, list) else [reply]:
        for message in _written(part, call, key) if isinstance(part, Command) else [part]:
            if isinstance(message, ToolMessage) and message.tool_call_id == call["id"]:
                if isinstance(message.content, str):
                    message.content += f"\n\n{notice}"
                else:
                    message.content = [*message.content, {"type": "text", "text": notice}]


def _fans_out(part: Any) -> bool:
    """Whether it does nothing but send tasks to the parent graph."""
    if not isinstance(part, Command) or part.graph != Command.PARENT or part.update is not None:
        return False
    return isinstance(part.goto, list) and all(isinstance(target, Send) for target in part.goto)


def combined(replies: Sequence[Any], key: str | None) -> Any:
    """One update if there are only messages, else a list of updates and commands."""
    parts = [part for reply in replies for part in (reply if isinstance(reply, list) else [reply])]
    if not any(isinstance(part, Command) for part in parts):
        return parts if key is None else {key: parts}
    rest = [part for part in parts if not _fans_out(part)]
    updates = [part if isinstance(part, Command) else combined([part], key) for part in rest]
    if fans := list(filter(_fans_out, parts)):
        updates.append(replace(fans[0], goto=[send for fan in fans for send in fan.goto]))
    return updates
