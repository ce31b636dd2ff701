"""The inbox: reading and deciding questions, with none of the application's code."""

import os
from typing import Any, Self

from signoff.approvals.threads import ThreadReader
from signoff.checkpoint.base import BaseCheckpointSaver, database_of, open_saver
from signoff.model.answers import Reply
from signoff.model.people import Actor, as_actor
from signoff.model.questions import Event, Question
from signoff.model.text import checked_name
from signoff.storage import decisions
from signoff.storage.db.handle import async_twin
from signoff.storage.encoding import codec
from signoff.storage.tables import question_lists, questions


def _thread(thread_id: Any) -> str:
    return checked_name(str(thread_id), "thread_id")


def check_answer(value: Any) -> None:
    """Raise what `Inbox.answer` would for a value that is too large or deep to store."""
    codec.dumps_answer(value)


class Inbox:
    """The questions in a saver, a SQLite file or a PostgreSQL database.

    A decision is committed with the mark that its thread is due; a `Worker` or `invoke(None)` then carries it out.
    An id may be a unique prefix. Each method has an async twin whose name starts with `a`.
    """

    def __init__(self, saver_or_url: BaseCheckpointSaver | str | os.PathLike[str]) -> None:
        self._owns = not isinstance(saver_or_url, BaseCheckpointSaver)
        self._saver = saver_or_url if isinstance(saver_or_url, BaseCheckpointSaver) else open_saver(saver_or_url)
        self._db = database_of(self._saver)

    def close(self) -> None:
        """Close the database, if the inbox opened it."""
        if self._owns:
            self._saver.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _page(
        self, query: Any, actor: Any, thread_id: Any, graph: str | None, limit: int, after: Any
    ) -> list[Question]:
        if type(limit) is not int or limit < 1:
            raise ValueError(f"limit is a whole number of at least 1, not {limit!r}.")
        asked = self._db.read(
            query,
            None if actor is None else as_actor(actor),
            None if thread_id is None else _thread(thread_id),
            None if graph is None else checked_name(graph, "graph"),
            min(limit, 2**31),
            after.id if isinstance(after, Question) else after,
        )
        now = self._db.now()
        return [questions.as_question(question, now) for question in asked]

    def pending(
        self,
        *,
        actor: Actor | str | None = None,
        thread_id: Any = None,
        graph: str | None = None,
        limit: int = 100,
        after: Question | str | None = None,
    ) -> list[Question]:
        """Open questions, oldest first. With `actor`, those that wait for that person. `after` is the last one seen."""
        return self._page(question_lists.pending, actor, thread_id, graph, limit, after)

    def decided(
        self,
        *,
        actor: Actor | str | None = None,
        thread_id: Any = None,
        graph: str | None = None,
        limit: int = 100,
        after: Question | str | None = None,
    ) -> list[Question]:
        """Closed questions, latest first. With `actor`, those that were open to that person."""
        return self._page(question_lists.closed, actor, thread_id, graph, limit, after)

    def get(self, id: str) -> Question:
        return questions.as_question(self._db.read(question_lists.resolve, id), self._db.now())

    def _decide(self, id: str, actor: Actor | str | None, reply: Reply) -> Question:
        reply = reply._replace(actor=None if actor is None else as_actor(actor))
        return questions.as_question(decisions.decide(self._db, id, reply), self._db.now())

    def approve(
        self, id: str, *, actor: Actor | str, args: Any = None, comment: str | None = None, revision: int | None = None
    ) -> Question:
        """Approve, with other `args` if the question is editable; say Yes to a plain question; or pass a breakpoint.

        `revision` is that of the question as the person saw it. Once somebody has edited the arguments, an approval
        without it raises `QuestionEdited`.
        """
        codec.dumps_answer(args)
        return self._decide(id, actor, Reply("approve", None, args=args, comment=comment, revision=revision))

    def reject(self, id: str, *, actor: Actor | str, comment: str | None = None) -> Question:
        """Reject an approval, or say No to a plain question."""
        return self._decide(id, actor, Reply("reject", None, comment=comment))

    def answer(self, id: str, value: Any, *, actor: Actor | str) -> Question:
        """Answer a plain `interrupt()` with a value, which the node gets as it is."""
        return self._decide(id, actor, Reply("answer", None, value, codec.dumps_answer(value)))

    def cancel(self, thread_id: Any, *, actor: Actor | str) -> None:
        """Close a thread's questions and stop its run. A running node finishes, and nothing further starts."""
        decisions.cancel(self._db, _thread(thread_id), as_actor(actor).name)

    def retry(self, thread_id: Any, *, actor: Actor | str) -> None:
        """Hand a failed thread back to the workers."""
        self._db.write(decisions.retry, _thread(thread_id), as_actor(actor).name)

    def audit(self, thread_id: Any = None) -> list[Event]:
        """What was asked, decided and run on a thread, or on all, in order."""
        trail = ThreadReader(self._saver).events(None if thread_id is None else _thread(thread_id))
        return [event for _, event in trail]

    apending, adecided, aget = async_twin(pending), async_twin(decided), async_twin(get)
    aapprove, areject, aanswer = async_twin(approve), async_twin(reject), async_twin(answer)
    acancel, aretry, aaudit = async_twin(cancel), async_twin(retry), async_twin(audit)
