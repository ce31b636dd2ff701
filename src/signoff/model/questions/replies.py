"""The one reply that every front end sends."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from signoff.model.people import Actor

Verb = Literal["approve", "reject", "answer", "stop"]
"""Approving is also saying Yes and passing a breakpoint, and rejecting is also saying No."""
ActionVerb = Literal["approve", "reject", "respond"]


class Choice(NamedTuple):
    """What a person makes of one action. An edit is an approval with `args`."""

    verb: ActionVerb
    args: Any = None
    comment: str | None = None
    """For "respond", what the model is told in place of the tool's result."""
    name: str | None = None
    """Another tool to call in its place."""
    whole: bool = False
    """`args` are all the arguments. Otherwise those that they leave out stay as they were shown."""


class Reply(NamedTuple):
    """Somebody's response to a question."""

    verb: Verb
    actor: Actor | None
    value: Any = None
    """For "answer"."""
    args: Any = None
    """For "approve": an edit of the only action."""
    choices: Sequence[Choice] | None = None
    """One for each action, in place of the same `verb` for all."""
    comment: str | None = None
    revision: int | None = None
    """That of the question as the person saw it. None stands for what was first asked."""
    answers: Mapping[str, Any] | None = None
    """The view's `answers` as the person saw them. A Yes or No is refused if they have been changed since."""
    is_typed: bool = False
    """A person typed or chose the value, so a text that means no must not read as a yes."""
    as_written: bool = False
    """They have confirmed that a text which begins with a no is to be sent."""

    @property
    def actor_name(self) -> str | None:
        return None if self.actor is None else self.actor.name
