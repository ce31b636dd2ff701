"""One step of a thread, as the command line and the web inbox tell it: without its graph's code."""

from datetime import datetime
from typing import NamedTuple

from signoff.model.text import moment
from signoff.storage.tables.checkpoints import META, Checkpoint


class Step(NamedTuple):
    """`ran` and `next` name a node once for each of its tasks."""

    at: datetime
    source: str
    ran: list[str]
    changed: list[str]
    next: list[str]


def step_to(point: Checkpoint, parent: Checkpoint | None) -> Step:
    before = parent.blobs if parent else {}
    return Step(
        at=moment(point.at),
        source=point.source,
        ran=[name for _, name, _ in parent.tasks] if parent and point.source == "loop" else [],
        changed=[key for key, blob in point.blobs.items() if key != META and blob != before.get(key)],
        next=[name for _, name, _ in point.tasks],
    )
