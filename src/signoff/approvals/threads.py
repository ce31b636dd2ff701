"""Reading threads, their questions and the audit trail, with none of the application's code."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from signoff.approvals.access import Access, reads
from signoff.errors import UnknownThread
from signoff.model import ids, keys, rules
from signoff.model.people import Actor
from signoff.model.questions import Event, Question, StoredQuestion
from signoff.model.text import moment
from signoff.model.threads import ThreadRow
from signoff.storage.db import schema
from signoff.storage.encoding import codec
from signoff.storage.tables import audit, checkpoints, question_lists, questions, stats, threads
from signoff.storage.tables.checkpoints import Checkpoint


class Step(NamedTuple):
    """A top-level checkpoint, and how it came about. `ran` and `next` name a node once for each of its tasks."""

    checkpoint_id: str
    step: int
    at: datetime
    source: str
    ran: list[str]
    changed: list[str]
    next: list[str]
    parent_id: str | None
    encoded: Mapping[str, bytes]
    """The state by key, as it is stored."""

    def value(self, key: str) -> Any:
        """One key of the state as plain data. Instances of the application's classes appear as dicts."""
        return codec.loads_plain(self.encoded[key])

    def values(self) -> dict[str, Any]:
        return {key: self.value(key) for key in self.encoded}


def _step(nonce: str, point: Checkpoint, parent: Checkpoint | None) -> Step:
    state = {key: blob for key, blob in point.blobs.items() if key != checkpoints.META}
    return Step(
        checkpoint_id=ids.checkpoint_id(nonce, point.seq),
        step=point.step,
        at=moment(point.at),
        source=point.source,
        ran=[name for _, name, _ in parent.tasks] if parent and point.source == "loop" else [],
        changed=[key for key, blob in state.items() if parent is None or blob != parent.blobs.get(key)],
        next=[name for _, name, _ in point.tasks],
        parent_id=None if parent is None else ids.checkpoint_id(nonce, parent.seq),
        encoded=state,
    )


class ThreadReader(Access):
    """What front ends read besides the `Inbox`'s lists. It changes nothing."""

    find, failed = reads(threads.find), reads(question_lists.failed)
    questions_on, stored_question = reads(questions.all_on), reads(question_lists.resolve)
    backlog, recent_waits, failed_counts = reads(stats.backlog), reads(stats.recent_waits), reads(stats.failed)
    next_alarm, oldest_due, schema_version = reads(stats.next_alarm), reads(stats.oldest_due), reads(schema.version)
    settings_of, may_replace = staticmethod(threads.settings_of), staticmethod(threads.may_replace)

    def get(self, thread_id: str) -> ThreadRow:
        """The refusal does not name the database, so a server may pass it on."""
        if (thread := self.find(thread_id)) is None:
            raise UnknownThread(f"There is no thread {thread_id!r:.80}. Nothing was changed. Check the id.")
        return thread

    @staticmethod
    def failure_of(thread: ThreadRow) -> threads.Failure | None:
        return threads.failure_of(thread) if thread.status == "failed" else None

    def steps(self, thread: ThreadRow, page_size: int = 64) -> Iterator[Step]:
        """Newest first, those of abandoned forks included."""
        read, thread_id, edge = self._db.read, thread.thread_id, checkpoints.NEWEST
        while page := read(checkpoints.page, thread_id, "", edge, page_size):
            near = {point.seq: point for point in page}
            for point in page:
                seq = point.parent
                parent = None if seq is None else near.get(seq) or read(checkpoints.find, thread_id, "", seq)
                yield _step(thread.nonce, point, parent)
            edge = page[-1].seq

    def is_latest(self, thread: ThreadRow, ns: str, checkpoint_id: str) -> bool:
        head = self._db.read(checkpoints.latest, thread.thread_id, ns)
        return head is not None and head.seq == ids.seq_of(thread.nonce, checkpoint_id)

    def questions_at(self, thread: ThreadRow, ns: str, checkpoint_id: str) -> list[StoredQuestion]:
        """The questions of the top-level step that a checkpoint belongs to."""
        seq = ids.seq_of(thread.nonce, checkpoint_id)
        if seq is None or (point := self._db.read(checkpoints.find, thread.thread_id, ns, seq)) is None:
            return []
        round = keys.top_round(point.owner) if point.owner else point.round
        return self._db.read(questions.of_round, thread.thread_id, round)

    def as_question(self, question: StoredQuestion) -> Question:
        return questions.as_question(question, self.now())

    def visible_question(self, actor: Actor, question_id: str) -> Question:
        """The question with this whole id. One that the actor may not see is as unknown as one never asked.

        A server calls it before deciding too, since the inbox's refusals name a question's approvers.
        """
        question_id = question_id.strip().lower()
        # A prefix would let anybody probe for ids.
        if len(question_id) == 32 and rules.may_see(question := self.stored_question(question_id), actor, self.now()):
            return self.as_question(question)
        raise question_lists.unknown(question_id)

    def events(self, thread_id: str | None, after: int = 0, page_size: int = 1000) -> Iterator[tuple[int, Event]]:
        """The audit trail of one thread or of all, in order, each event with its number."""
        while rows := self._db.read(audit.page, thread_id, after, page_size):
            yield from ((row[0], audit.as_event(row)) for row in rows)
            after = rows[-1][0]
