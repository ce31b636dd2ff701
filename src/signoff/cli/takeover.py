"""`import`, and the hint that there is something to import."""

from __future__ import annotations

import os
from collections import Counter
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated

import typer

from signoff.cli import output
from signoff.cli.loading import load_graphs, own_saver
from signoff.cli.options import Db, Graphs, Json, NoInstall, db_location, open_db, sqlite_file
from signoff.cli.output import Refusal, counted

if TYPE_CHECKING:
    from signoff.checkpoint.base import BaseCheckpointSaver


def note_waiting(saver: BaseCheckpointSaver) -> None:
    """Say, on standard error, if the database has threads that no list shows yet."""
    from signoff.checkpoint.base import count_not_taken_over

    if waiting := count_not_taken_over(saver):
        output.note(
            f"LangGraph's tables hold {counted(waiting, 'thread')} yet to be brought over, with any questions that "
            "wait there. Until then nothing lists, checks or copies them. Run `signoff import SOURCE_DB GRAPH`."
        )


def _is_absent(location: str) -> bool:
    return (file := sqlite_file(location)) is not None and not os.path.exists(file)


def import_(
    source: Annotated[str, typer.Argument(metavar="SOURCE_DB", help="LangGraph's SQLite file or postgresql:// URL.")],
    specs: Graphs,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Read and convert everything, and store nothing.")] = False,
    replace: Annotated[
        list[str] | None,
        typer.Option("--replace", metavar="THREAD", help="Drop signoff's copy of this thread, and take LangGraph's."),
    ] = None,
    no_install: NoInstall = False,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Bring LangGraph's threads and items over: in place, or into --db. After a break, run it again."""
    from signoff.takeover.bulk import Import, open_source

    if _is_absent(source := source.strip()):
        raise Refusal(f"There is no database at {sqlite_file(source)}. Nothing was imported. Check its name.")
    graphs = [graph for found in load_graphs(specs, no_install).values() for graph in found]
    own, target = own_saver(graphs, db), db_location(source if db is None else db)
    totals = Counter[str]()
    with ExitStack() as stack:
        tables = stack.enter_context(open_source(source))
        if not Import.is_possible(tables):
            raise Refusal("That database has none of LangGraph's tables. Nothing was imported. Check its name.")
        if not dry_run:
            job = Import(tables, stack.enter_context(own or open_db(target, create=True)))
        elif own:
            job = Import(tables, own, dry_run=True)
        else:
            job = Import(tables, None if _is_absent(target) else stack.enter_context(open_source(target)))
        report, (threads, items) = stack.enter_context(output.progress()), job.counts()
        try:
            for done, outcome in enumerate(job.threads(graphs, replace or ()), 1):
                totals.update({outcome.status: 1, "questions": outcome.questions})
                if outcome.reason:
                    output.note(outcome.reason)
                report("Threads", done, max(done, threads))
            for read, stored in job.items():
                totals.update(items=read, items_imported=stored)
                report("Items", totals["items"], max(totals["items"], items))
        except KeyboardInterrupt:
            output.note("Stopped. Each thread has come over whole or not at all. Run the same command to finish.")
            raise
    _summarise(totals, dry_run=dry_run, as_json=as_json)


def _summarise(totals: Counter[str], *, dry_run: bool, as_json: bool) -> None:
    if as_json:
        names = ("imported", "present", "refused", "questions", "items", "items_imported")
        output.print_json({**{name: totals[name] for name in names}, "dry_run": dry_run})
    else:
        items = f"The store has {counted(totals['items'], 'item')}"
        output.say(
            f"{'Would import' if dry_run else 'Imported'} {counted(totals['imported'], 'thread')} with "
            f"{counted(totals['questions'], 'open question')}; {totals['present']:,} needed no import.",
            *[f"{items}." if dry_run else f"{items}; {totals['items_imported']:,} came over."] * bool(totals["items"]),
        )
    if totals["refused"]:
        raise Refusal(f"{counted(totals['refused'], 'thread')} cannot come over, for the reasons above.")
