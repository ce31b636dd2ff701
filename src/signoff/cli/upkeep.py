"""`prune` and `copy`."""

from typing import Annotated

import typer

from signoff.cli import output, parsing
from signoff.cli.options import Db, Json, open_db
from signoff.cli.output import Refusal, counted


def prune(
    older_than: Annotated[
        str, typer.Option("--older-than", metavar="AGE", help="How long ago they ended: 30d, 12h, 90min.")
    ],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List them and remove nothing.")] = False,
    delete_audit: Annotated[bool, typer.Option("--delete-audit", help="Remove their audit trail too.")] = False,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Remove threads that finished or were cancelled long ago."""
    from signoff.approvals.upkeep import Upkeep

    age, done = parsing.age(older_than, "--older-than"), 0
    with open_db(db) as saver, output.progress() as report:
        upkeep = Upkeep(saver)
        before = upkeep.now() - age
        total = upkeep.count_ended(before)
        for batch in upkeep.prune(before, keep_audit=not delete_audit, dry_run=dry_run):
            done += len(batch)
            if not dry_run:
                report("Pruning", done, max(done, total))
            elif not as_json:
                output.say(*batch)
    if as_json:
        output.print_json({"threads": done, "dry_run": dry_run, "audit_kept": not delete_audit})
    else:
        trail = "along with their audit trail" if delete_audit else "keeping the audit trail"
        output.say(f"{'Would remove' if dry_run else 'Removed'} {counted(done, 'thread')}, {trail}.")


def copy(
    target: Annotated[str, typer.Option("--to", metavar="URL", help="An empty PostgreSQL database.")],
    source: Annotated[
        str | None, typer.Option("--from", metavar="PATH", help="A SQLite file; by default --db.")
    ] = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Copy everything from SQLite to PostgreSQL. After a break, run it again."""
    from signoff.approvals.upkeep import Upkeep
    from signoff.checkpoint.base import is_postgres

    source = db if source is None else source
    if not is_postgres(target.strip()) or is_postgres((source or "").strip()):
        raise Refusal("A copy goes --from a SQLite file --to a postgresql:// URL. Nothing was changed.")
    rows: dict[str, int] = {}
    with open_db(source) as old, open_db(target, create=True) as new, output.progress() as report:
        here, there = Upkeep(old), Upkeep(new)
        try:
            for table, done, total in here.copy_to(there):
                rows[table] = done
                report(table, done, total)
        except KeyboardInterrupt:
            output.note(f"Stopped, with {there.location} incomplete. Run the same command to finish the copy.")
            raise
    if as_json:
        output.print_json({"from": here.location, "to": there.location, "rows": rows})
    else:
        output.say(f"Copied {counted(sum(rows.values()), 'row')} from {here.location} to {there.location}.")
