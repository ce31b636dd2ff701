"""A question in words: a line for a table, or all that a person needs in order to decide."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from signoff.cli.output import clip, dumps, glimpse, when

if TYPE_CHECKING:
    from signoff.model.questions import Question
    from signoff.model.values import Change

_UNITS = {"d": 86_400, "h": 3600, "min": 60, "s": 1}
_VERDICTS = {"approve": "approved", "reject": "rejected", "answer": "answered"}

Field = tuple[str, list[str]]


def short(question_id: str) -> str:
    return question_id[:8]


def span(length: timedelta) -> str:
    """A length of time, roughly."""
    seconds = max(length.total_seconds(), 0)
    unit = next((unit for unit, size in _UNITS.items() if seconds >= 2 * size), "s")
    return f"{round(seconds / _UNITS[unit])}{unit}"


def _stop(question: Question) -> str:
    return f"Stopped before {', '.join(question.value['next'])}"


def summary(question: Question) -> str:
    return f"(changed) {_gist(question)}" if question.changes and question.status == "pending" else _gist(question)


def _gist(question: Question) -> str:
    value = question.value
    if question.kind == "approval":
        message = f" {clip(glimpse(value['message']), 40)}" if value.get("message") else ""
        return clip(f"{value['action']} {glimpse(value['args'] or '')}", 60).rstrip() + message
    if question.actions:
        return clip("; ".join(f"{action.name} {glimpse(action.args)}" for action in question.actions), 60)
    if question.kind == "breakpoint":
        return clip(_stop(question), 60)
    if isinstance(value, dict):
        value = next((value[key] for key in ("question", "message") if isinstance(value.get(key), str)), value)
    return glimpse(value)


def _approvers(question: Question) -> str:
    return ", ".join(question.approvers or ["operators" if question.for_operators else "anybody"])


def deciders(question: Question) -> str:
    """Who may still decide, in brief."""
    who, quorum = _approvers(question), question.policy.quorum
    return who if quorum == 1 else f"{who} ({len(question.votes)}/{quorum})"


def _lines(value: Any) -> list[str]:
    """A value in full. Further lines of a text are marked, so that it cannot pass for another field."""
    if isinstance(value, str):
        first, *rest = value.replace("\r\n", "\n").split("\n")
        return [first, *(f"| {line}" for line in rest)]
    if not isinstance(value, dict) or not value:
        return dumps(value, indent=2).split("\n")
    lines = []
    for key, item in value.items():
        # A text is quoted, which tells "100" from 100 and shows spaces at its ends.
        first, *rest = _lines(item) if isinstance(item, str) and "\n" in item else dumps(item, indent=2).split("\n")
        lines += [f"{key}: {first}", *(f"  {line}" for line in rest)]
    return lines


def differences(changes: Iterable[Change]) -> list[str]:
    """A line for each change, with nothing cut."""
    return [f"{path and f'{path}: '}{dumps(before)} -> {dumps(after)}" for path, before, after in changes]


def subject(question: Question) -> Iterator[Field]:
    """What is asked, or what will happen."""
    value = question.value
    for label, said in zip(("User said", "Model said"), question.context or (), strict=False):
        if said:
            yield label, _lines(said)
    if question.changes:
        yield "Changed", differences(question.changes)
    if question.kind == "approval":
        yield "Action", [value["action"]]
        if value["args"]:
            yield "Arguments", _lines(value["args"])
        if value["args"] != question.original_args:
            yield "Edited from", _lines(question.original_args)
        if question.revision:
            yield "Revision", [str(question.revision)]
        if value.get("message"):
            yield "Message", _lines(value["message"])
    elif question.kind == "breakpoint":
        yield "Breakpoint", [f"{_stop(question)}, which runs once this is approved"]
    elif question.actions:
        for action in question.actions:
            yield "Action", [action.name]
            yield "Arguments", _lines(action.args)
        yield "Request", [dumps(value)]
    else:
        yield "Question", _lines(value)
        if question.schema is not None:
            yield "Answer's schema", dumps(question.schema, indent=2).split("\n")


def _who(question: Question) -> Iterator[str]:
    policy = question.policy
    yield _approvers(question)
    if policy.quorum > 1:
        yield f"{policy.quorum} people must approve; one rejection ends it"
    if policy.requester is not None:
        yield f"{policy.requester} made the request and may not approve it"
    if policy.escalate_after is not None and question.approvers and question.approvers == policy.approvers:
        since = question.asked_at + timedelta(seconds=policy.escalate_after)
        yield f"from {when(since)} also {', '.join(policy.escalate_to)}"


def _deadline(question: Question, now: datetime) -> str:
    if question.deadline is None:
        return "none"
    if question.status != "pending":
        return when(question.deadline)
    then = "the thread is cancelled" if question.kind == "breakpoint" else "the run goes on without an answer"
    if question.kind == "approval" or question.actions:
        then = "it is APPROVED without a vote" if question.policy.on_timeout == "approve" else "it expires unapproved"
    return f"{when(question.deadline)} (in {span(question.deadline - now)}); then {then}"


def status(question: Question) -> str:
    if question.outcome == "expired" and question.policy.on_timeout == "approve":
        return "expired, which approves it"
    return question.outcome or question.status


def commands(question: Question) -> list[str]:
    """The commands that decide an open question."""
    name = short(question.id)
    if question.kind == "interrupt":
        verbs = ["approve", "reject"] if question.takes_yes_or_no or question.actions else []
        return [*(f"signoff {verb} {name}" for verb in verbs), f"signoff answer {name} VALUE"]
    approve = f"signoff approve {name}" + (f" --revision {question.revision}" if question.revision else "")
    if question.kind == "breakpoint":
        return [approve]
    return [approve, *([f"{approve} --args JSON"] if question.policy.editable else []), f"signoff reject {name}"]


def details(question: Question, now: datetime) -> Iterator[Field]:
    yield "Id", [question.id]
    yield "Status", [status(question) + (f" ({question.reason})" if question.reason else "")]
    yield "Thread", [f"{question.thread_id} (graph {question.graph}, node {question.node})"]
    yield "Asked", [f"{when(question.asked_at)} ({span(now - question.asked_at)} ago)"]
    yield from subject(question)
    yield "Who may decide", list(_who(question))
    yield "Deadline", [_deadline(question, now)]
    for vote in question.votes:
        said = [] if vote.comment is None else _lines(f"Comment: {vote.comment}")
        yield "Vote", [f"{vote.actor or 'An unnamed caller'} {_VERDICTS[vote.verdict]} at {when(vote.at)}", *said]
    if question.kind == "interrupt" and question.status == "answered":
        yield "Answer", dumps(question.answer, indent=2).split("\n")
