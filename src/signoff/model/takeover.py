"""What the engine and the store know of taking over LangGraph's tables."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Final, Protocol

IMPORTED: Final = "imported"
"""A record under this word says that LangGraph began its task or call. What is inside is then counted as it was there:
`@task` calls of all names together, and the questions and subgraphs of tool calls with those of their node."""
UNFOLDED: Final = "+:"
"""Before a state's key: the writes that make its value, for a subgraph whose reducer was not at hand."""

FUNCTION_NAMES: set[str] = set()
"""The names of this process's `@task` and `@entrypoint` functions. LangGraph's rows have only a digest of one."""


class Takeover(Protocol):
    def open(self, program: Any, thread_id: str, *places: dict[str, Any]) -> None: ...
    def check(self, thread_id: str) -> object: ...
    def refuse_waiting(self, thread_id: str) -> None: ...
    def listed(self, place: Mapping[str, Any], match: Mapping[str, Any], before: Any) -> Iterator[Any]: ...
    def count_waiting(self) -> int: ...
    def note_deleted(self, tx: Any, thread_id: str) -> None: ...
    def erase(self, tx: Any, thread_id: str) -> bool: ...
    def bring_items(self) -> None: ...


takeover_of: Callable[[Any], Takeover]
"""Makes one for a database. The package sets it when it is imported."""
