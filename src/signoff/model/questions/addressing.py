"""Which questions a resume answers."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from signoff.errors import AmbiguousAnswer
from signoff.model.questions import rules
from signoff.model.questions.records import StoredQuestion

_ID = re.compile("[0-9a-f]{32}")
_DIGITS = re.compile("[0-9a-f]{4,}")
_ID_SHAPED = re.compile(r"\s*[0-9a-fA-F]{30,34}\s*")
_SEPARATORS = re.compile(r"[\W_]")


def is_id(key: object) -> bool:
    return isinstance(key, str) and _ID.fullmatch(key) is not None


def id_like_keys(resume: Any) -> list[str]:
    """The hex digits of those keys of a resume that could be ids, however they were cut, padded or capitalised."""
    keys = [str(key).lower() for key in resume] if isinstance(resume, Mapping) else []
    return [digits for key in keys if _DIGITS.fullmatch(digits := _SEPARATORS.sub("", key))]


def by_id(resume: Any, question_ids: Iterable[str], nonce: str) -> Mapping[Any, Any] | None:
    """The answers by question id, if that is what `resume` was meant to be. None for a bare answer.

    A misspelt id, or a task's id (which holds the thread's `nonce`), has to be refused as unknown: taken for a bare
    answer, the mapping would count as a yes whatever it holds.
    """
    if not (keys := id_like_keys(resume)):
        return None
    whole = all(isinstance(key, str) and _ID_SHAPED.fullmatch(key) for key in resume)
    known = [*question_ids]
    near = any(
        nonce in key or any(id.startswith(key) or id[:8] in key or (len(key) > 5 and key in id) for id in known)
        for key in ([] if whole else keys)
    )
    return resume if whole or near else None


def meant(questions: Sequence[StoredQuestion], now: float, replaceable: Collection[str] = ()) -> StoredQuestion | None:
    """The question that a bare answer is for: the only open one, else the one whose answer may be replaced.

    A breakpoint takes no answer. If all that are open are past their deadlines, it is one of those.
    """
    waiting = [each for each in questions if each.status == "pending" and each.subject.is_interrupt]
    found = [each for each in waiting if not rules.overdue(each, now)] or waiting[:1]
    found = found or [each for each in questions if each.id in replaceable and each.subject.is_replaceable]
    if len(found) > 1:
        raise ambiguous(found)
    return found[0] if found else None


def ambiguous(questions: Sequence[StoredQuestion]) -> AmbiguousAnswer:
    listed = "; ".join(f"{question.id} in {question.place.path[-1]!r}" for question in questions[:20])
    return AmbiguousAnswer(
        "When there are multiple pending interrupts, you must specify the interrupt id when resuming. Nothing was "
        f"stored. Use Command(resume={{id: answer}}). {len(questions)} questions are open: {listed}"
    )


def check_goto(question: StoredQuestion, targets: Collection[str]) -> None:
    """Refuse a bare answer that comes with a `goto` to another node, for which it may be meant."""
    node = question.place.path[0]
    if others := sorted(set(targets) - {node}):
        raise AmbiguousAnswer(
            f"The Command goes to {others[0]!r}, and the open question is {question.id} in {node!r}, so "
            "its answer could be meant for either. Nothing ran or was stored. Use Command(resume={id: answer}), or "
            "send the goto first and answer what is then asked."
        )
