"""Real gunicorn and uvicorn, and `signoff serve`."""

import json
import random
import signal
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest

from signoff import Inbox
from signoff.checkpoint.base import database_of, open_saver
from signoff.errors import SignoffError
from signoff.inbox.users import Users
from signoff.server import create_app
from tests.engine.hosts.support import approved, child, client, paying, row
from tests.server.running import Site, listening, until

NAMES = [str(number) for number in range(200)]
HANGING = """
import pathlib, threading
from tests.engine.hosts.support import paying
graph = paying(None, lambda _: pathlib.Path("hanging").touch() or threading.Event().wait())
"""
TRACED = """
import json, sys
from fastapi import FastAPI
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from signoff.server import create_app
from tests.engine.hosts.support import client
from tests.server.running import Site, listening

provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=open("spans", "w"))))
trace.set_tracer_provider(provider)
inbox, parent = create_app(db="signoff.db", worker=False), FastAPI()
parent.mount("/inbox", inbox)
site = Site(inbox, "")
for app, prefix in [(inbox, ""), (parent, "/inbox")]:
    with listening(app) as url, client(url + prefix) as http:
        print(secret := (link := site.link()).partition("=")[2])
        assert secret in http.get(link).text
        assert http.post("/sign-in", data={"link": secret}).status_code == 303
"""


