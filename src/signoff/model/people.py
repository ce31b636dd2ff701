"""Who decides, and the policy that says who may."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from unicodedata import normalize

from signoff.model.text import checked_name

GROUP = "group:"


def names(given: str | Iterable[str], what: str) -> tuple[str, ...]:
    """One name or several, without stray spaces or repeats."""
    listed = [given] if isinstance(given, str) else given
    return tuple(dict.fromkeys(checked_name(name, what).strip() for name in listed))


@dataclass(frozen=True)
class Actor:
    """A person or system that answers, and the groups that it belongs to."""

    name: str
    groups: Sequence[str] = ()
    is_operator: bool = field(default=True, kw_only=True, compare=False, repr=False)
    """Whoever can open the database is one. The server says otherwise of those who only approve."""
    only_asks: bool = field(default=False, kw_only=True, compare=False, repr=False)
    """It has the role `requester`, and is no question's approver."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", checked_name(self.name, "An actor's name").strip())
        object.__setattr__(self, "groups", names(self.groups, "A group's name"))
        if self.name.startswith(GROUP):
            raise ValueError(f"{self.name!r} names a group, not an actor. Use Actor(name, groups=[...]).")


def as_actor(actor: Actor | str) -> Actor:
    return actor if isinstance(actor, Actor) else Actor(actor)


def same_person(one: str | None, other: str | None) -> bool:
    """Whether two names could be one person's, for the rules that forbid: no self-approval, one vote each.

    What allows, the list of approvers, takes exact names, so a look-alike gains nothing either way.
    """
    if one is None or other is None:
        return one is other
    return name_key(one) == name_key(other)


def name_key(name: str) -> str:
    return normalize("NFKC", name).casefold()


def principals(actor: Actor) -> list[str]:
    """Every entry of `approvers` that would name this actor."""
    return [actor.name, *(GROUP + group for group in actor.groups)]


class Policy(NamedTuple):
    """The terms on which a question is asked. It is stored with the question. Durations are seconds."""

    approvers: tuple[str, ...] | None = None
    quorum: int = 1
    requester: str | None = None
    editable: bool = False
    timeout: float | None = None
    on_timeout: str = "reject"
    remind: float | None = None
    escalate_after: float | None = None
    escalate_to: tuple[str, ...] = ()

    @property
    def needs_actor(self) -> bool:
        return self.approvers is not None or self.requester is not None or self.quorum > 1

    def approvers_after(self, waited: float) -> tuple[str, ...] | None:
        """Who may decide once the question has waited so long; None means anybody."""
        if self.approvers is None or self.escalate_after is None or waited < self.escalate_after:
            return self.approvers
        return self.approvers + self.escalate_to

    def stricter_than(self, old: Policy) -> bool:
        """Whether this policy forbids a way of approving that `old` allowed."""
        escalates_as_soon = (self.escalate_after or 0) <= (old.escalate_after or 0)
        approves_as_soon = self.on_timeout == "approve" and (self.timeout or 0) <= (old.timeout or 0)
        narrower = self.approvers is not None and (
            old.approvers is None
            or not set(old.approvers) <= set(self.approvers)
            or not set(old.escalate_to) <= {*self.approvers, *(self.escalate_to if escalates_as_soon else ())}
        )
        return (
            narrower
            or self.quorum > old.quorum
            or self.requester not in (None, old.requester)
            or (old.editable and not self.editable)
            or (old.on_timeout == "approve" and not approves_as_soon)
        )


OPEN_TO_ALL = Policy()
