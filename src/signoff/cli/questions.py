"""`inbox`, `show`, `approve`, `reject` and `answer`."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from signoff.cli import output, parsing, question_text, threads
from signoff.cli.options import As, Db, Json, Limit, actor_of, db_flag, open_db, open_inbox
from signoff.cli.output import Refusal, clip
from signoff.cli.question_text import short, span, summary
from signoff.cli.takeover import note_waiting
from signoff.constants import MAX_COUNTED
from signoff.errors import NotAllowed, QuestionEdited
from signoff.model import values
from signoff.model.people import GROUP

if TYPE_CHECKING:
    from signoff.approvals.inbox import Inbox
    from signoff.model.fates import Fate
    from signoff.model.questions import Question

Id = Annotated[str, typer.Argument(metavar="ID", help="A question's id, or its first digits.")]
Groups = Annotated[
    list[str] | None, typer.Option("--group", metavar="NAME", help="A group that this person is in. Repeatable.")
]
Comment = Annotated[str | None, typer.Option("--comment", metavar="TEXT", help="Kept in the audit trail.")]

_VERBS = {"approve": "Approved", "reject": "Rejected", "answer": "Answered"}


@contextmanager
def _deciding(db: str | None, id: str, groups: list[str] | None) -> Iterator[Inbox]:
    """Groups come from the command line alone, which a member who is refused has to be told."""
    with open_inbox(db) as (opened, _):
        try:
            yield opened
        except NotAllowed as error:
            approvers = opened.get(parsing.folded(id)).approvers or ()
            if groups or not any(name.startswith(GROUP) for name in approvers):
                raise
            raise Refusal(f"{error} A member of a group says so with --group NAME.") from None


def pending_table(questions: Sequence[Question]) -> None:
    now = datetime.now(UTC)
    rows = (
        [
            short(question.id),
            clip(question.thread_id, 36),
            span(now - question.asked_at),
            "-" if question.deadline is None else f"in {span(question.deadline - now)}",
            clip(question_text.deciders(question), 30),
            summary(question),
        ]
        for question in questions
    )
    output.table(["ID", "THREAD", "AGE", "DEADLINE", "WAITS FOR", "QUESTION"], rows)


def _decided_table(questions: Sequence[Question], fates: Mapping[str, Fate]) -> None:
    rows = (
        [
            short(question.id),
            clip(question.thread_id, 36),
            output.when(question.closed_at or question.asked_at),
            question_text.status(question),
            clip(", ".join(v.actor or "-" for v in question.votes if v.verdict == question.votes[-1].verdict), 30),
            fates[question.id].replace("_", " "),
            summary(question),
        ]
        for question in questions
    )
    output.table(["ID", "THREAD", "CLOSED", "OUTCOME", "BY", "RESULT", "QUESTION"], rows)


def inbox(
    name: Annotated[str | None, typer.Option("--as", metavar="NAME", help="Only what is open to this person.")] = None,
    groups: Groups = None,
    thread: Annotated[str | None, typer.Option("--thread", metavar="THREAD", help="Only this thread's.")] = None,
    graph: Annotated[str | None, typer.Option("--graph", metavar="NAME", help="Only this graph's.")] = None,
    search: threads.Search = None,
    by_deadline: Annotated[bool, typer.Option("--by-deadline", help="Put the nearest deadline first.")] = False,
    decided: Annotated[bool, typer.Option("--decided", help="List closed questions, latest first.")] = False,
    failed: Annotated[bool, typer.Option("--failed", help="List the threads that wait for `retry`.")] = False,
    limit: Limit = 100,
    after: Annotated[str | None, typer.Option("--after", metavar="ID", help="Go on after this row.")] = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """List the open questions, oldest first."""
    from signoff.approvals.threads import ThreadReader, wanted

    graph = graph and graph.strip()
    if by_deadline and (decided or failed):
        raise Refusal("--by-deadline orders open questions, so it takes no --decided or --failed.")
    if failed:
        if decided or groups or name is not None or thread is not None:
            raise Refusal("--failed lists threads, so it takes no --decided, --as, --group or --thread.")
        threads.threads(search, "failed", graph, limit, after, db, as_json)
        return
    actor = actor_of(name, groups) if groups or name is not None else None
    which, after = wanted(actor, thread and thread.strip(), graph, search), after and parsing.folded(after)
    with open_db(db) as saver:
        note_waiting(saver)
        reader = ThreadReader(saver)
        if decided:
            found = reader.closed_questions(which, limit + 1, after)
        else:
            found = reader.open_questions(which, "deadline" if by_deadline else "oldest", limit + 1, after)
        if as_json:
            output.print_json(found[:limit])
        elif not found:
            output.say(f"No {'closed' if decided else 'open'} questions{' match' if search else ''}.")
        elif decided:
            _decided_table(found[:limit], reader.fates(found[:limit]))
        else:
            pending_table(found[:limit])
        if len(found) > limit:
            count = 0 if decided else reader.count_open(which, MAX_COUNTED)
            total = f", {count:,}{'+' if count == MAX_COUNTED else ''} in all" if count else ""
            output.note(f"There are more{total}. Add --after {found[limit - 1].id} for the next page.")


def show(id: Id, db: Db = None, as_json: Json = False) -> None:
    """Show what a question would do, who may decide it, and by when."""
    with open_inbox(db) as (opened, _):
        question = opened.get(parsing.folded(id))
    if as_json:
        output.print_json(question)
        return
    fields = list(question_text.details(question, datetime.now(UTC)))
    if question.status == "pending":
        fields.append(("To decide", [command + db_flag(db) for command in question_text.commands(question)]))
    output.fields(fields)


def _report(question: Question, as_json: bool) -> None:
    if as_json:
        output.print_json(question)
    elif question.status == "pending":
        votes = f"{len(question.votes)} of {question.policy.quorum} approvals"
        output.say(f"Voted on {short(question.id)}: {summary(question)}", f"It has {votes} and is still open.")
    else:
        output.say(
            f"{_VERBS[question.votes[-1].verdict]} {short(question.id)}: {summary(question)}",
            f"A worker of graph {question.graph!r} carries on thread {question.thread_id!r}.",
        )


def _unseen_edit(question: Question, options: list[str], db: str | None) -> Refusal:
    """Show the edit, and the command that approves exactly that."""
    before, now = values.as_json(question.original_args), values.as_json(question.value["args"])
    edits = "; ".join(question_text.differences(values.changes(before, now))) or f"they are now {output.dumps(now)}"
    command = shlex.join(["signoff", "approve", short(question.id), "--revision", str(question.revision), *options])
    return Refusal(
        f"The arguments of question {question.id} may have changed after you saw them: {edits}. Your approval was not "
        f"saved. The question is still open, and `signoff show {short(question.id)}{db_flag(db)}` "
        "prints all of it. "
        f"To approve this revision: {command}{db_flag(db)}"
    )


def _unseen_state(question: Question, db: str | None) -> Refusal:
    history = shlex.join(["signoff", "history", question.thread_id, "--json"])
    return Refusal(
        f"The state at breakpoint {question.id} has been edited. It is still open. Read the state with "
        f"`{history}{db_flag(db)}`. To go on with it: {question_text.commands(question)[0]}{db_flag(db)}"
    )


def approve(
    id: Id,
    name: As = None,
    groups: Groups = None,
    comment: Comment = None,
    args: Annotated[
        str | None, typer.Option("--args", metavar="JSON|@FILE", help="Arguments to change, if they are editable.")
    ] = None,
    revision: Annotated[
        int, typer.Option("--revision", metavar="N", help="After an edit: the revision that `show` gave you.")
    ] = 0,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Approve a request, say Yes to a question, or let a breakpoint go."""
    edit = None if args is None else parsing.json_option(args, "--args")
    if args is not None and not isinstance(edit, dict):
        raise Refusal('--args takes a JSON object, such as {"amount": 100}. Nothing was changed.')
    id = parsing.folded(id)
    with _deciding(db, id, groups) as opened:
        if edit is not None and (shown := opened.get(id)).kind == "approval":
            edit = {**(shown.value["args"] or {}), **edit}  # As in a form, what is not typed over stays.
        try:
            question = opened.approve(id, actor=actor_of(name, groups), args=edit, comment=comment, revision=revision)
        except QuestionEdited:
            if (edited := opened.get(id)).kind == "breakpoint":
                raise _unseen_state(edited, db) from None
            given = [("--as", name), *(("--group", g) for g in groups or ()), ("--comment", comment), ("--args", args)]
            options = [word for flag, value in given if value is not None for word in (flag, value)]
            raise _unseen_edit(edited, options, db) from None
    _report(question, as_json)


def reject(
    id: Id, name: As = None, groups: Groups = None, comment: Comment = None, db: Db = None, as_json: Json = False
) -> None:
    """Reject a request, or say No to a question."""
    with _deciding(db, id, groups) as opened:
        _report(opened.reject(parsing.folded(id), actor=actor_of(name, groups), comment=comment), as_json)


def answer(
    id: Id,
    value: Annotated[str, typer.Argument(metavar="VALUE", help="JSON, else plain text.")],
    name: As = None,
    groups: Groups = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Answer a question that asks for a value."""
    with _deciding(db, id, groups) as opened:
        question = opened.get(parsing.folded(id))
        if question.kind != "interrupt":
            # A breakpoint would go on at any value, even "no", and an approval would miss the check of its revision.
            ways = " or ".join(f"`{command}{db_flag(db)}`" for command in question_text.commands(question))
            raise Refusal(f"Question {question.id} takes a decision, not a value. Nothing was changed. Use {ways}.")
        reply = parsing.answer_value(value, question.schema)
        _report(opened.answer(question.id, reply, actor=actor_of(name, groups)), as_json)
