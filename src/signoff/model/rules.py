"""A question's life. Every front end moves a question through these functions and no others.

Each one changes the `StoredQuestion` that it is given and returns the audit events to store with it. No events means
no change. A refusal is raised before anything is changed.
"""

from collections.abc import Mapping
from typing import Any, Literal

from signoff.constants import MAX_COMMENT_LENGTH
from signoff.errors import (
    STILL_OPEN,
    AlreadyDecided,
    InvalidAnswer,
    NotAllowed,
    QuestionEdited,
    QuestionExpired,
    SignoffError,
)
from signoff.model import requests
from signoff.model.answers import Reply, as_vote
from signoff.model.people import Actor, principals, same_person
from signoff.model.questions import NewEvent, Refusal, StoredQuestion, StoredVote
from signoff.model.requests import Request
from signoff.model.schemas import check_schema
from signoff.model.secrets import MASK
from signoff.model.text import moment
from signoff.model.values import as_json, changes, same_json


def overdue(question: StoredQuestion, now: float) -> bool:
    return question.status == "pending" and (deadline := question.deadline) is not None and now >= deadline


def closed_error(question: StoredQuestion) -> SignoffError:
    """Why a question that is closed, or past its deadline, takes no answer."""
    if question.status in ("pending", "expired"):
        then = "Its thread is cancelled" if question.kind == "breakpoint" else "The run goes on along its timeout path"
        return QuestionExpired(
            f"Question {question.id} expired at {moment(question.deadline or 0):%Y-%m-%d %H:%M:%S} UTC, so your answer "
            f"was not saved. {then} by a worker or invoke(None)."
        )
    if question.status == "answered":
        who = " and ".join(question.deciders) or "an unnamed caller"
        return AlreadyDecided(
            f"{who} already {question.outcome or 'answered'} question {question.id}. That decision stands and yours "
            "was not saved. If its run has not finished, a worker or invoke(None) finishes it."
        )
    return AlreadyDecided(
        f"Question {question.id} was {question.status} ({question.reason}), so your answer was not saved. "
        "Look in the inbox for what is open now."
    )


def is_approver(question: StoredQuestion, actor: Actor, now: float) -> bool:
    """Whether the policy names this actor by now, or did when the question closed."""
    if question.for_operators:
        return actor.is_operator
    approvers = question.policy.approvers_after((question.closed_at or now) - question.asked_at)
    return approvers is None or not set(approvers).isdisjoint(principals(actor))


def may_see(question: StoredQuestion, actor: Actor, now: float) -> bool:
    return actor.is_operator or actor.name == question.policy.requester or is_approver(question, actor, now)


def has_voted(question: StoredQuestion, actor: Actor) -> bool:
    return _last_vote(question, actor.name) is not None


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
            reply = as_vote(reply, question)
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
        return _vote(question, as_vote(reply, question) if reply.verdict == "answer" else reply, now)
    _check_actor(question, reply, now)
    if question.kind == "breakpoint" and not _lets_go(reply):
        raise InvalidAnswer(
            f"Question {question.id} is a breakpoint, which takes no rejection, arguments or value. {STILL_OPEN} "
            "Approve it to go on, or cancel its thread."
        )
    if question.kind == "breakpoint" and reply.revision not in (None, question.revision):
        raise QuestionEdited(f"The state at breakpoint {question.id} was edited after you saw it. {STILL_OPEN}")
    if reply.args is not None:
        raise InvalidAnswer(f"Question {question.id} has no arguments to edit. {STILL_OPEN} Leave them out.")
    if question.schema is not None and not reply.checked and not (question.typed and node_checks):
        check_schema(
            question.schema, as_json(reply.value), "The answer does not fit the question's schema", typed=question.typed
        )
    actor, comment = reply.actor.name if reply.actor else None, _comment(reply)
    reviews = _reviews(requests.from_stored(question.request), reply, actor) if question.request else []
    question.votes, question.refused = [StoredVote(actor, reply.verdict, now, comment)], None
    question.answer, question.status, question.closed_at, question.reason = reply.encoded, "answered", now, None
    question.revision, question.covers_edits = question.revision + replacing, False
    if reviews:
        return reviews
    detail: dict[str, Any] = {"answer": reply.shown, **({"comment": comment} if comment else {})}
    return [NewEvent("replaced" if replacing else "answered", actor, detail)]


def _reviews(request: Request, reply: Reply, actor: str | None) -> list[NewEvent]:
    """The events for an answer to one of LangChain's requests, which are those of an approval of each action."""
    choices, events = requests.choices_in(request, reply.value), []
    if not reply.checked:
        requests.check_edits(request, choices)
    for action, choice in zip(request.actions, choices, strict=True):
        detail = {"action": choice.name, "args": choice.args}
        if (choice.name, choice.args) != (action.name, action.args):
            events.append(NewEvent("edited", actor, detail | {"before": action.args}))
        if choice.type == "respond":
            detail["response"] = choice.message or ""
        comment = choice.message if choice.type == "reject" and choice.message else reply.comment
        events.append(NewEvent("approved" if choice.goes_ahead else "rejected", actor, detail | {"comment": comment}))
    return events


def note_edit(question: StoredQuestion, editor: str | None) -> None:
    """The thread's state has been edited. No answer that was given before covers that."""
    question.editors, question.covers_edits = list(dict.fromkeys([*question.editors, editor])), False
    question.revision += question.kind == "breakpoint"


def cover_own_edits(question: StoredQuestion, caller: str | None, *, trusted: bool) -> None:
    """A resume comes from whoever edited the state, so what the edits change is no surprise to them.

    A `trusted` caller is the application itself, whose edits carry no name.
    """
    own = (same_person(editor, caller) or (trusted and editor is None) for editor in question.editors)
    question.covers_edits = not question.is_approval and bool(question.editors) and all(own)


