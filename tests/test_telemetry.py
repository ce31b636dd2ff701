import json
import logging
import subprocess
import sys
from typing import TypedDict

from signoff.graph import START, StateGraph
from signoff.types import interrupt

# A process can set its tracer provider only once, so this runs in one of its own.
TRACED = """
import json
from typing import TypedDict
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from signoff import approve, once
from signoff.checkpoint.memory import InMemorySaver
from signoff.graph import START, StateGraph
from signoff.types import Command

exporter, provider = InMemorySpanExporter(), TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
tracer = trace.get_tracer("shop")

def pay():
    tracer.start_span("bank").end()

def refund(state):
    if approve("refund", {"card": "secret-card"}):
        once("pay", pay)

graph = StateGraph(TypedDict("State", {"n": int})).add_node(refund).add_edge(START, "refund")
graph, thread = graph.compile(InMemorySaver(), name="refunds"), {"configurable": {"thread_id": "t"}}
graph.invoke({"n": 1}, thread)
with tracer.start_as_current_span("request"):
    graph.invoke(Command(resume=True), thread)
spans = exporter.get_finished_spans()
names = {span.context.span_id: span.name for span in spans}
print(json.dumps([[s.name, s.parent and names[s.parent.span_id], dict(s.attributes), s.status.is_ok] for s in spans]))
"""


def test_runs_nodes_calls_and_waits_are_spans_that_nest_with_the_users_own():
    printed = subprocess.run([sys.executable, "-c", TRACED], capture_output=True, text=True, check=True).stdout
    spans = json.loads(printed)
    assert [(name, parent) for name, parent, _, _ in spans] == [
        ("node refund", "run refunds"),
        ("run refunds", None),
        ("bank", "call pay"),
        ("call pay", "node refund"),
        ("node refund", "run refunds"),
        ("wait refund", "run refunds"),
        ("run refunds", "request"),
        ("request", None),
    ]
    assert spans[1][2] == {"signoff.graph": "refunds", "signoff.thread_id": "t", "signoff.paused": True}
    assert spans[5][2]["signoff.outcome"] == "approved"
    assert all(ok for *_, ok in spans), "a pause is no error"
    assert "secret-card" not in printed


def test_runs_and_nodes_are_logged(memory, caplog):
    builder = StateGraph(TypedDict("State", {"n": int})).add_node("ask", lambda state: {"n": interrupt("How many?")})
    with caplog.at_level(logging.DEBUG, "signoff"):
        builder.add_edge(START, "ask").compile(memory, name="count").invoke({}, {"configurable": {"thread_id": "t"}})
    assert [(record.levelname, record.getMessage().partition(" after")[0]) for record in caplog.records] == [
        ("DEBUG", "node 'ask' on thread 't' paused"),
        ("INFO", "graph 'count' on thread 't' paused"),
    ]
