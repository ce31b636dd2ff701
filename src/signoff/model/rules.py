"""A question's life. Every front end moves a question through these functions and no others.

Each one changes the `StoredQuestion` that it is given and returns the audit events to store with it. No events means
no change. A refusal is raised before anything is changed.
"""

from collections.abc import Mapping
from typing import Any, Literal

from signoff.constants import MAX_COMMENT_LENGTH
from signoff.errors import AlreadyDecided, InvalidAnswer, NotAllowed, QuestionEdited, QuestionExpired, SignoffError
from signoff.model.answers import STILL_OPEN, Reply, as_json, as_vote, check_schema, same_json
from signoff.model.people import Actor, principals, same_person
from signoff.model.questions import NewEvent, StoredQuestion, StoredVote
from signoff.model.text import moment


def overdue(question: StoredQuestion, now: float) -> bool:
    return question.status == "pending" and (deadline := question.deadline) is not None and now >= deadline


def closed_error(question: StoredQuestion) -> SignoffError:
    """Why a question that is closed, or past its deadline, takes no answer."""
    if question.status in ("pending", "expired"):
        return QuestionExpired(
            f"Question {question.id} expired at {moment(question.deadline or 0):%Y-%m-%d %H:%M:%S} UTC, so your answer was not "
            "saved. A worker or invoke(None) takes the run on along its timeout path."
        )
    if question.status == "answered":
        who = " and ".join(question.deciders) or "an unnamed caller"
        return AlreadyDecided(
            f"{who} already {question.outcome or 'answered'} question {question.id}. That decision stands and yours was not "
            "saved. If its run has not finished, a worker or invoke(None) finishes it."
        )
    return AlreadyDecided(
        f"Question {question.id} was {question.status} ({question.reason}), so your answer was not saved. "
        "Look in the inbox for what is open now."
    )


def is_approver(question: StoredQuestion, actor: Actor, now: float) -> bool:
    """Whether the policy names this actor, by now."""
    approvers = question.policy.approvers_after(now - question.asked_at)
    return approvers is None or not set(approvers).isdisjoint(principals(actor))


def waits_for(question: StoredQuestion, actor: Actor, now: float) -> bool:
    """Whether this actor's approval or answer would count."""
    has_a_say = not same_person(actor.name, question.policy.requester) and _last_vote(question, actor.name) is None
    return has_a_say and is_approver(question, actor, now)


def _last_vote(question: StoredQuestion, name: str | None) -> str | None:
    return next((vote.verdict for vote in reversed(question.votes) if same_person(vote.actor, name)), None)


def repeats(question: StoredQuestion, reply: Reply) -> bool:
    """Whether this actor has already given this very reply."""
    if reply.actor is None or question.status not in ("pending", "answered"):
        return False
    name = reply.actor.name
    if question.kind == "approval" and reply.verdict == "answer":
        try:
            reply = as_vote(reply, question.action)
        except InvalidAnswer:
            return False
    if _last_vote(question, name) != reply.verdict:
        return False
    return _edit(question, reply) is None if question.kind == "approval" else reply.encoded == question.answer


def decide(
    question: StoredQuestion, reply: Reply, now: float, *, replace: bool = False, node_checks: bool = False
) -> list[NewEvent]:
    """Take an answer or a vote.

    `replace` allows it to take the place of an unchecked answer on which the node failed. `node_checks` says that
    the node runs at once, so an answer for a class can be left to that class, which may coerce it.
    """
    replacing = replace and replaceable(question)
    if not replacing and (question.status != "pending" or overdue(question, now)):
        raise closed_error(question)
    if question.kind == "approval":
        return _vote(question, as_vote(reply, question.action) if reply.verdict == "answer" else reply, now)
    if question.kind == "breakpoint" and not _lets_go(reply):
        raise InvalidAnswer(
            f"Question {question.id} is a breakpoint, which takes no rejection, arguments or value. {STILL_OPEN} "
            "Approve it to go on, or cancel its thread."
        )
    if question.kind == "interrupt" and reply.verdict != "answer":
        raise InvalidAnswer(
            f"Question {question.id} asks for a value, not a vote. {STILL_OPEN} Use `answer` to give one."
        )
    if question.schema is not None and not (question.typed and node_checks):
        check_schema(question.schema, as_json(reply.value), "The answer does not fit the question's schema")
    actor = reply.actor.name if reply.actor else None
    question.votes = [StoredVote(actor, reply.verdict, now, _comment(reply))]
    question.answer, question.status, question.closed_at, question.reason = reply.encoded, "answered", now, None
    question.revision += replacing
    return [("replaced" if replacing else "answered", actor, {"answer": reply.encoded})]


def _lets_go(reply: Reply) -> bool:
    return reply.verdict != "reject" and reply.args is None and (reply.value is None or reply.value is True)


def replaceable(question: StoredQuestion) -> bool:
    return question.status == "answered" and question.kind == "interrupt" and question.schema is None


def _comment(reply: Reply) -> str | None:
    if reply.comment is not None and (not isinstance(reply.comment, str) or len(reply.comment) > MAX_COMMENT_LENGTH):
        raise InvalidAnswer(f"A comment is text of at most {MAX_COMMENT_LENGTH} characters. {STILL_OPEN}")
    return reply.comment


