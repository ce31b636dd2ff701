"""Telling LangChain's callback handlers of a run and its nodes, as chains."""

from collections.abc import Callable
from functools import partial
from typing import Any

from langchain_core.callbacks import AsyncCallbackManager, CallbackManager

from signoff.engine.drivers.effects import Call, Steps
from signoff.engine.observe.watchers import Watcher
from signoff.engine.run.run import Run
from signoff.engine.tasks.frame import Frame
from signoff.errors import GraphBubbleUp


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


def _chain(steps: Steps[Any], opened: Callable[[Any], None], tap: bool, *args: Any, **named: Any) -> Steps[Any]:
    chain = yield partial(_start, CallbackManager, **named), partial(_start, AsyncCallbackManager, **named), args, None
    opened(chain.get_child())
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
    for handler in chain.handlers if tap else ():
        # It is how `astream_events` comes by a node's on_chain_stream event.
        if hasattr(handler, "tap_output_iter"):
            list(handler.tap_output_iter(chain.run_id, iter([value])))
    yield _tell(chain, "on_chain_end", value)
    return value


class Callbacks(Watcher):
    def run(self, run: Run, input: Any, steps: Steps[Any]) -> Steps[Any]:
        config = run.config
        thread = {"thread_id": run.given["thread_id"]} if "thread_id" in run.given else {}
        about = (run.callbacks, config.get("tags"), None, {**thread, **config.get("metadata", {})}, input)
        name = config.get("run_name") or run.program.name
        return _chain(steps, partial(setattr, run, "callbacks"), False, *about, name=name, run_id=config.get("run_id"))

    def work(self, frame: Frame, name: str, input: Any, steps: Steps[Any]) -> Steps[Any]:
        if frame.hidden:
            return steps
        about = (
            frame.callbacks or frame.run.callbacks,
            None,
            [f"graph:step:{frame.head.step + 1}"],
            frame.metadata(),
            input,
        )
        return _chain(steps, partial(setattr, frame, "callbacks"), True, *about, name=name)
