"""The operations that a store's `batch` takes. Each has the arguments of the method that it stands for."""

from collections.abc import Mapping, Sequence
from typing import Any, Final, Literal, NamedTuple, TypeAlias

from signoff.storage.tables.items import Namespace


class NotProvided:
    """The type of an argument that was left out, where None would mean something."""

    def __bool__(self) -> bool:
        return False

    def __repr__(self) -> str:
        return "NOT_PROVIDED"


NOT_PROVIDED: Final = NotProvided()


class GetOp(NamedTuple):
    namespace: Namespace
    key: str
    refresh_ttl: bool = True


class PutOp(NamedTuple):
    namespace: Namespace
    key: str
    value: Any
    """None deletes the item."""
    index: Literal[False] | Sequence[str] | None = None  # type: ignore[assignment]
    ttl: float | NotProvided | None = None


class SearchOp(NamedTuple):
    namespace_prefix: Namespace
    filter: Mapping[str, Any] | None = None
    limit: int = 10
    offset: int = 0
    query: str | None = None
    refresh_ttl: bool = True


class MatchCondition(NamedTuple):
    """The labels that a namespace starts or ends with. "*" stands for any label."""

    match_type: Literal["prefix", "suffix"]
    path: Namespace

    def holds_for(self, namespace: Namespace) -> bool:
        way = {"prefix": 1, "suffix": -1}[self.match_type]
        pairs = zip(self.path[::way], namespace[::way], strict=False)
        return len(self.path) <= len(namespace) and all(wanted in ("*", label) for wanted, label in pairs)


class ListNamespacesOp(NamedTuple):
    match_conditions: Sequence[MatchCondition] | None = None
    max_depth: int | None = None
    limit: int = 100
    offset: int = 0


Op: TypeAlias = GetOp | PutOp | SearchOp | ListNamespacesOp
