"""`approve()`: a question whose answer is bound to an action and its arguments."""

import warnings
from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any, Literal

from signoff.approvals.arguments import Arguments, arguments_of
from signoff.engine.questions import asking
from signoff.engine.tasks.frame import Frame
from signoff.errors import NoCheckpointer, QuestionChanged
from signoff.model.people import GROUP, Actor, Policy, as_actor, names
from signoff.model.questions import Decision, StoredQuestion
from signoff.model.text import Duration, checked_name, seconds
from signoff.model.values import as_json
from signoff.storage.encoding import codec

Names = str | Iterable[str]


def approve(
    action: str,
    args: Any = None,
    *,
    message: str | None = None,
    editable: bool = False,
    approvers: Names | None = None,
    quorum: int = 1,
    requester: Actor | str | None = None,
    timeout: Duration | None = None,
    on_timeout: Literal["reject", "approve"] = "reject",
    remind: Duration | None = None,
    escalate: tuple[Duration, Names] | None = None,
) -> Decision:
    """Pause until `action` with `args` is approved, rejected or out of time. Act on `decision.args`.

    `approvers` are names and `group:NAME`s, of whom `quorum` people must approve; the `requester` may not.
    `remind` is an interval, and `escalate=(after, approvers)` adds approvers. If the resumed node comes here with
    another action or other arguments, an approval is void and the new question is asked.
    """
    policy = policy_of(editable, approvers, quorum, requester, timeout, on_timeout, remind, escalate)
    return request(action, arguments_of(args, editable), policy, {"message": message})


def policy_of(
    editable: bool = False,
    approvers: Names | None = None,
    quorum: int = 1,
    requester: Actor | str | None = None,
    timeout: Duration | None = None,
    on_timeout: str = "reject",
    remind: Duration | None = None,
    escalate: tuple[Duration, Names] | None = None,
) -> Policy:
    """Check the terms of an approval. Terms that nobody could meet are refused before anybody is asked."""
    if on_timeout not in ("reject", "approve"):
        raise ValueError(f"on_timeout takes 'reject' or 'approve', not {on_timeout!r}.")
    if on_timeout == "approve" and timeout is None:
        raise ValueError("on_timeout='approve' needs a timeout.")
    if type(editable) is not bool:
        raise ValueError(f"editable takes True or False, not {editable!r}. It opens all the arguments or none.")
    if type(quorum) is not int or quorum < 1:
        raise ValueError(f"quorum is a whole number of at least 1, not {quorum!r}.")
    if escalate is not None and (not isinstance(escalate, tuple | list) or len(escalate) != 2):
        raise ValueError(f"escalate takes (after, approvers), not {escalate!r}.")
    policy = Policy(
        approvers=None if approvers is None else names(approvers, "An approver"),
        quorum=quorum,
        requester=None if requester is None else as_actor(requester).name,
        editable=editable,
        timeout=None if timeout is None else seconds(timeout, "timeout"),
        on_timeout=on_timeout,
        remind=None if remind is None else seconds(remind, "remind"),
        escalate_after=None if escalate is None else seconds(escalate[0], "escalate"),
        escalate_to=() if escalate is None else names(escalate[1], "An approver"),
    )
    if policy.remind == 0:
        raise ValueError("remind is an interval, and must be more than 0.")
    if policy.approvers is not None:
        able = {*policy.approvers, *policy.escalate_to} - {policy.requester}
        if len(able) < quorum and not any(name.startswith(GROUP) for name in able):
            raise ValueError(
                f"A quorum of {quorum} cannot be met by approvers {list(policy.approvers)}"
                f"{f', since the requester {policy.requester} may not approve' if policy.requester else ''}."
            )
    return policy


def request(action: str, arguments: Arguments, policy: Policy, shown: Mapping[str, Any]) -> Decision:
    """Ask for an approval, or take the decision on it. `shown` joins the action and arguments in the question."""
    checked_name(action, "An approval's action")
    frame = asking.asking_frame("approve()")
    if frame.run.journal is None:
        raise NoCheckpointer(
            f"approve({action!r}) needs a checkpointer to keep its question, and this graph has none. "
            "Nothing was approved. Compile it with checkpointer=SqliteSaver(...) or InMemorySaver()."
        )
    key = frame.next_key("!")
    subject = codec.fingerprint(codec.dumps_brief([action, arguments.exact], "the approval's arguments"))
    if (question := asking.recall(frame, key)) is not None and not _still_holds(frame, question, subject, policy):
        question = None
    if question is None:
        value = {"action": action, "args": arguments.shown, **shown}
        question = asking.new_question(
            frame.run, key, frame.path, "approval", codec.dumps_brief(value, "the question"), policy
        )
        question.subject, question.action, question.args = subject, action, as_json(arguments.shown)
        question.schema = arguments.schema() if policy.editable else None
        raise asking.pose(frame, question, value)
    if (outcome := question.outcome) is None:
        raise asking.pause_at(frame, question)
    args, voted = arguments.exact, outcome != "expired"
    if question.edited and outcome == "approved":
        try:
            args = arguments.parse(deepcopy(question.args))
        except Exception as error:
            raise asking.give_back(frame, question, error, as_json(arguments.shown)) from None
    comment = next(
        (b.comment for b in reversed(question.votes) if b.comment and b.verdict == question.votes[-1].verdict), None
    )
    return Decision(
        question.approved, outcome, args, tuple(question.deciders) if voted else (), comment if voted else None
    )


def _still_holds(frame: Frame, question: StoredQuestion, subject: bytes, policy: Policy) -> bool:
    """Whether a question asked before covers what the code now asks. A refusal always does."""
    if question.status != "pending" and not question.approved:
        return True
    if question.subject != subject:
        reason = "its node now asks for another action or other arguments"
    elif policy.stricter_than(question.policy):
        reason = "its node now asks under a stricter policy"
    else:
        return True
    advice = f" {asking.REPEAT_ADVICE}" if question.subject != subject else ""
    warnings.warn(
        QuestionChanged(f"Approval {question.id} is void: {reason}, so it is asked again.{advice}"), stacklevel=4
    )
    asking.set_aside(frame, question, reason)
    return False
