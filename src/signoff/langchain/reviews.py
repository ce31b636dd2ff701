"""Requests for a review of tool calls. A decision on one is bound to the call's id, and holds wherever that is made."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from signoff.constants import ROOT_KEY
from signoff.engine.frames import Frame, Run
from signoff.engine.program import Blueprint
from signoff.engine.questions import asking
from signoff.engine.state import Values
from signoff.errors import InvalidAnswer
from signoff.langchain.tools import reviewed_in, schema_of, tools_in
from signoff.model import keys
from signoff.model.control import UNSET
from signoff.model.edits import typed_like
from signoff.model.encoding import codec
from signoff.model.questions import Context, Decision, StoredQuestion, requests
from signoff.model.questions.actions import Actions
from signoff.model.questions.records import Action
from signoff.model.questions.views import CONTEXT_LENGTH
from signoff.model.schemas import check_schema
from signoff.model.terms import Terms
from signoff.model.values import as_json

_EXPIRED = "Nobody decided in time, so the call was not made."


class Review(NamedTuple):
    """A decision on one call."""

    question: StoredQuestion
    place: int
    action: Action
    decision: Decision


def reviews_of(run: Run, message_id: str | None, call_id: str | None) -> list[Review]:
    """The decisions on a call, oldest first."""
    return [
        Review(question, place, action, subject.decision(question, action.final_args, place))
        for question in (run.ledger.decisions() if run.ledger.follows_decision else ())
        if (subject := _request(question))
        for place, action in enumerate(subject.actions)
        if action.call == [message_id, call_id]
    ]


def _request(question: StoredQuestion | None) -> Actions | None:
    return question.subject if question and isinstance(question.subject, Actions) and question.subject.request else None


def _latest_messages(state: Values) -> Iterable[Any]:
    messages = state.get("messages", state.get(ROOT_KEY))
    return reversed(messages) if isinstance(messages, list) else ()


def _edit_schema(tool: Any, declared: Sequence[Any]) -> dict[str, Any]:
    schema = schema_of(tool)
    schema = {"additionalProperties": False, **schema} if isinstance(tool.args_schema, type) else schema
    return schema | {"allOf": [*schema.get("allOf", ()), *as_json(declared)]} if declared else schema


def is_unreached(frame: Frame, question: StoredQuestion) -> bool:
    """Whether the code of a call asked a question before its pause, and has not asked it this time."""
    return keys.parent(question.key) == frame.scope and keys.last(question.key) not in frame.attempt.visited


def _calls(state: Values, actions: Sequence[Action], call_id: str | None = None) -> list[list[str]] | None:
    """The ids of the message and call that each action is about, if all are about one of the model's latest."""
    message: Any = next((each for each in _latest_messages(state) if getattr(each, "type", None) == "ai"), None)
    left, found = [call for call in getattr(message, "tool_calls", ()) if call_id in (None, call["id"])], []
    for action in actions:  # A request for several has no ids.
        alike = (
            c for c in left if call_id or (c["name"], requests.shown_args(c["args"])) == (action.name, action.args)
        )
        if (call := next(alike, None)) is None or not message.id:
            return None
        left.remove(call)
        found.append([message.id, call["id"]])
    return found


def context_of(frame: Frame, question: StoredQuestion) -> Context | None:
    return context_in(frame.run.position.values) if frame.hidden or _request(question) else None


def context_in(state: Values) -> Context | None:
    """The person's last message, and what the model said with the call."""
    said: dict[str, str] = {}
    for message in _latest_messages(state):
        if (kind := getattr(message, "type", None)) in ("human", "ai"):
            said.setdefault(str(kind), str(message.text)[:CONTEXT_LENGTH])
            if kind == "human":
                break
    return Context(said.get("human", ""), said.get("ai", "")) if any(said.values()) else None


def subject_of(frame: Frame, value: Any, schema: Any, typed: bool) -> Actions | None:
    run = frame.run
    return request_in(run.blueprint, run.position.values, value, schema, typed, is_nested=frame.nesting is not None)


def request_in(
    blueprint: Blueprint | None, state: Values, value: Any, schema: Any, typed: bool, *, is_nested: bool
) -> Actions | None:
    """A request is bound to its calls if the graph has a tool node for them, and an edit has to fit the tool."""
    if (request := requests.actions_in(value, schema)) is None:
        return None
    (form, actions), tools = request, tools_in(blueprint) if blueprint else {}
    if any(action.name in tools for action in actions) and (not is_nested or form == "call"):
        calls = _calls(state, actions, value.get("tool_call_id") if form == "call" else None)
        for action, call in zip(actions, calls or (), strict=False):
            action.call = call
    reviewed = [*reviewed_in(blueprint)] if blueprint and tools else []
    for action in (each for each in actions if "edit" in each.verbs and each.name in tools):
        declared = [action.schema, *(terms.get("args_schema") for name, terms in reviewed if name == action.name)]
        action.schema = _edit_schema(tools[action.name], [each for each in declared if isinstance(each, dict)])
        action.others = sorted(tools.keys() - dict(reviewed).keys())
    if form == "call":  # LangChain takes no other tool's name in its answer.
        actions[0].others = []
    return Actions(form, actions, None, schema, typed)


