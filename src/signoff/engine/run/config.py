"""Merging a call's config with the graph's own and with that of the code around the call."""

import sys
from collections.abc import Mapping
from typing import Any

from signoff.engine.program import Program
from signoff.engine.tasks.frame import FRAME_KEY, LANGCHAIN_CONFIG, Frame, running
from signoff.model.secrets import without_secrets
from signoff.model.text import checked_name

_OPTIONS = frozenset(["tags", "metadata", "callbacks", "run_name", "run_id", "max_concurrency", "recursion_limit"])
_SIMPLE = frozenset(["configurable", "recursion_limit"])
PLACE_KEYS = ("checkpoint_id", "checkpoint_ns", "checkpoint_map", FRAME_KEY)


def merge(base: Mapping[str, Any] | None, over: Mapping[str, Any] | None, *, add_callbacks: bool) -> dict[str, Any]:
    """`base` with `over` on top. Keys that are no option belong to `configurable`."""
    merged = dict(base or ())
    configurable = merged["configurable"] = dict(merged.get("configurable") or ())
    for key, value in (over or {}).items():
        if value is None:
            continue
        if key == "configurable":
            configurable.update(value)
        elif key not in _OPTIONS:
            configurable[key] = value
        elif key == "tags":
            merged[key] = list(dict.fromkeys([*merged.get(key, ()), *value]))
        elif key == "metadata":
            merged[key] = {**merged.get(key, {}), **value}
        elif key == "callbacks" and add_callbacks and merged.get(key):
            from langchain_core.runnables.config import merge_configs

            merged[key] = merge_configs({"callbacks": merged[key]}, {"callbacks": value})["callbacks"]
        else:
            merged[key] = value
    return merged


def resolve(program: Program, given: Mapping[str, Any] | None) -> tuple[dict[str, Any], Frame | None]:
    """The config of a call, and the frame that it runs inside if it is a subgraph's."""
    if given and _SIMPLE.issuperset(given) and given.get("configurable"):
        config = {**given}
        config["configurable"] = {**given["configurable"]}
    else:
        config = merge(None, given, add_callbacks=False)
    own = config["configurable"]
    caller = running(own)
    langchain = sys.modules.get(LANGCHAIN_CONFIG)
    around = (langchain and langchain.var_child_runnable_config.get()) or (caller and caller.config())
    if caller is not None and "thread_id" in own and _is_own_thread(program, caller, own):
        caller, around = None, {**(around or {}), "configurable": {}}
    if caller is None and FRAME_KEY in own:
        config["configurable"] = {key: value for key, value in own.items() if key not in PLACE_KEYS}
    if around:
        inherited = {key: value for key, value in around.items() if key not in ("run_id", "run_name")}
        if caller is None and FRAME_KEY in inherited.get("configurable", ()):
            inherited["configurable"] = {}
        config = merge(merge(None, inherited, add_callbacks=False), config, add_callbacks=False)
    if program.config:
        config = merge(program.config, config, add_callbacks=True)
        if around and "recursion_limit" in program.config and "recursion_limit" not in (given or ()):
            config["recursion_limit"] = program.config["recursion_limit"]
    for limit in ("recursion_limit", "max_concurrency"):
        if limit in config and not (isinstance(value := config[limit], int) and value >= 1):
            if value is not None:
                raise ValueError(f"{limit} must be a whole number of at least 1, not {value!r}.")
            del config[limit]
    return config, caller


def _is_own_thread(program: Program, caller: Frame, own: Mapping[str, Any]) -> bool:
    """Whether a graph that is called inside a node, with a thread id, is a run of its own."""
    if str(own["thread_id"]) != str(caller.run.given.get("thread_id")):
        return True
    saver = program.checkpointer
    return (
        FRAME_KEY not in own and not isinstance(saver, bool | None) and saver is not caller.run.top.program.checkpointer
    )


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
