"""One tool call, from the model's request to its reply: wrappers, injection, approval and errors."""

from __future__ import annotations

import json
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

from signoff.approvals.tool_rules import Rules
from signoff.engine.drivers import aio, sync
from signoff.engine.drivers.effects import Steps
from signoff.engine.frames import Frame, running
from signoff.engine.runtime import Runtime
from signoff.engine.tasks import recovery
from signoff.engine.tasks.attempts import is_fault
from signoff.engine.tasks.injection import runtime_of
from signoff.engine.tasks.recovery import Allowance, Happened
from signoff.errors import GraphBubbleUp, NoCheckpointer, SignoffError
from signoff.langchain.reviews import Review, is_unreached, reviews_of
from signoff.model import keys
from signoff.model.config import FRAME_KEY
from signoff.model.questions import NewEvent
from signoff.model.secrets import error_text, without_secrets
from signoff.model.terms import failed_to_choose
from signoff.model.values import jsonable
from signoff.prebuilt import tool_approval, tool_history
from signoff.prebuilt.injection import Injection, ToolRuntime, injected, injections_of
from signoff.prebuilt.tool_approval import Verdict
from signoff.prebuilt.tool_errors import INVALID_ARGUMENTS, Handling, ToolInvocationError
from signoff.prebuilt.tool_results import Reply, add_notice, checked, error_in, failure
from signoff.prebuilt.tool_tasks import fingerprint

GUARDS: ContextVar[tuple[Rules, ...]] = ContextVar("signoff_guards", default=())
"""The rules that wrappers have added around the running call. They hold in the agents that it runs too."""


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
    rules: Rules
    handling: Handling
    wrap: ToolCallWrapper | None
    awrap: AsyncToolCallWrapper | None


class _Ready(NamedTuple):
    """An attempt that is about to be made."""

    tool: BaseTool
    call: ToolCall
    allowed_by: list[Allowance]
    shown: dict[str, Any]
    """Its action and arguments, for the audit trail."""


