"""The inbox: reading and deciding questions, with none of the application's code."""

import math
import os
import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal, Self

from signoff.approvals.threads import ThreadReader, wanted
from signoff.checkpoint.base import BaseCheckpointSaver, database_of, open_saver
from signoff.model.answers import Reply
from signoff.model.people import Actor, as_actor
from signoff.model.questions import Event, Question
from signoff.model.text import Duration, checked_name, seconds
from signoff.model.threads import ThreadOutcome
from signoff.storage import decisions
from signoff.storage.db.handle import async_twin, off_loop
from signoff.storage.encoding import codec
from signoff.storage.tables import question_lists, questions
from signoff.storage.upkeep import deleting


def _thread(thread_id: Any) -> str:
    return checked_name(str(thread_id), "thread_id")


def check_answer(value: Any) -> None:
    """Raise what `Inbox.answer` would for a value that is too large or deep to store."""
    codec.dumps_answer(value)


def _pauses(thread_id: Any, timeout: Duration | None) -> Iterator[float]:
    """How long to wait before each next look at a thread, until the time is up."""
    give_up = time.monotonic() + (math.inf if timeout is None else seconds(timeout, "timeout"))

    def pauses() -> Iterator[float]:
        pause = 0.01
        while (left := give_up - time.monotonic()) > 0:
            yield min(pause := min(pause * 1.5, 0.25), left)
        raise TimeoutError(f"Thread {thread_id!r:.80} has not ended yet. It is unchanged, and can be joined again.")

    return pauses()


class Inbox:
    """The questions in a saver, a SQLite file or a PostgreSQL database.

    A decision is committed with the mark that its thread is due; a `Worker` or `invoke(None)` then carries it out.
    An id may be a unique prefix. Each method has an async twin whose name starts with `a`.
    """

    def __init__(self, saver_or_url: BaseCheckpointSaver | str | os.PathLike[str]) -> None:
        self._owns = not isinstance(saver_or_url, BaseCheckpointSaver)
        self._saver = saver_or_url if isinstance(saver_or_url, BaseCheckpointSaver) else open_saver(saver_or_url)
        self._db, self._reader = database_of(self._saver), ThreadReader(self._saver)

    def close(self) -> None:
        """Close the database, if the inbox opened it."""
        if self._owns:
            self._saver.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def pending(
        self,
        *,
        actor: Actor | str | None = None,
        thread_id: Any = None,
        graph: str | None = None,
        search: str | None = None,
        order: Literal["oldest", "deadline"] = "oldest",
        limit: int = 100,
        after: Question | str | None = None,
    ) -> list[Question]:
        """Open questions. With `actor`, those that wait for that person. `after` is the last one seen.

        `search` is words that must each be somewhere in a question's value or thread id, in any case or width.
        """
        return self._reader.open_questions(wanted(actor, thread_id, graph, search), order, limit, after)

    def decided(
        self,
        *,
        actor: Actor | str | None = None,
        thread_id: Any = None,
        graph: str | None = None,
        search: str | None = None,
        limit: int = 100,
        after: Question | str | None = None,
    ) -> list[Question]:
        """Closed questions, latest first. With `actor`, those that were open to that person or that they asked for."""
        return self._reader.closed_questions(wanted(actor, thread_id, graph, search), limit, after)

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

    def stop(self, id: str, *, actor: Actor | str) -> None:
        """Cancel a breakpoint's thread instead of passing it. It is for those who may pass it, while it is open.

        Of a stop and a pass at the same time, one wins and the other raises `AlreadyDecided`.
        """
        decisions.cancel_at(self._db, id, as_actor(actor))

    def cancel(self, thread_id: Any, *, actor: Actor | str) -> None:
        """Close a thread's questions and stop its run. A running node finishes, and nothing further starts."""
        decisions.cancel(self._db, _thread(thread_id), as_actor(actor).name)

    def retry(self, thread_id: Any, *, actor: Actor | str) -> None:
        """Hand a failed thread back to the workers."""
        self._db.write(decisions.retry, _thread(thread_id), as_actor(actor).name)

    def erase(self, thread_id: Any, *, actor: Actor | str) -> None:
        """Remove all of a thread's content, its audit trail and unsent notices too, and leave one `erased` event.

        On SQLite this rewrites the file, so that nothing stays in its free pages. Raises `ThreadBusy` while it runs.
        """
        deleting.erase(self._db, [_thread(thread_id)], as_actor(actor).name)

    def join(self, thread_id: Any, *, timeout: Duration | None = None) -> ThreadOutcome:
        """Wait, through any number of questions, until a thread is done, has failed or is cancelled."""
        pauses, outcomes = _pauses(thread_id, timeout), self._reader.outcomes(_thread(thread_id))
        while (outcome := next(outcomes)) is None:
            time.sleep(next(pauses))
        return outcome

    async def ajoin(self, thread_id: Any, *, timeout: Duration | None = None) -> ThreadOutcome:
        import asyncio

        pauses, outcomes = _pauses(thread_id, timeout), self._reader.outcomes(_thread(thread_id))
        while (outcome := await off_loop(self._db, outcomes.__next__)) is None:
            await asyncio.sleep(next(pauses))
        return outcome

    def audit(
        self,
        thread_id: Any = None,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        actor: Actor | str | None = None,
        graph: str | None = None,
    ) -> list[Event]:
        """What was asked, decided and run on a thread, or on all, in order: from `since`, and before `until`."""
        thread, name = (
            None if thread_id is None else _thread(thread_id),
            None if actor is None else as_actor(actor).name,
        )
        return [event for _, event in self._reader.events(thread, since=since, until=until, actor=name, graph=graph)]

    astop, aerase = async_twin(stop), async_twin(erase)
    apending, adecided, aget = async_twin(pending), async_twin(decided), async_twin(get)
    aapprove, areject, aanswer = async_twin(approve), async_twin(reject), async_twin(answer)
    acancel, aretry, aaudit = async_twin(cancel), async_twin(retry), async_twin(audit)
