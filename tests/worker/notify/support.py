"""Endpoints on loopback that record what they get, and a graph that asks."""

import base64
import json
import threading
import time
from contextlib import contextmanager
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple, TypedDict

from aiosmtpd.controller import Controller

from signoff import Worker, approve
from signoff.checkpoint.base import database_of
from signoff.graph import START, StateGraph
from tests.postgres import free_port

SECRET = "whsec_" + base64.b64encode(b"thirty-two bytes of test secret!").decode()


class Call(NamedTuple):
    path: str
    headers: dict[str, str]
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def id(self):
        return self.headers["webhook-id"]


class Endpoint:
    """An HTTP server that answers with `status`, and only while `answering` is set. A body with `refuses` gets 404."""

    def __init__(self):
        self.calls, self.status, self.answering = [], 200, threading.Event()
        self.headers, self.reply, self.refuses = {}, b"", None
        self.answering.set()
        endpoint = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                endpoint.calls.append(Call(self.path, {k.lower(): v for k, v in self.headers.items()}, body))
                endpoint.answering.wait()
                self.send_response(404 if endpoint.refuses and endpoint.refuses in body else endpoint.status)
                self.send_header("location", "/elsewhere")
                for name, value in endpoint.headers.items():
                    self.send_header(name, value)
                self.send_header("content-length", str(len(endpoint.reply)))
                self.end_headers()
                self.wfile.write(endpoint.reply)

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # A caller that gave up has closed its end.
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.address}/hook"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def types(self):
        return [call.json["type"] for call in self.calls]

    def close(self):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()


class Mailbox:
    """An SMTP server, which refuses connections until it is started."""

    def __init__(self):
        self.mails, self.recipients, self.port = [], [], free_port()
        self.unknown = set()
        self.server = Controller(self, hostname="127.0.0.1", port=self.port, server_hostname="test", ready_timeout=60)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.unknown:
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.recipients += envelope.rcpt_tos
        self.mails.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"

    def url(self, to="team@example.com"):
        return f"mailto://127.0.0.1:{self.port}?from=signoff@example.com&to={to}"


class Job(TypedDict, total=False):
    action: str
    args: dict[str, Any]
    terms: dict[str, Any]
    breaks: bool
    outcome: str


def _review(job: Job):
    decision = approve(job.get("action", "refund"), job.get("args", {"amount": 120}), **job.get("terms", {}))
    if job.get("breaks"):
        raise RuntimeError("the bank is closed")
    return {"outcome": decision.outcome}


def one_node(saver, name="refunds", node=_review):
    return StateGraph(Job).add_node("review", node).add_edge(START, "review").compile(checkpointer=saver, name=name)


def ask(graph, thread="t1", **job):
    """Run a thread to its question, and return the question's id."""
    return graph.invoke(job or {"action": "refund"}, {"configurable": {"thread_id": thread}})["__interrupt__"][0].id


def waiting(saver):
    """How many notices have yet to be delivered."""
    return database_of(saver).read(lambda tx: tx.rows("SELECT count(*) FROM signoff_notices"))[0][0]


def until(condition, seconds=60):
    give_up = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < give_up, "it did not happen in time"
        time.sleep(0.02)


@contextmanager
def working(*graphs, **options):
    worker = Worker(*graphs, **options)
    thread = threading.Thread(target=worker.run)
    thread.start()
    try:
        yield
    finally:
        worker.stop()
        thread.join()
