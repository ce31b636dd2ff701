"""A question as a batch reads and decides it. The pages for several know a question's content from here alone."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from signoff import errors
from signoff.model.language import Phrase
from signoff.model.people import same_person
from signoff.model.questions import Question, rules
from signoff.server.principals import Principal
from signoff.server.problems import Problem
from signoff.server.services import Services
from signoff.server.web.proposals import choices_in, gist_of, review_of

Verb = Literal["approve", "reject"]


class Action(NamedTuple):
    name: str
    args: Any
    description: Any


class Item(NamedTuple):
    """All that a question says."""

    question: Question
    title: Phrase
    actions: list[Action]
    details: Any
    """What it says besides its title and its actions."""


def _title_of(question: Question) -> Phrase:
    return gist_of(question).title


def _actions_of(question: Question) -> list[Action]:
    """With the arguments as they were decided, or else as they stand."""
    review = review_of(question)
    edits = {n: each.args for n, each in enumerate(choices_in(question) or ()) if each.verb == "edit"}
    proposals = review.proposals if review else []
    return [Action(each.action, edits.get(n, each.args), each.description) for n, each in enumerate(proposals)]


def _details_of(question: Question) -> Any:
    details = review.context if (review := review_of(question)) else gist_of(question).rest
    return {} if isinstance(details, str | Mapping) and not details else details


def item_of(question: Question) -> Item:
    return Item(question, _title_of(question), _actions_of(question), _details_of(question))


def takes_one_word(question: Question) -> bool:
    """Whether a plain yes or no decides it. A breakpoint has a state to read first."""
    return question.kind == "approval" or bool(question.actions) or question.takes_yes_or_no


def may_tick(services: Services, who: Principal, question: Question) -> bool:
    if question.status != "pending" or not takes_one_word(question):
        return False
    return rules.waits_for(services.threads.stored_question(question.id), who.actor, services.threads.now())


def decide_one(services: Services, who: Principal, id: str, revision: str, verb: Verb, comment: str | None) -> None:
    """Decide the revision that was shown, or raise the refusal. A form that is sent twice is saved once."""
    question = services.threads.visible_question(who.actor, id)
    is_as_shown = revision == str(question.revision)
    if not takes_one_word(question):
        raise Problem(422, "InvalidRequest", "This question takes more than a yes or no. Decide it on its own page.")
    if is_as_shown and any(same_person(vote.actor, who.name) and vote.verdict == verb for vote in question.votes):
        return
    if question.status != "pending":
        raise rules.closed_error(services.threads.stored_question(question.id))
    if not is_as_shown:
        raise errors.QuestionEdited()
    if verb == "approve":
        services.inbox.approve(question.id, actor=who.actor, comment=comment, revision=question.revision)
    else:
        services.inbox.reject(question.id, actor=who.actor, comment=comment)
