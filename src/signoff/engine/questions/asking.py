"""`interrupt()`, and what every kind of question shares: asking, recalling, and giving an answer back."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, Literal

from signoff.engine.questions.ledger import as_interrupt, shown_schema
from signoff.engine.tasks.frame import Frame, current
from signoff.errors import REFUSED_ANSWER, GraphInterrupt, InterruptTimeout, NodeInterrupt, QuestionChanged
from signoff.model import rules
from signoff.model.control import UNSET, Interrupt
from signoff.model.people import OPEN_TO_ALL, Policy
from signoff.model.questions import Kind, StoredQuestion
from signoff.model.text import Duration, seconds
from signoff.storage.encoding import codec

if TYPE_CHECKING:
    from pydantic import TypeAdapter

    from signoff.engine.run.run import Run

RAISED = "raised"
REPEAT_ADVICE = (
    "A node runs again from its start when it is resumed. Wrap what varies in signoff.once(), "
    "or give the model a signoff.ReplayCache."
)


def interrupt(
    value: Any,
    *,
    response_schema: Any = None,
    timeout: Duration | None = None,
    default: Any = UNSET,
    on_change: Literal["warn", "ask"] = "warn",
) -> Any:
    """Pause with a question. When the node is resumed it runs again from its start, and this returns the answer.

    `response_schema` is a JSON Schema, or a pydantic model, dataclass or TypedDict. Once `timeout` has passed this
    returns `default`, or without one raises `InterruptTimeout`. `on_change` says what happens if the resumed node
    comes here with another value than was shown: warn and use the answer, or ask again.
    """
    if on_change not in ("warn", "ask"):
        raise ValueError(f"on_change takes 'warn' or 'ask', not {on_change!r}.")
    policy = OPEN_TO_ALL if timeout is None else Policy(timeout=seconds(timeout, "timeout"))
    frame = asking_frame("interrupt()")
    key = frame.next_key("?")
    if frame.run.journal is None:
        raise _pause_for_good(frame, value)
    encoded = codec.dumps_brief(value, "the question")
    if (question := recall(frame, key)) is not None and not codec.same(question.value, encoded):
        question = _changed(frame, question, on_change)
    if question is None:
        schema, typed = _json_schema(response_schema)
        question = new_question(frame.run, key, frame.path, "interrupt", encoded, policy)
        question.schema, question.typed = schema, typed
        raise pose(frame, question, value)
    if question.status == "expired":
        if default is UNSET:
            raise InterruptTimeout(
                f"Nobody answered question {question.id} in time. The thread's state is kept. "
                "Give interrupt() a `default`, or catch InterruptTimeout in the node."
            )
        return default
    answer = answer_to(frame, question)
    if response_schema is None or isinstance(response_schema, Mapping):
        return answer
    try:
        return _adapter(response_schema).validate_python(answer)
    except Exception as error:  # A validator may raise anything at a value that it did not expect.
        raise give_back(frame, question, error) from None


def asking_frame(what: str) -> Frame:
    """The caller's frame. Code that caught its pause and went on gets the pause again."""
    frame = current(what)
    if frame.halted:
        raise GraphInterrupt(tuple(frame.interrupts))
    return frame


def recall(frame: Frame, key: str) -> StoredQuestion | None:
    """The question that was asked at this place before, unless it has been set aside."""
    question = frame.run.ledger.questions.get(key)
    return None if question is None or question.status in ("cancelled", "superseded") else question


def new_question(
    run: Run, key: str, path: list[str], kind: Kind, value: bytes, policy: Policy = OPEN_TO_ALL
) -> StoredQuestion:
    anchor = run.anchor
    place = (run.thread_id, run.top.program.name, run.ledger.round, key)
    question = StoredQuestion(
        os.urandom(16).hex(), *place, "pending", run.now(), kind, path, anchor.ns, anchor.head.seq, value
    )
    question.policy = policy
    return question


def put(run: Run, question: StoredQuestion) -> None:
    assert run.journal is not None
    with run.journal.lock:
        run.ledger.add(question)
        run.journal.ask(question)


def pose(frame: Frame, question: StoredQuestion, value: Any) -> GraphInterrupt:
    """Put a new question. Returns the pause to raise."""
    put(frame.run, question)
    return frame.pause([Interrupt(value, question.id, shown_schema(question))])


def pause_at(frame: Frame, question: StoredQuestion) -> GraphInterrupt:
    return frame.pause([as_interrupt(question, frame.run.blueprint.classes)])


def answer_to(frame: Frame, question: StoredQuestion) -> Any:
    """A question's answer; while it has none, pause."""
    if question.answer is None:
        raise pause_at(frame, question)
    return codec.loads(question.answer, frame.run.blueprint.classes)


def set_aside(frame: Frame, question: StoredQuestion, reason: str) -> None:
    assert frame.run.journal is not None
    frame.run.journal.change(question, partial(rules.void, reason=reason))


def give_back(frame: Frame, question: StoredQuestion, error: Exception, args: Any = None) -> GraphInterrupt:
    """Reopen a question whose answer the node's own class refused. The graph's caller gets `error`."""
    assert frame.run.journal is not None
    reason = f"{error!s:.2000}"
    frame.run.journal.change(question, lambda stored, _: rules.reopen(stored, reason, args))
    error.add_note(REFUSED_ANSWER)
    frame.run.top.refusal = error
    return pause_at(frame, question)


def _changed(frame: Frame, question: StoredQuestion, on_change: str) -> StoredQuestion | None:
    edited = question.status == "pending" and question.checkpoint != frame.run.anchor.head.seq
    if on_change == "ask" or edited:
        set_aside(frame, question, "its node now asks something else")
        return None
    if question.status == "answered":
        message = (
            f"Node {frame.node.name!r} now asks something other than question {question.id}, whose answer it gets."
        )
        warnings.warn(QuestionChanged(f'{message} {REPEAT_ADVICE} on_change="ask" asks again.'), stacklevel=3)
    return question


def _pause_for_good(frame: Frame, value: Any) -> GraphInterrupt:
    warnings.warn(
        f"Node {frame.node.name!r} paused, but the graph has no checkpointer, so it cannot be resumed. "
        "Compile it with checkpointer=InMemorySaver() or SqliteSaver(...).",
        stacklevel=3,
    )
    return frame.pause([Interrupt(value, os.urandom(16).hex())])


def raised_by_hand(frame: Frame, signal: NodeInterrupt | GraphInterrupt) -> GraphInterrupt:
    """Turn a pause that the user's code raised itself into a question, so that it is stored like any other."""
    value = next(iter(signal.args), None)
    if frame.run.journal is None:
        return _pause_for_good(frame, value)
    encoded, key = codec.dumps_brief(value, "the question"), f"{frame.scope}/{RAISED}"
    if (question := recall(frame, key)) is not None and question.status == "pending":
        if codec.same(question.value, encoded):
            return pause_at(frame, question)
        set_aside(frame, question, "its node now asks something else")
    return pose(frame, new_question(frame.run, key, frame.path, "interrupt", encoded), value)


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
    if not isinstance(given, Mapping):
        return _adapter(given).json_schema(), True
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.validators import validator_for

    schema = codec.loads(codec.dumps_brief(dict(given), "response_schema"))  # The caller may go on to change its own.
    try:
        validator_for(schema, default=Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"response_schema is not a valid JSON Schema: {error.message}") from None
    return schema, False
