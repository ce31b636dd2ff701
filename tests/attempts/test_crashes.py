"""Work whose process was killed in it after a yes starts again only if it had said that this is safe."""

import asyncio
from functools import partial

import pytest

from signoff import Worker, approve, idempotency_key, once
from signoff.errors import MayHaveActed
from signoff.func import entrypoint, task
from signoff.graph import START, MessagesState, StateGraph
from signoff.prebuilt import ToolNode
from signoff.types import Command, RetryPolicy, interrupt
from tests.approvals.support import State, T, ask, chain, finish, kinds, side_by_side
from tests.prebuilt.kit import call, turn


def refunding(saver, bank, form):
    async def apay(amount):
        return bank.pay(amount)

    def refund(state):
        return {"result": approve("refund", approvers=["ana"]) and once("pay", bank.pay, 40)}

    async def arefund(state):
        return {"result": approve("refund", approvers=["ana"]) and await once("pay", apay, 40)}

    return {
        "sync": lambda: chain(saver, refund),
        "subgraph": lambda: chain(saver, ("inner", chain(None, refund))),
        "async": lambda: chain(saver, arefund),
        "later node": lambda: chain(
            saver,
            ("gate", lambda state: {"amount": approve("refund", approvers=["ana"]).approved}),
            ("pay", lambda state: {"result": once("pay", bank.pay, 40)}),
        ),
    }[form]()


@pytest.mark.parametrize("form", ["sync", "async", "subgraph", "later node"])
def test_the_approvers_are_asked_about_a_call_that_was_killed(saver, inbox, bank, form):
    graph = refunding(saver, bank, form)
    asyncio.run(graph.ainvoke({}, T))
    inbox.approve(inbox.pending()[0].id, actor="ana")
    bank.crash(graph)
    finish(graph)
    (doubt,) = inbox.pending()
    assert (bank.paid, doubt.approvers) == (["40"], ("ana",))
    inbox.answer(doubt.id, {"happened": True, "result": "receipt"}, actor="ana")
    assert (finish(graph)["result"], bank.paid) == ("receipt", ["40"])


def test_each_further_attempt_takes_an_answer_of_its_own_and_is_in_the_trail(saver, inbox, bank):
    inbox.approve(ask(graph := refunding(saver, bank, "sync")), actor="ana")
    for attempts in (1, 2):
        bank.crash(graph)
        finish(graph)
        assert len(bank.paid) == attempts
        inbox.answer(inbox.pending()[0].id, {"happened": False}, actor="ana")
    assert finish(graph)["result"] == "paid 40"
    assert len(bank.paid) == kinds(inbox).count("started") == 3


def test_invoking_again_does_not_repeat_a_call_that_was_killed(saver, inbox, bank):
    ask(graph := refunding(saver, bank, "sync"))
    bank.crash(graph, lambda: graph.invoke(Command(resume=True, actor="ana"), T))
    assert graph.invoke(None, T)["__interrupt__"]
    assert bank.paid == ["40"]


@pytest.mark.parametrize("taken_by", ["call", "node"])
def test_a_call_under_a_key_is_finished_unasked_with_that_key(saver, inbox, bank, taken_by):
    def refund(state):
        approve("refund")
        key = idempotency_key() if taken_by == "node" else None
        return {"result": once("pay", lambda: bank.pay(key or idempotency_key()))}

    inbox.approve(ask(graph := chain(saver, refund)), actor="ana")
    bank.crash(graph)
    assert finish(graph)["result"]
    first, second = bank.paid
    assert first == second


def test_one_calls_key_does_not_speak_for_the_next(saver, inbox, bank):
    def refund(state):
        approve("refund")
        once("reserve", idempotency_key)
        once("pay", bank.pay, 40)

    inbox.approve(ask(graph := chain(saver, refund)), actor="ana")
    bank.crash(graph)
    finish(graph)
    assert (bank.paid, len(inbox.pending())) == (["40"], 1)


