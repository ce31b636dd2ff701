"""Reading threads, their questions and the audit trail, with none of the application's code."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

from signoff.approvals.access import Access, reads
from signoff.engine import records
from signoff.errors import UnknownThread
from signoff.model import ids, keys, rules
from signoff.model.fates import FATE_KINDS, Fate, fate_of
from signoff.model.people import Actor, as_actor
from signoff.model.questions import Event, Question, Refusal, Role, StoredQuestion
from signoff.model.text import checked_name, moment
from signoff.model.threads import Standing, ThreadOutcome, ThreadRow
from signoff.storage.db import schema
from signoff.storage.encoding import codec
from signoff.storage.tables import audit, checkpoints, question_lists, questions, stats, thread_lists, threads
from signoff.storage.tables.checkpoints import Checkpoint
from signoff.storage.tables.question_lists import Wanted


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


class Result(NamedTuple):
    """What a node wrote, as plain data, while others of its step have yet to finish."""

    node: str
    writes: list[tuple[str, Any]]


class ThreadSummary(NamedTuple):
    """How a thread stands. `reason` says why it is stuck; None there means that no worker has come for it."""

    thread_id: str
    graph: str
    status: Standing
    updated_at: datetime
    reason: str | None
    error: str | None
    failed_node: str | None
    causes: list[str]
    place: str | None


def summary_of(listed: thread_lists.Listed) -> ThreadSummary:
    thread, standing, reason = listed
    failure = threads.failure_of(thread) if standing == "failed" else None
    why = (failure.error, failure.node, failure.causes or [], failure.place) if failure else (None, None, [], None)
    return ThreadSummary(thread.thread_id, thread.graph, standing, moment(thread.updated_at), reason, *why)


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


def wanted(
    actor: Actor | str | None = None,
    thread_id: Any = None,
    graph: str | None = None,
    search: str | None = None,
    role: Role = "decider",
) -> Wanted:
    """Check which questions a list is to be of."""
    return Wanted(
        None if actor is None else as_actor(actor),
        None if thread_id is None else checked_name(str(thread_id), "thread_id"),
        None if graph is None else checked_name(graph, "graph"),
        search,
        role,
    )


def _page(limit: int, after: Question | str | None) -> tuple[int, str | None]:
    if type(limit) is not int or limit < 1:
        raise ValueError(f"limit is a whole number of at least 1, not {limit!r}.")
    return min(limit, 2**31), after.id if isinstance(after, Question) else after


def _timestamp(when: datetime | None, what: str) -> float | None:
    if when is not None and (not isinstance(when, datetime) or when.tzinfo is None):
        raise ValueError(f"{what} takes a datetime with a time zone, such as datetime.now(UTC), not {when!r}.")
    return None if when is None else when.timestamp()


class ThreadReader(Access):
    """What front ends read besides the `Inbox`'s lists. It changes nothing."""

    find = reads(threads.find)
    questions_on, stored_question = reads(questions.all_on), reads(question_lists.resolve)
    backlog, recent_waits, failed_counts = reads(stats.backlog), reads(stats.recent_waits), reads(stats.failed)
    search, standing = reads(thread_lists.search), reads(thread_lists.listed)
    count_open = reads(question_lists.count_pending)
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

    def open_questions(
        self, wanted: Wanted, order: str = "oldest", limit: int = 100, after: Question | str | None = None
    ) -> list[Question]:
        if order not in ("oldest", "deadline"):
            raise ValueError(f"order takes 'oldest' or 'deadline', not {order!r:.40}.")
        found = self._db.read(question_lists.pending, wanted, *_page(limit, after), order == "deadline")
        return list(map(self.as_question, found))

    def closed_questions(self, wanted: Wanted, limit: int = 100, after: Question | str | None = None) -> list[Question]:
        return list(map(self.as_question, self._db.read(question_lists.closed, wanted, *_page(limit, after))))

    def failed_on_answer(self, actor: Actor, limit: int = 200) -> list[Question]:
        """The questions on whose answers the latest failed threads failed, which this person may answer again."""
        found, now = [], self.now()
        for thread, _, _ in self.search(None, "failed", None, limit, 0):
            for question in map(self.stored_question, threads.replaceable_answers(thread)):
                if rules.replaceable(question) and rules.is_approver(question, actor, now):
                    shown, failure = self.as_question(question), threads.failure_of(thread)
                    error = failure.error if failure and actor.is_operator else ""
                    found.append(replace(shown, refused=Refusal(shown.answer, (("", error),))))
        return found

    def fates(self, closed: Sequence[Question]) -> dict[str, Fate]:
        """What came of each of these questions, by its id."""
        found: dict[str, Fate] = {}
        for thread_id in {question.thread_id for question in closed}:
            thread, events = self.find(thread_id), self._db.read(audit.of_kinds, thread_id, FATE_KINDS)
            found |= {each.id: fate_of(each, events, thread) for each in closed if each.thread_id == thread_id}
        return found

    def outcomes(self, thread_id: str) -> Iterator[ThreadOutcome | None]:
        """Look at a thread's present run again and again. It gives None until that, or one in its place, has ended."""
        began = threads.settings_of(thread := self.get(thread_id)).get("began", 0)
        while True:
            ended = (ThreadOutcome(thread_id, *how) for number, *how in threads.endings(thread) if number >= began)
            yield next(ended, None)
            thread = self.get(thread_id)

    def state(self, thread_id: str, ns: str) -> dict[str, Any]:
        """The latest state of the top-level graph or of a subgraph, as plain data."""
        point = self._db.read(checkpoints.latest, thread_id, ns)
        blobs = point.blobs if point else {}
        return {key: codec.loads_plain(blob) for key, blob in blobs.items() if key != checkpoints.META}

    def states(self, thread_id: str, most: int = 8) -> dict[str, dict[str, Any]]:
        """That of the top-level graph and those of the subgraphs that ran last, by namespace."""
        spaces = dict.fromkeys(["", *self._db.read(checkpoints.namespaces, thread_id)[:most]])
        return {ns: self.state(thread_id, ns) for ns in spaces}

    def early_results(self, thread_id: str) -> list[Result]:
        """Those of the top-level step that is unfinished."""
        if (point := self._db.read(checkpoints.latest, thread_id, "")) is None:
            return []
        bodies, found = self._db.read(checkpoints.records, thread_id, point.round), []
        for number, node, _ in point.tasks:
            key = keys.task(point.owner, point.round, number)
            record = records.decode(key, bodies[key]) if key in bodies else None
            if isinstance(record, records.TaskRecord) and record.routes is not None:
                found.append(Result(node, [(name, codec.loads_plain(blob)) for name, blob in record.writes or ()]))
        return found

    def events(
        self,
        thread_id: str | None,
        after: int = 0,
        page_size: int = 1000,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        actor: str | None = None,
        graph: str | None = None,
    ) -> Iterator[tuple[int, Event]]:
        """The audit trail of one thread or of all, in order, each event with its number."""
        terms = audit.Filter(thread_id, _timestamp(since, "since"), _timestamp(until, "until"), actor)
        graph_of = lru_cache(4096)(self._graph_of)
        while rows := self._db.read(audit.page, terms, after, page_size):
            yield from ((row[0], audit.as_event(row)) for row in rows if graph is None or graph_of(row[1]) == graph)
            after = rows[-1][0]

    def _graph_of(self, thread_id: str) -> str | None:
        """Of a thread that is gone, only its trail says."""
        if thread := self.find(thread_id):
            return thread.graph
        naming = self._db.read(audit.of_kinds, thread_id, ("asked", "failed", "migrated"))
        return naming[-1].detail.get("graph") if naming else None
