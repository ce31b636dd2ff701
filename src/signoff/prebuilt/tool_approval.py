"""Asking a person before a tool runs."""

import json
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.tools import BaseTool
from pydantic import BaseModel

from signoff.approvals.approve import request
from signoff.approvals.tool_rules import Rule
from signoff.engine.frames import Frame
from signoff.errors import InvalidAnswer, NoCheckpointer
from signoff.langchain.messages import NO_RETRY
from signoff.langchain.tools import schema_of
from signoff.model import keys
from signoff.model.arguments import Arguments, ToolInput
from signoff.model.encoding import codec
from signoff.model.questions import Decision, StoredQuestion
from signoff.model.schemas import check_schema
from signoff.model.terms import Terms
from signoff.model.values import as_json, differs, same_json
from signoff.prebuilt.tool_errors import INVALID_ARGUMENTS, faults_in
from signoff.prebuilt.tool_results import failure

OUTCOME = "approval"
"""The key, in a tool message's `response_metadata`, of the outcome that kept its tool from running."""


def on_record(frame: Frame | None, name: str) -> list[StoredQuestion]:
    """The questions that have been asked about a tool's call, one for each guard."""
    asked = frame.run.ledger.under(frame.scope) if frame else ()
    own = (each for each in asked if frame and keys.parent(each.key) == frame.scope)
    return [
        each for each in own if getattr(each.subject, "form", None) == "tool" and each.subject.actions[0].name == name
    ]


def _as_received(tool: BaseTool, args: dict[str, Any], hidden: dict[str, Any]) -> dict[str, Any]:
    """The model's arguments after the tool's coercions, validators and defaults."""
    if validated_args := getattr(tool, "validated_args", None):  # A tool of another SDK.
        return dict(validated_args(args))
    model = tool.args_schema
    if model is None or isinstance(model, dict):
        return dict(args)
    given = {**args, **hidden}
    parsed = model.model_validate(given) if issubclass(model, BaseModel) else model.parse_obj(given)
    # A function's *args and **kwargs appear in its schema as fields.
    left_out = {*hidden, *({"args", "kwargs", "v__args", "v__kwargs", "v__duplicate_kwargs"} - args.keys())}
    return {name: value for name, value in parsed if name not in left_out}


def _as_shown_before(tool: BaseTool, args: dict[str, Any], hidden: dict[str, Any], shown: Any) -> dict[str, Any]:
    """The same, with the value that was shown for a default that is made afresh each time, such as an id."""
    received = _as_received(tool, args, hidden)
    made = {
        k: shown[k] for k in (received.keys() & shown.keys()) - args.keys() if differs(shown[k], as_json(received[k]))
    }
    return _as_received(tool, args | made, hidden) if made else received


def unchecked(tool: BaseTool) -> BaseTool:
    """A copy of a tool that takes its arguments as they are, since validators that ran twice could change them."""
    twin = tool.model_copy()
    vars(twin)["_parse_input"] = lambda given, _: given
    return twin


def _is_plain(tool: BaseTool, received: dict[str, Any]) -> bool:
    """Whether a comparison on these arguments can be trusted."""
    constants: list[str] = []
    # NaN is neither above nor below any limit.
    json.loads(json.dumps(received, default=_fields_or_text, skipkeys=True), parse_constant=constants.append)
    if constants:
        return False
    if tool.args_schema is None or isinstance(tool.args_schema, dict):
        try:
            check_schema(schema_of(tool), as_json(received), "The arguments")
        except InvalidAnswer:  # Nothing here coerces them, but whatever is behind the tool may.
            return False
    return True


def _fields_or_text(value: Any) -> Any:
    return dict(value) if isinstance(value, BaseModel) else str(value)


def _applies(rule: Rule, tool: BaseTool, received: dict[str, Any]) -> bool:
    if rule.when is None:
        return True
    try:
        return not _is_plain(tool, received) or bool(rule.when(received))
    except Exception as error:
        warnings.warn(f"`when` for tool {tool.name!r} raised {error!r}, so the call needs approval.", stacklevel=1)
        return True


class Verdict(NamedTuple):
    decision: Decision | None
    """None if the call needs no approval."""
    args: dict[str, Any]
    """What the tool gets, with its validators and defaults applied."""
    edit: dict[str, Any] | None = None
    """The same as JSON, if an approver has changed them."""