def _places(frame: Frame, subject: Actions, value: Any) -> list[int] | None:
    """Where each action of the request that the code now makes is among a question's, if all of them are."""
    if (request := requests.actions_in(value)) is None or (
        calls := _calls(frame.run.position.values, request[1])
    ) is None:
        return None
    asked = [(action.call, action.name, action.args) for action in subject.actions]
    wanted = [(call, action.name, action.args) for call, action in zip(calls, request[1], strict=True)]
    return [asked.index(each) for each in wanted] if all(each in asked for each in wanted) else None


def recall(frame: Frame, key: str, asked: StoredQuestion | None, value: Any) -> tuple[str, StoredQuestion | None, bool]:
    """A decision covers a request for some of its calls. A no or an edit stands, even if others are now asked about."""
    while asked is not None and asked.is_decided and (subject := _request(asked)) and subject.is_bound:
        if asking.shows(asked, value) or _places(frame, subject, value):
            return key, asked, True
        is_plain_yes = all(each.decision == "approve" and each.edit is None for each in subject.actions)
        if is_plain_yes or _calls(frame.run.position.values, subject.actions) != [
            each.call for each in subject.actions
        ]:
            break
        asked = asking.recall(frame, key := frame.next_key(keys.INTERRUPT))
    if asked is None and frame.hidden and frame.attempt.has_made_call:  # A wrapper is trying the same call again.
        earlier = (each for each in frame.run.ledger.decided_in(frame.scope) if _request(each))
        asked = next((each for each in earlier if asking.shows(each, value)), None)
    return key, asked, False


def _check_edits(frame: Frame, question: StoredQuestion, subject: Actions, terms: Terms) -> None:
    """Check an edit against the other tool that it names, and let nobody edit their way past other approvers."""
    edited = [action for action in subject.actions if action.edit is not None]
    for action in edited:
        if tool := tools_in(frame.run.blueprint).get(action.edited_name or ""):
            what = f"The edited arguments of {action.edited_name!r} do not fit"
            check_schema(_edit_schema(tool, ()), action.edit, what, typed=True)
    if edited and terms.choose is not None and subject.request:
        value = requests.with_edits(
            subject.request, codec.loads(question.value, frame.run.blueprint.classes), subject.actions
        )
        if (policy := terms.policy_for(value)).stricter_than(question.policy):
            others = ", ".join(policy.approvers or ())
            raise InvalidAnswer(f"With that edit it would be for {others} to decide. The question is open again.")


def _for_code(action: Action, args: Any, is_expired: bool) -> Action:
    """An action's decision as its code is told it. An edit keeps the types of the arguments, where it can."""
    if is_expired and action.decision is None:
        return replace(action, decision="reject" if "reject" in action.verbs else "respond", comment=_EXPIRED)
    edit = action.edit and {**action.edit}
    for name in edit.keys() & args.keys() if edit and action.edited_name is None else ():
        with suppress(ValueError, TypeError, KeyError):
            typed = typed_like(args[name], edit[name])  # type: ignore[index]
            edit[name] = typed if as_json(typed) == edit[name] else edit[name]  # type: ignore[index]
    return replace(action, edit=edit)


def answer_for(frame: Frame, question: StoredQuestion, value: Any, terms: Terms) -> Any:
    """The answer to a request, without the calls that the code no longer asks about."""
    if (subject := _request(question)) is None or (form := subject.request) is None:
        return UNSET
    try:
        _check_edits(frame, question, subject, terms)
    except InvalidAnswer as refusal:
        raise asking.give_back(frame, question, refusal) from None
    every = list(range(len(subject.actions)))
    places = (_places(frame, subject, value) if subject.is_bound and len(every) > 1 else None) or every
    if subject.answer is not None and places == every:
        return UNSET  # It is given as it was written.
    pairs = zip(places, requests.arguments_in(form, value), strict=True)
    actions = [_for_code(subject.actions[place], args, question.status == "expired") for place, args in pairs]
    may_refuse = all(each.decision == "approve" or each.decision in each.verbs for each in actions)
    return requests.answer_for(form, actions) if may_refuse else UNSET
