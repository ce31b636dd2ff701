"""`interrupt()`: a plain question, whose answer is for the value that was shown."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from signoff.engine import hooks
from signoff.engine.frames import Frame
from signoff.engine.questions import asking
from signoff.errors import InterruptTimeout, QuestionChanged
from signoff.model import keys
from signoff.model.control import UNSET
from signoff.model.encoding import codec
from signoff.model.questions import StoredQuestion, rules
from signoff.model.questions.input import Input
from signoff.model.terms import NO_TERMS, Approvers, Terms, terms_of
from signoff.model.text import Duration
from signoff.model.values import as_json
from signoff.model.yes_no import TypedNo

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
    key, question, covers = hooks.plugged.recall(frame, key, asking.recall(frame, key), value)
    if question is None or not _still_holds(
        frame, question, value, question.value if covers else encoded, terms, on_change
    ):
        schema, typed = _json_schema(response_schema)
        subject = hooks.plugged.subject_of(frame, value, schema, typed) or Input(
            schema, typed, asking.declared_answers(frame)
        )
        raise asking.pose(
            frame, asking.new_question(frame.run, key, frame.path, subject, encoded, terms.policy_for(value)), value
        )
    if not question.is_decided:
        raise asking.pause_at(frame, question)
    if question.status == "expired" and default is not UNSET:
        return default
    if (answer := hooks.plugged.answer_for(frame, question, value, terms)) is UNSET:
        if question.status == "expired":
            raise InterruptTimeout(
                f"Nobody answered question {question.id} in time. The thread's state is kept. "
                "Give interrupt() a `default`, or catch InterruptTimeout in the node."
            )
        answer = asking.answer_to(frame, question)
    if response_schema is None or isinstance(response_schema, Mapping):
        return answer
    try:
        checked = _adapter(response_schema).validate_python(answer)
    except Exception as error:  # A validator may raise anything at a value that it did not expect.
        raise asking.give_back(frame, question, error) from None
    return answer if type(answer) is TypedNo and type(checked) is str and checked == answer else checked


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
    replies = [each.attempt.replies for each in frame.outwards() if each.attempt.replies]
    foreseen = question.answered_by_editor and not any(each.has_fresh for each in replies)
    was_not_kept = frame.is_imported and question.answered_by_editor and not question.editors
    if was_not_kept and not any(each.has_asked_model for each in replies):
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