def decide(
    rules: Sequence[Rule],
    frame: Frame | None,
    tool: BaseTool,
    call: ToolCall,
    hidden: dict[str, Any],
    fixed: str | None,
) -> Verdict:
    """Pause for a decision under each rule that applies to a call. `fixed` says why its arguments cannot be edited.

    Only the first that asks may be edited, and the others see that edit. A question that has been asked stands even if
    today's code would not ask it. Arguments that the tool would refuse raise pydantic's error, and nobody is asked.
    """
    asked, left = on_record(frame, tool.name), list(rules)
    shown = codec.loads_plain(asked[0].value)["args"] if asked else {}
    verdict = Verdict(None, _as_shown_before(tool, call["args"], hidden, shown))
    while verdict.decision is None or verdict.decision:
        rule = next((each for each in left if _applies(each, tool, verdict.args)), None)
        if rule is None and not asked:
            break
        rule = rule or (left[0] if len(left) == 1 else Rule(Terms(asked[0].policy)))
        left, asked = [each for each in left if each != rule], asked[1:]
        if verdict.decision is None:
            verdict = _ask(rule, frame, tool, call, verdict.args, hidden, fixed)
        else:
            edited: ToolCall = {**call, "args": verdict.edit or call["args"]}
            later = _ask(
                rule._replace(must_be_editable=False), frame, tool, edited, verdict.args, hidden, "it is approved"
            )
            verdict = verdict if later.decision else later
    return verdict


def _ask(
    rule: Rule,
    frame: Frame | None,
    tool: BaseTool,
    call: ToolCall,
    received: dict[str, Any],
    hidden: dict[str, Any],
    fixed: str | None,
) -> Verdict:
    args = call["args"]
    if frame is None:
        raise NoCheckpointer(f"Tool {tool.name!r} needs approval, so it runs only in a graph with a checkpointer.")
    if fixed and rule.must_be_editable:
        raise ValueError(f"Tool {tool.name!r} cannot have editable=True here: {fixed}. It did not run.")
    visible = as_json(received)

    def parse(edit: dict[str, Any]) -> dict[str, Any]:
        # What was not touched goes through the validators as the model wrote it, and so only once.
        kept = {name for name in edit.keys() & visible.keys() if same_json(edit[name], visible[name])}
        try:
            return _as_received(tool, edit | {name: args.get(name, received[name]) for name in kept}, hidden)
        except INVALID_ARGUMENTS as error:
            raise InvalidAnswer(
                f"Tool {tool.name!r} refuses the edited arguments: {faults_in(error.errors())}. "
                "It did not run and the question is open again."
            ) from None

    message = rule.message(received) if callable(rule.message) else rule.message
    description = message or tool.description
    shown = {"type": "tool_approval", "tool_call_id": call["id"], "name": tool.name, "description": description}
    schema = {"additionalProperties": False}
    typed = isinstance(tool.args_schema, type)
    arguments = Arguments(received, visible, lambda: schema | schema_of(tool), parse, ToolInput(args), typed)
    terms = rule.terms._replace(policy=rule.terms.policy._replace(editable=False)) if fixed else rule.terms
    decision = request(tool.name, arguments, terms, {"message": message, **shown})
    frame.begin_effect()
    return Verdict(decision, decision.args, None if decision.args is received else as_json(decision.args))


def edit_notice(args: Any, comment: str | None) -> str:
    """What the model hears, after the tool's result, of an edit."""
    said = f" Their comment: {comment}" if comment else ""
    ran = json.dumps(args, ensure_ascii=False)
    return f"A person changed the arguments of this call before it ran. It ran with {ran}.{said}"


def refusal(call: ToolCall, decision: Decision) -> ToolMessage:
    """What the model hears of a call that was rejected, answered by a person, or not decided in time."""
    if decision.response is not None:
        metadata = {OUTCOME: "responded"}
        return ToolMessage(decision.response, name=call["name"], tool_call_id=call["id"], response_metadata=metadata)
    if decision.outcome == "expired":
        text = f"The approval for {call['name']} expired before anybody decided, so the tool did not run."
    else:
        text = f"A person rejected this call to {call['name']}, so the tool did not run."
    comment = f" Their comment: {decision.comment}" if decision.comment else ""
    return failure(call, f"{text} {NO_RETRY}{comment}", response_metadata={OUTCOME: decision.outcome})
