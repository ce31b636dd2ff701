"""Choosing who hears of a run. Each kind of watcher is loaded only when something would listen to it."""

import logging
import time
from collections.abc import Sequence
from contextvars import copy_context
from typing import Any

from signoff.constants import START
from signoff.engine import hooks
from signoff.engine.drivers.effects import Steps
from signoff.engine.frames import Audience, Frame, Result, Watcher
from signoff.engine.observe.outlet import NO_OUTLET, Outlet, Reader
from signoff.engine.run.settings import Settings
from signoff.engine.tasks.parts import Environment
from signoff.errors import GraphBubbleUp
from signoff.model.modules import loaded

logger = logging.getLogger("signoff.engine")


class _Log(Watcher):
    def __init__(self, level: int) -> None:
        self._level = level

    def run(self, settings: Settings, env: Environment, input: Any, steps: Steps[Result]) -> Steps[Result]:
        return self._timed(self._level, f"graph {settings.program.name!r}", settings, steps)

    def work(self, frame: Frame, name: str, input: Any, steps: Steps[Any]) -> Steps[Any]:
        return self._timed(logging.DEBUG, f"node {name!r}", frame.run.settings, steps)

    def _timed(self, level: int, what: str, settings: Settings, steps: Steps[Any]) -> Steps[Any]:
        thread_id = str(settings.configurable.get("thread_id", ""))
        started, outcome = time.perf_counter(), "stopped"
        try:
            value = yield from steps
            outcome = "paused" if type(value) is Result and value.interrupts else "returned"
            return value
        except GraphBubbleUp:
            outcome = "paused"
            raise
        except Exception as error:
            outcome = f"raised {type(error).__name__}"
            raise
        finally:
            logger.log(level, "%s on thread %r %s after %.3fs", what, thread_id, outcome, time.perf_counter() - started)


def audience_for(settings: Settings, caller: Frame | None, readers: Sequence[Reader] = ()) -> Audience:
    env, outer = Environment(copy_context(), settings.config.get("callbacks")), caller.run.outlet if caller else None
    outlet = NO_OUTLET
    if readers or (outer and outer.kinds):
        outlet = Outlet(readers, outer, has_calls=settings.program.blueprint.entry != START)
    return Audience(outlet, _watchers(settings, caller, readers, env), env)


def _watchers(settings: Settings, caller: Frame | None, readers: Sequence[Reader], env: Environment) -> list[Watcher]:
    """Innermost first."""
    found = [watcher for watcher in caller.run.watchers if watcher.inherited] if caller else []
    found += hooks.plugged.watchers(settings, readers, env)
    if (trace := loaded("opentelemetry.trace")) and not isinstance(
        trace.get_tracer_provider(), trace.ProxyTracerProvider
    ):
        from signoff.engine.observe.spans import Spans

        found.append(Spans())
    if logger.isEnabledFor(logging.INFO):
        found.append(_Log(logging.DEBUG if caller else logging.INFO))
    return found
