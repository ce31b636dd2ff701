"""Reading an answer: what it means for an approval, and whether it fits a schema."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from signoff.errors import InvalidAnswer
from signoff.model.people import Actor
from signoff.model.questions import Verdict

STILL_OPEN = "Nothing was stored and the question is still open."


class Reply(NamedTuple):
    """Somebody's response to a question, from any front end."""

    verdict: Verdict
    actor: Actor | None
    value: Any = None
    encoded: bytes | None = None
    args: Any = None
    comment: str | None = None
    revision: int | None = None
    """The revision of the arguments that the actor saw, if the front end knows it."""
    whole: bool = False
    """`args` are all the arguments. Otherwise an optional one that they leave out stays as it was shown."""


def as_json(value: Any, **options: Any) -> Any:
    """`value` in JSON's types. It loses types, so it serves for showing and checking, never for storing state."""
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(
        value, by_alias=False, bytes_mode="base64", inf_nan_mode="strings", fallback=repr, **options
    )


def same_json(one: Any, other: Any) -> bool:
    """Compared as text, because True == 1 in Python."""
    return json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)


def as_vote(reply: Reply, action: str) -> Reply:
    """Turn a free-form answer to an approval into a vote. Nothing counts as a yes unless it plainly is one."""
    value = reply.value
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
        case {"type": "edit", "edited_action": {"args": Mapping() as args} as edit} if (
            edit.get("name", action) == action
        ):
            return reply._replace(verdict="approve", args=args, whole=True)
    raise InvalidAnswer(
        f"{reply.value!r:.200} neither approves nor rejects {action!r}. {STILL_OPEN} Answer True, False, "
        '{"approved": bool}, or a LangChain approve, edit or reject decision for this action.'
    )


def check_schema(schema: dict[str, Any], document: Any, what: str) -> None:
    """Refuse a JSON document that does not fit. A `$ref` to another document is never fetched."""
    from jsonschema import Draft202012Validator, FormatChecker
    from jsonschema.exceptions import best_match
    from jsonschema.validators import validator_for
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        json.dumps(document, allow_nan=False)
    except ValueError:
        # NaN compares as neither too small nor too large, so it would slip through any bound.
        raise InvalidAnswer(f"{what}: NaN and infinity are not numbers in JSON. {STILL_OPEN}") from None
    validator = validator_for(schema, default=Draft202012Validator)
    formats = FormatChecker(["date", "uuid"])
    try:
        error = best_match(validator(schema, registry=Registry(), format_checker=formats).iter_errors(document))
    except Unresolvable as missing:
        raise InvalidAnswer(
            f"The question's schema refers to {missing.ref!r}, which signoff never fetches. {STILL_OPEN} "
            "Cancel the thread and ask with a schema that is complete in itself."
        ) from None
    if error is not None:
        place = ".".join(map(str, error.absolute_path))
        raise InvalidAnswer(f"{what}{f' at {place!r}' if place else ''}: {error.message:.300}. {STILL_OPEN}")
