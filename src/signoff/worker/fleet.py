"""A worker among many, on PostgreSQL. Procrastinate delivers the work, and signoff's own tables stay the truth."""

import asyncio
import threading
from contextlib import suppress
from functools import partial
from typing import Any

import procrastinate
import psycopg
from procrastinate.exceptions import ProcrastinateException

from signoff.errors import StorageError
from signoff.storage import decisions
from signoff.storage.db import jobs
from signoff.storage.db.postgres import LEASE_SECONDS, PostgresDatabase
from signoff.worker.loops import on_thread, with_database
from signoff.worker.runner import Runner, logger

_SWEEP = "signoff-sweep"
_PASS_ON_SECONDS = 2.0
_POLL_SECONDS = 1.0
_POLL_SECONDS_UNHEARD = 0.1
"""Behind a pooler no notification arrives, so polling is all there is."""


async def serve(runner: Runner, concurrency: int, stopping: threading.Event) -> None:
    """Work until `stopping` is set, starting again whenever the database comes back."""
    while not stopping.is_set():
        try:
            await _work(runner, concurrency, stopping)
        except (ProcrastinateException, psycopg.Error) as error:
            logger.warning("The queue in %s failed: %s", runner.db.location, error.__cause__ or error)
        await on_thread(stopping.wait, 0.5)


def _sweep(db: PostgresDatabase, stopping: threading.Event) -> None:
    while decisions.sweep(db) and not stopping.is_set():
        pass
    db.write(jobs.announce_forgotten)


async def _configure(pooled: bool, connection: psycopg.AsyncConnection[Any]) -> None:
    """The queue's queries are single statements, and a worker frozen before a COMMIT would keep their locks.

    They need not wait for the disk: a job that comes back after a crash of the server is as harmless as a second one.
    """
    await connection.set_autocommit(True)
    if not pooled:
        await connection.execute(
            "SET default_transaction_isolation = 'read committed'; SET default_transaction_read_only = off;"
            " SET DateStyle = ISO; SET IntervalStyle = postgres; SET extra_float_digits = 1;"
            " SET synchronous_commit = off"
        )


def _app(runner: Runner, db: PostgresDatabase, stopping: threading.Event) -> procrastinate.App:
    options = {"prepare_threshold": None} if db.pooled else {}
    connector = procrastinate.PsycopgConnector(
        conninfo=partial(asyncio.to_thread, db.conninfo),
        min_size=1,
        max_size=4,
        timeout=5,
        kwargs=options,
        configure=partial(_configure, db.pooled),
    )
    app = procrastinate.App(connector=connector)
    retry = procrastinate.RetryStrategy(max_attempts=5, wait=1, retry_exceptions=[StorageError])

    @app.task(name=jobs.RUN_TASK, retry=retry)
    async def run(thread_id: str) -> None:
        # A thread that needs other code is passed on at once for a while, and after that by the sweep.
        if not await runner.run(thread_id) and runner.shunned_for(thread_id) < _PASS_ON_SECONDS:
            await asyncio.sleep(0.02)
            await with_database(db.write, jobs.announce_again, thread_id)

    @app.periodic(cron="* * * * * *")
    @app.task(name="signoff.sweep", queue=_SWEEP, queueing_lock=_SWEEP)
    async def sweep(timestamp: int) -> None:
        await on_thread(_sweep, db, stopping)
        for job in await app.job_manager.get_stalled_jobs(seconds_since_heartbeat=LEASE_SECONDS):
            with suppress(ProcrastinateException):  # Another worker's sweep was quicker.
                if job.task_name == jobs.RUN_TASK:
                    await app.job_manager.retry_job(job)
                elif job.queue == _SWEEP:
                    await app.job_manager.finish_job(job, procrastinate.jobs.Status.FAILED, delete_job=True)

    return app


async def _work(runner: Runner, concurrency: int, stopping: threading.Event) -> None:
    db = runner.db
    assert isinstance(db, PostgresDatabase)
    options: dict[str, Any] = {
        "install_signal_handlers": False,
        "delete_jobs": "always",
        "listen_notify": not db.pooled,
        "fetch_job_polling_interval": _POLL_SECONDS_UNHEARD if db.pooled else _POLL_SECONDS,
        "update_heartbeat_interval": LEASE_SECONDS / 5,
    }
    # The sweep has a worker of its own, so that long runs cannot hold up a deadline.
    queues = [([_SWEEP], 1), (list(map(jobs.queue_of, runner.graphs)), concurrency)]
    async with _app(runner, db, stopping).open_async() as app:
        workers = [
            asyncio.create_task(app.run_worker_async(queues=names, concurrency=slots, **options))
            for names, slots in queues
            if names
        ]
        while not stopping.is_set() and not any(worker.done() for worker in workers):
            await asyncio.wait(workers, timeout=0.2, return_when=asyncio.FIRST_COMPLETED)
        for worker in workers:
            worker.cancel()
        for outcome in await asyncio.gather(*workers, return_exceptions=True):
            if isinstance(outcome, Exception):
                raise outcome
