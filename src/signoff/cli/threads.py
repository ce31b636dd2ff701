"""`cancel`, `retry` and `history`, and the list of failed threads."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

import typer

from signoff.cli import output
from signoff.cli.options import As, Db, Json, Limit, actor_of, open_db
from signoff.cli.output import clip, glimpse, when
from signoff.errors import UnknownThread

if TYPE_CHECKING:
    from signoff.model.threads import ThreadRow
    from signoff.storage.db.database import Database
    from signoff.storage.tables.checkpoints import Checkpoint

Thread = Annotated[str, typer.Argument(metavar="THREAD", help="A thread's whole id.")]


def find_thread(db: Database, given: str) -> ThreadRow | None:
    """The thread with this id, or with this id less its stray spaces."""
    from signoff.model.text import checked_name
    from signoff.storage.tables import threads

    return db.read(threads.find, checked_name(given, "A thread's id")) or db.read(threads.find, given.strip())


def known_thread(db: Database, given: str) -> ThreadRow:
    if (thread := find_thread(db, given)) is None:
        raise UnknownThread(f"There is no thread {given!r:.80} in {db.location}. Check the id and the database.")
    return thread


def standing(thread: ThreadRow) -> dict[str, Any]:
    """How a thread stands. `due` says that it has work for a worker, or a run under way."""
    from signoff.model.text import moment
    from signoff.storage.tables.threads import failure_of

    failure = failure_of(thread) if thread.status == "failed" else None
    return {
        "thread_id": thread.thread_id,
        "graph": thread.graph,
        "status": thread.status,
        "due": thread.due_at is not None,
        "updated_at": moment(thread.updated_at),
        "error": failure and failure.error,
        "failed_node": failure and failure.node,
    }


def list_failed(db: str | None, graph: str | None, limit: int, after: str | None, as_json: bool) -> None:
    from signoff.checkpoint.base import database_of
    from signoff.model.text import checked_name
    from signoff.storage.tables import question_lists

    graph = None if graph is None else checked_name(graph, "--graph")
    after = "" if after is None else checked_name(after, "--after")
    with open_db(db) as saver:
        rows = database_of(saver).read(question_lists.failed, graph, limit + 1, after)
    failed = [standing(row) for row in rows[:limit]]
    if as_json:
        output.print_json(failed)
    elif failed:
        cells = (
            [one["thread_id"], one["graph"], when(one["updated_at"]), one["failed_node"] or "-", clip(one["error"], 80)]
            for one in failed
        )
        output.table(["THREAD", "GRAPH", "FAILED", "NODE", "ERROR"], cells)
    else:
        output.say("No failed threads.")
    if len(rows) > limit:
        output.note(f"There are more. Add --after {failed[-1]['thread_id']!r} for the next page.")


def _act(verb: str, thread: str, name: str | None, db: str | None, as_json: bool, done: str) -> None:
    from signoff.approvals.inbox import Inbox
    from signoff.checkpoint.base import database_of

    with open_db(db) as saver:
        thread_id = known_thread(database_of(saver), thread).thread_id
        getattr(Inbox(saver), verb)(thread_id, actor=actor_of(name))
        if as_json:
            output.print_json(standing(known_thread(database_of(saver), thread_id)))
        else:
            output.say(f"Thread {thread_id!r} {done}")


def cancel(thread: Thread, name: As = None, db: Db = None, as_json: Json = False) -> None:
    """Close a thread's questions and stop its run."""
    _act("cancel", thread, name, db, as_json, "is cancelled. A running node finishes, and nothing further starts.")


def retry(thread: Thread, name: As = None, db: Db = None, as_json: Json = False) -> None:
    """Hand a failed thread back to the workers."""
    _act("retry", thread, name, db, as_json, "is due again. A worker carries it on from the step that failed.")


def _lineage(db: Database, thread_id: str) -> Iterator[tuple[Checkpoint, Checkpoint | None]]:
    """A thread's checkpoints, newest first, each with its parent."""
    from signoff.storage.tables import checkpoints

    edge = checkpoints.NEWEST
    while page := db.read(checkpoints.page, thread_id, "", edge, 64):
        near = {point.seq: point for point in page}
        for point in page:
            seq = point.parent
            yield point, None if seq is None else near.get(seq) or db.read(checkpoints.find, thread_id, "", seq)
        edge = page[-1].seq


def _record(nonce: str, point: Checkpoint, parent: Checkpoint | None) -> dict[str, Any]:
    from signoff.approvals.history import step_to
    from signoff.model import ids
    from signoff.storage.encoding.codec import loads_plain
    from signoff.storage.tables.checkpoints import META

    return {
        "checkpoint_id": ids.checkpoint_id(nonce, point.seq),
        "step": point.step,
        **step_to(point, parent)._asdict(),
        "values": {key: loads_plain(blob) for key, blob in point.blobs.items() if key != META},
    }


def _names(nodes: list[str]) -> str:
    return clip(", ".join(name if n == 1 else f"{name} x{n}" for name, n in Counter(nodes).items()), 30) or "-"


def _change(key: str, value: Any) -> str:
    """Of a list, which mostly grows, the last item."""
    if isinstance(value, list) and len(value) > 1:
        return f"{key}=[..., {glimpse([value[-1]])[1:]}"
    return f"{key}={glimpse(value)}"


def _row(step: dict[str, Any]) -> list[str]:
    ran = _names(step["ran"]) if step["source"] == "loop" else f"({step['source']})"
    changes = " ".join(_change(key, step["values"][key]) for key in step["changed"])
    return [str(step["step"]), when(step["at"]), ran, _names(step["next"]), clip(changes, 80)]


def history(thread: Thread, limit: Limit = 50, db: Db = None, as_json: Json = False) -> None:
    """Show how a thread stands, and its latest steps."""
    from signoff.checkpoint.base import database_of

    with open_db(db) as saver:
        row = known_thread(database_of(saver), thread)
        lineage = _lineage(database_of(saver), row.thread_id)
        steps = (_record(row.nonce, point, parent) for point, parent in islice(lineage, limit))
        head = standing(row)
        if as_json:
            output.print_json({**head, "steps": list(steps)[::-1]})
        else:
            due = ", with work due" if head["due"] and row.status != "running" else ""
            error = f": {head['error']}" if head["error"] else "."
            output.say(f"Thread {row.thread_id!r} of graph {row.graph!r} is {row.status}{due}{error}", "")
            output.table(["STEP", "AT", "RAN", "NEXT", "CHANGED"], list(map(_row, steps))[::-1])
        if next(lineage, None):
            output.note(f"These are the latest {limit} steps. Raise --limit for earlier ones.")
