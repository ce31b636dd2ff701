"""A throwaway PostgreSQL server on loopback, for tests and benchmarks."""

import glob
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg


def find_programs():
    """The folder that holds PostgreSQL's server programs, or None."""
    found = [shutil.which("pg_ctl"), *sorted(glob.glob("/usr/lib/postgresql/*/bin/pg_ctl"), reverse=True)]
    return next((Path(path).parent for path in found if path and Path(path).with_name("initdb").exists()), None)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def unprivileged():
    """The user for programs that refuse to run as root; None if we are not root."""
    return "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None


class Server:
    def __init__(self, *, fsync=False):
        self._programs, self._names = find_programs(), itertools.count()
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="signoff-pg-")), free_port()
        if unprivileged():
            shutil.chown(self.folder, unprivileged())
        self._run("initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        with open(self.folder / "data" / "postgresql.conf", "a") as settings:
            print(f"port = {self.port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''", file=settings)
            print(f"fsync = {fsync}\nmax_connections = 300", file=settings)
        self.control("start")

    def _run(self, program, *args):
        command = [self._programs / program, *args]
        subprocess.run(command, cwd=self.folder, user=unprivileged(), check=True, stdout=subprocess.DEVNULL)

    def control(self, action, mode="fast"):
        self._run("pg_ctl", "-D", "data", "-l", "log", "-w", "-m", mode, action)

    def url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """The URL of a new, empty database."""
        name = f"db{next(self._names)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def drop_database(self, url):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.control("stop", "immediate")
        shutil.rmtree(self.folder)
