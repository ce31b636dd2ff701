"""The form on a question's page: what it offers, what was typed into it, and the call to the inbox that it makes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from signoff.inbox.inbox import Inbox
from signoff.model.answers import shown_answer
from signoff.model.language import Phrase
from signoff.model.people import Actor
from signoff.model.questions import Question, Refusal
from signoff.model.secrets import masks_in
from signoff.model.yes_no import typed_answer
from signoff.server.web import parsing
from signoff.server.web.amounts import Units
from signoff.server.web.controls import Control
from signoff.server.web.fields import Input
from signoff.server.web.forms import form, mark_fault, mark_misfit
from signoff.server.web.markup import fits_json
from signoff.server.web.proposals import Choice, Proposal, Review, choices_in, review_of
from signoff.server.web.schemas import Schema
from signoff.server.web.values import MISSING, brief, changes, digest

_YES = ("approve", "accept", "edit")
_SEARCHED_LENGTH = 20_000


def _units_in(words: Any) -> Units:
    return Units(around=brief(words, _SEARCHED_LENGTH))


def revision_in(posted: Mapping[str, str]) -> int:
    """The revision that a form's page showed, or -1."""
    revision = posted.get("revision", "")
    return int(revision) if revision.isdecimal() and len(revision) < 10 else -1


class Item:
    """One proposal's part of the form. An edit is no button of its own: it is a yes with changed fields."""

    def __init__(self, name: str, proposal: Proposal, posted: Mapping[str, str]) -> None:
        self.name, self.proposal, self.args = name, proposal, proposal.args
        self.yes = next((verb for verb in _YES if verb in proposal.verbs), None)
        self.verbs = [verb for verb in proposal.verbs if verb == self.yes or verb not in _YES]
        self.verb, self.note = posted.get(f"{name}.verb"), parsing.newlines(posted.get(f"{name}.note", "")).strip()
        self.edit = form(f"{name}.args", proposal.schema, proposal.args) if "edit" in proposal.verbs else None
        if self.edit is not None:
            self.edit.fill(posted)
        self.read()

    def read(self) -> None:
        """Take `args` and `changes` from the fields."""
        proposal = self.proposal
        if self.edit is not None:
            self.args = self.edit.read(_units_in(proposal.description))
            if not isinstance(self.args, Mapping):
                self.args, self.edit.error = proposal.args, Phrase("Enter a JSON object, in braces.")
        self.changes = changes(proposal.args, self.args)

    @property
    def fault(self) -> Phrase | None:
        if self.verb not in self.verbs:
            return Phrase("Choose one.")
        return Phrase("Write the reply to send.") if self.verb == "respond" and not self.note else None

    @property
    def mistyped(self) -> bool:
        return self.edit is not None and self.edit.refused and self.verb in (None, self.yes)

    @property
    def choice(self) -> Choice:
        return Choice("edit" if self.verb == self.yes and self.changes else str(self.verb), self.note, self.args)


class ReviewForm:
    """Verdicts on proposed actions. An edit is sent only from a page that showed it, before and after."""

    def __init__(self, question: Question, review: Review, posted: Mapping[str, str]) -> None:
        self.question, self.review = question, review
        self.items = [Item(f"p{n}", proposal, posted) for n, proposal in enumerate(review.proposals)]
        self.adds_row = posted.get("preview") == "row"
        self.deciding = bool(posted) and "preview" not in posted
        self._revision = revision_in(posted)
        self.is_stale = bool(posted) and question.kind == "approval" and self._revision != question.revision
        """Somebody has edited the arguments since the page that sent this form was shown."""
        self._unseen = posted.get("shown") != self.shown and any(i.changes and i.verb == i.yes for i in self.items)

    @property
    def shown(self) -> str:
        return digest([item.args for item in self.items if item.changes])

    def restore(self, refusal: Refusal) -> None:
        """Hold a decision that the node could not use, with its faults at the fields."""
        if self.review.answer is None:
            choices = [Choice("edit", "", refusal.value)]
        else:
            choices = choices_in(replace(self.question, answer=refusal.value)) or []
        for item, choice in zip(self.items, choices, strict=False):
            item.note = choice.note
            if item.edit is not None and choice.verb == "edit":
                item.edit.hold(choice.args)
                item.read()
                for path, message in refusal.faults if self.review.answer is None else ():
                    mark_fault(item.edit, path, message)

    def mark_misfit(self, typed: bool) -> None:
        for item in self.items:
            if item.edit is not None and item.changes:
                mark_misfit(item.edit, item.args, typed or self.review.answer is not None)

    @property
    def refused(self) -> bool:
        return any(item.mistyped or (self.deciding and item.fault) for item in self.items)

    def send(self, inbox: Inbox, actor: Actor) -> bool:
        """Decide, or return False if the person has something to mend or to look at first."""
        question = self.question
        # A vote on another revision goes on to the inbox, whose refusal says so.
        if self.refused or not self.deciding or (self._unseen and self._revision == question.revision):
            return False
        choices = [item.choice for item in self.items]
        verb, note, args = choices[0]
        if self.review.answer is not None:
            inbox.answer(question.id, self.review.answer(choices), actor=actor)
        elif verb == "reject":
            inbox.reject(question.id, actor=actor, comment=note or None)
        else:
            edit = args if verb == "edit" else None
            inbox.approve(question.id, actor=actor, args=edit, comment=note or None, revision=self._revision)
        return True


