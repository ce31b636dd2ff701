"""What the commands that ask without a graph share: where they ask, as whom, and on what terms."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from signoff.cli import parsing
from signoff.cli.options import actor_of, open_db
from signoff.cli.output import Refusal

if TYPE_CHECKING:
    from signoff.inbox.requester import Requests
    from signoff.model.terms import RequestTerms

KEY_VARIABLE = "SIGNOFF_API_KEY"


def _option(flag: str, metavar: str, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help)


Url = Annotated[str | None, _option("--url", "URL", f"Ask at this server, with the key in {KEY_VARIABLE}.")]
Source = Annotated[str, _option("--source", "NAME", "What lists and filters show in place of a graph's name.")]
Message = Annotated[str | None, _option("--message", "TEXT", "What to tell the approver.")]
Approver = Annotated[list[str] | None, _option("--approver", "NAME", "Who may decide, or group:NAME. Repeatable.")]
Quorum = Annotated[int, _option("--quorum", "N", "How many people have to approve.")]
Timeout = Annotated[str | None, _option("--timeout", "AGE", "How long the question stays open, as in 30min or 2d.")]
OnTimeout = Annotated[str, _option("--on-timeout", "reject|approve", "What counts if nobody decides in time.")]
Remind = Annotated[str | None, _option("--remind", "AGE", "How often to remind the approvers.")]
EscalateAfter = Annotated[str | None, _option("--escalate-after", "AGE", "When those of --escalate-to may decide too.")]
EscalateTo = Annotated[list[str] | None, _option("--escalate-to", "NAME", "Who may decide then. Repeatable.")]
Editable = Annotated[bool, typer.Option("--editable", help="Let the approver change the arguments.")]


def terms_from(
    *,
    message: str | None = None,
    approver: list[str] | None = None,
    quorum: int = 1,
    timeout: str | None = None,
    on_timeout: str = "reject",
    remind: str | None = None,
    escalate_after: str | None = None,
    escalate_to: list[str] | None = None,
    editable: bool = False,
) -> "RequestTerms":
    """The options above as `ask`'s terms. These defaults are theirs; that of `Source` is "default"."""
    if (escalate_after is None) != (not escalate_to):
        raise Refusal("--escalate-after and --escalate-to go together. Nothing was asked.")
    if (on_timeout := parsing.folded(on_timeout)) not in ("reject", "approve"):
        raise Refusal(f"--on-timeout takes reject or approve, not {on_timeout!r:.80}. Nothing was asked.")
    after = None if escalate_after is None else parsing.age(escalate_after, "--escalate-after")
    return {
        "message": message,
        "approvers": approver or None,
        "quorum": quorum,
        "timeout": None if timeout is None else parsing.age(timeout, "--timeout"),
        "on_timeout": "approve" if on_timeout == "approve" else "reject",
        "remind": None if remind is None else parsing.age(remind, "--remind"),
        "escalate": None if after is None else (after, escalate_to or ()),
        "editable": editable,
    }


@contextmanager
def open_requests(db: str | None, url: str | None, name: str | None) -> Iterator[tuple["Requests", str]]:
    """The inbox that `--db` or `--url` names, and the requester: `--as`, else the login name or the key's owner."""
    if url is None:
        from signoff.inbox.inbox import Inbox

        actor = actor_of(name).name
        with open_db(db, create=True) as saver:
            yield Inbox(saver), actor
        return
    from signoff.integrations.remote import RemoteInbox

    if db not in (None, os.environ.get("SIGNOFF_DB")):
        raise Refusal("Give --db or --url, not both. Nothing was asked.")
    if not (key := os.environ.get(KEY_VARIABLE, "")).strip():
        raise Refusal(
            f"--url needs a key in the variable {KEY_VARIABLE}. Nothing was asked. "
            "The server's operator makes one with `signoff users add NAME --role requester`."
        )
    with RemoteInbox(url, key) as remote:
        yield remote, remote.whoami(actor=name)
