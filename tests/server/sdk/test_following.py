"""The runs that workers make, and the stream of a whole thread."""

import threading
from contextlib import closing

import pytest

from signoff import Actor, Worker, approve
from signoff.checkpoint.base import open_saver
from signoff.storage.tables import users
from tests.server.running import until
from tests.server.sdk.chat import agent, saying
from tests.server.sdk.graphs import line, refused, sdk

FINANCE = Actor("ana", ["finance"])
APPROVE = {"resume": {"decisions": [{"type": "approve"}]}}


def one_run(parts):
    """The parts up to the end of the next run."""
    found = []
    for part in parts:
        found.append(part)
        if part.event == "metadata" and part.data.get("status") == "run_done":
            return found
    raise AssertionError(f"The stream ended after {found}.")


def tokens(parts):
    chunks = [part.data[0] for part in parts if part.event == "messages"]
    return [chunk["content"] for chunk in chunks if chunk["type"] == "AIMessageChunk" and chunk["content"]]


def last_said(parts):
    return [part.data["messages"][-1]["content"] for part in parts if part.event == "values"]


def waiting(site):
    sdk(site).runs.wait("t", "agent", input=saying("pay"), if_not_exists="create")
    return site.inbox.pending(thread_id="t")[0]


def statuses(client, thread):
    return [run["status"] for run in client.runs.list(thread)]


def test_an_open_page_gets_the_tokens_that_follow_a_decision_in_the_inbox(saver, serve):
    site = serve(agent(saver))
    question, client = waiting(site), sdk(site)
    with closing(client.threads.join_stream("t")) as parts:
        assert next(parts).data["__interrupt__"][0]["id"] == question.id
        site.inbox.approve(question.id, actor="ana")
        start, *told, end = one_run(parts)
    assert tokens(told) == ["heard ", "paid ", "5"]
    assert last_said(told)[-2:] == ["paid 5", "heard paid 5"]
    by_worker, _ = client.runs.list("t")
    assert start.data["run_id"] == end.data["run_id"] == by_worker["run_id"]
    assert (end.data["outcome"], by_worker["status"], by_worker["assistant_id"]) == ("success", "success", "agent")
    assert client.runs.join("t", by_worker["run_id"])["messages"][-1]["content"] == "heard paid 5"


def test_from_a_worker_elsewhere_it_gets_each_steps_values(db_url, saver, serve):
    site = serve(agent(saver), worker=False)
    question = waiting(site)
    with closing(sdk(site).threads.join_stream("t")) as parts, open_saver(db_url) as other:
        next(parts)
        site.inbox.approve(question.id, actor="ana")
        Worker(agent(other)).run_until_idle()
        told = one_run(parts)
    assert [part.event for part in told] == ["metadata", "values", "values", "metadata"]
    assert last_said(told) == ["paid 5", "heard paid 5"]


def test_it_follows_run_after_run_with_their_questions_whoever_starts_them(saver, serve):
    site = serve(agent(saver))
    client = sdk(site)
    client.threads.create(thread_id="t")
    with closing(client.threads.join_stream("t")) as parts:
        assert next(parts).data == {}
        question = waiting(site)
        assert sdk(site, "ana").runs.wait("t", "agent", command=APPROVE) == {}
        first, second = one_run(parts), one_run(parts)
        assert first[0].data["run_id"] == first[-1].data["run_id"] != second[-1].data["run_id"]
        assert tokens(second) == ["heard ", "paid ", "5"]
        site.graphs["agent"].invoke(saying("pay"), {"configurable": {"thread_id": "t"}})
        paused = next(part for part in parts if "__interrupt__" in part.data)
        assert paused.data["__interrupt__"][0]["id"] == site.inbox.pending()[0].id != question.id


def test_the_lifecycle_mode_has_only_the_starts_and_ends_of_runs(memory, serve):
    site = serve(agent(memory))
    question = waiting(site)
    with site.client("operator").stream("GET", "/threads/t/stream?stream_mode=lifecycle") as response:
        site.inbox.approve(question.id, actor="ana")
        lines = response.iter_lines()
        assert [next(line for line in lines if line.startswith("event")) for _ in "12"] == ["event: metadata"] * 2


def test_only_operators_follow_a_thread_and_only_while_they_are_operators(memory, serve):
    site = serve(agent(memory))
    question = waiting(site)
    with refused(403):
        next(sdk(site, "ana").threads.join_stream("t"))
    with refused(404, "no thread"):
        next(sdk(site).threads.join_stream("other"))
    parts = sdk(site).threads.join_stream("t")
    next(parts)
    site.db.write(users.remove, "operator")
    site.inbox.approve(question.id, actor="ana")
    assert [part.event for part in parts] == ["error"]


def test_the_stream_of_a_deleted_thread_ends(memory, serve):
    site = serve(agent(memory))
    waiting(site)
    parts = sdk(site).threads.join_stream("t")
    next(parts)
    memory.delete_thread("t")
    assert [part.data["error"] for part in parts] == ["UnknownThread"]


def test_a_workers_run_that_fails_stays_an_error_after_a_retry(bank):
    thread = bank.started("broken_payment", amount=1)
    with closing(bank.threads.join_stream(thread)) as parts:
        next(parts)
        bank.inbox.approve(bank.question(thread).id, actor=FINANCE)
        *_, error, end = one_run(parts)
        assert ("the ledger is locked" in error.data["message"], end.data["outcome"]) == (True, "error")
        bank.inbox.retry(thread, actor="operator")
        one_run(parts)
    assert statuses(bank.operator, thread) == ["error", "error", "success"]


def test_a_workers_run_is_cancelled_like_any_other(bank):
    thread = bank.started("slow_payment", amount=1)
    bank.inbox.approve(bank.question(thread).id, actor=FINANCE)
    assert bank.entered.wait(60)
    (run,) = bank.runs.list(thread, status="running")
    bank.runs.cancel(thread, run["run_id"])
    bank.release.set()
    bank.runs.join(thread, run["run_id"])
    assert (statuses(bank.operator, thread), bank.paid) == (["interrupted", "success"], [])


@pytest.mark.parametrize("then", ["success", "interrupted"])
def test_a_run_whose_worker_stopped_is_pending_until_it_is_finished_or_cancelled(saver, serve, then):
    stopping = threading.Event()

    def gate(state):
        approve("pay")
        if not stopping.is_set():
            stopping.set()
            first.stop()

    def pay(state):
        return {"log": ["pay"]}

    graph = line(saver, "g", gate, pay)
    first, site = Worker(graph), serve(graph, worker=False)
    site.inbox.approve(site.ask("g", "t").id, actor="ana")
    first.run_until_idle()
    until(lambda: statuses(sdk(site), "t") == ["pending"])
    if then == "interrupted":
        site.inbox.cancel("t", actor="operator")
    Worker(graph).run_until_idle()
    assert statuses(sdk(site), "t") == [then]
    sdk(site).runs.wait("t", "g", input={})
    assert statuses(sdk(site), "t") == ["success", then]


def test_a_follower_is_not_shown_the_credentials_that_a_run_was_sent(memory, serve):
    client = sdk(serve(agent(memory)))
    client.threads.create(thread_id="t")
    with closing(client.threads.join_stream("t")) as parts:
        next(parts)
        config = {"configurable": {"openai_api_key": "sk-one"}}
        client.runs.wait("t", "agent", input=saying("hi"), config=config, metadata={"accessToken": "sk-two"})
        told = one_run(parts)
    assert tokens(told) == ["heard ", "hi"]
    assert "sk-" not in repr(told)
