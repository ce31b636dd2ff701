"""What the inbox and a worker cost with many pending questions, against what they cost with few."""

import random
from statistics import median

from bench import seeding
from bench.probes import Effort, expect, fresh, postgres, sqlite_file, timed
from bench.report import Table, duration, times
from bench.workers import Desk, running

PAGE = 50
LIMIT = 3


def costs(db: str, count: int, samples: int, pick_up: bool) -> dict[str, float]:
    """Median seconds of each operation, on a database seeded with `count` questions."""
    from signoff import Actor, Worker

    def page(actor: Actor | None) -> None:
        expect(len(desk.inbox.pending(actor=actor, limit=PAGE)) == PAGE, "the page is full")

    chosen = random.Random(0).sample(range(count), 2 * samples)
    with Desk(db) as desk:
        member, worker = Actor("ben", seeding.TEAMS[:1]), Worker(desk.graph)
        found = {
            "a page of the inbox": [timed(page, None) for _ in range(samples)],
            "a page for one approver": [timed(page, member) for _ in range(samples)],
            "an idle worker's poll": [timed(worker.run_until_idle) for _ in range(samples)],
            "a decision": [timed(desk.approve, desk.question(number)) for number in chosen[:samples]],
        }
        worker.run_until_idle()
        for number in chosen[:samples]:
            desk.result(number)
        if pick_up:
            with running("worker", db):
                found["decision to resumed node"] = desk.pick_ups(chosen[samples : samples + 41])
    return {name: median(values) for name, values in found.items()}


def _table(databases: dict[int, str], effort: Effort, pick_up: bool) -> Table:
    for count, db in databases.items():
        seeding.seed(db, count)
    few, many = (fresh(costs, db, count, effort.size(200, 4), pick_up) for count, db in databases.items())
    table = Table("median cost of", *(f"{count:,} pending" for count in databases), "ratio", "at most", "reached")
    for name in few:
        ratio = many[name] / few[name]
        reached = "yes" if ratio <= LIMIT else "no"
        table.add(name, duration(few[name]), duration(many[name]), times(ratio), f"{LIMIT}x", reached)
    return table


def sqlite_group(effort: Effort) -> Table:
    with sqlite_file() as few, sqlite_file() as many:
        return _table({1000: few, effort.size(100_000, 2000): many}, effort, pick_up=False)


def postgres_group(effort: Effort) -> Table:
    with postgres() as server:
        counts = (1000, effort.size(1_000_000, 10_000))
        return _table({count: server.new_database() for count in counts}, effort, pick_up=True)