def _edit(question: StoredQuestion, reply: Reply) -> Any:
    """The reply's arguments as JSON if they differ from the question's, else None."""
    if reply.args is None:
        return None
    args = as_json(reply.args)
    merged = {**question.args, **args} if isinstance(args, Mapping) and question.edited and not reply.whole else args
    return None if same_json(merged, question.args) else args


def _check_actor(question: StoredQuestion, reply: Reply, now: float) -> None:
    if reply.actor is None:
        if question.policy.needs_actor:
            raise NotAllowed(
                f"Question {question.id} must know who decides. {STILL_OPEN} Pass `actor=` with the answer."
            )
    elif not is_approver(question, reply.actor, now):
        allowed = ", ".join(question.policy.approvers_after(now - question.asked_at) or ())
        raise NotAllowed(
            f"{reply.actor.name} may not decide question {question.id}. {STILL_OPEN} It waits for {allowed}."
        )
    elif reply.verdict == "approve" and same_person(reply.actor.name, question.policy.requester):
        raise NotAllowed(
            f"{reply.actor.name} made this request and may not approve it. {STILL_OPEN} Ask somebody else."
        )


def _check_edit(question: StoredQuestion, args: Any) -> None:
    if not question.policy.editable:
        raise InvalidAnswer(
            f"The arguments of question {question.id} are not editable. {STILL_OPEN} Approve or reject them."
        )
    if not isinstance(args, Mapping):
        raise InvalidAnswer(f"Edited arguments must be a mapping of names to values. {STILL_OPEN}")
    check_schema(question.schema or {}, args, "The edited arguments do not fit")


def _vote(question: StoredQuestion, reply: Reply, now: float) -> list[NewEvent]:
    _check_actor(question, reply, now)
    actor, comment = reply.actor.name if reply.actor else None, _comment(reply)
    events: list[NewEvent] = []
    if reply.verdict == "approve":
        if reply.revision not in (None, question.revision):
            raise QuestionEdited(
                f"The arguments of question {question.id} changed after you saw them. {STILL_OPEN} Read them and vote again."
            )
        if (args := _edit(question, reply)) is not None:
            _check_edit(question, args)
            args = args if reply.whole else {**question.args, **args}
            events.append(("edited", actor, {"before": question.args, "args": args}))
            question.args, question.revision, question.votes = args, question.revision + 1, []
            question.edited = True
        elif _last_vote(question, actor) is not None:
            return []
    question.votes = [*question.votes, StoredVote(actor, reply.verdict, now, comment)]
    question.reason = None
    if reply.verdict == "reject" or len(question.votes) >= question.policy.quorum:
        question.status, question.closed_at = "answered", now
    return [
        *events,
        (question.outcome or "voted", actor, {"action": question.action, "args": question.args, "comment": comment}),
    ]


def close(
    question: StoredQuestion,
    now: float,
    status: Literal["cancelled", "superseded"],
    reason: str,
    actor: str | None = None,
) -> list[NewEvent]:
    """End a pending question without an answer."""
    if question.status != "pending":
        return []
    question.status, question.closed_at, question.reason = status, now, reason
    return [(status, actor, {"reason": reason})]


def void(question: StoredQuestion, now: float, reason: str) -> list[NewEvent]:
    """Set a question aside, with any answer that it has, because another takes its place."""
    if question.status in ("cancelled", "superseded"):
        return []
    question.status = "pending"
    return close(question, now, "superseded", reason)


def reopen(question: StoredQuestion, reason: str, args: Any = None) -> list[NewEvent]:
    """Take back an answer that the node could not use. `args` are the arguments to put in place of a refused edit."""
    if question.status not in ("answered", "expired"):
        return []
    if args is not None:
        question.args, question.revision, question.edited = args, question.revision + 1, False
    question.status, question.closed_at, question.answer, question.votes, question.reason = (
        "pending",
        None,
        None,
        [],
        reason,
    )
    return [("reopened", None, {"reason": reason})]


def alarms(question: StoredQuestion) -> dict[str, float]:
    """When the clock next has something to do with this question, by the kind of event."""
    policy, due = question.policy, {}
    if question.status == "pending":
        if (deadline := question.deadline) is not None:
            due["expired"] = deadline
        if policy.escalate_after is not None and not question.escalated:
            due["escalated"] = question.asked_at + policy.escalate_after
        if policy.remind is not None:
            due["reminded"] = (question.reminded_at or question.asked_at) + policy.remind
    return due


def tick(question: StoredQuestion, now: float) -> list[NewEvent]:
    """Do what the clock asks for. Reminders missed while no worker ran collapse into one."""
    due = [kind for kind, at in alarms(question).items() if at <= now]
    if "expired" in due:
        # An edit that never reached its quorum is nobody's decision, even if the deadline approves.
        question.status, question.closed_at, question.edited = "expired", now, False
        return [("expired", None, {"approved": question.approved} if question.kind == "approval" else {})]
    events: list[NewEvent] = []
    if "escalated" in due:
        question.escalated = True
        events.append(("escalated", None, {"approvers": list(question.policy.escalate_to)}))
    if "reminded" in due:
        question.reminded_at = now
        events.append(("reminded", None, {}))
    return events
