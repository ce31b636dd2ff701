"""The questions that propose actions, and the answer that each kind expects.

Besides `approve()`, these are LangChain's requests, whose forms `model.requests` reads and writes.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from signoff.errors import InvalidAnswer
from signoff.model.language import Phrase, verbatim
from signoff.model.questions import Question, requests
from signoff.model.values import as_json
from signoff.server.web.markup import fits_json
from signoff.server.web.schemas import Schema
from signoff.server.web.values import brief, label

_DECISIONS = ("approve", "edit", "respond", "reject")
_INBOX_VERBS = {"approve": "accept", "reject": "ignore"}
"""What the buttons of a `HumanInterrupt` say."""
_TYPES = {verb: kind for kind, verb in _INBOX_VERBS.items()}
_ANY_DECISION = {"oneOf": [{"properties": {"type": {"const": verb}}} for verb in _DECISIONS]}
"""For a request about one call that has no schema to narrow them."""
_FRAMES = {
    "batch": ("action_requests", "review_configs"),
    "call": ("type", "tool_call_id", "name", "args", "description"),
}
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
    if (request := _request_of(question)) is None:
        return None
    names = _INBOX_VERBS if request.form == "inbox" else {}
    proposals = [
        Proposal(
            action.name,
            asked.get("action_request", asked)["args"],  # With their types, which an edit keeps.
            _description(action.name, asked),
            [names.get(verb, verb) for verb in _DECISIONS if verb in action.allowed],
            _edit_schema(Schema.of(question.schema)) if request.form == "call" else Schema.of(action.schema),
        )
        for action, asked in zip(request.actions, _parts(request, value), strict=True)
    ]

    def answer(choices: list[Choice]) -> Any:
        made = [
            requests.Choice(_TYPES.get(verb, verb), action.name, args, note or None)
            for action, (verb, note, args) in zip(request.actions, choices, strict=True)
        ]
        as_checked = [each._replace(args=as_json(each.args)) if each.type == "edit" else each for each in made]
        requests.check_edits(request, as_checked)
        return requests.answer_for(request, made)

    if not all(proposal.verbs for proposal in proposals):
        return None
    if request.form == "inbox":
        return Review(proposals, ("respond",), answer)
    return Review(proposals, ("respond", "reject"), answer, _besides(value, *_FRAMES[request.form]))


def _description(action: str, asked: Mapping[str, Any]) -> Any:
    """LangChain's middleware ends its own with the call as Python writes it, which the page shows as fields."""
    text = asked.get("description")
    if isinstance(text, str) and fits_json(asked.get("args")):
        return text.removesuffix(f"\n\nTool: {action}\nArgs: {asked.get('args')}")
    return text


def _request_of(question: Question) -> requests.Request | None:
    return (
        requests.request_in(question.value, question.schema or _ANY_DECISION) if question.kind == "interrupt" else None
    )


def _parts(request: requests.Request, value: Any) -> Sequence[Mapping[str, Any]]:
    """The part of a question's value that is about each action."""
    parts = value["action_requests"] if request.form == "batch" else value
    return [parts] if isinstance(parts, Mapping) else parts


def _edit_schema(schema: Schema) -> Schema:
    """What the schema of a decision on one call says of edited arguments."""
    edits = (part for part in schema.branches or [schema] if "edit" in part.child("type").options)
    return next(edits, Schema.of(None)).child("edited_action").child("args")


def _besides(value: Mapping[str, Any], *known: str) -> dict[str, Any]:
    return {name: item for name, item in value.items() if name not in known}


def _chosen(question: Question) -> list[requests.Choice]:
    with suppress(InvalidAnswer):
        if question.answer is not None and (request := _request_of(question)):
            return requests.choices_in(request, question.answer)
    return []


def choices_in(question: Question) -> list[Choice] | None:
    """What a request's answer said of each action, or None if it has no answer of the expected shape."""
    names = _INBOX_VERBS if (request := _request_of(question)) and request.form == "inbox" else {}
    return [
        Choice(names.get(each.type, each.type), each.message or "", each.args if each.type == "edit" else None)
        for each in _chosen(question)
    ] or None


class Gist(NamedTuple):
    """A question in a list: a title, its message, and whatever else it says, with the arguments as decided."""

    title: Phrase
    rest: Any
    message: Any = None


def gist_of(question: Question) -> Gist:
    if question.kind == "breakpoint":
        return Gist(Phrase("Paused before {node}", node=", ".join(question.value["next"])), "")
    if review := review_of(question):
        title = brief(", ".join(label(proposal.action) for proposal in review.proposals))
        args = [each.args for each in _chosen(question) or review.proposals]
        first = review.proposals[0].description
        if question.kind == "approval":
            return Gist(verbatim(title), args[0] or first or "", args[0] and question.value.get("message"))
        return Gist(verbatim(title), [each for each in args if each] or first or "")
    value = question.value
    if isinstance(value, str) and value.strip() and brief(value) == value and "\n" not in value:
        return Gist(verbatim(value), "")
    for name in _HEADLINES if isinstance(value, Mapping) else ():
        if isinstance(text := value.get(name), str) and text.strip() and brief(text) == text:
            return Gist(verbatim(text), _besides(value, name))
    return Gist(verbatim(label(question.node)), "" if value is None else value)
