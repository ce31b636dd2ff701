"""The engine's hooks, filled in for LangChain."""

from signoff.engine.hooks import Hooks
from signoff.langchain import messages, patches, reviews


class LangChain(Hooks):
    before_stored_run = staticmethod(patches.apply)
    subject_of = staticmethod(reviews.subject_of)
    recall = staticmethod(reviews.recall)
    answer_for = staticmethod(reviews.answer_for)
    context_of = staticmethod(reviews.context_of)
    after_decided_step = staticmethod(messages.after_decided_step)
    closing_writes = staticmethod(messages.closing_writes)
