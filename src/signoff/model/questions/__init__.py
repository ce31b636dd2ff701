"""A question: its origin, its subject, its policy and its state.

`Actions`, `Input` and `Gate` are the subjects. Each owns its rules for deciding and its view, and `rules` has what they
share.
"""

from signoff.model.questions.records import Caller, Context, NewEvent, Place, Refusal, StoredQuestion, Subject
from signoff.model.questions.replies import Choice, Reply
from signoff.model.questions.views import ActionView, Decision, Event, Question, View

__all__ = [
    "ActionView",
    "Caller",
    "Choice",
    "Context",
    "Decision",
    "Event",
    "NewEvent",
    "Place",
    "Question",
    "Refusal",
    "Reply",
    "StoredQuestion",
    "Subject",
    "View",
]
