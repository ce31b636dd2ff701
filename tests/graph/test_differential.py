"""The same random graph gives the same results, streams and `next` on signoff and on LangGraph.

SIGNOFF_SEEDS=0:3000 runs other seeds than the usual ones.
"""

import os
import random
from importlib import import_module
from itertools import chain, islice, repeat

import pytest

from tests.graph import random_graphs
from tests.takeover.kit import opened

SEEDS = range(*map(int, os.environ.get("SIGNOFF_SEEDS", "0:40").split(":")))
THREAD = {"configurable": {"thread_id": "t"}}
INPUT = {"log": [], "peak": 1}


def observe(chunks):
    """What a call's stream said, without ids and without the order inside a step; and its questions by id."""
    steps, inner, asked, paused = [[]], [], {}, False
    for path, mode, data in chunks:
        if "__interrupt__" in data:
            paused = True
            asked |= {} if path else {question.id: question.value for question in data["__interrupt__"]}
        elif path:
            inner += [repr(([part.partition(":")[0] for part in path], data))] if mode == "updates" else []
        elif mode == "updates":
            steps[-1] = sorted([*steps[-1], repr(data)])
        else:
            steps += [data, []]
    return {"steps": steps, "inner": sorted(inner), "asked": sorted(asked.values()), "paused": paused}, asked


def in_memory(library):
    return repeat((library, import_module(f"{library}.checkpoint.memory").InMemorySaver()))


def transcript(plan, hosts, seed, **options):
    """Run to the end, answering a random part of what is open at each pause. Each call takes the next of `hosts`."""
    ran, rng, given, answers = [], random.Random(seed), INPUT, {}
    for library, saver in islice(hosts, 500):
        graph = random_graphs.build(plan, library, on_run=ran.append, checkpointer=saver)
        given = import_module(f"{library}.types").Command(resume=answers) if answers else given
        seen, asked = observe(graph.stream(given, THREAD, stream_mode=["updates", "values"], subgraphs=True, **options))
        state = graph.get_state(THREAD)
        # LangGraph goes on listing an answered question whose subgraph has since stopped at a breakpoint.
        assert library == "langgraph" or {question.id for question in state.interrupts} == asked.keys()
        yield {**seen, "ran": sorted(ran), "values": state.values, "next": state.next}
        if not state.tasks:
            return
        ran.clear()
        chosen = rng.sample(seen["asked"], rng.randint(1, len(asked))) if asked else []
        answers = {id: random_graphs.answer(question) for id, question in asked.items() if question in chosen}
        given = None
    raise AssertionError("The graph did not end.")


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_graph_pauses_streams_and_ends_as_on_langgraph(seed):
    plan = random_graphs.draw(seed)
    both = (transcript(plan, in_memory(library), seed) for library in ("signoff", "langgraph"))
    for ours, theirs in zip(*both, strict=True):
        assert ours == theirs


def history(plan, library, saver):
    graph = random_graphs.build(plan, library, checkpointer=saver)
    return [
        (past.values, past.metadata["step"], [t.name for t in past.tasks]) for past in graph.get_state_history(THREAD)
    ]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_graph_that_langgraph_paused_goes_on_here_as_it_would_have_there(seed, db_url):
    plan, durability = random_graphs.draw(seed), "sync" if seed % 3 else "exit"
    expected = list(transcript(plan, in_memory("langgraph"), seed, durability=durability))
    calls_before = random.Random(seed).randint(1, max(1, len(expected) - 1))
    with opened("langgraph", db_url) as old, opened("signoff", db_url) as new:
        hosts = chain(repeat(("langgraph", old), calls_before), repeat(("signoff", new)))
        calls = transcript(plan, hosts, seed, durability=durability)
        before = list(islice(calls, calls_before))
        assert history(plan, "signoff", new) == history(plan, "langgraph", old)
        assert [*before, *calls] == expected


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_graph_without_pauses_has_the_result_and_history_that_it_has_on_langgraph(seed):
    def run(library):
        saver = import_module(f"{library}.checkpoint.memory").InMemorySaver()
        graph = random_graphs.build(random_graphs.draw(seed), library, pauses=False, checkpointer=saver)
        # Under its default durability LangGraph now and then records a join as complete a step early.
        results = [graph.invoke(INPUT, THREAD, durability="sync") for _ in range(2)]
        return results, [
            (state.values, state.next, state.metadata["step"], [task.result for task in state.tasks])
            for state in graph.get_state_history(THREAD)
        ]

    assert run("signoff") == run("langgraph")