@contextmanager
def hosting(command, folder, db_url):
    """Run a server on a socket that is listening already, and give its address."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        args = command.format(fd=listener.fileno()).split()
        with child("-m", *args, cwd=folder, env={"SIGNOFF_DB": db_url}, pass_fds=[listener.fileno()]):
            yield listener.getsockname()


def ledger(folder):
    return sorted((folder / "ledger").read_text().split(), key=int)


def test_gunicorn_with_preload_and_threads_on_postgres_pays_each_approval_once(pg_url, tmp_path):
    command = "gunicorn --preload --workers 3 --threads 8 --bind fd://{fd} tests.engine.hosts.shop:wsgi()"
    with (
        hosting(command, tmp_path, pg_url) as (host, port),
        client(f"http://{host}:{port}", headers={"connection": "close"}) as http,
        ThreadPoolExecutor(24) as clients,
    ):
        asked = list(clients.map(lambda name: http.post(f"/ask/{name}"), NAMES))
        paid = list(clients.map(lambda name: http.post(f"/resume/{name}").text, NAMES))
    assert {reply.text for reply in asked} == {"asked"}
    assert len({reply.headers["x-pid"] for reply in asked}) > 1
    assert paid == ledger(tmp_path) == NAMES


def test_uvicorn_with_clients_that_leave_at_random_pays_each_approval_once(saver, db_url, tmp_path):
    def visit(name):
        dice = random.Random(name)
        kind, mode = dice.choice(["sync", "async"]), dice.choice(["values", "updates", "messages", "custom"])
        http.post(f"/ask/{kind}/{name}").raise_for_status()
        with socket.create_connection((host, port)) as connection:
            connection.sendall(f"POST /resume/{kind}/{name}/{mode} HTTP/1.1\r\nhost: shop\r\n\r\n".encode())
            time.sleep(dice.uniform(0, 0.06))

    def all_done():
        for question in inbox.pending(limit=200):  # Its client left before the answer was stored.
            with suppress(SignoffError):
                inbox.approve(question.id, actor="ana")
        return all(row(saver, name).status == "done" and row(saver, name).holder is None for name in NAMES)

    inbox, command = Inbox(saver), "uvicorn --factory --fd {fd} --no-access-log tests.engine.hosts.shop:asgi"
    with (
        hosting(command, tmp_path, db_url) as (host, port),
        client(f"http://{host}:{port}") as http,
        ThreadPoolExecutor(6) as clients,
    ):
        list(clients.map(visit, NAMES))
        until(all_done, 30)
    assert ledger(tmp_path) == NAMES
    assert "failed" not in {event.kind for event in inbox.audit()}


@contextmanager
def serving(folder, *args):
    line = ["-m", "signoff", "serve", *args, "--port", "0", "--json"]
    with child(*line, cwd=folder, env={"LOGNAME": "lee"}, stdout=subprocess.PIPE) as process:
        yield process, json.loads(process.stdout.readline())


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_second_signal_ends_serve_while_a_node_hangs(tmp_path, number):
    def is_stopping():
        with suppress(OSError), socket.create_connection(("127.0.0.1", int(started["url"].rpartition(":")[2]))):
            return False
        return True

    (tmp_path / "app.py").write_text(HANGING)
    with open_saver(tmp_path / "signoff.db") as saver:
        approved(paying(saver, print), "t")
        with serving(tmp_path, "app.py:graph") as (process, started):
            until((tmp_path / "hanging").exists)
            process.send_signal(number)
            until(is_stopping)
            assert process.poll() is None
            process.send_signal(number)
            assert process.wait(20) == 128 + number
        assert row(saver, "t").due_at is not None


def test_the_first_starts_operator_is_listed_and_can_be_removed(tmp_path):
    def users(*args):
        with child("-m", "signoff", "users", *args, "--json", cwd=tmp_path, stdout=subprocess.PIPE) as process:
            return json.loads(process.communicate()[0])

    with serving(tmp_path) as (_, started), client(started["url"]) as browser:
        browser.post("/sign-in", data={"link": started["sign_in_link"].partition("=")[2]})
        assert browser.get("/api/me").status_code == 200
        assert [(user["name"], user["role"], user["guest"]) for user in users("list")] == [("lee", "operator", True)]
        assert users("remove", "lee")["removed"]
        assert browser.get("/api/me").status_code == 401
    with open_saver(tmp_path / "signoff.db") as saver:
        assert Users(saver).guests() == []


def test_no_span_holds_a_links_secret_even_in_a_mounted_application(tmp_path):
    with child("-c", TRACED, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        secrets = process.communicate()[0].split()
    spans = (tmp_path / "spans").read_text()
    assert (process.returncode, len(secrets), spans.count("link=REDACTED")) == (0, 2, 2)
    assert not any(secret in spans for secret in secrets)


def test_a_metric_gives_the_age_of_the_oldest_due_thread(saver):
    def age():
        line = next(line for line in http.get("/metrics").text.splitlines() if line.startswith("signoff_oldest_due"))
        return float(line.removeprefix('signoff_oldest_due_age_seconds{graph="payments"}'))

    graph = paying(saver, print)
    with listening(create_app(graph, worker=False, public_metrics=True)) as url, client(url) as http:
        assert age() == 0
        approved(graph, "t")
        database_of(saver).skew = 600
        assert 599 < age() < 700


def test_health_and_reads_answer_while_many_decisions_wait_for_a_lock(saver, db_url):
    def hold(tx):
        tx.count("UPDATE signoff_threads SET stamp = stamp")
        held.set()
        release.wait(30)

    async def counting(scope, receive, send):
        arrived.append(scope.get("method"))
        await app(scope, receive, send)

    graph, held, release, arrived = paying(saver, print), threading.Event(), threading.Event(), []
    app = create_app(graph, worker=False)
    with (
        listening(counting) as url,
        Site(app, url) as site,
        open_saver(db_url) as other,
        ThreadPoolExecutor(61) as pool,
    ):
        http, questions = site.client("operator"), [site.ask("payments") for _ in range(60)]
        holding = pool.submit(database_of(other).write, hold)
        try:
            held.wait()
            decisions = [pool.submit(http.post, f"/api/questions/{question.id}/approve") for question in questions]
            until(lambda: arrived.count("POST") == 60)
            for path in ("/healthz", "/api/questions", "/metrics", "/", "/healthz"):
                assert http.get(path, timeout=8).status_code == 200
            assert not any(decision.done() for decision in decisions)
        finally:
            release.set()
        holding.result()
        assert {decision.result().status_code for decision in decisions} == {200}
