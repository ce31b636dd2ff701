"""`cancel`, `retry` and `history`, and the list of failed threads."""

from __future__ import annotations

from collections import Counter
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

import typer

from signoff.cli import output
from signoff.cli.options import As, Db, Json, Limit, actor_of, open_inbox
from signoff.cli.output import clip, glimpse, when
from signoff.errors import UnknownThread
from signoff.model.text import checked_name, moment

if TYPE_CHECKING:
    from signoff.approvals.threads import Step, ThreadReader
    from signoff.model.threads import ThreadRow

Thread = Annotated[str, typer.Argument(metavar="THREAD", help="A thread's whole id.")]


def find_thread(reader: ThreadReader, given: str) -> ThreadRow | None:
    """The thread with this id, or with this id less its stray spaces."""
    return reader.find(checked_name(given, "A thread's id")) or reader.find(given.strip())


def known_thread(reader: ThreadReader, given: str) -> ThreadRow:
    if (thread := find_thread(reader, given)) is None:
        raise UnknownThread(f"There is no thread {given!r:.80} in {reader.location}. Check the id and the database.")
    return thread


def standing(reader: ThreadReader, thread: ThreadRow) -> dict[str, Any]:
    """How a thread stands. `due` says that it has work for a worker, or a run under way."""
    failure = reader.failure_of(thread)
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
    graph = None if graph is None else checked_name(graph, "--graph")
    after = "" if after is None else checked_name(after, "--after")
    with open_inbox(db) as (_, reader):
        rows = reader.failed(graph, limit + 1, after)
    failed = [standing(reader, row) for row in rows[:limit]]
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
    with open_inbox(db) as (inbox, reader):
        thread_id = known_thread(reader, thread).thread_id
        getattr(inbox, verb)(thread_id, actor=actor_of(name))
        if as_json:
            output.print_json(standing(reader, reader.get(thread_id)))
        else:
            output.say(f"Thread {thread_id!r} {done}")


def cancel(thread: Thread, name: As = None, db: Db = None, as_json: Json = False) -> None:
    """Close a thread's questions and stop its run."""
    _act("cancel", thread, name, db, as_json, "is cancelled. A running node finishes, and nothing further starts.")


def retry(thread: Thread, name: As = None, db: Db = None, as_json: Json = False) -> None:
    """Hand a failed thread back to the workers."""
    _act("retry", thread, name, db, as_json, "is due again. A worker carries it on from the step that failed.")


def _record(step: Step) -> dict[str, Any]:
    shown = {name: part for name, part in step._asdict().items() if name not in ("parent_id", "encoded")}
    return shown | {"values": step.values()}


def _names(nodes: list[str]) -> str:
    return clip(", ".join(name if n == 1 else f"{name} x{n}" for name, n in Counter(nodes).items()), 30) or "-"


def _change(key: str, value: Any) -> str:
    """Of a list, which mostly grows, the last item."""
    if isinstance(value, list) and len(value) > 1:
        return f"{key}=[..., {glimpse([value[-1]])[1:]}"
    return f"{key}={glimpse(value)}"


def _row(step: Step) -> list[str]:
    ran = _names(step.ran) if step.source == "loop" else f"({step.source})"
    changes = " ".join(_change(key, step.value(key)) for key in step.changed)
    return [str(step.step), when(step.at), ran, _names(step.next), clip(changes, 80)]


def history(thread: Thread, limit: Limit = 50, db: Db = None, as_json: Json = False) -> None:
    """Show how a thread stands, and its latest steps."""
    with open_inbox(db) as (_, reader):
        row = known_thread(reader, thread)
        head, lineage = standing(reader, row), reader.steps(row)
        steps = islice(lineage, limit)
        if as_json:
            output.print_json({**head, "steps": list(map(_record, steps))[::-1]})
        else:
            due = ", with work due" if head["due"] and row.status != "running" else ""
            error = f": {head['error']}" if head["error"] else "."
            output.say(f"Thread {row.thread_id!r} of graph {row.graph!r} is {row.status}{due}{error}", "")
            output.table(["STEP", "AT", "RAN", "NEXT", "CHANGED"], list(map(_row, steps))[::-1])
        if next(lineage, None):
            output.note(f"These are the latest {limit} steps. Raise --limit for earlier ones.")
