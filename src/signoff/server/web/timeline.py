"""What a thread has done, read without its graph's code."""

from signoff.approvals.history import Step, step_to
from signoff.constants import END, START
from signoff.server.web.picture import Link
from signoff.storage.tables.checkpoints import Checkpoint


def steps_of(points: list[Checkpoint]) -> list[Step]:
    """The steps that lead to the first of these checkpoints, newest first. Abandoned forks are left out."""
    by_seq: dict[int | None, Checkpoint] = {point.seq: point for point in points}
    steps, point = [], next(iter(points), None)
    while point is not None:
        parent = by_seq.get(point.parent)
        if parent is not None or point.parent is None:
            step = step_to(point, parent)
            steps.append(step._replace(ran=list(dict.fromkeys(step.ran)), next=list(dict.fromkeys(step.next))))
        point = parent
    return steps


def path_of(steps: list[Step]) -> list[Link]:
    """The part of a graph that these steps have been through."""
    pairs = ((ran, then) for step in reversed(steps) for ran in step.ran for then in step.next or [END])
    return [Link(source, target) for source, target in dict.fromkeys(pairs) if target != START]
