"""Reading a thread and getting ready to claim it. Nothing here is committed until the run's first flush."""

import os
import time
from itertools import takewhile
from typing import Any, NamedTuple, NoReturn

from signoff.checkpoint import tuples
from signoff.engine.drivers.effects import Steps, io, sleep
from signoff.engine.history import open_calls
from signoff.engine.program import missing_node
from signoff.engine.questions.ledger import Ledger
from signoff.engine.run.config import plain_entries, stored_entries, thread_id_of
from signoff.engine.run.run import NO_TRACE, Run, lacks_node
from signoff.engine.tasks.models import watch_models
from signoff.engine.tasks.task import is_finished
from signoff.errors import ThreadBusy
from signoff.model.questions import StoredQuestion
from signoff.model.secrets import secret_names, without_secrets
from signoff.model.threads import ThreadRow
from signoff.storage.commit import claims
from signoff.storage.commit.batch import Stale
from signoff.storage.commit.journal import Journal
from signoff.storage.db.database import Database, Tx
from signoff.storage.encoding import codec
from signoff.storage.tables import checkpoints, questions, threads
from signoff.storage.tables.checkpoints import Checkpoint

_RECENT_THREADS = 32
_RECENT_BYTES = 1 << 18


class Found(NamedTuple):
    """A thread as it was read."""

    thread: ThreadRow
    held: bool
    head: Checkpoint | None
    questions: list[StoredQuestion]
    records: dict[str, bytes]


def _read(tx: Tx, thread: ThreadRow) -> Found:
    head = checkpoints.latest(tx, thread.thread_id, "")
    if head is None or not head.tasks:
        return Found(thread, False, head, [], {})
    step = (tx, thread.thread_id, head.round)
    return Found(thread, False, head, questions.of_round(*step), checkpoints.records(*step))


def _version(thread: ThreadRow) -> tuple[str, int, int]:
    return thread.nonce, thread.fence, thread.stamp


def _find(db: Database, thread_id: str) -> Found:
    # The order matters. Once the holder is seen to be gone, what is read next can change only in ways that show in
    # the thread's row, which was read first and is compared when the claim is taken.
    if (thread := db.read_thread(threads.find, thread_id)) is None:
        return Found(ThreadRow(thread_id, "", os.urandom(5).hex()), False, None, [], {})
    if thread.holder is None:
        known, _ = db.recent.pop(thread_id, (None, 0))
        if known is not None and _version(known.thread) == _version(thread):
            return Found(thread, *known[1:])
        return db.read(_read, thread)
    if claims.make_way(thread, streams=False):
        return _find(db, thread_id)
    held = claims.is_held(db, thread)
    return db.read(_read, thread)._replace(held=held)


def remember(run: Run) -> None:
    """Keep where a run has left its thread, so that the next call here need not read it all again."""
    journal, head, ledger = run.journal, run.head, run.ledger
    if journal is None or journal.stop:
        return
    if sum(map(len, head.blobs.values())) + sum(map(len, ledger.records.values())) <= _RECENT_BYTES:
        recent, (thread, changes) = journal.db.recent, journal.as_left("paused" if head.tasks else "done")
        if len(recent) >= _RECENT_THREADS:
            recent.clear()
        recent[run.thread_id] = Found(thread, False, head, [*ledger.questions.values()], ledger.records), changes


def _settings(run: Run, earlier: bytes | None) -> bytes:
    """What a worker needs to carry on as this caller would. `earlier` supplies the values that it leaves out."""
    options, config = run.options, run.config
    settings = {}
    for key in ("recursion_limit", "max_concurrency", "tags"):
        if key in config:
            settings[key] = config[key]
    if len(run.given) > 1:
        settings["configurable"] = stored_entries(run.given)
        if withheld := secret_names(plain_entries(run.given)):
            settings["withheld"] = withheld
    if "metadata" in config:
        settings["metadata"] = stored_entries(config["metadata"])
    if options.before is not None or options.after is not None:
        settings["breakpoints"] = [sorted(run.before), sorted(run.after)]
    if options.loop is not None:
        settings["async"] = True
    packed = codec.pack(settings)
    if earlier is None or earlier == packed:
        return packed
    known = codec.unpack(earlier)
    if known.get("configurable"):
        settings["configurable"] = without_secrets(known["configurable"]) | settings.get("configurable", {})
    if known.get("withheld"):
        settings["withheld"] = sorted({*known["withheld"], *settings.get("withheld", ())})
    return codec.pack(settings)


