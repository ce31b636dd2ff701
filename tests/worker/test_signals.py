"""A worker stops when it is told to."""

import subprocess
import sys

import pytest

WORKER = """
import signal, sys, threading, time
from signoff import Worker

number = signal.Signals[sys.argv[2]]
before = signal.getsignal(number)

def waits():
    return sys._current_frames()[threading.main_thread().ident].f_code.co_name == "wait"

def take_the_signal():
    while signal.getsignal(number) == before or not waits():
        time.sleep(0.01)
    signal.pthread_kill(threading.get_ident(), number)

threading.Thread(target=take_the_signal, daemon=True).start()
Worker(db=sys.argv[1]).run()
print("stopped")
"""


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT"])
def test_one_signal_stops_a_worker_whichever_of_its_threads_gets_it(sqlite_url, name):
    ran = subprocess.run([sys.executable, "-c", WORKER, sqlite_url, name], capture_output=True, text=True, timeout=60)
    assert (ran.returncode, ran.stdout) == (0, "stopped\n")
