"""The parts of a call's config that are stored, and the names in it that are the engine's own."""

from collections.abc import Mapping
from typing import Any, Final

from signoff.model.secrets import without_secrets
from signoff.model.text import checked_name

FRAME_KEY: Final = "__signoff_frame"
"""Carries the running code's frame in a config, to threads that do not inherit its context."""
CONFIG_KEY_SEND: Final = "__pregel_send"
CONFIG_KEY_READ: Final = "__pregel_read"
CONFIG_KEY_RUNTIME: Final = "__pregel_runtime"
"""Under these a config lets code write to the state, read it, and find its `Runtime`."""
PLACE_KEYS: Final = ("checkpoint_id", "checkpoint_ns", "checkpoint_map", FRAME_KEY)


def thread_id_of(configurable: Mapping[str, Any]) -> str:
    if (thread_id := configurable.get("thread_id")) is None:
        raise ValueError(
            "A graph with a checkpointer needs a thread_id. Nothing ran. "
            'Pass a config such as {"configurable": {"thread_id": "order-1"}}.'
        )
    return checked_name(str(thread_id), "thread_id")


def is_plain(value: Any, depth: int = 8) -> bool:
    if type(value) in (list, tuple):
        return depth > 0 and all(is_plain(item, depth - 1) for item in value)
    if type(value) is dict:
        return depth > 0 and all(type(key) is str and is_plain(item, depth - 1) for key, item in value.items())
    return value is None or type(value) in (str, int, float, bool)


def plain_entries(mapping: Mapping[str, Any], depth: int = 8) -> dict[str, Any]:
    """The entries of a `configurable` or `metadata` that are plain data and whose names are not private."""
    return {
        key: value
        for key, value in mapping.items()
        if key != "thread_id"
        and key not in PLACE_KEYS
        and type(key) is str
        and not key.startswith(("__", "langgraph_", "signoff_"))
        and is_plain(value, depth)
    }


def stored_entries(mapping: Mapping[str, Any], depth: int = 8) -> dict[str, Any]:
    """Those of them that are stored, which credentials are not."""
    return dict(without_secrets(plain_entries(mapping, depth)))
