"""The application waits for the outcome."""

import asyncio

import pytest

from signoff import Worker, approve
from signoff.errors import UnknownThread
from tests.approvals.support import PATIENCE, T, ask, chain, finish, gate, running, until


def test_join_waits_through_every_question_and_for_the_run_after_the_last(saver, inbox, beside):
    graph = chain(
        saver, ("one", lambda state: {"log": [approve("a").outcome]}), ("two", lambda state: {"result": approve("b")})
    )
    inbox.approve(ask(graph), actor="ana")
    with pytest.raises(TimeoutError, match="joined again"):
        inbox.join("t", timeout=0.05)
    joined = beside(inbox.join, "t", timeout=PATIENCE)
    with running(Worker(graph)):
        [second] = until(inbox.pending)
        assert not joined.done()
        inbox.reject(second.id, actor="ana")
        assert joined.result().status == "done" and graph.get_state(T).values["result"].outcome == "rejected"


def test_join_says_how_a_thread_failed_and_waits_again_after_a_retry(saver, inbox):
    graph = chain(saver, ("pay", lambda state: approve("pay") and 1 / 0))
    inbox.approve(ask(graph), actor="ana")
    finish(graph)
    assert (outcome := inbox.join("t")).status == "failed" and "ZeroDivisionError" in outcome.error
    inbox.retry("t", actor="ops")
    with pytest.raises(TimeoutError):
        inbox.join("t", timeout=0)


def test_ajoin_leaves_the_loop_free_and_ends_with_a_cancellation(saver, inbox):
    async def main():
        with pytest.raises(TimeoutError):
            await inbox.ajoin("t", timeout=0.05)
        outcome, _ = await asyncio.gather(inbox.ajoin("t", timeout=PATIENCE), inbox.acancel("t", actor="ops"))
        return outcome.status

    ask(gate(saver))
    assert asyncio.run(main()) == "cancelled"


def test_join_refuses_an_unknown_thread_and_a_bad_timeout(inbox):
    with pytest.raises(UnknownThread):
        inbox.join("nobody")
    with pytest.raises(ValueError, match="timeout"):
        inbox.join("t", timeout=-1)
