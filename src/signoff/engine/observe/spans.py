"""OpenTelemetry spans for runs, nodes and waits. They carry names and ids, never state or answers."""

from functools import partial
from typing import Any

from opentelemetry import context, trace

from signoff.engine.drivers.effects import Steps
from signoff.engine.frames import Frame, Result, Watcher
from signoff.engine.run.settings import Settings
from signoff.engine.tasks.parts import Environment
from signoff.errors import GraphInterrupt


def _during(span: trace.Span, steps: Steps[Any]) -> Steps[Any]:
    try:
        return (yield from steps)
    except GraphInterrupt:
        span.set_attribute("signoff.paused", True)
        raise
    except Exception as error:
        span.record_exception(error)
        span.set_status(trace.StatusCode.ERROR)
        raise


class Spans(Watcher):
    def __init__(self) -> None:
        self._tracer = trace.get_tracer("signoff")
        self._within: context.Context | None = None

    def run(self, settings: Settings, env: Environment, input: Any, steps: Steps[Result]) -> Steps[Result]:
        name, thread_id = settings.program.name, str(settings.configurable.get("thread_id", ""))
        attributes = {"signoff.graph": name, "signoff.thread_id": thread_id}
        span = self._tracer.start_span(f"run {name}", env.base.copy().run(context.get_current), attributes=attributes)
        self._within = trace.set_span_in_context(span)
        try:
            result: Result = yield from _during(span, steps)
            if result.interrupts:
                span.set_attribute("signoff.paused", True)
            return result
        finally:
            span.end()

    def work(self, frame: Frame, name: str, input: Any, steps: Steps[Any]) -> Steps[Any]:
        within = frame.env.base.copy().run(context.get_current) if frame.parent else self._within
        attributes: dict[str, Any] = {"signoff.node": frame.node.name, "signoff.step": frame.site.head.step + 1}
        span = self._tracer.start_span(f"{'call' if frame.parent else 'node'} {name}", within, attributes=attributes)
        frame.env.add_hook(partial(context.attach, trace.set_span_in_context(span)))
        try:
            value = yield from _during(span, steps)
        finally:
            span.end()
        for question in frame.run.ledger.decided_in(frame.scope):
            about = {"signoff.question_id": question.id, "signoff.outcome": question.outcome or question.status}
            asked_at, closed_at = (int(at * 1e9) for at in (question.asked_at, question.closed_at or question.asked_at))
            self._tracer.start_span(f"wait {name}", within, attributes=about, start_time=asked_at).end(closed_at)
        return value
