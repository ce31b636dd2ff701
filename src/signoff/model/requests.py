"""LangChain's requests for a review of actions, which come as the value of a plain `interrupt()` and are approvals.

| form | the value | its answer |
|---|---|---|
| `batch` | a `HITLRequest` | `{"decisions": [decision, ...]}` |
| `call` | the middleware's request for one call | a decision |
| `inbox` | a `HumanInterrupt`, or a list of them | `[response, ...]` |
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from signoff.errors import STILL_OPEN, InvalidAnswer
from signoff.model.schemas import check_schema
from signoff.model.values import as_json, jsonable

Form = Literal["batch", "call", "inbox"]
_INBOX_WORDS = {"approve": "accept", "edit": "edit", "reject": "ignore", "respond": "response"}
_INBOX_FLAGS = {"approve": "allow_accept", "edit": "allow_edit", "reject": "allow_ignore", "respond": "allow_respond"}


class Action(NamedTuple):
    name: str
    args: dict[str, Any]
    allowed: list[str]
    """Of approve, edit, reject and respond."""
    schema: dict[str, Any] | None = None
    others: list[str] | None = None
    """The tools that an edit may name in its place, if the graph shows its tools."""


class Choice(NamedTuple):
    """What a person makes of one action."""

    type: str
    name: str
    args: dict[str, Any]
    """With the name, what runs if it is approved or edited."""
    message: str | None = None

    @property
    def goes_ahead(self) -> bool:
        return self.type in ("approve", "edit")


class Request(NamedTuple):
    form: Form
    actions: list[Action]

    def stored(self) -> list[Any]:
        return [self.form, [list(action) for action in self.actions]]


def calls_in(actions: Sequence[Action], calls: Sequence[Mapping[str, Any]]) -> list[str] | None:
    """The id of the tool call that each action is about, if all are about one. A request itself has no ids."""
    left, ids = list(calls), []
    for action in actions:
        alike = (each for each in left if (each["name"], _shown(each["args"])) == (action.name, action.args))
        if (call := next(alike, None)) is None:
            return None
        left.remove(call)
        ids.append(call["id"])
    return ids


def from_stored(stored: Sequence[Any]) -> Request:
    return Request(stored[0], [Action(*action) for action in stored[1]])


def request_in(value: Any, schema: Any = None) -> Request | None:
    """The request that a question's value is, if it is one. `schema` is that of the question's answer."""
    match value:
        case {"action_requests": [*asked], "review_configs": [*configs]} if all(
            isinstance(c, Mapping) for c in configs
        ):
            request = Request("batch", [*filter(None, (_reviewed(each, configs) for each in asked))])
        case {"type": "tool_approval", "name": str() as name, "args": Mapping() as args} if schema:
            asked, allowed = [value], [*dict.fromkeys(_decision_types(schema))]
            request = Request("call", [Action(name, _shown(args), allowed)])
        case {"action_request": _} | [{"action_request": _}, *_]:
            asked = [value] if isinstance(value, Mapping) else value
            request = Request("inbox", [*filter(None, map(_for_inbox, asked))])
        case _:
            return None
    is_whole = asked and len(request.actions) == len(asked)
    return request if is_whole and all(action.allowed for action in request.actions) else None


def _shown(args: Mapping[str, Any]) -> Any:
    try:
        return as_json(args)
    except ValueError:  # Such as half a surrogate pair. The action can still be approved or rejected.
        return jsonable(args)


def _reviewed(asked: Any, configs: list[Any]) -> Action | None:
    match asked:
        case {"name": str() as name, "args": Mapping() as args}:
            for config in configs:
                if config.get("action_name") == name and isinstance(allowed := config.get("allowed_decisions"), list):
                    return Action(name, _shown(args), as_json(allowed), as_json(config.get("args_schema")))
    return None


def _for_inbox(asked: Any) -> Action | None:
    match asked:
        case {"action_request": {"action": str() as name, "args": Mapping() as args}, "config": Mapping() as config}:
            return Action(name, _shown(args), [choice for choice, flag in _INBOX_FLAGS.items() if config.get(flag)])
    return None


def _decision_types(schema: dict[str, Any]) -> Iterator[str]:
    """The decisions that the JSON Schema of a union of them has."""
    for part in (schema, *schema.get("oneOf", ()), *schema.get("anyOf", ())):
        part = schema.get("$defs", {}).get(part.get("$ref", "").rpartition("/")[2], part)
        if (kind := part.get("properties", {}).get("type", {}).get("const")) in tuple(_INBOX_WORDS):
            yield kind


def answer_for(request: Request, choices: Sequence[Choice]) -> Any:
    """The answer that the asking code expects."""
    if request.form == "inbox":
        details = ({"action": c.name, "args": c.args} if c.goes_ahead else c.message for c in choices)
        return [
            {"type": _INBOX_WORDS[choice.type], "args": None if choice.type in ("approve", "reject") else detail}
            for choice, detail in zip(choices, details, strict=True)
        ]
    decisions: list[dict[str, Any]] = [{"type": choice.type} for choice in choices]
    for choice, decision in zip(choices, decisions, strict=True):
        if choice.type == "edit":
            decision["edited_action"] = {"name": choice.name, "args": choice.args}
        elif choice.message and not choice.goes_ahead:
            decision["message"] = choice.message
    return {"decisions": decisions} if request.form == "batch" else decisions[0]


def same_for_all(request: Request, yes: bool, args: Any = None, comment: str | None = None) -> list[Choice]:
    """What Approve or Reject means. `args` edit a request's only action; what they leave out stays as it was shown."""
    if args is not None and (len(request.actions) > 1 or not isinstance(args, Mapping)):
        raise InvalidAnswer(
            f"Edited arguments are a mapping, for a request with one action. {STILL_OPEN} Use `answer`."
        )
    choices = []
    for action in request.actions:
        edited = action.args | as_json(args or {})
        if yes:
            kind = "approve" if edited == action.args and "approve" in action.allowed else "edit"
            kind = kind if kind in action.allowed or args is not None else "approve"
        else:
            kind = "respond" if "reject" not in action.allowed and "respond" in action.allowed else "reject"
        choices.append(Choice(kind, action.name, edited, comment or ("No." if kind == "respond" else None)))
    return choices


