"""Squaring the questions inside some code with what it reached, once it has returned or paused."""

import warnings

from signoff.engine.frames import Frame
from signoff.errors import GraphChanged, QuestionChanged
from signoff.model import keys
from signoff.model.questions import NewEvent, StoredQuestion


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
        elif segment in attempt.visited:
            used += [question] if keys.parent(question.key) == frame.scope else []
        elif complete and question.status == "answered" and question.subject.is_interrupt and segment != keys.RAISED:
            _went_unused(frame, question)
    ledger.supersede(pending, "its node ran again and ended without asking it")
    for question in used:
        went = question.subject.went_ahead(question)
        frame.run.journal.audit(
            question.id, [NewEvent("ran", None, {"node": frame.node.name, **each}) for each in went]
        )


def _went_unused(frame: Frame, question: StoredQuestion) -> None:
    """Code may have no more need to ask, as after a sign-in. But it may not get round an approval, or a no."""
    subject, skipped = question.subject, f"Node {frame.node.name!r} ended without reaching"
    if not subject.may_go_unused(question):
        names = ", ".join(repr(action.name) for action in subject.actions)
        what = f"approval {question.id} ({names}), which was {question.outcome}"
        raise GraphChanged(
            f"{skipped} {what if names else f'question {question.id}, to which the answer was no'}. The step was not "
            "committed and the decision is kept. Restore the code or state that asked and call invoke(None), or cancel "
            "the thread."
        )
    if not (question.is_approval or subject.is_recovery):  # The call that those are about takes them up.
        frame.run.journal.audit(question.id, [NewEvent("unused", None, {"node": frame.node.name})])
        warnings.warn(QuestionChanged(f"{skipped} question {question.id}, so its answer went unused."), stacklevel=1)


def check_not_past_a_no(caller: Frame | None) -> None:
    """Refuse to start new work in code that has yet to reach a decision which holds something back."""
    for frame in caller.outwards() if caller and caller.run.ledger.follows_decision else ():
        for question in frame.run.ledger.under(frame.scope):
            segment = keys.below(frame.scope, question.key)
            is_ahead = segment.startswith((keys.INTERRUPT, keys.APPROVAL, keys.SUBGRAPH)) and not frame.attempt.prefix
            if is_ahead and segment not in frame.attempt.visited and question.subject.holds_back(question):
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
