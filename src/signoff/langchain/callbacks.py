"""Telling LangChain's callback handlers of a run and its nodes, as chains."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

from langchain_core.callbacks import AsyncCallbackManager, BaseCallbackHandler, CallbackManager

from signoff.engine.drivers.effects import Call, Steps
from signoff.engine.frames import Frame, Result, Watcher
from signoff.engine.run.settings import Settings
from signoff.engine.tasks.parts import Environment
from signoff.errors import GraphBubbleUp
from signoff.langchain.config import metadata_of
from signoff.model.options import TracePolicy


def _start(manager: Any, callbacks: Any, tags: Any, local_tags: Any, metadata: Any, input: Any, **named: Any) -> Any:
    configured = manager.configure(
        callbacks, inheritable_tags=tags, local_tags=local_tags, inheritable_metadata=metadata
    )
    return configured.on_chain_start(None, input, **named)


def _tell(chain: Any, event: str, value: Any) -> Call:
    """A request to report an event, in the way of whichever driver started the chain."""
    method = getattr(chain, event)
    if type(chain).__name__.startswith("Async"):
        return getattr(chain.get_sync(), event), method, (value,), None
    return method, None, (value,), None


def _recorded(process: Callable[[Any], Any] | None, value: Any) -> Any:
    try:
        return value if process is None else process(value)
    except Exception:
        logging.getLogger("signoff.engine").exception("A trace policy failed, so nothing was recorded.")
        return {}


def _chain(
    steps: Steps[Any], env: Environment, process: Callable[[Any], Any] | None, *args: Any, **named: Any
) -> Steps[Any]:
    starts = partial(_start, CallbackManager, **named), partial(_start, AsyncCallbackManager, **named)
    chain = yield *starts, (env.callbacks, *args), None
    env.enter_chain(chain.get_child())
    try:
        value = yield from steps
    except GeneratorExit:
        raise
    except GraphBubbleUp:
        yield _tell(chain, "on_chain_end", None)
        raise
    except BaseException as error:
        yield _tell(chain, "on_chain_error", error)
        raise
    is_run = type(value) is Result
    shown = value.output if is_run else _recorded(process, value)
    for handler in () if is_run else chain.handlers:
        # It is how `astream_events` comes by a node's on_chain_stream event.
        if hasattr(handler, "tap_output_iter"):
            list(handler.tap_output_iter(chain.run_id, iter([shown])))
    yield _tell(chain, "on_chain_end", shown)
    return value


class Callbacks(Watcher):
    def run(self, settings: Settings, env: Environment, input: Any, steps: Steps[Result]) -> Steps[Result]:
        config, configurable = settings.config, settings.configurable
        thread = {"thread_id": configurable["thread_id"]} if "thread_id" in configurable else {}
        about = (config.get("tags"), None, {**thread, **config.get("metadata", {})}, input)
        name = config.get("run_name") or settings.program.name
        return _chain(steps, env, None, *about, name=name, run_id=config.get("run_id"))

    def work(self, frame: Frame, name: str, input: Any, steps: Steps[Any]) -> Steps[Any]:
        if frame.hidden:
            return steps
        tags = [f"graph:step:{frame.site.head.step + 1}"]
        policy = (frame.parent is None and frame.node.trace_policy) or TracePolicy()
        about = (None, tags, metadata_of(frame), _recorded(policy.process_inputs, input))
        return _chain(steps, frame.env, policy.process_outputs, *about, name=name)


class Progress(BaseCallbackHandler):
    """Counts what is reported from inside some code as progress, for its idle timeout."""

    run_inline = True

    def __init__(self, frame: Frame) -> None:
        self._frame = frame

    def _beat(self, *_: Any, **__: Any) -> None:
        self._frame.progress()

    on_llm_new_token = on_llm_start = on_llm_end = on_chain_start = on_chain_end = on_tool_start = on_tool_end = _beat
