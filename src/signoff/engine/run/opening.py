"""Reading a thread and getting ready to claim it. Nothing here is committed until the run's first commit."""

import time
from itertools import takewhile
from typing import Any, NoReturn

from signoff.checkpoint import tuples
from signoff.engine.drivers.effects import Steps, io, sleep
from signoff.engine.frames import Run
from signoff.engine.program import lacks_node, missing_node
from signoff.engine.run import recent
from signoff.engine.run.settings import Settings
from signoff.engine.run.thread import Found, OpenThread, new_thread
from signoff.engine.tasks.models import watch_models
from signoff.errors import ThreadBusy
from signoff.model import keys
from signoff.model.config import plain_entries, stored_entries, thread_id_of
from signoff.model.questions import StoredQuestion
from signoff.model.secrets import secret_names, without_secrets
from signoff.model.threads import ThreadRow
from signoff.storage.commit import claims
from signoff.storage.commit.batch import Stale
from signoff.storage.commit.journal import StoredJournal
from signoff.storage.db.database import Database, Tx
from signoff.storage.encoding import codec
from signoff.storage.tables import checkpoints, questions, threads
from signoff.storage.tables.checkpoints import Checkpoint


def _read(tx: Tx, thread: ThreadRow, held: bool) -> Found:
    head = checkpoints.latest(tx, thread.thread_id, "")
    if head is None or not head.tasks:
        return Found(thread, held, head, [], {})
    step = (tx, thread.thread_id, head.round)
    return Found(thread, held, head, questions.of_round(*step), checkpoints.records(*step))


def _find(db: Database, thread_id: str) -> Found:
    # The order matters. Once the holder is seen to be gone, what is read next can change only in ways that show in
    # the thread's row, which was read first and is compared when the claim is taken.
    if (thread := db.read(threads.find, thread_id)) is None:
        return new_thread(thread_id)
    if claims.make_way(thread, streams=False):
        return _find(db, thread_id)
    return recent.recall(thread) or db.read(_read, thread, claims.is_held(db, thread))


def _for_workers(settings: Settings, earlier: ThreadRow | None) -> bytes:
    """What a worker needs to carry on as this caller would. `earlier` supplies the values that it leaves out."""
    options, config, known = settings.options, settings.config, threads.settings_of(earlier) if earlier else {}
    kept: dict[str, Any] = {key: config[key] for key in ("recursion_limit", "max_concurrency", "tags") if key in config}
    if len(settings.configurable) > 1 or "configurable" in known:
        given = known.get("configurable", {}) | plain_entries(settings.configurable)
        kept["configurable"] = without_secrets(given)
        if withheld := {*known.get("withheld", ()), *secret_names(given)}:
            kept["withheld"] = sorted(withheld)
    if "metadata" in config:
        kept["metadata"] = stored_entries(config["metadata"])
    if options.before is not None or options.after is not None:
        kept["breakpoints"] = [sorted(settings.before), sorted(settings.after)]
    if options.loop is not None:
        kept["async"] = True
    # So that `signoff check` can tell a key that newer code has added from one that no node has written yet.
    kept["keys"] = known.get("keys", settings.program.blueprint.required_keys)
    return codec.pack(kept)


def open_thread(
    settings: Settings, db: Database, *, editing: bool = False, continuing: bool = False
) -> Steps[OpenThread]:
    """Read a call's thread, and make the journal that will claim it."""
    options, name = settings.options, settings.program.name
    watch_models()
    thread_id = thread_id_of(settings.configurable)
    if db.takeover:
        yield io(db, db.takeover.open, settings.program, thread_id, settings.configurable)
    found: Found = yield io(db, _find, db, thread_id)
    if options.admit is not None:
        yield io(db, options.admit, found)
    thread = found.thread
    if options.worker:
        thread = thread._replace(crashes=crashes_of(thread, found.head))
    elif editing:
        thread = thread._replace(graph=thread.graph or name, crashes=0)
    else:
        kept = _for_workers(settings, thread if continuing else None)
        thread = thread._replace(graph=name, crashes=0, failure=None, settings=kept)
    return OpenThread(
        found, StoredJournal(db, thread, lazy=options.lazy, owed=options.served, by_worker=options.worker)
    )


def turn_away(thread: OpenThread) -> Steps[NoReturn]:
    """Refuse a call on a held thread, unless the holder is a stream that lies unread: then start again without it.

    It comes after every other refusal, so that a call that would fail anyway takes nothing from the stream.
    """
    db, row, give_up = thread.journal.db, thread.found.thread, time.monotonic() + claims.UNREAD_SECONDS
    while (wait := claims.unread_in(row)) and time.monotonic() < give_up:
        yield sleep(min(wait, 0.005))
    if (yield io(db, _is_free_now, db, row)):
        raise Stale
    raise threads.busy(thread.id)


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
    live = (each for each in run.ledger.questions.values() if each.status in ("pending", "answered"))
    for path in dict.fromkeys(tuple(question.path) for question in live):
        if name := missing_node(run.settings.program, path):
            raise lacks_node(run.thread.id, name)


def leave(thread: OpenThread, scope: str, reason: str) -> None:
    """Walk away from what is unfinished under a scope. Its questions are superseded; a decision is never dropped."""
    row, asked = thread.found.thread, thread.ledger.under(scope)
    for question in asked:
        owed = question.outcome is not None if row.due_at is not None else row.status == "failed" and question.approved
        from_inbox = question.kind == "interrupt" and question.status == "answered" and row.woken and row.due_at
        if ((question.is_approval and owed) or from_inbox) and not thread.ledger.has_result(
            keys.top_task(question.key)
        ):
            raise _not_carried_out(question)
    thread.ledger.supersede(asked, reason)


def _not_carried_out(question: StoredQuestion) -> ThreadBusy:
    return ThreadBusy(
        f"Question {question.id} on thread {question.thread_id!r} is {question.outcome or question.status} and has not "
        "been carried out. Nothing was changed. Let a worker or invoke(None) finish the run, or cancel the thread."
    )


def check_nothing_owed(db: Database, thread: ThreadRow) -> None:
    """Refuse to drop a run that died or was stopped after an approval, since a later node may be the one to act."""
    if question := db.read(questions.latest_approved, thread.thread_id):
        since = takewhile(lambda point: point.seq > question.round, tuples.points(db, thread, ""))
        if all(point.source in ("loop", "update") for point in since):
            raise _not_carried_out(question)


def decided_since_input(thread: OpenThread) -> list[StoredQuestion]:
    """The questions of the run's earlier steps. Those from before its input were about something else."""
    db = thread.journal.db
    if not db.read(questions.any_before, thread.id, thread.ledger.round):
        return []
    first = next((point.seq for point in tuples.points(db, thread.found.thread, "") if point.source == "input"), 0)
    return db.read(questions.decided_between, thread.id, first, thread.ledger.round)
