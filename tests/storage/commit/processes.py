"""Real processes: quick ones that call a function, and `signoff worker`."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from tests.approvals.support import PATIENCE, until

APP = f"{Path(__file__).with_name('payments.py')}:graph"

# They are forked from a process that has imported everything and opened nothing.
context = multiprocessing.get_context("forkserver")
context.set_forkserver_preload(
    ["pytest", "procrastinate", "signoff.checkpoint.postgres", "signoff.worker.worker", "tests.storage.commit.payments"]
)
_barrier = None


def exit_code(function, *args):
    """Call a function in a new process."""
    process = context.Process(target=function, args=args, daemon=True)
    process.start()
    process.join(PATIENCE)
    process.kill()
    return process.exitcode


def _join(barrier):
    global _barrier
    _barrier = barrier


def together():
    """In a process of a `crowd`: wait for all the others."""
    _barrier.wait(PATIENCE)


def crowd(size):
    return ProcessPoolExecutor(size, context, _join, (context.Barrier(size),))


@contextmanager
def workers(url, folder):
    """Gives a function that starts so many `signoff worker`s. They are killed at the end."""
    started = []

    def start(count, *options):
        logs = [Path(folder) / f"worker-{len(started) + n}.log" for n in range(count)]
        for log in logs:
            with log.open("w") as file:
                command = [sys.executable, "-m", "signoff", "worker", APP, "--db", url, *options]
                started.append(subprocess.Popen(command, stdout=file, stderr=file))
        for log, process in zip(logs, started[-count:], strict=True):
            until(lambda log=log, process=process: "Working on" in log.read_text() or process.poll() is not None)
        return started[-count:]

    try:
        yield start
    finally:
        for process in started:
            process.kill()
            process.wait()
        for log in sorted(Path(folder).glob("worker-*.log")):
            print(log.name, log.read_text()[-3000:])
