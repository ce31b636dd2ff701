"""A question's life. Every front end moves a question through these functions and no others.

Each one changes the `Ask` that it is given and returns the audit events to store with it. No events means
no change. A refusal is raised before anything is changed.
"""

from collections.abc import Mapping
from typing import Any, Literal

from signoff.constants import MAX_COMMENT_LENGTH
from signoff.errors import AlreadyDecided, InvalidAnswer, NotAllowed, QuestionEdited, QuestionExpired, SignoffError
from signoff.model.answers import STILL_OPEN, Reply, as_json, as_vote, check_schema, same_json
from signoff.model.people import Actor, principals, same_person
from signoff.model.questions import Ask, Ballot, Note
from signoff.model.text import moment


def overdue(ask: Ask, now: float) -> bool:
    return ask.status == "pending" and (deadline := ask.deadline) is not None and now >= deadline


def closed_error(ask: Ask) -> SignoffError:
    """Why a question that is closed, or past its deadline, takes no answer."""
    if ask.status in ("pending", "expired"):
        return QuestionExpired(
            f"Question {ask.id} expired at {moment(ask.deadline or 0):%Y-%m-%d %H:%M:%S} UTC, so your answer was not "
            "saved. A worker or invoke(None) takes the run on along its timeout path."
        )
    if ask.status == "answered":
        who = " and ".join(ask.deciders) or "an unnamed caller"
        return AlreadyDecided(
            f"{who} already {ask.outcome or 'answered'} question {ask.id}. That decision stands and yours was not "
            "saved. If its run has not finished, a worker or invoke(None) finishes it."
        )
    return AlreadyDecided(
        f"Question {ask.id} was {ask.status} ({ask.reason}), so your answer was not saved. "
        "Look in the inbox for what is open now."
    )


def is_approver(ask: Ask, actor: Actor, now: float) -> bool:
    """Whether the policy names this actor, by now."""
    approvers = ask.policy.approvers_after(now - ask.asked_at)
    return approvers is None or not set(approvers).isdisjoint(principals(actor))


def waits_for(ask: Ask, actor: Actor, now: float) -> bool:
    """Whether this actor's approval or answer would count."""
    has_a_say = not same_person(actor.name, ask.policy.requester) and _last_vote(ask, actor.name) is None
    return has_a_say and is_approver(ask, actor, now)


def _last_vote(ask: Ask, name: str | None) -> str | None:
    return next((ballot.verdict for ballot in reversed(ask.ballots) if same_person(ballot.actor, name)), None)


def repeats(ask: Ask, reply: Reply) -> bool:
    """Whether this actor has already given this very reply."""
    if reply.actor is None or ask.status not in ("pending", "answered"):
        return False
    name = reply.actor.name
    if ask.kind == "approval" and reply.verdict == "answer":
        try:
            reply = as_vote(reply, ask.action)
        except InvalidAnswer:
            return False
    if _last_vote(ask, name) != reply.verdict:
        return False
    return _edit(ask, reply) is None if ask.kind == "approval" else reply.encoded == ask.answer


def decide(ask: Ask, reply: Reply, now: float, *, replace: bool = False, node_checks: bool = False) -> list[Note]:
    """Take an answer or a vote.

    `replace` allows it to take the place of an unchecked answer on which the node failed. `node_checks` says that
    the node runs at once, so an answer for a class can be left to that class, which may coerce it.
    """
    replacing = replace and replaceable(ask)
    if not replacing and (ask.status != "pending" or overdue(ask, now)):
        raise closed_error(ask)
    if ask.kind == "approval":
        return _vote(ask, as_vote(reply, ask.action) if reply.verdict == "answer" else reply, now)
    if ask.kind == "breakpoint" and not _lets_go(reply):
        raise InvalidAnswer(
            f"Question {ask.id} is a breakpoint, which takes no rejection, arguments or value. {STILL_OPEN} "
            "Approve it to go on, or cancel its thread."
        )
    if ask.kind == "interrupt" and reply.verdict != "answer":
        raise InvalidAnswer(f"Question {ask.id} asks for a value, not a vote. {STILL_OPEN} Use `answer` to give one.")
    if ask.schema is not None and not (ask.typed and node_checks):
        check_schema(ask.schema, as_json(reply.value), "The answer does not fit the question's schema")
    actor = reply.actor.name if reply.actor else None
    ask.ballots = [Ballot(actor, reply.verdict, now, _comment(reply))]
    ask.answer, ask.status, ask.closed_at, ask.reason = reply.encoded, "answered", now, None
    ask.revision += replacing
    return [("replaced" if replacing else "answered", actor, {"answer": reply.encoded})]


def _lets_go(reply: Reply) -> bool:
    return reply.verdict != "reject" and reply.args is None and (reply.value is None or reply.value is True)


def replaceable(ask: Ask) -> bool:
    return ask.status == "answered" and ask.kind == "interrupt" and ask.schema is None


def _comment(reply: Reply) -> str | None:
    if reply.comment is not None and (not isinstance(reply.comment, str) or len(reply.comment) > MAX_COMMENT_LENGTH):
        raise InvalidAnswer(f"A comment is text of at most {MAX_COMMENT_LENGTH} characters. {STILL_OPEN}")
    return reply.comment