def amend(question: StoredQuestion, value: bytes) -> list[NewEvent]:
    """Put in a question the value that its answerer's own edit has led to."""
    before, question.value, question.covers_edits = question.value, value, False
    return [NewEvent("amended", next(iter(question.deciders), None), {"before": before, "value": value})]


def _lets_go(reply: Reply) -> bool:
    return reply.verdict != "reject" and (reply.value is None or reply.value is True)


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
        allowed = ", ".join(question.policy.approvers_after(now - question.asked_at) or ["an operator"])
        raise NotAllowed(
            f"{reply.actor.name} may not decide question {question.id}. {STILL_OPEN} It waits for {allowed}."
        )
    elif reply.verdict != "reject" and same_person(reply.actor.name, question.policy.requester):
        raise NotAllowed(
            f"{reply.actor.name} made this request and may not approve it. {STILL_OPEN} Ask somebody else."
        )


def _check_edit(question: StoredQuestion, args: Any, checked: bool) -> None:
    if not question.policy.editable:
        raise InvalidAnswer(
            f"The arguments of question {question.id} are not editable. {STILL_OPEN} Approve or reject them."
        )
    if not isinstance(args, Mapping):
        raise InvalidAnswer(f"Edited arguments must be a mapping of names to values. {STILL_OPEN}")
    if secret := next(
        (change for change in changes(question.args, {**question.args, **args}) if change.before == MASK), None
    ):
        raise InvalidAnswer(f"{secret.path!r} is a secret, which cannot be edited. {STILL_OPEN} Leave it as it is.")
    if not checked:
        check_schema(question.schema or {}, args, "The edited arguments do not fit", typed=question.typed)


def _has_seen(question: StoredQuestion, reply: Reply, actor: str | None) -> bool:
    """Whether the actor knows every argument that their approval would be for."""
    if reply.revision is not None:
        return reply.revision == question.revision
    states_all = isinstance(reply.args, Mapping) and (reply.whole or question.args.keys() <= reply.args.keys())
    # An edit drops the votes before it, so whoever has a vote has seen the latest.
    return not question.edited or states_all or _last_vote(question, actor) is not None


def _vote(question: StoredQuestion, reply: Reply, now: float) -> list[NewEvent]:
    _check_actor(question, reply, now)
    actor, comment = reply.actor.name if reply.actor else None, _comment(reply)
    events: list[NewEvent] = []
    if reply.verdict == "approve":
        if not _has_seen(question, reply, actor):
            raise QuestionEdited(
                f"The arguments of question {question.id} were edited, and your approval is not for them as they now "
                f"stand. {STILL_OPEN} Read them, and approve with their revision, which is {question.revision}."
            )
        if (args := _edit(question, reply)) is not None:
            _check_edit(question, args, reply.checked)
            events.append(_set_args(question, args if reply.whole else {**question.args, **args}, actor))
        elif _last_vote(question, actor) is not None:
            return []
    question.votes = [*question.votes, StoredVote(actor, reply.verdict, now, comment)]
    question.reason, question.refused, question.response = None, None, reply.response
    if reply.verdict == "reject" or len(question.votes) >= question.policy.quorum:
        question.status, question.closed_at = "answered", now
    detail = {"action": question.action, "args": question.args, "comment": comment}
    if reply.response is not None:
        detail["response"] = reply.response
    return [*events, NewEvent(question.outcome or "voted", actor, detail)]


def _set_args(question: StoredQuestion, args: Any, actor: str | None) -> NewEvent:
    event = NewEvent("edited", actor, {"before": question.args, "args": args})
    question.args, question.revision, question.votes = args, question.revision + 1, []
    question.edited, question.entered = True, None
    return event


def confirm_edit(question: StoredQuestion, args: Any) -> list[NewEvent]:
    """Ask again about an approved edit, of which a tool's validators have made `args`."""
    entered, events = question.args, reopen(question, "the tool would run with other values than were entered")
    if events:
        events.insert(0, _set_args(question, args, None))
        question.entered, question.changes = entered, [list(change) for change in changes(entered, args)]
    return events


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
    return [NewEvent(status, actor, {"reason": reason})]


def void(question: StoredQuestion, now: float, reason: str) -> list[NewEvent]:
    """Set a question aside, with any answer that it has, because another takes its place."""
    if question.status in ("cancelled", "superseded"):
        return []
    question.status = "pending"
    return close(question, now, "superseded", reason)


def reopen(question: StoredQuestion, reason: str, args: Any = None, refused: Refusal | None = None) -> list[NewEvent]:
    """Take back an answer that the node could not use. `args` are the arguments to put in place of a refused edit."""
    if question.status not in ("answered", "expired"):
        return []
    if args is not None:
        question.args, question.revision, question.edited, question.entered = args, question.revision + 1, False, None
    question.status, question.closed_at, question.answer, question.votes, question.reason = (
        "pending",
        None,
        None,
        [],
        reason,
    )
    question.refused = None if refused is None else [refused.value, list(map(list, refused.faults))]
    return [NewEvent("reopened", None, {"reason": reason, "faults": refused.faults} if refused else {"reason": reason})]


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
        return [NewEvent("expired", None, {"approved": question.approved} if question.is_approval else {})]
    events: list[NewEvent] = []
    if "escalated" in due:
        question.escalated = True
        events.append(NewEvent("escalated", None, {"approvers": list(question.policy.escalate_to)}))
    if "reminded" in due:
        question.reminded_at = now
        events.append(NewEvent("reminded", None, {}))
    return events
