"""Who is told of an event. Who may decide is for `rules` to say."""

from dataclasses import replace

from signoff.model.people import GROUP, Actor, Policy, same_person
from signoff.model.questions import rules
from signoff.model.questions.records import StoredQuestion
from signoff.model.questions.views import Event

ASKING = frozenset(["asked", "reopened", "reminded", "escalated"])
WITHDRAWING = frozenset(["cancelled", "superseded"])


def is_told(
    name: str, user: Actor | None, event: Event, question: StoredQuestion | None, requester: str | None
) -> bool:
    """Whether to tell a person or `group:NAME`. `user` is the server's user of that name, if it has one."""
    if name == event.actor:
        return False
    if not (question and question.for_operators):
        if event.kind in ASKING and same_person(name, requester):
            return False
        if name == requester:
            return True
    if question is None:
        return False
    groups = [name.removeprefix(GROUP)] if name.startswith(GROUP) else []
    person = user or Actor("a member of the group" if groups else name, groups, is_operator=False)
    # The question as it stood then, although it may have been escalated and closed since.
    policy = Policy(tuple(event.detail["approvers"])) if event.kind == "escalated" else question.policy
    rule = rules.waits_for if event.kind == "reminded" else rules.is_approver
    return rule(replace(question, closed_at=None, policy=policy), person, event.at.timestamp())
