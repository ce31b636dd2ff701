"""Random graphs, drawn as plain data so that the same one can be built on signoff and on LangGraph.

Edges lead forward except for loops, which count their turns, so every graph ends. Each node logs how long the log
was when it ran, which makes the final state depend on the whole schedule.
"""

import operator
import random
from dataclasses import dataclass, field
from importlib import import_module
from typing import Annotated, TypedDict

CROWDED = 25
"""Past this many log entries nothing loops or fans out any more."""


def higher(one, other):
    return max(one, other)


class Seed(TypedDict, total=False):
    peak: Annotated[int, higher]


class State(Seed, total=False):
    log: Annotated[list, operator.add]


@dataclass
class Step:
    name: str
    edges: list = field(default_factory=list)
    choices: list = field(default_factory=list)
    sends: list = field(default_factory=list)
    back: str | None = None
    by_command: bool = False
    """Choices, sends and loops come from the node's `Command`, not from a conditional edge."""
    defer: bool = False
    silent: bool = False
    questions: int = 0
    inner: "Plan | None" = None
    calls_inner: bool = False


@dataclass
class Plan:
    steps: list
    entries: list
    routed_entry: bool
    joins: list
    before: list
    after: list


def draw(seed):
    return _plan(random.Random(seed), "", depth=0)


def _some(rng, names, most):
    return rng.sample(names, rng.randint(1, min(most, len(names)))) if names else []


def _plan(rng, prefix, depth):
    # Shuffled, so that the order of names is not the order of the edges.
    names = [prefix + letter for letter in rng.sample("abcdefg", rng.randint(2, 3 if depth else 7))]
    steps = [_step(rng, names, index, depth) for index in range(len(names))]
    joins = [
        (rng.sample(names[:index], 2), name) for index, name in enumerate(names) if index > 1 and rng.random() < 0.3
    ]
    before, after = ([name for name in names if rng.random() < 0.08] for _ in range(2))
    entries = names[:1] + [name for name in names[1:3] if rng.random() < 0.3]
    return Plan(steps, entries, rng.random() < 0.2, joins, before, after)


def _step(rng, names, index, depth):
    step, later = Step(names[index]), names[index + 1 :]
    step.edges = _some(rng, later[:3], 2) if rng.random() < 0.7 else []
    step.choices = _some(rng, later, 3) if rng.random() < 0.3 else []
    step.sends = _some(rng, later, 1) * rng.randint(1, 2) if rng.random() < 0.25 else []
    step.back = rng.choice(names[: index + 1]) if rng.random() < 0.15 else None
    step.defer = rng.random() < 0.12
    if depth < 2 and rng.random() < 0.15:
        step.inner, step.calls_inner = _plan(rng, step.name, depth + 1), rng.random() < 0.4
    else:
        step.by_command, step.silent = rng.random() < 0.35, not step.back and rng.random() < 0.08
        step.questions = rng.choices([0, 1, 2], [14, 5, 1])[0]
    return step


def answer(question):
    return f"yes to {question}"


def build(plan, library="signoff", *, pauses=True, on_run=lambda name: None, nested=False, **options):
    """Compile a plan. Without `pauses` it has no breakpoints, and its nodes know the answers."""
    types, graph = import_module(f"{library}.types"), import_module(f"{library}.graph")
    builder = graph.StateGraph(State, input_schema=Seed if nested else State)
    for step in plan.steps:
        inner = step.inner and build(step.inner, library, pauses=pauses, on_run=on_run, nested=True)
        route = _router(step, types.Send)
        if inner is None:
            action = _worker(step, types.interrupt if pauses else answer, types.Command, route, on_run)
        else:
            action = _caller(inner) if step.calls_inner else inner
        builder.add_node(step.name, action, defer=step.defer)
        for target in step.edges:
            builder.add_edge(step.name, target)
        if not step.by_command and (step.choices or step.sends or step.back):
            builder.add_conditional_edges(step.name, route)
    for sources, target in plan.joins:
        builder.add_edge(sources, target)
    if plan.routed_entry:
        builder.add_conditional_edges(graph.START, lambda state: plan.entries)
    for name in () if plan.routed_entry else plan.entries:
        builder.add_edge(graph.START, name)
    stops = {"interrupt_before": plan.before, "interrupt_after": plan.after} if pauses else {}
    return builder.compile(**stops, **options)


def _router(step, send):
    def route(state):
        log = state["log"]
        targets = [step.choices[len(log) % len(step.choices)]] if step.choices else []
        if len(log) < CROWDED:
            if step.back and sum(entry.startswith(step.name) for entry in log) < 3:
                targets.append(step.back)
            targets += [send(name, {**state, "item": item}) for item, name in enumerate(step.sends)]
        return targets

    return route


def _worker(step, ask, command, route, on_run):
    def work(state):
        entry = f"{step.name} saw {len(state['log'])}/{state['peak']}/{state.get('item', '-')}"
        answers = [ask(f"{entry} #{number}") for number in range(step.questions)]
        on_run(entry)
        update = None if step.silent else {"log": [entry, *answers], "peak": len(state["log"])}
        return command(update=update, goto=route(state)) if step.by_command else update

    return work


def _caller(inner):
    def call(state):
        return {"log": inner.invoke({"peak": len(state["log"])})["log"]}

    return call
