"""Onlookers of a run. Each is loaded only when something would hear it."""

from __future__ import annotations

import logging
import os
import sys
import time
from typing import TYPE_CHECKING, Any

from signoff.engine.drivers.effects import Steps
from signoff.engine.tasks.frame import LANGCHAIN_CONFIG, Frame
from signoff.errors import GraphBubbleUp

if TYPE_CHECKING:
    from signoff.engine.observe.streams import Sink
    from signoff.engine.run.run import Run

logger = logging.getLogger("signoff.engine")
_TRACING_VARIABLES = ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING_V2")


class Watcher:
    """Wraps the generator of a run, and that of each node or call in it."""

    def run(self, run: Run, input: Any, steps: Steps[Any]) -> Steps[Any]:
        return steps

    def work(self, frame: Frame, name: str, input: Any, steps: Steps[Any]) -> Steps[Any]:
        return steps


class _Log(Watcher):
    def run(self, run: Run, input: Any, steps: Steps[Any]) -> Steps[Any]:
        return self._timed(logging.DEBUG if run.caller else logging.INFO, f"graph {run.program.name!r}", run, steps)

    def work(self, frame: Frame, name: str, input: Any, steps: Steps[Any]) -> Steps[Any]:
        return self._timed(logging.DEBUG, f"node {name!r}", frame.run, steps)

    def _timed(self, level: int, what: str, run: Run, steps: Steps[Any]) -> Steps[Any]:
        started, outcome = time.perf_counter(), "stopped"
        try:
            value = yield from steps
            outcome = "paused" if run.interrupts else "returned"
            return value
        except GraphBubbleUp:
            outcome = "paused"
            raise
        except Exception as error:
            outcome = f"raised {type(error).__name__}"
            raise
        finally:
            logger.log(
                level, "%s on thread %r %s after %.3fs", what, run.thread_id, outcome, time.perf_counter() - started
            )


def _langchain_listens() -> bool:
    """Whether LangChain has listeners that are in no config: LangSmith, or a handler set by a `with` block."""
    if any(os.environ.get(name, "").lower() == "true" for name in _TRACING_VARIABLES):
        return True
    context = sys.modules.get("langchain_core.tracers.context")
    return bool(context and (context.tracing_v2_callback_var.get() or context.run_collector_var.get()))


def watchers_for(run: Run, sinks: list[Sink]) -> list[Watcher]:
    """Innermost first."""
    found: list[Watcher] = []
    if run.caller is not None:
        found += [watcher for watcher in run.caller.run.watchers if getattr(watcher, "inherited", False)]
    for sink in sinks:
        if "messages" in sink.modes:
            from signoff.engine.observe.tokens import Messages

            found.append(Messages(run, sink))
    if run.callbacks or (LANGCHAIN_CONFIG in sys.modules and _langchain_listens()):
        from signoff.engine.observe.callbacks import Callbacks

        found.append(Callbacks())
    if (trace := sys.modules.get("opentelemetry.trace")) and not isinstance(
        trace.get_tracer_provider(), trace.ProxyTracerProvider
    ):
        from signoff.engine.observe.spans import Spans

        found.append(Spans())
    if logger.isEnabledFor(logging.INFO):
        found.append(_Log())
    return found
