"""`interrupt()`: a plain question, whose answer is for the value that was shown."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from signoff.engine.frames import Frame
from signoff.engine.questions import asking
from signoff.errors import InterruptTimeout, InvalidAnswer, QuestionChanged
from signoff.model import keys, requests, rules
from signoff.model.control import UNSET
from signoff.model.questions import StoredQuestion
from signoff.model.terms import NO_TERMS, Approvers, Terms, terms_of
from signoff.model.text import Duration
from signoff.model.values import as_json
from signoff.model.yes_no import TypedNo
from signoff.storage.encoding import codec

if TYPE_CHECKING:
    from pydantic import TypeAdapter


def ask(
    value: Any,
    response_schema: Any,
    timeout: Duration | None,
    default: Any,
    approvers: Approvers | None,
    on_change: str,
) -> Any:
    """What `signoff.types.interrupt` does."""
    if on_change not in ("warn", "ask"):
        raise ValueError(f"on_change takes 'ask' or 'warn', not {on_change!r}.")
    own = NO_TERMS if timeout is None and approvers is None else terms_of(approvers=approvers, timeout=timeout)
    frame = asking.asking_frame("interrupt()")
    key = frame.next_key(keys.INTERRUPT)
    if not frame.run.journal.keeps:
        raise asking.pause_for_good(frame, value)
    encoded, terms = codec.dumps_brief(value, "the question"), asking.terms_in(frame.run, own)
    question = asking.recall(frame, key)
    if question is None or not _still_holds(frame, question, value, encoded, terms, on_change):
        question = asking.new_question(frame.run, key, frame.path, "interrupt", encoded, terms.policy_for(value))
        question.schema, question.typed = _json_schema(response_schema)
        question.request = request.stored() if (request := requests.request_in(value, question.schema)) else None
        raise asking.pose(frame, question, value)
    if question.status == "expired":
        default = _rejection(question) if default is UNSET else default
        if default is UNSET:
            raise InterruptTimeout(
                f"Nobody answered question {question.id} in time. The thread's state is kept. "
                "Give interrupt() a `default`, or catch InterruptTimeout in the node."
            )
        return default
    answer = asking.answer_to(frame, question)
    if question.request is not None and terms.choose is not None:
        _check_approvers_of_edits(frame, question, value, answer, terms)
    if response_schema is None or isinstance(response_schema, Mapping):
        return answer
    try:
        checked = _adapter(response_schema).validate_python(answer)
    except Exception as error:  # A validator may raise anything at a value that it did not expect.
        raise asking.give_back(frame, question, error) from None
    return answer if type(answer) is TypedNo and type(checked) is str and checked == answer else checked


def _rejection(question: StoredQuestion) -> Any:
    """The answer to one of LangChain's requests that nobody decided in time, if it allows a refusal."""
    if question.request is None:
        return UNSET
    request = requests.from_stored(question.request)
    choices = requests.same_for_all(request, False, comment="Nobody decided in time, so the call was not made.")
    allowed = all(choice.type in action.allowed for choice, action in zip(choices, request.actions, strict=True))
    return requests.answer_for(request, choices) if allowed else UNSET


def _check_approvers_of_edits(frame: Frame, question: StoredQuestion, value: Any, answer: Any, terms: Terms) -> None:
    """Nobody edits their way past a limit at which other approvers would have been chosen."""
    request = requests.from_stored(question.request or ())
    choices = requests.choices_in(request, answer)
    if any(choice.type == "edit" for choice in choices):
        policy = terms.policy_for(requests.with_edits(value, request, choices))
        if policy.stricter_than(question.policy):
            others = ", ".join(policy.approvers or ())
            refusal = InvalidAnswer(f"With that edit it would be for {others} to decide. The question is open again.")
            raise asking.give_back(frame, question, refusal)


def _still_holds(
    frame: Frame, question: StoredQuestion, value: Any, encoded: bytes, terms: Terms, on_change: str
) -> bool:
    """Whether a question that was asked here before stands for what the code now asks. If not, it is set aside."""
    if question.status == "expired":
        return True
    if terms is not NO_TERMS and terms.forbids_more_than(question.policy):
        frame.run.ledger.void(question, "its node now asks under a stricter policy")
        return False
    if codec.same(question.value, encoded):
        return True
    if frame.is_imported and as_json(codec.loads_plain(question.value)) == as_json(codec.loads_plain(encoded)):
        return True  # LangGraph kept a tuple as a list, for one.
    # A model that was asked again because of the caller's edit has said something that the caller has not seen.
    foreseen = question.covers_edits and not any(
        (replies := f.attempt.replies) and replies.has_fresh for f in frame.outwards()
    )
    if foreseen and frame.is_imported and not question.editors:
        return True  # LangGraph kept its answer, but not its value.
    if foreseen and not terms.policy_for(value).stricter_than(question.policy):
        frame.run.journal.change(question, lambda stored, _: rules.amend(stored, encoded))
        return True
    if on_change == "ask" or (question.status == "pending" and question.editors):
        frame.run.ledger.outdate(question, frame.scope, "its node now asks something else")
        return False
    if question.status == "answered":
        message = f"Node {frame.node.name!r} now asks something other than question {question.id}, and gets its answer."
        warnings.warn(QuestionChanged(f"{message} {asking.REPEAT_ADVICE}"), stacklevel=4)
    return True


@lru_cache(maxsize=256)
def _adapter(schema: Any) -> TypeAdapter[Any]:
    import typing

    import typing_extensions
    from pydantic import TypeAdapter

    if typing.is_typeddict(schema):
        # Before Python 3.12, pydantic takes only typing_extensions' TypedDict.
        hints = typing.get_type_hints(schema, include_extras=True)
        make: Any = typing_extensions.TypedDict
        schema = make(schema.__name__, hints, total=schema.__total__)
    return TypeAdapter(schema)


def _json_schema(given: Any) -> tuple[dict[str, Any] | None, bool]:
    """The JSON Schema of an answer, and whether a class stands behind it."""
    if given is None:
        return None, False
    from signoff.model.schemas.outlines import MarkingGenerator
    from signoff.model.schemas.validation import MissingReference, UnusableSchema, require_checkable

    if not isinstance(given, Mapping):
        return _adapter(given).json_schema(schema_generator=MarkingGenerator), True
    schema = codec.loads(codec.dumps_brief(dict(given), "response_schema"))  # The caller may go on to change its own.
    try:
        require_checkable(schema)
    except MissingReference:
        pass  # Reported to whoever answers.
    except UnusableSchema as error:
        raise ValueError(f"response_schema {error}.") from None
    return schema, False
