"""The nodes and edges of an agent's loop."""

import copy
from abc import abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, SystemMessage, ToolCall, ToolMessage
from langchain_core.runnables import Runnable, RunnableConfig

from signoff.constants import END
from signoff.engine.frames import current
from signoff.engine.tasks.injection import runtime_of
from signoff.graph.callables import is_async
from signoff.model.control import Send
from signoff.prebuilt.agent_model import structured
from signoff.prebuilt.tool_approval import OUTCOME
from signoff.prebuilt.tool_history import last_ai_message, messages_of, replies_to, value_of

OUT_OF_STEPS = "Sorry, need more steps to process this request."


class ModelStep(Runnable[Any, Any]):
    """A node that calls the agent's model, which is a runnable or a function of the state and the runtime."""

    def __init__(self, model: Any, *, awaits: bool = False) -> None:
        self._model = model
        self._chooses = not isinstance(model, Runnable)
        self._awaits_choice = self._chooses and is_async(model)
        if awaits or self._awaits_choice:
            # A runnable with `afunc` and no `func` can only be awaited, which a worker has to know.
            self.afunc = self.ainvoke

    @abstractmethod
    def _request(self, model: Any, state: Any) -> tuple[Runnable[Any, Any], Any]:
        """What to call, and with what."""

    @abstractmethod
    def _update(self, response: Any, state: Any) -> dict[str, Any]:
        """What the node writes."""

    def _chosen(self, state: Any) -> Any:
        return self._model(state, runtime_of(current("An agent's node"))) if self._chooses else self._model

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        if self._awaits_choice:
            raise RuntimeError("The function that chooses the agent's model is async. Use ainvoke() or astream().")
        runnable, given = self._request(self._chosen(input), input)
        return self._update(runnable.invoke(given, config, **kwargs), input)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        model = self._chosen(input)
        runnable, given = self._request(await model if self._awaits_choice else model, input)
        return self._update(await runnable.ainvoke(given, config, **kwargs), input)


def _unanswered(messages: Sequence[Any]) -> list[ToolCall]:
    answered = {message.tool_call_id for message in messages if isinstance(message, ToolMessage)}
    made = (call for message in messages if isinstance(message, AIMessage) for call in message.tool_calls)
    return [call for call in made if call["id"] not in answered]


class Think(ModelStep):
    """Asks the model for the next message."""

    def __init__(self, model: Any, prompt: Runnable[Any, Any], speaker: str | None) -> None:
        super().__init__(model, awaits=hasattr(prompt, "afunc") and not hasattr(prompt, "func"))
        self._prompt, self._speaker = prompt, speaker

    def _request(self, model: Any, state: Any) -> tuple[Runnable[Any, Any], Any]:
        messages = value_of(state, "llm_input_messages") or messages_of(state)
        if open_calls := _unanswered(messages):
            raise ValueError(
                f"Found AIMessages with tool_calls that do not have a corresponding ToolMessage: {open_calls[:3]}. "
                "The model was not called, since its API would refuse them. Answer or remove them with update_state."
            )
        if isinstance(state, dict):
            return self._prompt | model, {**state, "messages": messages}
        state = copy.copy(state)
        object.__setattr__(state, "messages", messages)
        return self._prompt | model, state

    def _update(self, response: Any, state: Any) -> dict[str, Any]:
        remaining = value_of(state, "remaining_steps")
        if getattr(response, "tool_calls", None) and remaining is not None and remaining < 2:
            return {"messages": [AIMessage(OUT_OF_STEPS, id=response.id)]}
        if self._speaker is not None:
            response.name = self._speaker
        return {"messages": [response]}


class Conclude(ModelStep):
    """Asks the model for the conversation's result in a schema."""

    def __init__(self, model: Any, response_format: Any) -> None:
        super().__init__(model)
        prompt, self._schema = response_format if isinstance(response_format, tuple) else (None, response_format)
        self._lead = [] if prompt is None else [SystemMessage(prompt)]

    def _request(self, model: Any, state: Any) -> tuple[Runnable[Any, Any], Any]:
        return structured(model, self._schema), [*self._lead, *messages_of(state)]

    def _update(self, response: Any, state: Any) -> dict[str, Any]:
        return {"structured_response": response}


def _last_turn(state: Any) -> tuple[list[ToolCall], list[ToolMessage]]:
    """The model's latest calls, and the replies that have followed."""
    messages = messages_of(state)
    if (message := last_ai_message(messages)) is None:
        return [], []
    return message.tool_calls, replies_to(message, messages)


@dataclass
class Routes:
    again: str
    """The node with which each round begins."""
    finish: str
    apart: bool
    """Each call goes to a tool node of its own."""
    hooked: bool
    """A hook follows the model, and may answer its calls."""
    direct: Collection[str]
    """The tools whose result ends the run."""

    def after_model(self, state: Any) -> str | list[Send]:
        calls, replies = _last_turn(state)
        answered = {reply.tool_call_id for reply in replies}
        if not (waiting := [{**call, "type": "tool_call"} for call in calls if call["id"] not in answered]):
            return self.again if replies and self.hooked else self.finish
        if self.apart:
            return [Send("tools", [call]) for call in waiting]
        return "tools" if len(waiting) == len(calls) else [Send("tools", waiting)]

    def after_tools(self, state: Any) -> str:
        calls, replies = _last_turn(state)
        refused = {reply.tool_call_id for reply in replies if OUTCOME in reply.response_metadata}
        return END if any(call["name"] in self.direct and call["id"] not in refused for call in calls) else self.again
