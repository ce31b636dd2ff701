"""What stands between signoff and PostgreSQL in these tests. Everything listens on loopback."""

import os
import select
import shutil
import socket
import socketserver
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

from tests import postgres
from tests.approvals.support import until
from tests.conftest import need

FLUSH = b"H\0\0\0\4"


def sql(url, statement, *params):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement, params or None)
        return cursor.fetchall() if cursor.description else None


def unfinished(url):
    return sql(url, "SELECT count(*) FROM signoff_threads WHERE status <> 'done'")[0][0]


def at_port(url, port):
    return url.replace(f":{urlsplit(url).port}/", f":{port}/")


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        client, cutter, awaits_reply = self.request, self.server, False
        with suppress(OSError), socket.create_connection(("127.0.0.1", cutter.target)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                source = select.select([client, server], [], [])[0][0]
                if not (data := source.recv(1 << 20)):
                    return
                cutter.trips += source is client and not awaits_reply
                awaits_reply = source is client
                if source is client and cutter.trigger in data and cutter.should_cut():
                    cutter.cuts += 1
                    if cutter.committed:
                        server.sendall(data)
                        while b"COMMIT" not in (server.recv(1 << 20) or b"COMMIT"):
                            pass
                    return
                if source is client and cutter.lag and data.endswith(FLUSH):
                    server.sendall(data.removesuffix(FLUSH))
                    time.sleep(cutter.lag)
                    data = FLUSH
                (server if source is client else client).sendall(data)


class Cutter(socketserver.ThreadingTCPServer):
    """A proxy that drops a connection at a COMMIT: before the server gets it or, with `committed`, before the reply."""

    daemon_threads = True
    trigger = b"COMMIT\0"
    trips = 0
    """How often a client has spoken after the server."""
    lag = 0
    """Seconds by which the protocol's Flush comes after what was sent before it."""

    def __init__(self, url, committed):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target, self.url = urlsplit(url).port, at_port(url, self.server_address[1])
        self.committed, self.cuts, self.should_cut = committed, 0, lambda: False

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


@contextmanager
def pgbouncer(url):
    """The URL of a PgBouncer in transaction mode that has two server connections for all its clients."""
    program = shutil.which("pgbouncer", path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
    need(program, "PgBouncer")
    port = postgres.free_port()

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        (settings := Path(folder) / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={urlsplit(url).port} user=postgres\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
        )
        with subprocess.Popen([program, "-q", settings], user=postgres.unprivileged()) as process:
            try:
                until(listening)
                yield at_port(url, port)
            finally:
                process.kill()
