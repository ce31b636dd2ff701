"""The questions that propose actions, and the answer that each kind expects.

Besides `approve()`, these are LangChain's `HITLRequest` and `tool_approval`, and LangGraph's `HumanInterrupt`.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from signoff.model.language import Phrase, verbatim
from signoff.model.questions import Question
from signoff.model.schemas import check_schema
from signoff.model.values import as_json
from signoff.server.web.schemas import Schema
from signoff.server.web.values import brief, label

_DECISIONS = ("approve", "edit", "respond", "reject")
_NOTED = ("respond", "reject")
_PERMISSIONS = {"accept": "allow_accept", "edit": "allow_edit", "respond": "allow_respond", "ignore": "allow_ignore"}
_HEADLINES = ("question", "message", "prompt", "title")


class Proposal(NamedTuple):
    """An action that waits for a verdict, and the verbs that may be said of it."""

    action: str
    args: Mapping[str, Any]
    description: Any
    verbs: Sequence[str]
    schema: Schema


class Choice(NamedTuple):
    verb: str
    note: str
    args: Any


class Review(NamedTuple):
    proposals: list[Proposal]
    noted: Sequence[str]
    """The verbs with which a note is passed on."""
    answer: Callable[[list[Choice]], Any] | None
    """Makes the interrupt's answer. An approval has none: it takes votes."""
    context: Mapping[str, Any] = {}
    """What the question says besides its proposals."""


def review_of(question: Question) -> Review | None:
    """The proposals in a question, or None if it is a breakpoint or asks for something else."""
    value = question.value
    if question.kind == "approval":
        verbs = ["approve", "edit", "reject"] if question.policy.editable else ["approve", "reject"]
        description = value.get("message") or value.get("description")
        proposal = Proposal(value["action"], value["args"], description, verbs, Schema.of(question.schema))
        return Review([proposal], verbs, None)
    match value:
        case {"action_requests": [_, *_] as requests, "review_configs": [*configs]}:
            review = _batch(requests, configs, _besides(value, "action_requests", "review_configs"))
        case {"type": "tool_approval", "name": str(), "args": Mapping()}:
            review = _tool_call(value, Schema.of(question.schema))
        case _:
            review = _human_interrupts(value if isinstance(value, list | tuple) else [value])
    return review if review and review.proposals and all(p.verbs for p in review.proposals) else None


def _besides(value: Mapping[str, Any], *known: str) -> dict[str, Any]:
    return {name: item for name, item in value.items() if name not in known}


def _decision(proposal: Proposal, choice: Choice) -> dict[str, Any]:
    if choice.verb == "edit":
        return {"type": "edit", "edited_action": {"name": proposal.action, "args": choice.args}}
    return {"type": choice.verb, **({"message": choice.note} if choice.note and choice.verb in _NOTED else {})}


def _batch(requests: Sequence[Any], configs: Sequence[Any], context: Mapping[str, Any]) -> Review | None:
    proposals = []
    for position, request in enumerate(requests):
        if not isinstance(request, Mapping):
            return None
        # LangChain sends one config a request, in order; others send one a tool.
        candidates = (config for config in [*configs[position : position + 1], *configs] if isinstance(config, Mapping))
        config = next((config for config in candidates if config.get("action_name") == request.get("name")), None)
        match request, config:
            case {"name": str(name), "args": Mapping() as args}, {"allowed_decisions": [*allowed], **rest}:
                verbs = [verb for verb in _DECISIONS if verb in allowed]
                schema = Schema.of(rest.get("args_schema"))
                proposals.append(Proposal(name, args, request.get("description"), verbs, schema))
            case _:
                return None

    def answer(choices: list[Choice]) -> Any:
        # This schema is inside the question's value, where the inbox does not look.
        for proposal, choice in zip(proposals, choices, strict=True):
            if choice.verb == "edit":
                check_schema(dict(proposal.schema.root), as_json(choice.args), "The edited arguments do not fit")
        return {"decisions": list(map(_decision, proposals, choices))}

    return Review(proposals, _NOTED, answer, context)


def _tool_call(value: Mapping[str, Any], schema: Schema) -> Review:
    """The answer's schema, if there is one, says which decisions are allowed and what an edit must fit."""
    allowed = {str(verb): part for part in schema.branches or [schema] for verb in part.child("type").options}
    verbs = [verb for verb in _DECISIONS if verb in allowed or not allowed]
    edit = allowed.get("edit", Schema.of(None)).child("edited_action").child("args")
    proposal = Proposal(value["name"], value["args"], value.get("description"), verbs, edit)
    context = _besides(value, "type", "tool_call_id", "name", "args", "description")
    return Review([proposal], _NOTED, lambda choices: _decision(proposal, choices[0]), context)


def _response(proposal: Proposal, choice: Choice) -> dict[str, Any]:
    if choice.verb == "respond":
        return {"type": "response", "args": choice.note}
    edited = {"action": proposal.action, "args": choice.args}
    return {"type": choice.verb, "args": edited if choice.verb == "edit" else None}


def _human_interrupts(requests: Sequence[Any]) -> Review | None:
    proposals = []
    for request in requests:
        match request:
            case {"action_request": {"action": str(action), "args": Mapping() as args}, "config": Mapping() as config}:
                verbs = [verb for verb, permission in _PERMISSIONS.items() if config.get(permission)]
                proposals.append(Proposal(action, args, request.get("description"), verbs, Schema.of(None)))
            case _:
                return None
    return Review(proposals, ("respond",), lambda choices: list(map(_response, proposals, choices)))


def choices_in(question: Question, review: Review) -> list[Choice] | None:
    """What an interrupt's answer said of each proposal, or None if it has no answer of the expected shape."""
    answer = question.answer
    said = answer.get("decisions", [answer]) if isinstance(answer, Mapping) else answer
    if not isinstance(said, list | tuple) or len(said) != len(review.proposals):
        return None
    choices = []
    for decision in said:
        match decision:
            case {"type": "edit", "edited_action": {"args": args}} | {"type": "edit", "args": {"args": args}}:
                choices.append(Choice("edit", "", args))
            case {"type": "response", "args": str(note)}:
                choices.append(Choice("respond", note, None))
            case {"type": "approve" | "reject" | "respond" | "accept" | "ignore" as verb, **rest}:
                choices.append(Choice(verb, str(rest.get("message") or ""), None))
            case _:
                return None
    return choices


class Gist(NamedTuple):
    """A question in a list: a title, and whatever else it says."""

    title: Phrase
    rest: Any


def gist_of(question: Question) -> Gist:
    if question.kind == "breakpoint":
        return Gist(Phrase("Paused before {node}", node=", ".join(question.value["next"])), "")
    if review := review_of(question):
        first = review.proposals[0]
        title = brief(", ".join(label(proposal.action) for proposal in review.proposals))
        return Gist(verbatim(title), first.args or first.description or "")
    value = question.value
    if isinstance(value, str) and value.strip() and brief(value) == value and "\n" not in value:
        return Gist(verbatim(value), "")
    for name in _HEADLINES if isinstance(value, Mapping) else ():
        if isinstance(text := value.get(name), str) and text.strip() and brief(text) == text:
            return Gist(verbatim(text), _besides(value, name))
    return Gist(verbatim(label(question.node)), "" if value is None else value)
