"""OpenTelemetry spans for runs, nodes and waits. They carry names and ids, never state or answers."""

from functools import partial
from typing import Any

from opentelemetry import context, trace

from signoff.engine.drivers.effects import Steps
from signoff.engine.observe.watchers import Watcher
from signoff.engine.run.run import Run
from signoff.engine.tasks.frame import Frame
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

    def run(self, run: Run, input: Any, steps: Steps[Any]) -> Steps[Any]:
        span = self._tracer.start_span(f"run {run.program.name}", run.context.copy().run(context.get_current))
        self._within = trace.set_span_in_context(span)
        try:
            return (yield from _during(span, steps))
        finally:
            span.set_attributes({"signoff.graph": run.program.name, "signoff.thread_id": run.thread_id})
            if run.interrupts:
                span.set_attribute("signoff.paused", True)
            span.end()

    def work(self, frame: Frame, name: str, input: Any, steps: Steps[Any]) -> Steps[Any]:
        within = frame.parent.context().copy().run(context.get_current) if frame.parent else self._within
        attributes: dict[str, Any] = {"signoff.node": frame.node.name, "signoff.step": frame.head.step + 1}
        span = self._tracer.start_span(f"{'call' if frame.parent else 'node'} {name}", within, attributes=attributes)
        frame.hooks = [*frame.hooks, partial(context.attach, trace.set_span_in_context(span))]
        try:
            return (yield from _during(span, steps))
        finally:
            span.end()
            for question in frame.consumed:
                about = {"signoff.question_id": question.id, "signoff.outcome": question.outcome or question.status}
                wait = self._tracer.start_span(
                    f"wait {name}", within, attributes=about, start_time=int(question.asked_at * 1e9)
                )
                wait.end(int((question.closed_at or question.asked_at) * 1e9))