class AnswerForm:
    """Yes, No or a value for a plain `interrupt()`. The value's form comes from its schema, else it is text or JSON."""

    def __init__(self, question: Question, posted: Mapping[str, str]) -> None:
        self.question, self.is_free = question, question.schema is None
        self.field = form("answer", Schema.of(question.schema))
        if self.is_free and isinstance(self.field, Input) and posted.get("format") != "json":
            self.field.control = Control("text")
        self.field.fill(posted)
        self._yes = {"yes": True, "no": False}.get(posted.get("say", "")) if question.takes_yes_or_no else None
        self._deciding = bool(posted) and "preview" not in posted
        self._value = self._read() if self._deciding and self._yes is None else MISSING
        if self._yes is not None and self.is_free and posted.get("answer", "").strip():
            self.field.error = Phrase("Send what you typed, or clear it before you press Yes or No.")
        self._mark_masks(self._value)

    def _mark_masks(self, value: Any) -> None:
        """A restored answer has a mask for each credential, which must not be sent in its place."""
        for path in masks_in(value):
            self.field.mark(path, Phrase("This was hidden. Type it again in place of the stars."))

    def _read(self) -> Any:
        value = self.field.read(_units_in(self.question.value))
        # An option that has spaces at its ends fits the schema only with them.
        if not isinstance(value, str) or (self.field.schema.options and value != value.strip()):
            return value
        return typed_answer(value)

    def restore(self, refusal: Refusal) -> None:
        """Hold an answer that the node could not use, with its faults at the fields."""
        if self.question.takes_yes_or_no and isinstance(refusal.value, bool):
            return
        if self.is_free and isinstance(self.field, Input) and not isinstance(refusal.value, str):
            self.field.control = Control("json")
        self.field.hold(refusal.value)
        self._mark_masks(refusal.value)
        for path, message in refusal.faults:
            mark_fault(self.field, path, message)

    def mark_misfit(self, typed: bool) -> None:
        if self._value is not MISSING:
            mark_misfit(self.field, self._value, typed)

    @property
    def unsent(self) -> Any:
        """What was typed, for a page that could not save it."""
        return MISSING if self._value is MISSING else shown_answer(self._value, self.question.schema)

    @property
    def refused(self) -> bool:
        return self.field.refused

    def send(self, inbox: Inbox, actor: Actor) -> bool:
        if self.refused or not self._deciding or (self._yes is None and self._value is MISSING):
            return False
        if self._yes is None:
            inbox.answer(self.question.id, self._value, actor=actor)
        else:
            (inbox.approve if self._yes else inbox.reject)(self.question.id, actor=actor)
        return True


def _offered(proposal: Proposal) -> Proposal:
    """An edit is checked and compared as JSON, so arguments that JSON cannot carry are decided as they stand."""
    if "edit" not in proposal.verbs or fits_json(proposal.args):
        return proposal
    return proposal._replace(verbs=[verb for verb in proposal.verbs if verb != "edit"])


def _review_form(question: Question, posted: Mapping[str, str]) -> ReviewForm | None:
    if review := review_of(question):
        proposals = list(map(_offered, review.proposals))
        if all(proposal.verbs for proposal in proposals):
            return ReviewForm(question, review._replace(proposals=proposals), posted)
    return None


def form_for(question: Question, posted: Mapping[str, str]) -> ReviewForm | AnswerForm:
    """The question's form, holding what was `posted`; with nothing posted, a refused answer, if any."""
    made = _review_form(question, posted) or AnswerForm(question, posted)
    if question.refused is not None and not posted:
        made.restore(question.refused)
    return made