def _edit(ask: Ask, reply: Reply) -> Any:
    """The reply's arguments as JSON if they differ from the question's, else None."""
    if reply.args is None:
        return None
    args = as_json(reply.args)
    merged = {**ask.args, **args} if isinstance(args, Mapping) and ask.edited and not reply.whole else args
    return None if same_json(merged, ask.args) else args


def _check_actor(ask: Ask, reply: Reply, now: float) -> None:
    if reply.actor is None:
        if ask.policy.needs_actor:
            raise NotAllowed(f"Question {ask.id} must know who decides. {STILL_OPEN} Pass `actor=` with the answer.")
    elif not is_approver(ask, reply.actor, now):
        allowed = ", ".join(ask.policy.approvers_after(now - ask.asked_at) or ())
        raise NotAllowed(f"{reply.actor.name} may not decide question {ask.id}. {STILL_OPEN} It waits for {allowed}.")
    elif reply.verdict == "approve" and same_person(reply.actor.name, ask.policy.requester):
        raise NotAllowed(
            f"{reply.actor.name} made this request and may not approve it. {STILL_OPEN} Ask somebody else."
        )


def _check_edit(ask: Ask, args: Any) -> None:
    if not ask.policy.editable:
        raise InvalidAnswer(
            f"The arguments of question {ask.id} are not editable. {STILL_OPEN} Approve or reject them."
        )
    if not isinstance(args, Mapping):
        raise InvalidAnswer(f"Edited arguments must be a mapping of names to values. {STILL_OPEN}")
    check_schema(ask.schema or {}, args, "The edited arguments do not fit")


def _vote(ask: Ask, reply: Reply, now: float) -> list[Note]:
    _check_actor(ask, reply, now)
    actor, comment = reply.actor.name if reply.actor else None, _comment(reply)
    notes: list[Note] = []
    if reply.verdict == "approve":
        if reply.revision not in (None, ask.revision):
            raise QuestionEdited(
                f"The arguments of question {ask.id} changed after you saw them. {STILL_OPEN} Read them and vote again."
            )
        if (args := _edit(ask, reply)) is not None:
            _check_edit(ask, args)
            args = args if reply.whole else {**ask.args, **args}
            notes.append(("edited", actor, {"before": ask.args, "args": args}))
            ask.args, ask.revision, ask.ballots = args, ask.revision + 1, []
            ask.edited = True
        elif _last_vote(ask, actor) is not None:
            return []
    ask.ballots = [*ask.ballots, Ballot(actor, reply.verdict, now, comment)]
    ask.reason = None
    if reply.verdict == "reject" or len(ask.ballots) >= ask.policy.quorum:
        ask.status, ask.closed_at = "answered", now
    return [*notes, (ask.outcome or "voted", actor, {"action": ask.action, "args": ask.args, "comment": comment})]


def close(
    ask: Ask, now: float, status: Literal["cancelled", "superseded"], reason: str, actor: str | None = None
) -> list[Note]:
    """End a pending question without an answer."""
    if ask.status != "pending":
        return []
    ask.status, ask.closed_at, ask.reason = status, now, reason
    return [(status, actor, {"reason": reason})]


def void(ask: Ask, now: float, reason: str) -> list[Note]:
    """Set a question aside, with any answer that it has, because another takes its place."""
    if ask.status in ("cancelled", "superseded"):
        return []
    ask.status = "pending"
    return close(ask, now, "superseded", reason)


def reopen(ask: Ask, reason: str, args: Any = None) -> list[Note]:
    """Take back an answer that the node could not use. `args` are the arguments to put in place of a refused edit."""
    if ask.status not in ("answered", "expired"):
        return []
    if args is not None:
        ask.args, ask.revision, ask.edited = args, ask.revision + 1, False
    ask.status, ask.closed_at, ask.answer, ask.ballots, ask.reason = "pending", None, None, [], reason
    return [("reopened", None, {"reason": reason})]


def alarms(ask: Ask) -> dict[str, float]:
    """When the clock next has something to do with this question, by the kind of event."""
    policy, due = ask.policy, {}
    if ask.status == "pending":
        if (deadline := ask.deadline) is not None:
            due["expired"] = deadline
        if policy.escalate_after is not None and not ask.escalated:
            due["escalated"] = ask.asked_at + policy.escalate_after
        if policy.remind is not None:
            due["reminded"] = (ask.reminded_at or ask.asked_at) + policy.remind
    return due


def tick(ask: Ask, now: float) -> list[Note]:
    """Do what the clock asks for. Reminders missed while no worker ran collapse into one."""
    due = [kind for kind, at in alarms(ask).items() if at <= now]
    if "expired" in due:
        # An edit that never reached its quorum is nobody's decision, even if the deadline approves.
        ask.status, ask.closed_at, ask.edited = "expired", now, False
        return [("expired", None, {"approved": ask.approved} if ask.kind == "approval" else {})]
    notes: list[Note] = []
    if "escalated" in due:
        ask.escalated = True
        notes.append(("escalated", None, {"approvers": list(ask.policy.escalate_to)}))
    if "reminded" in due:
        ask.reminded_at = now
        notes.append(("reminded", None, {}))
    return notes
