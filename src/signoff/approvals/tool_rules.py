"""The `approval` argument: which tools wait for a person, and on what terms."""

from collections.abc import Callable, Collection, Mapping
from fnmatch import fnmatchcase
from typing import Any, Literal, NamedTuple, TypedDict

from signoff.graph.callables import is_async
from signoff.model.people import Actor
from signoff.model.terms import Approvers, Names, Terms, terms_of
from signoff.model.text import Duration


class ToolApproval(TypedDict, total=False):
    """The terms on which a tool may run: those of `approve()`, and `when`."""

    when: Callable[[dict[str, Any]], object]
    """Given the arguments as the tool would get them, says whether this call needs approval."""
    message: str | Callable[[dict[str, Any]], str]
    editable: bool
    approvers: Approvers
    """Names, or a function of the same arguments that gives them."""
    quorum: int
    requester: Actor | str
    timeout: Duration
    on_timeout: Literal["reject", "approve"]
    remind: Duration
    escalate: tuple[Duration, Names]


Approvals = Mapping[str, bool | ToolApproval]


class Rule(NamedTuple):
    terms: Terms
    when: Callable[[dict[str, Any]], object] | None = None
    message: str | Callable[[dict[str, Any]], str] | None = None
    must_be_editable: bool = False


def _rule(name: str, given: Any) -> Rule:
    if given is not True and not isinstance(given, Mapping):
        raise TypeError(f"The approval for {name!r} takes True, False or a dict of options, not {given!r:.100}.")
    options = {} if given is True else dict(given)
    if unknown := options.keys() - ToolApproval.__annotations__.keys():
        raise ValueError(
            f"The approval for {name!r} has no option {min(map(str, unknown))!r}. "
            f"The options are {', '.join(ToolApproval.__annotations__)}."
        )
    when, message = options.pop("when", None), options.pop("message", None)
    for option, value in {"when": when, "message": None if isinstance(message, str) else message}.items():
        if value is not None and (not callable(value) or is_async(value)):
            raise TypeError(f"{option!r} in the approval for {name!r} takes a sync function, not {value!r:.100}.")
    return Rule(terms_of(**{"editable": True, **options}), when, message, bool(options.get("editable")))


def _covers(entry: str, name: str) -> bool:
    return entry == name or fnmatchcase(name, entry)


class Rules:
    """Rules by a tool's name or a pattern such as `delete_*`. None stands for `False`, which exempts."""

    def __init__(self, approval: Approvals | None) -> None:
        if not isinstance(approval, Mapping | None) or not all(isinstance(name, str) for name in approval or ()):
            raise TypeError(f"approval takes a dict by tool name, such as {{'refund': True}}, not {approval!r:.100}.")
        self.entries = {
            name: None if given is False else _rule(name, given) for name, given in (approval or {}).items()
        }

    def __bool__(self) -> bool:
        return any(self.entries.values())

    def matching(self, tool: str) -> list[str]:
        return [entry for entry in self.entries if _covers(entry, tool)]

    def of(self, tool: str) -> list[Rule]:
        """A name outranks any pattern, and a pattern one that covers it. Those that remain all apply."""
        found = [tool] if tool in self.entries else self.matching(tool)
        wider = {one for one in found for other in found if _covers(one, other) and not _covers(other, one)}
        return [rule for entry in found if entry not in wider and (rule := self.entries[entry])]

    def checked(self, tools: Collection[str]) -> "Rules":
        """A misspelt name or pattern would leave its tools unguarded, so it is refused."""
        for entry in self.entries:
            if entry not in tools and not any(_covers(entry, tool) for tool in tools):
                raise ValueError(f"approval names {entry!r}, which is not a tool here. The tools are {list(tools)}.")
        return self