def open_thread(run: Run, db: Database, *, editing: bool = False, continuing: bool = False) -> Steps[Found]:
    """Read the run's thread, and give the run a journal and a ledger for it.

    What is remembered of it serves in place of the read if nothing can have been written since.
    """
    run.thread_id = thread_id_of(run.given)
    watch_models()
    changes = db.changes
    known: tuple[Found, int] | None = db.recent.get(run.thread_id)
    # Whoever takes it out has it alone, since a run changes the questions in it.
    if known is not None and known[1] == changes and db.recent.pop(run.thread_id, None) is known:
        found = known[0]
    else:
        found = yield io(db, _find, db, run.thread_id)
    if run.options.admit is not None:
        yield io(db, run.options.admit, found)
    thread, head = found.thread, found.head
    if run.options.worker:
        thread = thread._replace(crashes=crashes_of(thread, head))
    elif editing:
        thread = thread._replace(graph=thread.graph or run.program.name, crashes=0)
    else:
        settings = _settings(run, thread.settings if continuing else None)
        place = thread.thread_id, run.program.name, thread.nonce, thread.status
        version = thread.fence, thread.stamp, thread.batch
        thread = ThreadRow(*place, *version, thread.holder, settings=settings, due_at=thread.due_at)
    run.journal = Journal(db, thread, run.options.lazy, changes)
    run.journal.owed |= run.options.served
    run.ledger = Ledger(run.journal, head.round if head else 0, found.questions, found.records)
    run.saves, run.nonce, run.decided = True, thread.nonce, ()
    run.skips = head.meta.get("skips", ()) if head else ()
    return found


def turn_away(run: Run, found: Found) -> Steps[NoReturn]:
    """Refuse a call on a held thread, unless the holder is a stream that lies unread: then start again without it.

    It comes after every other refusal, so that a call that would fail anyway takes nothing from the stream.
    """
    assert run.journal is not None
    thread, give_up = found.thread, time.monotonic() + claims.UNREAD_SECONDS
    while (wait := claims.unread_in(thread)) and time.monotonic() < give_up:
        yield sleep(min(wait, 0.005))
    if (yield io(run.journal.db, _is_free_now, run.journal.db, thread)):
        raise Stale
    raise threads.busy(run.thread_id)


def _is_free_now(db: Database, thread: ThreadRow) -> bool:
    now = db.read(threads.find, thread.thread_id)
    return claims.make_way(thread) or now is None or not claims.is_held(db, now)


def crashes_of(thread: ThreadRow, head: Checkpoint | None) -> int:
    """How many runs in a row have died at this step, for a thread that no live run holds."""
    if thread.holder is None:
        return 0
    return 1 if head is not None and head.seq >> 32 == thread.fence else thread.crashes + 1


def check_nodes(run: Run) -> None:
    """Refuse to carry on a thread whose questions wait in nodes that this code lacks."""
    checked = None
    for question in run.ledger.questions.values():
        if question.path != checked and question.status in ("pending", "answered"):
            if name := missing_node(run.program, question.path):
                raise lacks_node(run.thread_id, name)
            checked = question.path


def leave(run: Run, found: Found, scope: str, reason: str) -> None:
    """Walk away from what is unfinished under a scope. Its questions are superseded; a decision is never dropped."""
    thread, asked = found.thread, run.ledger.under(scope)
    for question in asked:
        owed = (
            question.outcome is not None
            if thread.due_at is not None
            else thread.status == "failed" and question.approved
        )
        if (
            question.kind == "approval"
            and owed
            and not is_finished(run.ledger.records.get(question.key.partition("/")[0]))
        ):
            raise _not_carried_out(question)
    run.ledger.supersede(asked, reason)


def _not_carried_out(question: StoredQuestion) -> ThreadBusy:
    return ThreadBusy(
        f"Approval {question.id} on thread {question.thread_id!r} is {question.outcome} and has not been carried out. "
        "Nothing was changed. Let a worker or invoke(None) finish the run, or cancel the thread."
    )


def check_nothing_owed(db: Database, thread: ThreadRow) -> None:
    """Refuse to drop a run that died or was stopped after an approval, since a later node may be the one to act."""
    if question := db.read(questions.latest_approved, thread.thread_id):
        since = takewhile(lambda point: point.seq > question.round, tuples.points(db, thread, ""))
        if all(point.source in ("loop", "update") for point in since):
            raise _not_carried_out(question)


def begin(run: Run, input: Any) -> None:
    """Start from the top with new input, on the state as it stands."""
    # Nodes of a run that is being abandoned must not count at this one's joins: one of them may have been an approval.
    joins = {} if run.head.tasks else run.head.trace[2]
    values, replies = open_calls.answered(run, run.values, input)
    run.move(values, replies, [(0, run.blueprint.entry, input)], [*NO_TRACE[:2], joins, [], 1], "input")
