"""What a thread has done, read without its graph's code."""

from datetime import datetime
from typing import NamedTuple

from signoff.checkpoint.checkpoints import META, Checkpoint
from signoff.constants import END, START
from signoff.model.text import moment
from signoff.server.web.picture import Link


class Step(NamedTuple):
    at: datetime
    source: str
    ran: list[str]
    changed: list[str]
    next: list[str]


def _names(point: Checkpoint) -> list[str]:
    return list(dict.fromkeys(name for _, name, _ in point.tasks))


def steps_of(points: list[Checkpoint]) -> list[Step]:
    """The steps that lead to the first of these checkpoints, newest first. Abandoned forks are left out."""
    by_seq: dict[int | None, Checkpoint] = {point.seq: point for point in points}
    steps, point = [], next(iter(points), None)
    while point is not None:
        parent = by_seq.get(point.parent)
        if parent is not None or point.parent is None:
            before = parent.blobs if parent else {}
            changed = [key for key, blob in point.blobs.items() if key != META and blob != before.get(key)]
            ran = _names(parent) if parent and point.source == "loop" else []
            steps.append(Step(moment(point.at), point.source, ran, changed, _names(point)))
        point = parent
    return steps


def path_of(steps: list[Step]) -> list[Link]:
    """The part of a graph that these steps have been through."""
    pairs = ((ran, then) for step in reversed(steps) for ran in step.ran for then in step.next or [END])
    return [Link(source, target) for source, target in dict.fromkeys(pairs) if target != START]
