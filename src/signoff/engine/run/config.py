"""Merging a call's config with the graph's own and with that of the code around the call."""

from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any

from signoff.engine import hooks
from signoff.engine.frames import Frame, running
from signoff.engine.program import Program
from signoff.engine.run.settings import Options, Settings
from signoff.model.config import FRAME_KEY, PLACE_KEYS
from signoff.model.runtime import RunControl

_OPTIONS = frozenset(["tags", "metadata", "callbacks", "run_name", "run_id", "max_concurrency", "recursion_limit"])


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
            merged[key] = hooks.plugged.merged_callbacks(merged[key], value)
        else:
            merged[key] = value
    return merged


def settings_for(
    program: Program, given: Mapping[str, Any] | None, options: Options, *, alone: bool = False
) -> tuple[Settings, Frame | None]:
    """The settings of a call and, if it is a subgraph's, the frame that calls. One that is `alone` never is."""
    config = merge(None, given, add_callbacks=False)
    caller, around = _surroundings(program, config["configurable"])
    if caller is None and FRAME_KEY in config["configurable"]:
        config["configurable"] = {key: item for key, item in config["configurable"].items() if key not in PLACE_KEYS}
    if around:
        config = merge(merge(None, around, add_callbacks=False), config, add_callbacks=False)
    if program.config:
        inherited, own = around.get("metadata", {}), program.config.get("metadata", {})
        beaten = {key: own[key] for key in own.keys() & inherited.keys() if config["metadata"][key] == inherited[key]}
        config = merge(program.config, config, add_callbacks=True)
        config.get("metadata", {}).update(beaten)
        if around and "recursion_limit" in program.config and "recursion_limit" not in (given or ()):
            config["recursion_limit"] = program.config["recursion_limit"]
    for limit in ("recursion_limit", "max_concurrency"):
        if limit in config and not (isinstance(config[limit], int) and config[limit] >= 1):
            raise ValueError(f"{limit} must be a whole number of at least 1, not {config[limit]!r}.")
    caller = None if alone else caller
    if caller is not None:  # The caller's may be one that refuses the values which were not stored.
        config["configurable"] = type(caller.run.settings.configurable)(config["configurable"])
    return _settings(program, config, options, caller.run.settings if caller else None), caller


def _surroundings(program: Program, own: Mapping[str, Any]) -> tuple[Frame | None, dict[str, Any]]:
    """The frame of which a call is a subgraph, and the config that it inherits from the code around it."""
    caller = running(own)
    around = hooks.plugged.config_around() or (caller and hooks.plugged.config_of(caller))
    if not around:
        return None, {}
    inherited = {key: value for key, value in around.items() if key not in ("run_id", "run_name")}
    if caller is not None and "thread_id" in own and _is_own_thread(program, caller, own):
        return None, inherited | {"configurable": {}}
    if caller is None and FRAME_KEY in inherited.get("configurable", ()):
        inherited["configurable"] = {}
    return caller, inherited


def _is_own_thread(program: Program, caller: Frame, own: Mapping[str, Any]) -> bool:
    """Whether a graph that is called inside a node, with a thread id, is a run of its own."""
    if str(own["thread_id"]) != str(caller.run.settings.configurable.get("thread_id")):
        return True
    saver = program.checkpointer
    return (
        FRAME_KEY not in own
        and not isinstance(saver, bool | None)
        and saver is not caller.run.top.settings.program.checkpointer
    )


def _settings(program: Program, config: dict[str, Any], options: Options, outer: Settings | None) -> Settings:
    context, schema = options.context, program.blueprint.context_schema
    if isinstance(context, dict) and (is_dataclass(schema) or hasattr(schema, "model_validate")):
        context = schema(**context)
    return Settings(
        program,
        options,
        config,
        config["configurable"],
        before=program.interrupt_before_nodes if options.before is None else options.before,
        after=program.interrupt_after_nodes if options.after is None else options.after,
        context=outer.context if outer and context is None else context,
        store=outer.store if outer and outer.store is not None else program.store,
        cache=outer.cache if outer and outer.cache is not None else program.cache,
        output=options.output or program.blueprint.output,
        control=options.control or (outer.control if outer else RunControl()),
    )
