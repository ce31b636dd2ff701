"""However a run is broken up, it ends where an unbroken run does.

SIGNOFF_SEEDS=0:500 runs other seeds than the usual ones.
"""

import asyncio
import os
import random
from contextlib import aclosing, closing, suppress
from itertools import islice

import pytest

from signoff.checkpoint.base import open_saver
from signoff.errors import GraphDrained
from signoff.runtime import RunControl
from signoff.types import Command
from tests.graph import random_graphs

SEEDS = range(*map(int, os.environ.get("SIGNOFF_SEEDS", "0:8").split(":")))
INPUT = {"log": [], "peak": 1}


class Outage(Exception):
    pass


class Weather:
    """Decides, as each node is about to finish, whether it fails or the run is drained."""

    def __init__(self, rng):
        self.rng, self.finished, self.control = rng, [], RunControl()

    def __call__(self, entry):
        luck = self.rng.random()
        if luck < 0.12:
            raise Outage(entry)
        if luck < 0.24:
            self.control.request_drain()
        self.finished.append(entry)


def walk_away(graph, driver, given, thread, chunks, **options):
    """Read some chunks of a stream and close it."""
    if not driver.is_async:
        with closing(graph.stream(given, thread, **options)) as stream:
            return list(islice(stream, chunks))

    async def read():
        async with aclosing(graph.astream(given, thread, **options)) as stream:
            return [await anext(stream, None) for _ in range(chunks)]

    return asyncio.run(read())


def broken_run(url, driver, plan, seed, durability, walks_away):
    """Run to the end, with a new saver and a newly built graph after every stop."""
    rng, weather = random.Random(seed), Weather(random.Random(-seed))
    thread, given = {"configurable": {"thread_id": f"{seed}-{durability}"}}, INPUT
    for _ in range(1000):
        with open_saver(url) as saver:
            graph = random_graphs.build(plan, on_run=weather, checkpointer=saver)
            weather.control = RunControl()
            options = {"durability": durability, "control": weather.control}
            with suppress(Outage, GraphDrained):
                if walks_away and rng.random() < 0.5:
                    walk_away(graph, driver, given, thread, rng.randint(1, 3), **options)
                else:
                    driver.invoke(graph, given, thread, **options)
            state = graph.get_state(thread)
        if not state.next:
            return state.values, weather.finished
        answers = {ask.id: random_graphs.answer(ask.value) for ask in state.interrupts if rng.random() < 0.7}
        given = Command(resume=answers) if answers else None
    raise AssertionError("The graph did not end.")


def check(url, driver, seed, durability):
    plan, finished, walks_away = random_graphs.draw(seed), [], seed % 2
    unbroken = random_graphs.build(plan, pauses=False, on_run=finished.append).invoke(INPUT)
    values, ran = broken_run(url, driver, plan, seed, durability, walks_away)
    assert values == unbroken
    if not walks_away:
        assert sorted(ran) == sorted(finished)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_run_that_is_paused_failed_drained_and_reopened_ends_like_an_unbroken_one(
    sqlite_url, driver, durability, seed
):
    check(sqlite_url, driver, seed, durability)


@pytest.mark.parametrize("seed", SEEDS[1::3])
def test_it_does_so_on_postgres_too(pg_url, driver, seed):
    check(pg_url, driver, seed, "exit" if seed % 4 == 0 else "sync")
