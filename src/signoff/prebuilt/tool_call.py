"""One tool call, from the model's request to its reply: wrappers, injection, approval and errors."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import dataclass, is_dataclass, replace
from typing import Any, NamedTuple

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import run_in_executor
from langchain_core.tools import BaseTool

from signoff.engine.frames import Frame, running
from signoff.engine.runtime import Runtime
from signoff.engine.tasks.attempts import is_fault
from signoff.engine.tasks.injection import runtime_of
from signoff.errors import NoCheckpointer
from signoff.model.config import FRAME_KEY
from signoff.model.terms import failed_to_choose
from signoff.prebuilt import tool_approval, tool_history, tool_review
from signoff.prebuilt.injection import Injection, ToolRuntime, injected, injections_of
from signoff.prebuilt.tool_approval import Verdict
from signoff.prebuilt.tool_errors import INVALID_ARGUMENTS, Handling, ToolInvocationError
from signoff.prebuilt.tool_results import Reply, add_notice, checked, error_in, failure
from signoff.prebuilt.tool_tasks import fingerprint

ADDED_RULES: ContextVar[tuple[Frame | None, Mapping[str, tool_approval.Rule]] | None] = ContextVar(
    "rules", default=None
)
"""Rules that a wrapper adds for the call that runs in a frame."""


@dataclass
class ToolCallRequest:
    """What `wrap_tool_call` gets, and hands on. `tool` is None if the node has no tool of that name."""

    tool_call: ToolCall
    tool: BaseTool | None
    state: Any
    runtime: ToolRuntime

    def override(self, **overrides: Any) -> ToolCallRequest:
        """A copy with another `tool_call`, `tool` or `state`."""
        if "state" in overrides and is_dataclass(self.runtime):  # Middleware's unit tests pass None or a mock.
            overrides.setdefault("runtime", replace(self.runtime, state=overrides["state"]))
        return replace(self, **overrides)


ToolCallWrapper = Callable[[ToolCallRequest, Callable[[ToolCallRequest], Any]], Any]
AsyncToolCallWrapper = Callable[[ToolCallRequest, Callable[[ToolCallRequest], Awaitable[Any]]], Awaitable[Any]]


class Toolbox(NamedTuple):
    """What the calls of a node share."""

    tools: Mapping[str, BaseTool]
    injections: Mapping[str, Mapping[str, Injection]]
    rules: Mapping[str, tool_approval.Rule]
    handling: Handling
    wrap: ToolCallWrapper | None
    awrap: AsyncToolCallWrapper | None


class Call:
    """Made inside the call's own task. Approval comes after the wrappers, so what is approved is what runs."""

    def __init__(self, box: Toolbox, turn: tool_history.Turn, config: RunnableConfig, call: ToolCall) -> None:
        self._box, self._turn, self._frame = box, turn, running()
        self._verdicts: dict[str, Verdict] = {}
        self._proposed = call["args"]
        self._edited: Verdict | None = None
        self._shows_edit = True
        run: Runtime[Any] = Runtime()
        if (frame := self._frame) is not None:
            place = {FRAME_KEY: frame, "checkpoint_ns": frame.ns}
            run, config = runtime_of(frame), {**config, "configurable": {**config["configurable"], **place}}
        runtime = ToolRuntime(turn.state, run.context, config, run.stream_writer, call["id"], run.store)
        runtime.tools, runtime.execution_info = list(box.tools.values()), run.execution_info
        # A wrapper that changes the call in place must not change the history.
        own: ToolCall = {**call, "args": deepcopy(call["args"])}
        self._request = ToolCallRequest(own, box.tools.get(call["name"]), turn.state, runtime)

    def make(self) -> list[Any]:
        """The reply, and the arguments that an approver put in the place of the model's, if any."""
        wrap, request = self._box.wrap, self._request
        try:
            reply = wrap(request, self._execute) if wrap else self._execute(request)
        except Exception as error:
            reply = self._handled(error, request.tool_call)
        return self._outcome(reply)

    async def amake(self) -> list[Any]:
        wrap, request = self._box.awrap, self._request
        if wrap is None and self._box.wrap is not None:
            return await run_in_executor(None, self.make)
        try:
            reply = await (wrap(request, self._aexecute) if wrap else self._aexecute(request))
        except Exception as error:
            reply = self._handled(error, request.tool_call)
        return self._outcome(reply)

    def _outcome(self, reply: Any) -> list[Any]:
        if self._frame is not None and (error := error_in(reply, self._request.tool_call, self._turn.key)):
            self._frame.attempt.effect_failed(f"{error.text!s:.500}")
        if self._edited is None:
            return [reply, None]
        add_notice(reply, self._request.tool_call, self._turn.key, tool_approval.edit_notice(self._edited))
        return [reply, self._edited.edit if self._shows_edit else None]

    def _execute(self, request: ToolCallRequest) -> Reply:
        call = request.tool_call
        try:
            with self._blaming_the_model(request):
                if isinstance(ready := self._prepare(request), ToolMessage):
                    return ready
                return checked(ready[0].invoke(ready[1], request.runtime.config), call, self._turn.key)
        except Exception as error:
            return self._handled(error, call)

    async def _aexecute(self, request: ToolCallRequest) -> Reply:
        call = request.tool_call
        try:
            with self._blaming_the_model(request):
                if isinstance(ready := self._prepare(request), ToolMessage):
                    return ready
                return checked(await ready[0].ainvoke(ready[1], request.runtime.config), call, self._turn.key)
        except Exception as error:
            return self._handled(error, call)

    def _tool(self, request: ToolCallRequest) -> BaseTool | None:
        """A wrapper may have put in a tool of its own, or another tool's name."""
        return self._box.tools.get(request.tool_call["name"]) if request.tool is self._request.tool else request.tool

    def _injections(self, tool: BaseTool) -> Mapping[str, Injection]:
        return self._box.injections[tool.name] if self._box.tools.get(tool.name) is tool else injections_of(tool)

    def _prepare(self, request: ToolCallRequest) -> tuple[BaseTool, ToolCall] | ToolMessage:
        """The tool and its input, or the message that stands in for a call that is not to be made."""
        call = request.tool_call
        if (tool := self._tool(request)) is None:
            known = ", ".join(self._box.tools)
            return failure(call, f"Error: {call['name']} is not a valid tool, try one of [{known}].")
        injections = self._injections(tool)
        # A wrapper may fill in a hidden parameter, and the model may not.
        hidden = {name: value for name, value in call["args"].items() if name in injections}
        hidden = {name: value for name, value in hidden.items() if (name, value) not in self._proposed.items()}
        if injections:
            hidden |= injected(injections, replace(request.runtime, state=request.state), tool.name)
        args = {name: value for name, value in call["args"].items() if name not in injections}
        if (verdict := self._verdict(tool, call, args, hidden)) is not None:
            if verdict.decision is not None and not verdict.decision:
                return tool_approval.refusal(call, verdict.decision)
            tool, args = tool_approval.unchecked(tool), verdict.args
        if self._frame is not None and self._turn.message is not None:
            tool_review.take_up(self._frame, self._turn.message.id, self._request.runtime.tool_call_id, tool.name, args)
        return tool, {**call, "args": {**args, **hidden}, "type": "tool_call"}

    def _verdict(self, tool: BaseTool, call: ToolCall, args: dict[str, Any], hidden: dict[str, Any]) -> Verdict | None:
        """A wrapper that tries the same call again does so under the same decision."""
        frame, (added_for, added) = self._frame, ADDED_RULES.get() or (None, {})
        added = added if added_for is frame else {}
        rules = {**self._box.rules, **added}
        asked: ToolCall = {"name": tool.name, "args": args, "id": call["id"]}
        rule = rules.get(tool.name) or rules.get(call["name"]) or tool_approval.rule_on_record(frame, asked)
        if rule is None:
            return None
        if (key := fingerprint(asked)) not in self._verdicts:
            fixed = tool_history.why_not_editable(self._turn, frame, rules) if frame else None
            # `create_agent` sends each call apart, and leaves it to the notice to tell the model of an edit.
            self._shows_edit, fixed = fixed is None, None if added else fixed
            verdict = self._verdicts[key] = tool_approval.decide(rule, frame, tool, asked, hidden, fixed)
            if verdict.edit is not None:
                self._edited = verdict
        return self._verdicts[key]

    @contextmanager
    def _blaming_the_model(self, request: ToolCallRequest) -> Iterator[None]:
        """Word a validation error for the model, which knows nothing of hidden parameters and cannot mend them."""
        try:
            yield
        except INVALID_ARGUMENTS as error:
            tool, call = self._tool(request), request.tool_call
            hidden = self._injections(tool) if tool else {}
            if faults := [fault for fault in error.errors() if not fault["loc"] or fault["loc"][0] not in hidden]:
                raise ToolInvocationError(call["name"], error, call["args"], faults) from error
            raise

    def _handled(self, error: Exception, call: ToolCall) -> ToolMessage:
        """The error as a message for the model, if it is one that the node handles."""
        own = not isinstance(error, NoCheckpointer) and (self._frame is None or is_fault(self._frame, error))
        if not own or failed_to_choose(error) or not isinstance(error, self._box.handling.caught):
            raise error
        return failure(call, self._box.handling.describe(error))
