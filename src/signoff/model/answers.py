"""A reply to a question, and what a free-form one means for an approval."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from signoff.errors import STILL_OPEN, InvalidAnswer
from signoff.model import requests
from signoff.model.people import Actor
from signoff.model.questions import StoredQuestion, Verdict
from signoff.model.requests import Request
from signoff.model.secrets import MASK, asks_for_secret, masked_by_name
from signoff.model.values import jsonable
from signoff.model.yes_no import YesOrNo


class Reply(NamedTuple):
    """Somebody's response to a question, from any front end."""

    verdict: Verdict
    actor: Actor | None
    value: Any = None
    encoded: bytes | None = None
    args: Any = None
    comment: str | None = None
    revision: int | None = None
    """The revision of the arguments that the actor saw. None stands for those that were first asked about."""
    whole: bool = False
    """`args` are all the arguments. Otherwise an optional one that they leave out stays as it was shown."""
    response: str | None = None
    """With a rejection: what the model is told in place of the tool's result."""
    checked: bool = False
    """It is known to fit the question's schema."""
    shown: bytes | None = None
    """The encoded value with its credentials masked, for the audit trail."""


def shown_answer(answer: Any, schema: dict[str, Any] | None) -> Any:
    """A plain question's answer as others may see it. One that holds a credential becomes JSON with masks."""
    if asks_for_secret(schema):
        return MASK
    masked = masked_by_name(plain := jsonable(answer))
    return answer if masked == plain else masked


def as_answer(reply: Reply, question: StoredQuestion) -> Reply:
    """A reply to an `interrupt()` with the value that its code gets. If that is another, `encoded` is None."""
    if question.request is not None:
        return _as_review(reply, requests.from_stored(question.request))
    if question.kind != "interrupt" or reply.verdict == "answer":
        return reply
    if not question.takes_yes_or_no:
        raise InvalidAnswer(
            f"Question {question.id} asks for a value that fits its schema, not for a yes or no. {STILL_OPEN} "
            "Use `answer` to give one."
        )
    yes = reply.verdict == "approve"
    return reply._replace(value=YesOrNo(yes) if question.schema is None else yes, encoded=None)


def _as_review(reply: Reply, request: Request) -> Reply:
    match reply.value:
        case bool() as yes:
            reply = reply._replace(verdict="approve" if yes else "reject")
        case {"approved": bool() as yes, **rest} if set(rest) <= {"args", "comment"}:
            said: Any = rest
            reply = reply._replace(verdict="approve" if yes else "reject", **said)
    if reply.verdict != "answer":
        choices = requests.same_for_all(request, reply.verdict == "approve", reply.args, reply.comment)
        reply = reply._replace(value=requests.answer_for(request, choices), encoded=None, args=None)
    goes_ahead = any(choice.goes_ahead for choice in requests.choices_in(request, reply.value))
    return reply._replace(verdict="approve" if goes_ahead else "reject")


def as_vote(reply: Reply, question: StoredQuestion) -> Reply:
    """Turn a free-form answer to an approval into a vote. Nothing counts as a yes unless it plainly is one."""
    value, action = reply.value, question.action
    if isinstance(value, Mapping) and type(value.get("revision")) is int:
        reply = reply._replace(revision=value["revision"])
        value = {key: item for key, item in value.items() if key != "revision"}
    if isinstance(value, Mapping) and set(value) == {"decisions"}:
        decisions = value["decisions"]
        value = decisions[0] if isinstance(decisions, list | tuple) and len(decisions) == 1 else None
    said: Any = value
    match value:
        case bool():
            return reply._replace(verdict="approve" if value else "reject")
        case {"approved": True, **rest} if set(rest) <= {"args", "comment"}:
            return reply._replace(verdict="approve", args=said.get("args"), comment=said.get("comment"))
        case {"approved": False, **rest} if set(rest) <= {"comment"}:
            return reply._replace(verdict="reject", comment=said.get("comment"))
        case {"type": "approve" | "reject" as verdict, **rest} if set(rest) <= {"message"}:
            return reply._replace(verdict=verdict, comment=said.get("message"))
        case {"type": "respond", "message": str() as response, **rest} if question.takes_response and not rest:
            return reply._replace(verdict="reject", response=response)
        case {"type": "edit", "edited_action": {"args": Mapping() as args} as edit} if (
            edit.get("name", action) == action
        ):
            return reply._replace(verdict="approve", args=args, whole=True, comment=said.get("message"))
    raise InvalidAnswer(
        f"{reply.value!r:.200} neither approves nor rejects {action!r}. {STILL_OPEN} Answer True, False, "
        '{"approved": bool}, or a LangChain approve, edit or reject decision for this action.'
    )
