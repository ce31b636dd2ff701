"""Many HTTP clients deciding at once on a real `signoff serve`, whose worker carries the decisions out meanwhile."""

import http.client
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from bench import seeding
from bench.probes import BenchError, Effort, expect, percentile, sqlite_file, wait_until
from bench.report import Table, duration
from bench.workers import Desk, running


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _client(port: int, key: str, questions: list[str]) -> list[float]:
    """Approve each in turn over one connection, with no retries, and return how long each took."""
    headers, waits = {"authorization": f"Bearer {key}", "content-type": "application/json"}, []
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        for question in questions:
            started = time.perf_counter()
            try:
                connection.request("POST", f"/api/questions/{question}/approve", b"{}", headers)
                response = connection.getresponse()
                body = response.read()
            except (OSError, http.client.HTTPException) as error:
                raise BenchError(f"A request failed: {error!r}") from error
            waits.append(time.perf_counter() - started)
            expect(response.status == 200, f"a decision gets 200, not {response.status} {body[:300]!r}")
    return waits


def group(effort: Effort) -> Table:
    from signoff.checkpoint.base import database_of
    from signoff.storage.tables import users
    from tests.postgres import free_port

    count, clients, port = effort.size(2000, 20), effort.size(50, 4), free_port()
    names = [f"client{number}" for number in range(clients)]
    with sqlite_file() as db:
        seeding.seed(db, count)
        with Desk(db) as desk:
            write = database_of(desk.saver).write
            keys = [write(users.add, users.User(name, "approver", tuple(seeding.TEAMS))) for name in names]
            questions = [desk.question(number) for number in range(count)]
            shares = [questions[number::clients] for number in range(clients)]
            with running("serve", db, "--port", str(port)) as server, ThreadPoolExecutor(clients) as pool:
                wait_until(lambda: server.poll() is not None or _is_listening(port), "the server starts")
                started = time.time()
                waits = [wait for own in pool.map(_client, [port] * clients, keys, shares) for wait in own]
                deciding = time.time() - started
                finished = max(desk.result(number)["resumed_at"] for number in reversed(range(count))) - started
            recorded = sorted((e.question_id, e.actor) for e in desk.inbox.audit() if e.kind == "approved")
    sent = sorted((question, name) for name, share in zip(names, shares, strict=True) for question in share)
    expect(recorded == sent, "the audit trail holds each decision once, under its client's name")
    table = Table(f"{clients} clients, {count:,} questions", "figure")
    table.add("decisions a second", f"{count / deciding:,.0f}")
    table.add("a request, p50", duration(percentile(waits, 50)))
    table.add("a request, p99", duration(percentile(waits, 99)))
    table.add("until the last run had resumed", duration(finished))
    table.add("decisions lost", str(len(sent) - len(recorded)))
    return table
