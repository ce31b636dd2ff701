"""What nodes and callers hand to the engine to steer a run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, Any, ClassVar, Final, Generic, Literal, TypeVar

from signoff.constants import Interrupt as Interrupt
from signoff.constants import Send as Send
from signoff.model.modules import loaded
from signoff.model.people import Actor, as_actor

if TYPE_CHECKING:
    import typing_extensions

    N = typing_extensions.TypeVar("N", default=Any)
else:
    N = TypeVar("N")


class Unset(Enum):
    """Marks an argument that was left out where None is a value like any other."""

    UNSET = "unset"

    def __repr__(self) -> str:
        return "<unset>"

    def __bool__(self) -> bool:
        return False


UNSET: Final = Unset.UNSET


class _Plain:
    """Holds the place of LangChain's marker class until that is loaded."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Command(_Plain, Generic[N]):
    """Update the state, choose the next nodes, or answer a question.

    `resume` is one answer, or a mapping of question ids to answers. `actor` says who gave it.
    """

    PARENT: ClassVar[Literal["__parent__"]] = "__parent__"

    graph: str | None = None
    update: Any = None
    resume: Any = UNSET
    goto: Send | N | Sequence[Send | N] = ()
    actor: Actor | str | None = None

    def __post_init__(self) -> None:
        # A LangChain tool turns any result without its marker class into text. Importing that takes most of a second.
        if Command.__bases__[0] is _Plain and (tools := loaded("langchain_core.messages.tool")):
            Command.__bases__ = (getattr(tools, "ToolOutputMixin", _Plain), *Command.__bases__[1:])

    @property
    def actor_name(self) -> str | None:
        return None if self.actor is None else as_actor(self.actor).name

    def __repr__(self) -> str:
        given = (f"{name}={value!r}" for name, value in vars(self).items() if value is not getattr(Command, name))
        return f"Command({', '.join(given)})"


@dataclass(slots=True)
class Overwrite:
    """Replace a key's value without calling its reducer."""

    value: Any
