"""What each stream mode makes of the engine's events, in each version of the stream."""

from collections.abc import Callable, Collection, Iterator, Sequence
from pprint import pformat
from typing import Any

from signoff.constants import INTERRUPT
from signoff.engine.observe.events import Checkpointed, Custom, Event, Paused, State, TaskEnded, TaskStarted, Update
from signoff.engine.observe.outlet import Reader
from signoff.engine.state import View
from signoff.langchain.events import Message, ToolProgress
from signoff.model.text import moment

Listener = Callable[[tuple[str, ...], str, Any], None]
"""Is handed each chunk's namespace, mode and data at once, on whichever thread makes it. It must not block."""


def print_chunk(path: tuple[str, ...], mode: str, data: Any) -> None:
    print(f"[{mode}]", *([f"[graph={path}]"] if path else []), pformat(data))


def typed(view: View, values: Any) -> Any:
    """Values as an instance of their schema, where that is a class and they are complete enough for one."""
    if view.build is None or not isinstance(values, dict):
        return values
    try:
        return view.make(view.pick(values))
    except (TypeError, ValueError):
        return values


def _values(event: State) -> Any:
    if not event.interrupts:
        return event.values
    return {**(event.values if isinstance(event.values, dict) else {}), INTERRUPT: event.interrupts}


def _update(event: Update) -> dict[str, Any]:
    return {event.name: event.update, "__metadata__": {"cached": True}} if event.cached else {event.name: event.update}


def _task(event: TaskStarted) -> dict[str, Any]:
    payload = {"id": event.id, "name": event.name, "input": event.input, "triggers": event.triggers}
    return payload | {"metadata": event.metadata} if event.metadata else payload


def _task_result(event: TaskEnded) -> dict[str, Any]:
    asked = [{"value": each.value, "id": each.id, "response_schema": each.response_schema} for each in event.interrupts]
    return {"id": event.id, "name": event.name, "error": event.error, "result": event.result, "interrupts": asked}


def _debug(kind: str, payload: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda e: {"step": e.step, "timestamp": moment(e.at).isoformat(), "type": kind, "payload": payload(e)}


MODES: dict[str, dict[type[Event], Callable[[Any], Any]]] = {
    "values": {State: _values},
    "updates": {Update: _update, Paused: lambda event: {INTERRUPT: event.interrupts}},
    "messages": {Message: lambda event: (event.message, event.metadata)},
    "custom": {Custom: lambda event: event.data},
    "tools": {ToolProgress: lambda event: {"event": event.name, "tool_call_id": event.tool_call_id, **event.data}},
    "tasks": {TaskStarted: _task, TaskEnded: _task_result},
    "checkpoints": {Checkpointed: lambda event: event.snapshot},
    "debug": {
        TaskStarted: _debug("task", _task),
        TaskEnded: _debug("task_result", _task_result),
        Checkpointed: _debug("checkpoint", lambda event: event.snapshot),
    },
}
"""For each mode, the data that it makes of each kind of event."""


def makers_for(modes: Collection[str]) -> dict[type[Event], list[tuple[str, Callable[[Any], Any]]]]:
    """For each kind of event, those of these modes that show it."""
    if unknown := [mode for mode in modes if mode not in MODES]:
        raise ValueError(f"There is no stream mode {unknown[0]!r}. Choose from {', '.join(MODES)}.")
    makers: dict[type[Event], list[tuple[str, Callable[[Any], Any]]]] = {}
    for mode in (each for each in MODES if each in modes):
        for kind, make in MODES[mode].items():
            makers.setdefault(kind, []).append((mode, make))
    return makers


def reader(
    modes: Sequence[str], *, several: bool, subgraphs: bool, version: str, listener: Listener | None = None
) -> Reader:
    """A reader of these modes. `several` says that a chunk names its mode."""
    makers = makers_for(modes)

    def encode(path: tuple[str, ...], event: Any) -> Iterator[Any]:
        for mode, make in makers[type(event)]:
            if listener is not None:
                listener(path, mode, make(event))
            elif version == "v2" and type(event) is State:
                yield {
                    "type": mode,
                    "ns": path,
                    "data": typed(event.schema, event.values),
                    "interrupts": event.interrupts,
                }
            elif version == "v2":
                yield {"type": mode, "ns": path, "data": make(event)}
            elif subgraphs:
                yield (path, mode, make(event)) if several else (path, make(event))
            else:
                yield (mode, make(event)) if several else make(event)

    return Reader(makers, encode, subgraphs=subgraphs, only_listens=listener is not None)
