"""The `RunnableConfig` that running code has around it, with the keys that libraries look for in LangGraph's."""

from collections.abc import Iterable, Sequence
from typing import Any

from signoff.constants import PULL, PUSH
from signoff.engine.frames import Frame, current, running
from signoff.engine.tasks.injection import runtime_of, triggers_of
from signoff.langchain import foreign
from signoff.model import ids
from signoff.model.config import CONFIG_KEY_READ, CONFIG_KEY_RUNTIME, CONFIG_KEY_SEND, FRAME_KEY
from signoff.model.control import UNSET
from signoff.model.modules import loaded

MODULE = "langchain_core.runnables.config"
_METADATA_KEYS = ("thread_id", "checkpoint_id", "checkpoint_ns", "task_id", "run_id", "assistant_id", "graph_id")


def config_around() -> Any:
    """That of the tool or runnable which is running, if one is."""
    return (module := loaded(MODULE)) and module.var_child_runnable_config.get()


def enter(frame: Frame) -> None:
    if module := loaded(MODULE):
        module.var_child_runnable_config.set(config_of(frame))
        foreign.watch()


def merged_callbacks(one: Any, other: Any) -> Any:
    from langchain_core.runnables.config import merge_configs

    return merge_configs({"callbacks": one}, {"callbacks": other})["callbacks"]


def _shown_name(frame: Frame) -> str:
    if frame.nesting is None:
        return frame.node.name
    return _shown_name(frame.nesting.parent) if frame.nesting.hidden else frame.nesting.label.partition(":")[0]


def metadata_of(frame: Frame) -> dict[str, Any]:
    settings, site = frame.run.settings, frame.site
    head, node = site.head, site.node
    return {
        **{key: settings.configurable[key] for key in _METADATA_KEYS if settings.configurable.get(key)},
        **settings.config.get("metadata", {}),
        **(node.metadata or {}),
        "langgraph_step": head.step + 1,
        "langgraph_node": _shown_name(frame),
        "langgraph_triggers": triggers_of(frame),
        "langgraph_path": (PULL, node.name) if site.arg is UNSET else (PUSH, site.number, False),
        "langgraph_checkpoint_ns": frame.ns,
        "signoff_ns": head.ns,
    }


def config_of(frame: Frame) -> dict[str, Any]:
    """The code's `RunnableConfig`."""
    if frame.env.config is not None:
        return frame.env.config
    run, head, metadata = frame.run, frame.site.head, metadata_of(frame)
    heads = {**run.position.place.parents, head.ns: head.seq}
    configurable = run.settings.configurable.copy()
    configurable |= {
        "checkpoint_map": {ns: ids.checkpoint_id(run.thread.nonce, seq) for ns, seq in heads.items()},
        "checkpoint_id": None,
        "checkpoint_ns": metadata["langgraph_checkpoint_ns"],
        FRAME_KEY: frame,
        **({} if foreign.is_loaded() else _HANDLES),
    }
    config = {key: value for key, value in run.settings.config.items() if key not in ("run_id", "run_name")}
    config.update(metadata=metadata, configurable=configurable, callbacks=frame.env.callbacks)
    return frame.env.keep_config(config)


def _send(writes: Iterable[tuple[str, Any]]) -> None:
    """Write to the state from inside a node or tool. The writes apply when its step ends, before the node's own."""
    frame = current("Writing to the state")
    frame.attempt.send(frame.run.blueprint.layout.writes(list(writes), f"a call in node {frame.node.name!r}"))


def _read(select: str | Sequence[str], fresh: bool = False) -> Any:
    """One key of the state, or a dict of several. If `fresh`, with what this task has sent so far."""
    frame = current("Reading the state")
    own = reversed([each for each in frame.outwards() if fresh and each.run is frame.run])
    values = frame.run.position.preview([write for each in own for write in each.attempt.sent])
    return values.get(select) if isinstance(select, str) else {key: values[key] for key in select if key in values}


class _CurrentRuntime:
    """Stands for the `Runtime` of whichever code looks at it."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or (frame := running()) is None:
            raise AttributeError(name)
        return getattr(runtime_of(frame), name)


_HANDLES = {CONFIG_KEY_SEND: _send, CONFIG_KEY_READ: _read, CONFIG_KEY_RUNTIME: _CurrentRuntime()}
