"""Checking a builder's graph and turning it into the engine's blueprint."""

from collections.abc import Iterable
from copy import copy
from dataclasses import fields
from typing import Any

from signoff.constants import END, ROOT_KEY, START
from signoff.engine.program import Blueprint, Node, Program, Router, Work
from signoff.engine.state import Layout, View
from signoff.graph import callables
from signoff.graph.provenance import marks_of
from signoff.graph.spec import GraphSpec, NodeOptions, NodeSpec
from signoff.langchain.foreign import refuse_value
from signoff.model.encoding.classes import Classes
from signoff.model.options import retry_policies, timeout_policy


def work_with(name: str, action: Any, options: NodeOptions, *, handles_errors: bool = False) -> Work:
    for option in (options.retry_policy, options.cache_policy, options.timeout, *retry_policies(options.retry_policy)):
        refuse_value(option, f"the options of {name!r}")
    work = callables.as_work(name, action, handles_errors=handles_errors)
    work.retry, work.cache = retry_policies(options.retry_policy), options.cache_policy
    work.timeout = timeout_policy(options.timeout)
    if work.timeout is not None and work.afn is None:
        raise ValueError(f"Node timeouts are only supported for async nodes, which can be cancelled. {name!r} is sync.")
    return work


def _node(name: str, spec: NodeSpec, defaults: NodeOptions) -> Node:
    options = spec.options.over(defaults)
    node = Node(name, work_with(name, spec.action, options), spec.view, defer=spec.defer, metadata=spec.metadata)
    node.trace_policy = spec.trace_policy
    node.destinations, node.subgraphs = spec.destinations, callables.subgraph_finder(spec.action)
    if options.error_handler is not None:
        inherited = NodeOptions(retry_policy=defaults.retry_policy, timeout=defaults.timeout)
        node.handler = work_with(f"__error_handler__{name}", options.error_handler, inherited, handles_errors=True)
    return node


def _check(builder: GraphSpec) -> None:
    links = [(start, [end]) for start, end in sorted(builder.edges)]
    links += [(start, [end]) for starts, end in sorted(builder.waiting_edges) for start in starts]
    links += [(branch.source, list((branch.paths or {}).values())) for branch in builder._branches]
    links += [(name, list(spec.destinations)) for name, spec in builder.nodes.items()]
    known = f"The nodes are {list(builder.nodes)}."
    for start, ends in links:
        if start != START and start not in builder.nodes:
            raise ValueError(f"Found edge starting at unknown node {start!r}. {known}")
        for end in ends:
            if end != END and end not in builder.nodes:
                raise ValueError(f"Found edge ending at unknown node {end!r}, from {start!r}. {known}")
    if not any(start == START for start, _ in links):
        raise ValueError(f"Graph must have an entrypoint: add an edge from START to its first node. {known}")


def _required_keys(state: View, nodes: Iterable[Node]) -> list[str]:
    keys = set(state.required)
    for node in nodes:
        keys |= node.view.required
        if node.work and isinstance(node.work.source, Program):
            keys |= {f"|{key}" for key in node.work.source.blueprint.required_keys}
    return sorted(keys)


def blueprint_of(builder: GraphSpec) -> Blueprint:
    _check(builder)
    state, input, output = map(builder._view, (builder.state_schema, builder.input_schema, builder.output_schema))
    nodes = {START: Node(START, None, input)}
    nodes |= {name: _node(name, spec, builder._defaults) for name, spec in builder.nodes.items()}
    for start, end in sorted(builder.edges):
        if end == END:
            nodes[start].to_end = True
        else:
            nodes[start].edges.append(end)
    joins = {}
    for starts, end in sorted(builder.waiting_edges):
        name = f"{'+'.join(starts)}:{end}"
        for start in starts:
            if end == END:
                nodes[start].to_end = True
            else:
                joins[name] = (frozenset(starts), end)
                nodes[start].joins.append(name)
    for branch in builder._branches:
        work = callables.as_work(callables.name_of(branch.path), branch.path)
        nodes[branch.source].routers.append(Router(work, branch.view, branch.paths))
    layout = Layout(*(copy(getattr(builder._layout, field.name)) for field in fields(Layout)))
    whole = View(single=ROOT_KEY) if ROOT_KEY in layout.reducers else View(tuple(layout.reducers))
    classes = Classes(schema for schema, _ in builder._views)
    waits = bool(joins) or any(node.defer for node in nodes.values())
    context, required = builder.context_schema, _required_keys(state, nodes.values())
    blueprint = Blueprint(nodes, layout, input, output, state, whole, classes, joins, START, context, waits, required)
    blueprint.module, blueprint.marks = builder._module, marks_of(nodes.values())
    return blueprint
