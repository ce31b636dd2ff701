"""Building graphs."""

from typing import TYPE_CHECKING, Any

from signoff.constants import END, START
from signoff.graph.state import StateGraph

if TYPE_CHECKING:
    from signoff.graph.message import MessageGraph, MessagesState, add_messages
else:

    def __getattr__(name: str) -> Any:
        # These load langchain-core, which takes most of a second.
        if name in ("MessageGraph", "MessagesState", "add_messages"):
            from signoff.graph import message

            return getattr(message, name)
        raise AttributeError(f"module 'signoff.graph' has no attribute {name!r}")


__all__ = ["END", "START", "MessageGraph", "MessagesState", "StateGraph", "add_messages"]
