"""Audit events in a reader's words, for a question's history and a thread's timeline."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from signoff.model.language import Phrase, verbatim
from signoff.model.people import same_person
from signoff.model.questions import Event
from signoff.server.web.forms import Fault, faults_in
from signoff.server.web.values import Change, brief, changes, label

_TITLES = {
    "asked": ("warn", Phrase("Asked")),
    "edited": ("info", Phrase("Edited")),
    "voted": ("good", Phrase("Voted")),
    "approved": ("good", Phrase("Approved")),
    "rejected": ("bad", Phrase("Rejected")),
    "answered": ("good", Phrase("Answered")),
    "replaced": ("info", Phrase("Answer replaced")),
    "expired": ("warn", Phrase("Expired")),
    "reminded": ("", Phrase("Reminded")),
    "escalated": ("warn", Phrase("Escalated")),
    "cancelled": ("bad", Phrase("Cancelled")),
    "superseded": ("", Phrase("Superseded")),
    "reopened": ("warn", Phrase("Reopened")),
    "ran": ("good", Phrase("Carried out")),
    "failed": ("bad", Phrase("Failed")),
    "retried": ("info", Phrase("Retried")),
    "updated": ("info", Phrase("State edited")),
    "pruned": ("", Phrase("Pruned")),
    "amended": ("info", Phrase("Changed by the edit of the person who answered")),
    "unused": ("warn", Phrase("Answer not used")),
    "migrated": ("info", Phrase("Moved to new code")),
    "imported": ("info", Phrase("Brought over from LangGraph")),
    "erased": ("bad", Phrase("Erased")),
}
_RESUMED = ("", Phrase("Resumed"))

SchemaOf = Callable[[str], Any]
"""Gives a question's JSON Schema, if it has one, by its id."""


class Entry(NamedTuple):
    at: datetime
    tone: str
    title: Phrase
    actor: str | None
    question_id: str | None
    notes: list[Phrase]
    changes: list[Change]
    faults: Sequence[Fault] = ()
    number: int = 0


def _changes(event: Event) -> list[Change]:
    detail = event.detail
    if event.kind in ("edited", "amended"):
        return changes(detail["before"], detail["args" if event.kind == "edited" else "value"])
    return [Change(label(path), before, after) for path, before, after in detail.get("changes") or ()]


def _said(event: Event, keys: Sequence[str]) -> list[Phrase]:
    return [verbatim(brief(event.detail[key])) for key in keys if event.detail.get(key) not in (None, "", {})]


def _stretches(events: Sequence[Event]) -> Iterator[list[Event]]:
    """The trail, cut before each question that follows some work."""
    stretch: list[Event] = []
    for event in events:
        if event.kind == "asked" and any(each.kind == "ran" for each in stretch):
            yield stretch
            stretch = []
        stretch.append(event)
    yield stretch


def _ran(event: Event, has_calls: bool) -> Entry:
    """An approval and the `once()` call that it let through are one action, which the call's event stands for."""
    detail = event.detail
    if "error" in detail:
        look, keys = _TITLES["failed"], ["action", "args", "value", "error"]
    elif "call" in detail or (not has_calls and ("action" in detail or "value" in detail)):
        look, keys = _TITLES["ran"], ["action", "call", "args", "value"]
    else:
        look, keys = _RESUMED, ["node"]
    return Entry(event.at, *look, event.actor, event.question_id, _said(event, keys), [])


def _entry(event: Event, earlier: Sequence[Event], schema_of: SchemaOf | None) -> Entry:
    """`earlier` are the events of the same question."""
    tone, title = _TITLES.get(event.kind, ("", verbatim(event.kind)))
    faults: list[Fault] = []
    if schema_of and event.question_id and "faults" in event.detail:
        faults = faults_in(schema_of(event.question_id), event.detail["faults"])
    reason = ["reason"] if event.kind != "reopened" or (schema_of and not faults) else []
    notes = _said(
        event, ["node"] * (event.kind != "asked") + ["answer", "response", "comment", *reason, "error", "call"]
    )
    # Votes, and an edit that nobody confirmed, last until the next edit or until the question is opened again.
    start = max((n for n, each in enumerate(earlier) if each.kind in ("edited", "reopened")), default=0)
    if event.kind == "edited":
        voters = (each.actor for each in earlier[start:] if each.kind == "voted")
        notes += [Phrase("This dropped the vote of {name}.", name=v) for v in voters if not same_person(v, event.actor)]
    elif event.kind == "expired" and event.detail.get("approved"):
        tone, title = "good", Phrase("Approved at the deadline")
        if any(each.kind == "edited" for each in earlier[start:]):
            notes.append(Phrase("The deadline approved the original arguments, not the edit."))
    elif event.kind == "migrated":
        notes += [verbatim(f"{old} → {new}") for old, new in event.detail["nodes"].items()]
    return Entry(event.at, tone, title, event.actor, event.question_id, notes, _changes(event), faults)


def entries(events: Sequence[Event], schema_of: SchemaOf | None = None) -> list[Entry]:
    """In the order of the events. With `schema_of`, they also say why a question was reopened."""
    found: list[Entry] = []
    by_question: dict[str | None, list[Event]] = {}
    for stretch in _stretches(events):
        has_calls = any(event.kind == "ran" and "call" in event.detail for event in stretch)
        for event in stretch:
            earlier = by_question.setdefault(event.question_id, [])
            entry = _ran(event, has_calls) if event.kind == "ran" else _entry(event, earlier, schema_of)
            found.append(entry._replace(number=len(found)))
            earlier.append(event)
    return found
