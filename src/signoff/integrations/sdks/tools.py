"""Another SDK's tool call, made as a tool node makes one, so that the same rules hold for it."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.tools import BaseTool

from signoff.approvals.tool_rules import Rule, Rules
from signoff.engine.frames import running
from signoff.model.terms import terms_of
from signoff.model.values import as_json, same_json
from signoff.prebuilt import tool_approval, tool_history
from signoff.prebuilt.tool_call import Call, Toolbox
from signoff.prebuilt.tool_errors import ToolInvocationError, handling_of

T = TypeVar("T")


class Result(NamedTuple):
    value: Any = None
    error: str | None = None
    """Why the tool failed, if the SDK tells the model of that and goes on."""
    notice: str = ""
    """What the model is to hear beside it: that a person edited the arguments."""
    instead: str | None = None
    """What the model hears in its place, if its arguments are invalid or a person refused, answered or confirmed it."""


class Validated(NamedTuple):
    args: dict[str, Any]
    """By the names in the tool's schema, after its coercions, validators and defaults."""
    prepared: Any
    """The same as the SDK hands them to the tool."""


class AsksForApproval(Exception):
    """A tool has found, once it was called, that it needs approval."""


def named_in(function: Any, kind: type[T]) -> list[T]:
    """The agents that a tool's own code names. It may run them, and their tools would then be out of reach."""
    if not inspect.isfunction(function):
        return []
    try:
        found = inspect.getclosurevars(function)
    except ValueError:  # One of its variables has no value yet. Each run looks again.
        return []
    return [each for each in [*found.nonlocals.values(), *found.globals.values()] if isinstance(each, kind)]


def unguarded_inside(tool: str, inner: str) -> ValueError:
    return ValueError(
        f"Tool {tool!r} leads to another agent, whose {inner!r} cannot wait for approval there. "
        "Give that tool to the agent that as_graph() gets."
    )


class SdkCall(ABC):
    """What an adapter knows of one call."""

    is_editable = True
    """False if an edit could not reach the tool, or would skip its checks."""

    def __init__(self, id: str, name: str, args: dict[str, Any], description: str, schema: dict[str, Any]) -> None:
        self.name, self.description, self.schema = name, description, schema
        self.proposed = ToolCall(name=name, args=args, id=id)

    def is_in_schema(self, names: Iterable[str]) -> bool:
        """An edit is made under the names that are shown, and has to fit the schema, which may have aliases."""
        return bool(self.schema.get("additionalProperties")) or {*names} <= self.schema.get("properties", {}).keys()

    @abstractmethod
    async def is_marked(self) -> bool:
        """Whether the agent's own code wants it approved."""

    @abstractmethod
    def validate(self, args: dict[str, Any]) -> Validated:
        """Refuses with pydantic's error."""

    @abstractmethod
    async def run(self, validated: Validated | None, is_approved: bool) -> Result:
        """Run the tool on exactly these values, or with None, on what the model proposed."""


class _Tool(BaseTool):
    call: SdkCall
    seen: list[Validated]

    def validated_args(self, args: dict[str, Any]) -> dict[str, Any]:
        self.seen.append(self.call.validate(args))
        return self.seen[-1].args

    async def ainvoke(self, input: Any, config: Any = None, **_: Any) -> ToolMessage:
        matching = (each for each in reversed(self.seen) if same_json(as_json(each.args), as_json(input["args"])))
        is_approved = any(each.approved for each in tool_approval.on_record(running(), self.name))
        result = await self.call.run(next(matching) if self.seen else None, is_approved)
        status = "success" if result.error is None else "error"
        return ToolMessage(result.error or "", artifact=result, tool_call_id=input["id"], status=status)

    def _run(self, *_: Any, **__: Any) -> Any:
        raise TypeError(f"Tool {self.name!r} has to be awaited.")


class _RulesFor(Rules):
    """`approval`, with what the agent's own code says of one call. A marked call asks, on the terms of `approval`."""

    def __init__(self, rules: Rules, call: SdkCall, is_marked: bool) -> None:
        self.entries, self._call, self._is_marked = rules.entries, call, is_marked

    def of(self, tool: str) -> list[Rule]:
        rules = super().of(tool)
        if tool != self._call.name:
            return rules
        if self._is_marked:
            rules = [rule._replace(when=None) for rule in rules] or [Rule(terms_of(editable=True))]
        return rules if self._call.is_editable else _not_editable(rules)


def _not_editable(rules: Sequence[Rule]) -> list[Rule]:
    return [r._replace(terms=r.terms._replace(policy=r.terms.policy._replace(editable=False))) for r in rules]


def _invalid_arguments(error: ToolInvocationError) -> str:
    return str(error)


async def _attempt(call: SdkCall, rules: Rules) -> ToolMessage:
    tool = _Tool(name=call.name, description=call.description, args_schema=call.schema, call=call, seen=[])
    box = Toolbox({call.name: tool}, {call.name: {}}, rules, handling_of(_invalid_arguments), None, None)
    turn = tool_history.Turn([call.proposed], {}, None, None)
    reply: ToolMessage = (await Call(box, turn, {"configurable": {}}, call.proposed).amake())[0]
    return reply


async def make(call: SdkCall, rules: Rules) -> Result:
    """Ask whom the call needs, and run it. This is the body of the call's own task."""
    try:
        reply = await _attempt(call, _RulesFor(rules, call, await call.is_marked()))
    except AsksForApproval:
        reply = await _attempt(call, _RulesFor(rules, call, True))
    result: Result | None = reply.artifact
    if result is None:
        return Result(instead=str(reply.text))
    return result._replace(notice=reply.text.removeprefix(result.error or "").strip())
