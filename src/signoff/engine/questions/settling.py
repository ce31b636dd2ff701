"""Squaring the questions inside some code with what it reached, once it has returned or paused."""

import warnings
from typing import Any

from signoff.engine.frames import Frame
from signoff.errors import GraphChanged, QuestionChanged
from signoff.model import keys, requests
from signoff.model.questions import NewEvent, StoredQuestion
from signoff.model.yes_no import says_no
from signoff.storage.encoding import codec


def settle(frame: Frame, *, complete: bool = True) -> None:
    """For code that has returned. It is not `complete` if it raised and a handler took over."""
    ledger, attempt = frame.run.ledger, frame.attempt

    if not (ledger.questions and (asked := ledger.under(frame.scope))):
        return
    ledger.note_outcome(frame.scope, failed=False)
    used, pending = [], []
    for question in asked:
        segment = keys.below(frame.scope, question.key)
        if keys.is_routing(segment) != (attempt.prefix == keys.ROUTING):
            continue
        if not question.is_decided:
            pending.append(question)
        elif question.calls is not None or question.is_recovery:
            continue  # The call that it is about takes it up.
        elif segment in attempt.visited:
            used += [question] if keys.parent(question.key) == frame.scope else []
        elif complete and question.status == "answered" and question.kind != "breakpoint" and segment != keys.RAISED:
            _went_unused(frame, question)
    ledger.supersede(pending, "its node ran again and ended without asking it")
    for question in used:
        if not question.takes_response:
            ran = [NewEvent("ran", None, {"node": frame.node.name, **detail}) for detail in _what_ran(question)]
            frame.run.journal.audit(question.id, ran)


def choices_of(question: StoredQuestion) -> list[requests.Choice]:
    """What was made of each action of one of LangChain's requests, if it stands answered."""
    if question.request is None or question.answer is None or question.status != "answered":
        return []
    return requests.choices_in(requests.from_stored(question.request), codec.loads_plain(question.answer))


def _what_ran(question: StoredQuestion) -> list[dict[str, Any]]:
    """What a question let go ahead."""
    if question.kind == "approval" and question.approved:
        args = question.args if question.edited else codec.dumps(codec.loads_plain(question.value)["args"])
        return [{"action": question.action, "args": args}]
    if question.kind != "interrupt" or question.answer is None or question.is_recovery:
        return []
    if question.request is None:
        return [] if says_no(codec.loads_plain(question.answer)) else [{"value": question.value}]
    return [{"action": choice.name, "args": choice.args} for choice in choices_of(question) if choice.goes_ahead]


def _went_unused(frame: Frame, question: StoredQuestion) -> None:
    """Code may have no more need to ask, as after a sign-in. But it may not get round an approval, or a no."""
    skipped = f"Node {frame.node.name!r} ended without reaching"
    if question.is_approval or question.answer is None:
        what = f"approval {question.id} ({question.action or question.path[-1]!r}), which was {question.outcome}"
    elif says_no(codec.loads_plain(question.answer)) and not question.covers_edits:
        what = f"question {question.id}, to which the answer was no"
    else:
        frame.run.journal.audit(question.id, [NewEvent("unused", None, {"node": frame.node.name})])
        return warnings.warn(
            QuestionChanged(f"{skipped} question {question.id}, so its answer went unused."), stacklevel=1
        )
    raise GraphChanged(
        f"{skipped} {what}. The step was not committed and the decision is kept. Restore the code or state that asked "
        "and call invoke(None), or cancel the thread."
    )


def _holds_back(question: StoredQuestion) -> bool:
    """Whether a decision forbids what was asked: it is a no, an expiry or an edit."""
    if question.kind == "approval":
        return question.is_decided and (question.edited or not question.approved)
    if not question.is_decided or question.kind == "breakpoint" or question.calls is not None or question.is_recovery:
        return False
    if question.answer is None:
        return True
    if question.request is not None:
        return any(choice.type != "approve" for choice in choices_of(question))
    return says_no(codec.loads_plain(question.answer)) and not question.covers_edits


def check_not_past_a_no(caller: Frame | None) -> None:
    """Refuse to start new work in code that has yet to reach a decision which holds something back."""
    for frame in caller.outwards() if caller and caller.run.ledger.follows_decision else ():
        for question in frame.run.ledger.under(frame.scope):
            segment = keys.below(frame.scope, question.key)
            is_ahead = segment.startswith((keys.INTERRUPT, keys.APPROVAL, keys.SUBGRAPH)) and not frame.attempt.prefix
            if is_ahead and segment not in frame.attempt.visited and _holds_back(question):
                raise GraphChanged(
                    f"Node {frame.node.name!r} was about to start new work without reaching question {question.id}, "
                    "which was refused, edited or has expired. That work did not start, and the decision is kept. "
                    "Restore the code or state that asked and call invoke(None), or cancel the thread."
                )


def settle_pause(frame: Frame) -> None:
    """Keep the replies that paused code has had, and close the questions that it no longer gets as far as."""
    frame.keep_replies()
    if frame.may_have_run():
        ledger, visited = frame.run.ledger, frame.attempt.visited
        places = ((question, keys.below(frame.scope, question.key)) for question in ledger.under(frame.scope))
        skipped = [question for question, segment in places if keys.is_question(segment) and segment not in visited]
        ledger.supersede(skipped, "its node now stops at another question")
