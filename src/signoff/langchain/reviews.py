"""Requests for a review of tool calls. A decision on one is bound to the call's id, and holds wherever that is made."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from signoff.constants import ROOT_KEY
from signoff.engine.frames import Frame, Run
from signoff.engine.questions import asking
from signoff.engine.questions.settling import choices_of
from signoff.errors import InvalidAnswer
from signoff.langchain.tools import reviewed_in, schema_of, tools_in
from signoff.model import keys, requests
from signoff.model.questions import Context, StoredQuestion
from signoff.model.requests import Action, Choice
from signoff.model.values import as_json

_CONTEXT_LENGTH = 4000


class Review(NamedTuple):
    """A decision on one call."""

    question: StoredQuestion
    action: Action
    choice: Choice | None
    """None if nobody decided in time."""

    @property
    def goes_ahead(self) -> bool:
        return self.choice is not None and self.choice.goes_ahead


def reviews_of(run: Run, message_id: str | None, call_id: str | None) -> list[Review]:
    """The decisions on a call, oldest first."""
    found, call = [], [message_id, call_id]
    for question in run.ledger.decisions() if run.ledger.follows_decision else ():
        if question.calls and call in question.calls:
            place, choices = question.calls.index(call), choices_of(question)  # type: ignore[arg-type]
            found.append(Review(question, _actions(question)[place], choices[place] if choices else None))
    return found


def _actions(question: StoredQuestion) -> list[Action]:
    return requests.from_stored(question.request or ()).actions


def _latest_messages(frame: Frame) -> Iterable[Any]:
    state = frame.run.position.values
    messages = state.get("messages", state.get(ROOT_KEY))
    return reversed(messages) if isinstance(messages, list) else ()


def _calls(frame: Frame, actions: Sequence[Action], call_id: str | None = None) -> list[list[str]] | None:
    """The ids of the message and call that each action is about, if all are about one of the model's latest."""
    message: Any = next((each for each in _latest_messages(frame) if getattr(each, "type", None) == "ai"), None)
    made = [call for call in getattr(message, "tool_calls", ()) if call_id in (None, call["id"])]
    ids = [call_id] if call_id and made else requests.calls_in(actions, made)
    return [[message.id, id] for id in ids] if ids and message.id else None


def _context(frame: Frame) -> list[str] | None:
    """The person's last message, and what the model said with the call."""
    said: dict[str, str] = {}
    for message in _latest_messages(frame):
        if (kind := getattr(message, "type", None)) in ("human", "ai"):
            said.setdefault(str(kind), str(message.text)[:_CONTEXT_LENGTH])
            if kind == "human":
                break
    return list(Context(said.get("human", ""), said.get("ai", ""))) if any(said.values()) else None


def _edit_schema(tool: Any, declared: Sequence[Any]) -> dict[str, Any]:
    schema = schema_of(tool)
    schema = {"additionalProperties": False, **schema} if isinstance(tool.args_schema, type) else schema
    return schema | {"allOf": [*schema.get("allOf", ()), *as_json(declared)]} if declared else schema


def describe(frame: Frame, question: StoredQuestion, value: Any) -> None:
    """Bind a request to its calls, if the graph has a tool node for them, and say what an edit has to fit."""
    if question.takes_response or question.request or frame.hidden:
        question.context = _context(frame)
    if question.request is None or not (tools := tools_in(frame.run.blueprint)):
        return
    request, reviewed = requests.from_stored(question.request), [*reviewed_in(frame.run.blueprint)]
    if frame.nesting is None or request.form == "call":
        question.calls = _calls(frame, request.actions, value.get("tool_call_id") if request.form == "call" else None)
    unguarded = sorted(tools.keys() - dict(reviewed).keys())
    for place, action in enumerate(request.actions):
        if "edit" in action.allowed and action.name in tools:
            declared = [action.schema, *(terms.get("args_schema") for name, terms in reviewed if name == action.name)]
            schema = _edit_schema(tools[action.name], [each for each in declared if isinstance(each, dict)])
            request.actions[place] = action._replace(schema=schema, others=unguarded)
    question.request = request.stored()


def _places(frame: Frame, question: StoredQuestion, value: Any) -> list[int] | None:
    """Where each action of the request that the code now makes is among a question's, if all of them are."""
    if (request := requests.request_in(value)) is None or (calls := _calls(frame, request.actions)) is None:
        return None
    asked = [(call, *action[:2]) for call, action in zip(question.calls or (), _actions(question), strict=True)]
    wanted = [(call, *action[:2]) for call, action in zip(calls, request.actions, strict=True)]
    return [asked.index(each) for each in wanted] if all(each in asked for each in wanted) else None


def standing_answer(frame: Frame, recalled: StoredQuestion | None, value: Any) -> StoredQuestion | None:
    """The question at this place, if the code now asks about some of its calls; or that of a call's last attempt."""
    if recalled is not None:
        return recalled if recalled.calls and recalled.is_decided and _places(frame, recalled, value) else None
    if frame.hidden and frame.attempt.number > 1:
        asked = (each for each in frame.run.ledger.decided_in(frame.scope) if each.calls)
        return next((each for each in asked if asking.shows(each, value)), None)
    return None


def outlives(frame: Frame, question: StoredQuestion, value: Any) -> bool:
    """A no or an edit stands for as long as its call does."""
    if not (question.calls and question.is_decided) or asking.shows(question, value):
        return False
    is_plain_yes = question.answer is not None and all(choice.type == "approve" for choice in choices_of(question))
    return not is_plain_yes and _calls(frame, _actions(question)) == question.calls


def answer_for(frame: Frame, question: StoredQuestion, value: Any, answer: Any) -> Any:
    """Check edits that name another tool against that, and leave out the calls that are no longer asked about."""
    if question.request is None or not answer:
        return answer
    request = requests.from_stored(question.request)
    choices = requests.choices_in(request, answer)
    for action, choice in zip(request.actions, choices, strict=True):
        if choice.name != action.name and (tool := tools_in(frame.run.blueprint).get(choice.name)):
            try:
                requests.check_arguments(choice, _edit_schema(tool, ()))
            except InvalidAnswer as refusal:
                raise asking.give_back(frame, question, refusal) from None
    places = _places(frame, question, value) if question.calls else None
    if places is None or places == list(range(len(choices))):
        return answer
    return requests.answer_for(request, [choices[place] for place in places])


def is_unreached(frame: Frame, question: StoredQuestion) -> bool:
    """Whether the code of a call asked a question before its pause, and has not asked it this time."""
    return keys.parent(question.key) == frame.scope and keys.last(question.key) not in frame.attempt.visited
