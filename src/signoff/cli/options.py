"""The options that commands share, and opening the database that they name."""

import getpass
import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from signoff.cli.output import Refusal
from signoff.model.people import GROUP, Actor

if TYPE_CHECKING:
    from signoff.checkpoint.base import BaseCheckpointSaver
    from signoff.inbox.inbox import Inbox
    from signoff.threads.reader import ThreadReader

DEFAULT_DB = "signoff.db"

Db = Annotated[
    str | None,
    typer.Option(
        "--db",
        envvar="SIGNOFF_DB",
        metavar="PATH|URL",
        help=f"A SQLite file or a postgresql:// URL; by default ./{DEFAULT_DB}.",
    ),
]
"""Declare it as `db: Db = None`. None means that neither the option nor the variable was given."""

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
"""Declare it as `as_json: Json = False`."""

Graphs = Annotated[
    list[str], typer.Argument(metavar="GRAPH...", help="As app.py:graph, package.module:graph or langgraph.json.")
]

NoInstall = Annotated[
    bool,
    typer.Option("--no-install", envvar="SIGNOFF_NO_INSTALL", help="Let `import langgraph` give the real LangGraph."),
]

As = Annotated[str | None, typer.Option("--as", metavar="NAME", help="Who is acting; by default your login name.")]
Groups = Annotated[
    list[str] | None, typer.Option("--group", metavar="NAME", help="A group that this person is in. Repeatable.")
]
Id = Annotated[str, typer.Argument(metavar="ID", help="A question's id, or its first digits.")]
Limit = Annotated[int, typer.Option("--limit", metavar="N", min=1, max=10**9, help="At most this many rows.")]


def actor_of(name: str | None, groups: Sequence[str] | None = None) -> Actor:
    """Whoever can open the database is trusted to say who they are."""
    try:
        name = getpass.getuser() if name is None else name
    except (KeyError, OSError):
        raise Refusal("Your account has no login name. Nothing was changed. Say who you are with --as NAME.") from None
    return Actor(name, [group.strip().removeprefix(GROUP) for group in groups or ()])


def db_location(db: str | None) -> str:
    """The path or URL that `--db` stands for."""
    location = DEFAULT_DB if db is None else db.strip()
    if location.removeprefix("sqlite:///") in ("", ":memory:"):
        raise Refusal(f"--db {db!r} would keep nothing after this command. Give a file's path or a postgresql:// URL.")
    return location


def sqlite_file(location: str) -> str | None:
    """The file that a location names, if it names one."""
    path = location.removeprefix("sqlite:///")
    return None if "://" in path else os.path.realpath(os.path.expanduser(path))


def open_db(db: str | None, *, create: bool = False) -> "BaseCheckpointSaver":
    """Open `--db`; use the result in `with`. Without `create`, one that signoff has never used is refused."""
    from signoff.checkpoint.base import open_saver

    location = db_location(db)
    if not create and (file := sqlite_file(location)) and not os.path.exists(file):
        raise Refusal(f"There is no database at {file}, and none was made. Name yours with --db or SIGNOFF_DB.")
    return open_saver(location, create=create)


@contextmanager
def open_inbox(db: str | None) -> Iterator[tuple["Inbox", "ThreadReader"]]:
    from signoff.inbox.inbox import Inbox
    from signoff.threads.reader import ThreadReader

    with open_db(db) as saver:
        yield Inbox(saver), ThreadReader(saver)


def db_flag(db: str | None) -> str:
    """What a suggested command needs at its end to reach the same database. It never repeats a URL's password."""
    usual = os.environ.get("SIGNOFF_DB") or DEFAULT_DB
    if db is None or (sqlite_file(db) or db) == (sqlite_file(usual) or usual):
        return ""
    return f" --db {shlex.quote(db) if sqlite_file(db) else 'URL'}"