def plain(saver, bank, form):
    def gate(state):
        interrupt("Pay?")

    def pay(state):
        return {"result": bank.pay(40)}

    def both(state):
        return gate(state) or pay(state)

    paying = task(name="paying")(lambda: bank.pay(40))
    return {
        "same node": lambda: chain(saver, ("pay", both)),
        "later node": lambda: chain(saver, gate, ("between", lambda state: None), pay),
        "breakpoint": lambda: chain(saver, pay, interrupt_before=["pay"]),
        "subgraph": lambda: chain(saver, ("inner", chain(None, gate, pay))),
        "called graph": lambda: chain(saver, gate, ("pay", lambda state: chain(None, pay).invoke({}))),
        "task": lambda: chain(saver, gate, ("pay", lambda state: {"result": paying().result()})),
    }[form]()


@pytest.mark.parametrize("form", ["same node", "later node", "breakpoint", "subgraph", "called graph", "task"])
def test_a_node_that_was_killed_after_a_plain_answer_is_named_and_waits_for_a_retry(saver, inbox, bank, form):
    (graph := plain(saver, bank, form)).invoke({}, T)
    (inbox.approve if form == "breakpoint" else partial(inbox.answer, value=True))(inbox.pending()[0].id, actor="ana")
    bank.crash(graph)
    for _ in range(2):
        finish(graph)
    outcome = inbox.join("t", timeout=1)
    assert (outcome.status, bank.paid) == ("failed", ["40"])
    assert "'pay'" in outcome.error
    inbox.retry("t", actor="ops")
    assert (finish(graph)["result"], len(bank.paid)) == ("paid 40", 2)


def test_a_retry_allows_one_more_attempt_and_invoking_allows_another(saver, inbox, bank):
    inbox.answer(ask(graph := plain(saver, bank, "same node")), True, actor="ana")
    bank.crash(graph)
    finish(graph)
    inbox.retry("t", actor="ops")
    bank.crash(graph)
    finish(graph)
    assert len(bank.paid) == 2
    assert graph.invoke(None, T)["result"] == "paid 40"


def test_an_entrypoint_that_was_killed_after_an_answer_waits_too(saver, inbox, bank):
    @entrypoint(checkpointer=saver)
    def refund(amount):
        return interrupt("Pay?") and bank.pay(amount)

    refund.invoke(40, T)
    inbox.answer(inbox.pending()[0].id, True, actor="ana")
    bank.crash(refund)
    Worker(refund).run_until_idle()
    assert (inbox.join("t", timeout=1).status, bank.paid) == ("failed", ["40"])


@pytest.mark.parametrize("safe", ["key", "retry policy"])
def test_a_node_that_is_safe_to_repeat_is_started_again_by_itself(saver, inbox, bank, safe):
    def pay(state):
        interrupt("Pay?")
        return {"result": bank.pay(idempotency_key() if safe == "key" else 40)}

    builder = StateGraph(State).add_node(pay, retry_policy=None if safe == "key" else RetryPolicy())
    graph = builder.add_edge(START, "pay").compile(saver, name="job")
    inbox.answer(ask(graph), True, actor="ana")
    bank.crash(graph)
    assert finish(graph)["result"]
    assert (len(bank.paid), len(set(bank.paid))) == (2, 1)


def test_answering_the_question_beside_it_does_not_restart_a_node_that_was_killed(saver, inbox, bank):
    def left(state):
        return {"log": [interrupt("left") and bank.pay("left")]}

    def right(state):
        return {"log": [interrupt("right") and bank.pay("right")]}

    (graph := side_by_side(saver, left, right)).invoke({}, T)
    waiting = {question.value: question.id for question in inbox.pending()}
    inbox.answer(waiting["left"], True, actor="ana")
    bank.crash(graph)
    with pytest.raises(MayHaveActed, match="'left'"):
        graph.invoke(Command(resume={waiting["right"]: True}), T)
    assert bank.paid == ["left", "right"]


def test_a_tool_that_was_killed_behind_a_breakpoint_is_not_started_again(saver, inbox, bank):
    def pay() -> str:
        """Pay."""
        return bank.pay(40)

    builder = StateGraph(MessagesState).add_node("tools", ToolNode([pay])).add_edge(START, "tools")
    (graph := builder.compile(saver, name="job", interrupt_before=["tools"])).invoke(turn(call("pay")), T)
    bank.crash(graph, lambda: graph.invoke(None, T))
    finish(graph)
    assert (inbox.join("t", timeout=1).status, bank.paid) == ("failed", ["40"])
