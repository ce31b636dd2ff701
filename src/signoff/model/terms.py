"""The terms on which code asks a question, and how they become the policy that is stored with it."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple, TypedDict

from signoff.model.people import GROUP, OPEN_TO_ALL, Actor, Policy, as_actor, names
from signoff.model.text import Duration, seconds

Names = str | Iterable[str]
Approvers = Names | Callable[[Any], Names]

_NOT_CHOSEN = "signoff: the function that chooses approvers failed, so nobody was asked and nothing was approved."


class Terms(NamedTuple):
    """A policy whose approvers may have yet to be chosen, by a function of what is asked."""

    policy: Policy = OPEN_TO_ALL
    choose: Callable[[Any], Names] | None = None

    def over(self, defaults: "Terms") -> "Terms":
        """These terms, with a graph's for what they leave open. Its escalation adds to no approvers but its own."""
        if defaults is NO_TERMS:
            return self
        own, other, choose = self.policy, defaults.policy, self.choose
        taken, own = ["timeout", "remind", "requester"], own._replace(quorum=other.quorum) if own.quorum == 1 else own
        if own.approvers is None and choose is None:
            taken, choose = [*taken, "approvers"], defaults.choose
            if own.escalate_after is None:
                own = own._replace(escalate_after=other.escalate_after, escalate_to=other.escalate_to)
        filled = {name: getattr(other, name) for name in taken if getattr(own, name) is None}
        return Terms(own._replace(**filled), choose)

    def policy_for(self, subject: Any) -> Policy:
        """The policy of a new question. A function that raises, or gives nobody, never means anybody."""
        if self.choose is None:
            return _attainable(self.policy)
        try:
            if not (chosen := names(self.choose(subject) or (), "An approver")):
                raise ValueError("The function that chooses approvers gave nobody. Have it give a name or a group.")
            return _attainable(self.policy._replace(approvers=chosen))
        except Exception as error:
            error.add_note(_NOT_CHOSEN)
            raise

    def forbids_more_than(self, stored: Policy) -> bool:
        """Whether a question that was asked under a policy has to be asked again. Chosen approvers stay chosen."""
        chosen = self.policy if self.choose is None else self.policy._replace(approvers=stored.approvers or ())
        return chosen.stricter_than(stored)


NO_TERMS = Terms()


def failed_to_choose(error: BaseException) -> bool:
    return _NOT_CHOSEN in getattr(error, "__notes__", ())


def _attainable(policy: Policy) -> Policy:
    if policy.approvers is not None:
        able = {*policy.approvers, *policy.escalate_to} - {policy.requester}
        if len(able) < policy.quorum and not any(name.startswith(GROUP) for name in able):
            raise ValueError(
                f"A quorum of {policy.quorum} cannot be met by approvers {list(policy.approvers)}"
                f"{f', since the requester {policy.requester} may not approve' if policy.requester else ''}."
            )
    return policy


def terms_of(
    editable: bool = False,
    approvers: Approvers | None = None,
    quorum: int = 1,
    requester: Actor | str | None = None,
    timeout: Duration | None = None,
    on_timeout: str = "reject",
    remind: Duration | None = None,
    escalate: tuple[Duration, Names] | None = None,
) -> Terms:
    """Check the terms of a question. Those that nobody could meet are refused before anybody is asked."""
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
    if inspect.iscoroutinefunction(approvers):
        raise TypeError("approvers takes names or a sync function, and this function is async.")
    policy = Policy(
        approvers=None if approvers is None or callable(approvers) else names(approvers, "An approver"),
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
    if callable(approvers):
        return Terms(policy, approvers)
    return NO_TERMS if policy == OPEN_TO_ALL else Terms(_attainable(policy))


class RequestTerms(TypedDict, total=False):
    """The options of `approve()`, without `requester`."""

    message: str | None
    editable: bool
    approvers: Approvers | None
    quorum: int
    timeout: Duration | None
    on_timeout: Literal["reject", "approve"]
    remind: Duration | None
    escalate: tuple[Duration, Names] | None


def request_terms(given: RequestTerms, requester: Actor | str) -> Terms:
    if unknown := given.keys() - RequestTerms.__annotations__.keys():
        known = ", ".join(RequestTerms.__annotations__)
        raise TypeError(f"A request has no term {min(unknown)!r}. Its requester is `actor`, and its terms are {known}.")
    options: dict[str, Any] = {name: value for name, value in given.items() if name != "message"}
    return terms_of(requester=as_actor(requester), **options)