def choices_in(request: Request, answer: Any) -> list[Choice]:
    """Read an answer, refusing one that is not a permitted choice for each action."""
    given: Any = answer.get("decisions") if request.form == "batch" and isinstance(answer, Mapping) else answer
    given = [given] if request.form == "call" or (request.form == "inbox" and isinstance(given, Mapping)) else given
    fits = isinstance(given, list | tuple) and len(given) == len(request.actions)
    if not fits or (request.form == "batch" and given is answer):
        raise _refusal(request, f"{answer!r:.200} is not one decision for each of the {len(request.actions)} action(s)")
    choices = []
    for action, said in zip(request.actions, given, strict=True):
        if (choice := (_response if request.form == "inbox" else _decision)(action, said)) is None:
            raise _refusal(request, f"{said!r:.200} is no decision on {action.name!r}")
        if choice.type not in action.allowed:
            raise _refusal(request, f"{action.name!r} does not allow {choice.type!r}, only {', '.join(action.allowed)}")
        choices.append(choice)
    return choices


def check_arguments(choice: Choice, schema: dict[str, Any]) -> None:
    check_schema(schema, choice.args, f"The edited arguments of {choice.name!r} do not fit", typed=True)


def check_edits(request: Request, choices: Sequence[Choice]) -> None:
    for action, choice in zip(request.actions, choices, strict=True):
        if choice.type == "edit" and action.schema and choice.name == action.name:
            check_arguments(choice, action.schema)
        elif choice.name != action.name and action.others is not None and choice.name not in action.others:
            raise InvalidAnswer(
                f"The edit names {choice.name!r}, which is not an available tool or needs an approval of its own. "
                f"{STILL_OPEN} It may name {', '.join([action.name, *action.others])}."
            )


def _decision(action: Action, said: Any) -> Choice | None:
    match said:
        case {"type": "approve"}:
            return Choice("approve", action.name, action.args)
        case {"type": "edit", "edited_action": {"name": str() as name, "args": Mapping() as args}}:
            return Choice("edit", name, as_json(args))
        case {"type": "reject"} if isinstance(said.get("message"), str | None):
            return Choice("reject", action.name, action.args, said.get("message"))
        case {"type": "respond", "message": str() as message}:
            return Choice("respond", action.name, action.args, message)
    return None


def _response(action: Action, said: Any) -> Choice | None:
    match said:
        case {"type": "accept"}:
            return Choice("approve", action.name, action.args)
        case {"type": "edit", "args": {"args": Mapping() as args} as edit}:
            return Choice("edit", str(edit.get("action") or action.name), as_json(args))
        case {"type": "ignore"}:
            return Choice("reject", action.name, action.args)
        case {"type": "response", "args": str() as message}:
            return Choice("respond", action.name, action.args, message)
    return None


def _refusal(request: Request, cause: str) -> InvalidAnswer:
    example = answer_for(request, same_for_all(request, True))
    return InvalidAnswer(f"{cause}. {STILL_OPEN} Approve or reject it, or answer in the form {example!r:.300}.")


def with_edits(value: Any, request: Request, choices: Sequence[Choice]) -> Any:
    """A question's value with the actions as they would run."""
    if request.form == "call":
        return {**value, "name": choices[0].name, "args": choices[0].args}
    if request.form == "batch":
        pairs = zip(value["action_requests"], choices, strict=True)
        return {**value, "action_requests": [{**asked, "name": c.name, "args": c.args} for asked, c in pairs]}
    pairs = zip([value] if isinstance(value, Mapping) else value, choices, strict=True)
    edited = [{**asked, "action_request": {"action": c.name, "args": c.args}} for asked, c in pairs]
    return edited[0] if isinstance(value, Mapping) else edited
