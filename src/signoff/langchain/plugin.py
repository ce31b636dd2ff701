"""The engine's hooks, filled in for LangChain."""

from signoff.engine.hooks import Hooks
from signoff.langchain import messages, patches, reviews


class LangChain(Hooks):
    before_stored_run = staticmethod(patches.apply)
    describe = staticmethod(reviews.describe)
    standing_answer = staticmethod(reviews.standing_answer)
    outlives = staticmethod(reviews.outlives)
    answer_for = staticmethod(reviews.answer_for)
    after_decided_step = staticmethod(messages.after_decided_step)
    closing_writes = staticmethod(messages.closing_writes)