class Call:
    """Made inside the call's own task. Approval comes after the wrappers, so what is approved is what runs."""

    def __init__(self, box: Toolbox, turn: tool_history.Turn, config: RunnableConfig, call: ToolCall) -> None:
        self._box, self._turn, self._frame = box, turn, running()
        self._verdicts: dict[str, Verdict] = {}
        self._proposed = call["args"]
        self._marks: dict[str, list[str]] = {}
        """For each form in which wrappers have had it made, how far its frame had got by then."""
        self._edit: tuple[Any, str | None] | None = None
        """The arguments that a person put in, and their comment, if the model has yet to be told."""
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
        self._reviews = reviews_of(frame.run, turn.message.id, call["id"]) if frame and turn.message else []
        for review in self._reviews:
            if frame and not keys.is_within(review.question.key, frame.scope) and _is_for(review, own):
                self._request = self._edited(self._request, review)
        self._first_args = self._request.tool_call["args"]

    def make(self) -> list[Any]:
        """The reply, and the arguments that an approver put in the place of the model's, if any."""
        wrap, request = self._box.wrap, self._request
        if (reply := sync.drive(self._enter())) is None:
            try:
                with self._leaving():
                    reply = wrap(request, self._execute) if wrap else self._execute(request)
            except Exception as error:
                reply = self._handled(error, request.tool_call)
        return self._outcome(reply)

    async def amake(self) -> list[Any]:
        wrap, request = self._box.awrap, self._request
        if wrap is None and self._box.wrap is not None:
            return await run_in_executor(None, self.make)
        if (reply := await aio.drive(self._enter())) is None:
            try:
                with self._leaving():
                    reply = await (wrap(request, self._aexecute) if wrap else self._aexecute(request))
            except Exception as error:
                reply = self._handled(error, request.tool_call)
        return self._outcome(reply)

    def _enter(self) -> Steps[Any]:
        """Wait for the database before a wrapper, which may act by itself. Gives a reply if the call has been made."""
        frame, call, is_wrapped = self._frame, self._request.tool_call, self._box.wrap or self._box.awrap
        if frame is None or (self._reviews and not is_wrapped):  # Then `_begin` commits before anything is done.
            return None
        hands_on = keys.inside(frame.scope, keys.BEGUN) in frame.run.ledger.records  # As its last attempt showed.
        if self._reviews and all(review.decision for review in self._reviews) and not hands_on:
            allowed_by = [Allowance(review.question, review.place) for review in self._reviews]
            shown = {"action": call["name"], "args": frame.run.ledger.masked(jsonable(call["args"]))}
            if happened := (yield from recovery.enter_wrapper(frame, call["name"], shown["args"], allowed_by)):
                return self._confirmed(allowed_by, shown, happened)
            if frame.run.journal.stop is None:
                return None
            recovery.leave_wrapper(frame)
        yield frame.run.thread.check_claim()
        return None

    @contextmanager
    def _leaving(self) -> Iterator[None]:
        try:
            yield
        except (Exception, GraphBubbleUp):
            if self._frame is not None:
                recovery.leave_wrapper(self._frame)
            raise

    def _confirmed(self, allowed_by: list[Allowance], shown: dict[str, Any], happened: Happened) -> ToolMessage:
        self._note_end(allowed_by, shown | {"confirmed": True})
        text = "This call was cut short, and a person has confirmed that it took effect."
        if happened.result is not None:
            text += f" Its result: {json.dumps(jsonable(happened.result), ensure_ascii=False)}"
        return ToolMessage(text, name=shown["action"], tool_call_id=self._request.tool_call["id"])

    def _edited(self, request: ToolCallRequest, review: Review) -> ToolCallRequest:
        """A reviewer's edit holds even if the code that asked for it no longer does."""
        if (action := review.action).edit is None or not review.decision:
            return request
        self._edit, self._shows_edit = (action.edit, None), False
        call: ToolCall = {**request.tool_call, "name": action.final_name, "args": deepcopy(action.edit)}
        return request.override(tool_call=call, tool=self._box.tools.get(action.final_name))

    def _outcome(self, reply: Any) -> list[Any]:
        if self._edit is None:
            return [reply, None]
        add_notice(reply, self._request.tool_call, self._turn.key, tool_approval.edit_notice(*self._edit))
        return [reply, self._edit[0] if self._shows_edit else None]

    def _execute(self, request: ToolCallRequest) -> Reply:
        try:
            with self._blaming_the_model(request):
                if isinstance(ready := sync.drive(self._prepare(request)), ToolMessage):
                    return ready
                with self._attempt(ready) as end:
                    return end(ready.tool.invoke(ready.call, request.runtime.config))
        except Exception as error:
            return self._handled(error, request.tool_call)

    async def _aexecute(self, request: ToolCallRequest) -> Reply:
        try:
            with self._blaming_the_model(request):
                if isinstance(ready := await aio.drive(self._prepare(request)), ToolMessage):
                    return ready
                with self._attempt(ready) as end:
                    return end(await ready.tool.ainvoke(ready.call, request.runtime.config))
        except Exception as error:
            return self._handled(error, request.tool_call)

    @contextmanager
    def _attempt(self, ready: _Ready) -> Iterator[Callable[[Any], Reply]]:
        """Gives a function that takes the tool's reply. Each question that allowed the call is told how it ended."""

        def end(reply: Any) -> Reply:
            valid = checked(reply, ready.call, self._turn.key)
            failed = error_in(valid, ready.call, self._turn.key)
            self._note_end(ready.allowed_by, ready.shown | ({"error": f"{failed.text!s:.500}"} if failed else {}))
            return valid

        token = GUARDS.set((*GUARDS.get(), self._box.rules) if self._box.rules else GUARDS.get())
        try:
            yield end
        except Exception as error:
            if self._frame is not None and self._frame.pause.stop is None:
                self._note_end(ready.allowed_by, ready.shown | {"error": f"{error_text(error):.500}"})
            raise
        finally:
            GUARDS.reset(token)
            if self._frame is not None:
                self._frame.attempt.note_call_made()

    def _note_end(self, allowed_by: list[Allowance], how: dict[str, Any]) -> None:
        if (frame := self._frame) is not None:
            recovery.end(frame, allowed_by, how.get("error"))
            for question, _ in allowed_by:
                frame.run.journal.audit(question.id, [NewEvent("ran", None, {"node": frame.node.name, **how})])

    def _tool(self, request: ToolCallRequest) -> BaseTool | None:
        """A wrapper may have put in a tool of its own, or another tool's name."""
        return self._box.tools.get(request.tool_call["name"]) if request.tool is self._request.tool else request.tool

    def _injections(self, tool: BaseTool) -> Mapping[str, Injection]:
        return self._box.injections[tool.name] if self._box.tools.get(tool.name) is tool else injections_of(tool)

    def _prepare(self, request: ToolCallRequest) -> Steps[_Ready | ToolMessage]:
        """The tool and its input, or the message that stands in for a call that is not to be made."""
        if (frame := self._frame) is not None:
            frame.check_going()

        if request.tool_call["args"] is not self._first_args and not self._verdicts:
            self._edit = None  # The middleware that asked has put in the edit itself, and tells the model.
        for review in self._reviews:
            if not review.decision:
                return tool_approval.refusal(request.tool_call, review.decision)
            if frame and is_unreached(frame, review.question):
                request = self._edited(request, review)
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
        asked: ToolCall = {"name": tool.name, "args": args, "id": call["id"]}
        allowed_by = [Allowance(review.question, review.place) for review in self._reviews]
        if (verdict := self._verdict(tool, call, asked, hidden)) is not None:
            if verdict.decision is not None and not verdict.decision:
                return tool_approval.refusal(call, verdict.decision)
            tool, args = tool_approval.unchecked(tool), verdict.args
            allowed_by += [Allowance(each, 0) for each in tool_approval.on_record(frame, tool.name) if each.approved]
        ready = _Ready(tool, {**call, "args": {**args, **hidden}, "type": "tool_call"}, allowed_by, {})
        if frame is None:
            return ready
        # A wrapper's next attempt is the same call, so what it asks and records counts from where the first began.
        if (form := repr(asked)) in self._marks:
            frame.attempt.again(self._marks[form])
        self._marks.setdefault(form, frame.attempt.mark())
        return (yield from self._begin(frame, ready, jsonable(args))) if allowed_by else ready

    def _begin(self, frame: Frame, ready: _Ready, args: dict[str, Any]) -> Steps[_Ready | ToolMessage]:
        """Commit that an approved call begins, unless a person says that its last attempt took effect."""
        # A wrapper may have added credentials that nobody was shown.
        is_as_shown = not self._reviews or any(each.action.final_args == args for each in self._reviews)
        shown = args if is_as_shown else without_secrets(args)
        ready = ready._replace(shown={"action": ready.tool.name, "args": shown})
        frame.begin_effect()
        if happened := recovery.check_last_attempt(frame, ready.tool.name, shown, ready.allowed_by):
            return self._confirmed(ready.allowed_by, ready.shown, happened)
        try:
            yield from recovery.begin(frame, ready.shown, ready.allowed_by, len(self._reviews))
            if frame.run.journal.stop is not None:
                raise frame.run.journal.stop
        except SignoffError as error:
            frame.note_stop(error)
            raise
        return ready

    def _verdict(self, tool: BaseTool, call: ToolCall, asked: ToolCall, hidden: dict[str, Any]) -> Verdict | None:
        """A wrapper that tries the same call again does so under the same decision."""
        frame, guards = self._frame, (*GUARDS.get(), self._box.rules)
        rules = [rule for guard in guards for name in (tool.name, call["name"]) for rule in guard.of(name)]
        if not rules and not tool_approval.on_record(frame, tool.name):
            return None
        if (key := fingerprint(asked)) not in self._verdicts:
            fixed = tool_history.why_not_editable(self._turn, frame, guards) if frame else None
            # `create_agent` sends each call apart, and leaves it to the notice to tell the model of an edit.
            self._shows_edit, fixed = fixed is None, None if GUARDS.get() else fixed
            verdict = self._verdicts[key] = tool_approval.decide(rules, frame, tool, asked, hidden, fixed)
            if verdict.edit is not None and verdict.decision is not None:
                self._edit = verdict.edit, verdict.decision.comment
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
        frame = self._frame
        own = not isinstance(error, NoCheckpointer) and (
            frame is None or (is_fault(frame, error) and not frame.pause.stop)
        )
        if not own or failed_to_choose(error) or not isinstance(error, self._box.handling.caught):
            raise error
        return failure(call, self._box.handling.describe(error))


def _is_for(review: Review, call: ToolCall) -> bool:
    """Whether a call is still as it was reviewed. Code that asked by hand may have put in the edit its own way."""
    return (review.action.name, review.action.args) == (call["name"], jsonable(call["args"]))
