"""Procrastinate's part in the database: its schema, and the job that says a thread is due."""

import re
from hashlib import sha256

from signoff.errors import StorageError
from signoff.storage.db.database import Tx
from signoff.storage.tables import threads

RUN_TASK = "signoff.run"


def queue_of(graph: str) -> str:
    """A graph's queue. It has to fit in the name of a notification channel, which takes 63 bytes."""
    return f"signoff-{re.sub('[^A-Za-z0-9]', '', graph)[:20]}-{sha256(graph.encode()).hexdigest()[:10]}"


def defer(tx: Tx, thread_id: str, graph: str) -> None:
    """Queue a job in the open transaction. It holds only the id, so a stale or second one is harmless."""
    job = "ROW(?, ?, 0, NULL, NULL, jsonb_build_object('thread_id', ?::text), NULL)::procrastinate_job_to_defer_v1"
    tx.run(f"SELECT procrastinate_defer_jobs_v1(ARRAY[{job}])", (queue_of(graph), RUN_TASK, thread_id))


def is_installed(tx: Tx) -> bool:
    """Whether Procrastinate's schema is there. An application's own is shared, and never altered."""
    ((table, current),) = tx.rows(
        "SELECT EXISTS (SELECT 1 FROM pg_tables WHERE tablename = 'procrastinate_jobs'"
        " AND schemaname = ANY (current_schemas(false))),"
        " EXISTS (SELECT 1 FROM pg_proc p JOIN pg_namespace s ON s.oid = p.pronamespace"
        " WHERE proname = 'procrastinate_fetch_job_v2' AND nspname = ANY (current_schemas(false)))"
    )
    if table and not current:
        raise StorageError(
            f"The database {tx.db.location} has the tables of another version of Procrastinate. Nothing was changed. "
            "Apply Procrastinate's migrations up to 3.10, or give signoff a schema of its own with search_path."
        )
    return bool(table)


def schema_script() -> str:
    from procrastinate.schema import SchemaManager

    return SchemaManager.get_schema()


def announce_again(tx: Tx, thread_id: str) -> None:
    if thread := threads.find(tx, thread_id):
        tx.announce(thread_id, thread.graph)


def announce_forgotten(tx: Tx) -> None:
    """Queue a job for each due thread that has none and no live holder: its run died, or its job came too early."""
    # With NOT EXISTS, a planner that expects a short queue would read all the jobs once for each thread.
    forgotten = tx.rows(
        "SELECT thread_id, graph FROM signoff_threads WHERE thread_id = ANY (ARRAY("
        "SELECT thread_id FROM signoff_threads WHERE due_at < ? AND (holder IS NULL OR lease_until < ?) EXCEPT"
        " SELECT args ->> 'thread_id' FROM procrastinate_jobs WHERE status = 'todo' AND task_name = ? LIMIT 500))",
        (tx.db.now() - 0.5, tx.db.now(), RUN_TASK),
    )
    for thread_id, graph in forgotten:
        tx.announce(thread_id, graph)
