"""Classes that libraries import, subclass or name in annotations, for features that signoff refuses."""

from typing import Any, NoReturn


class RemoteGraph:
    def __new__(cls, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError(
            f"signoff cannot make {cls.__name__}: it does not run a graph on another server. "
            "Call that server with langgraph_sdk's client in a node."
        )
