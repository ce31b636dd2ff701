"""`audit`: the trail as a table, JSON or CSV."""

from __future__ import annotations

import csv
import io
import re
import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Annotated

import typer

from signoff.cli import output
from signoff.cli.options import Db, Json, open_inbox
from signoff.cli.output import Refusal, clip, glimpse
from signoff.cli.parsing import folded
from signoff.cli.question_text import short
from signoff.cli.threads import find_thread, known_thread

if TYPE_CHECKING:
    from signoff.model.questions import Event

_CONVERTED = re.compile(r"[=+@-].*|(?!(0|[1-9]\d{0,10})$)\d[\d.,:/e -]*")
"""What a spreadsheet would run as a formula, or turn into a date or a number that is written otherwise."""


def _cell(text: str | None) -> str:
    cell = output.safe(text or "")
    return f"'{cell}" if _CONVERTED.fullmatch(folded(cell)) else cell


def _write_csv(trail: Iterable[Event]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    sys.stdout.write("\ufeff")  # Without it Excel reads UTF-8 in the system's code page.
    writer = csv.writer(sys.stdout)
    writer.writerow(["at", "thread_id", "question_id", "kind", "actor", "detail"])
    for event in trail:
        cells = event.thread_id, event.question_id, event.kind, event.actor, output.dumps(event.detail)
        writer.writerow([event.at.isoformat(), *map(_cell, cells)])


def _row(event: Event) -> list[str]:
    shown = {key: event.detail.get(key) for key in ("changes", "value")} if event.kind == "asked" else event.detail
    detail = " ".join(f"{key}={glimpse(value, 100)}" for key, value in shown.items() if value not in (None, {}))
    return [
        output.when(event.at),
        clip(event.thread_id, 36),
        short(event.question_id or "-"),
        event.kind,
        clip(event.actor or "-", 30),
        clip(detail, 100),
    ]


def audit(
    thread: Annotated[str | None, typer.Argument(metavar="[THREAD]", help="A thread's id; by default all.")] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV for a spreadsheet.")] = False,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Print who was asked what, who decided, and what then ran."""
    if as_csv and as_json:
        raise Refusal("Give --csv or --json, not both.")
    with open_inbox(db) as (_, reader):
        if thread is not None:
            found = find_thread(reader, thread)
            thread = found.thread_id if found else thread.strip()  # A pruned thread's trail outlives it.
        trail: Iterator[Event] = (event for _, event in reader.events(thread))
        if first := next(trail, None):
            trail = chain([first], trail)
        elif thread is not None:
            known_thread(reader, thread)
        if as_csv:
            _write_csv(trail)
        elif as_json:
            output.print_json(trail)
        else:
            output.table(["AT", "THREAD", "QUESTION", "EVENT", "BY", "DETAIL"], map(_row, trail))
