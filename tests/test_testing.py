"""`signoff.testing`, as users' tests use it."""

import asyncio
from datetime import timedelta

import pytest

from signoff import Actor, Choice, Inbox, approve, once
from signoff.checkpoint.base import open_saver
from signoff.errors import InvalidAnswer, NotAllowed
from signoff.func import entrypoint
from signoff.runtime import get_runtime
from signoff.testing import Rehearsal
from signoff.types import interrupt
from tests.approvals.support import DAY, HOUR, REFUND, chain, gate, side_by_side, thread

pytestmark = pytest.mark.filterwarnings("error")
START = {"log": []}


def asking(action, **terms):
    def node(state):
        return {"log": [(action, approve(action, **terms).outcome)]}

    node.__name__ = f"ask_{action}"
    return node


def test_a_script_approves_edits_and_rejects():
    graph, edit = gate(None, name=None, editable=True), {**REFUND, "amount": 5}
    assert Rehearsal(graph, START).approve().result["result"].args == REFUND
    assert Rehearsal(graph, START).approve("refund", args=edit).result["result"].args == edit
    decision = Rehearsal(graph, START).reject(actor="ana", comment="no").result["result"]
    assert (decision.outcome, decision.actors, decision.comment) == ("rejected", ("ana",), "no")


def test_a_deadline_passes_when_the_clock_reaches_it_and_not_before():
    run = Rehearsal(gate(None, timeout=DAY), START).wait(timedelta(hours=23))
    assert len(run.questions) == 1 and "result" not in run.state
    assert run.wait(HOUR).result["result"].outcome == "expired"


def test_one_long_wait_goes_through_everything_on_the_way():
    first = asking("one", timeout=DAY, remind=10 * HOUR, approvers="ana", escalate=(15 * HOUR, "ben"))
    run = Rehearsal(chain(None, first, asking("two", timeout=DAY)), START).wait(2 * DAY)
    assert run.result["log"] == [("one", "expired"), ("two", "expired")]
    timed = [event for event in run.events if event.kind in ("reminded", "escalated", "expired")]
    assert [round((event.at - run.events[0].at) / timedelta(hours=1)) for event in timed] == [10, 15, 20, 24, 48]


def test_the_real_rules_apply():
    run = Rehearsal(gate(None, approvers=["ana", "group:finance"], quorum=2), START)
    with pytest.raises(NotAllowed):
        run.approve()
    with pytest.raises(InvalidAnswer):
        run.answer("yes", actor="ana")
    assert run.approve(actor="ana").approve(actor=Actor("ben", ["finance"])).result["result"].actors == ("ana", "ben")


def test_parallel_questions_are_picked_by_action_by_node_or_as_themselves():
    run = Rehearsal(side_by_side(None, asking("a"), asking("b"), asking("c")), START)
    with pytest.raises(AssertionError, match="3 match"):
        run.approve()
    run.reject("b").approve("ask_c").approve(run.questions[0])
    assert run.result["log"] == [("a", "approved"), ("b", "rejected"), ("c", "approved")]


def test_a_script_that_does_not_match_the_questions_says_what_is_open():
    run = Rehearsal(gate(None), START)
    with pytest.raises(AssertionError, match=r"(?s)approves 'wire', and none matches.*'gate'.*'refund'"):
        run.approve("wire")
    with pytest.raises(AssertionError, match=r"(?s)the run has not.*'refund'"):
        _ = run.result
    with pytest.raises(AssertionError, match="has finished"):
        run.approve().approve()


def test_a_run_that_fails_fails_the_test(caplog):
    run = Rehearsal(chain(None, ("divide", lambda state: 1 / interrupt("By?"))), START)
    with pytest.raises(AssertionError, match="in node 'divide': ZeroDivisionError"):
        run.answer(0)
    assert "Traceback" in caplog.text


def test_an_async_graph_runs_from_a_sync_or_an_async_test():
    async def node(state):
        return {"result": await once("echo", asyncio.sleep, 0, interrupt("Name?"))}

    def rehearse():
        return Rehearsal(chain(None, node), START).answer(None).result["result"]

    async def from_a_loop():
        return rehearse()

    assert rehearse() is asyncio.run(from_a_loop()) is None


def test_config_and_context_reach_the_resumed_node():
    def node(state, config):
        approve("go")
        return {
            "result": (config["configurable"]["thread_id"], config["configurable"]["tenant"], get_runtime().context())
        }

    run = Rehearsal(chain(None, node), START, thread(7, tenant="acme"), context=lambda: "a callable context")
    thread_id, *rest = run.approve().result["result"]
    assert (str(thread_id), rest) == ("7", ["acme", "a callable context"])


def test_a_breakpoint_and_an_entrypoint_can_be_rehearsed():
    graph = chain(None, ("send", lambda state: {"result": "sent"}), interrupt_before=["send"])
    assert Rehearsal(graph, START).wait(DAY).approve("send").result["result"] == "sent"
    assert Rehearsal(entrypoint()(lambda n: n * interrupt("Times?")), 2).answer(3).result == 6


def test_the_graphs_own_database_and_clock_are_left_alone(sqlite_url):
    with open_saver(sqlite_url) as saver:
        graph = gate(saver, timeout=DAY)
        other = Rehearsal(graph, START)
        assert not Rehearsal(graph, START).wait(DAY).result["result"]
        assert other.approve().result["result"]
        assert graph.checkpointer is saver and Inbox(saver).audit() == []


def test_bad_arguments_are_refused_by_name():
    with pytest.raises(TypeError, match="compile"):
        Rehearsal(gate(None).builder, START)
    with pytest.raises(ValueError, match=r"wait\(\) takes seconds"):
        Rehearsal(gate(None), START).wait(-1)


def interrupting(value):
    def ask(state):
        return {"log": [interrupt(value)]}

    return chain(None, ask)


def test_each_action_of_a_request_is_decided_by_itself():
    actions = [{"name": name, "args": {}} for name in ("pay", "mail")]
    configs = [{"action_name": name, "allowed_decisions": ["approve", "reject"]} for name in ("pay", "mail")]
    run = Rehearsal(interrupting({"action_requests": actions, "review_configs": configs}), START)
    run.decide([Choice("approve"), Choice("reject")], "mail")
    assert run.result["log"] == [{"decisions": [{"type": "approve"}, {"type": "reject"}]}]


@pytest.mark.parametrize("verb", ["stop", "reject"])
def test_a_stop_and_an_undeclared_no_end_the_run_without_an_answer(verb):
    assert getattr(Rehearsal(interrupting("Wire it?"), START), verb)().result == START
