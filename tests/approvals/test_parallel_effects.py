"""Effects beside pauses, failures and threads."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from signoff import Inbox, approve, once
from signoff.errors import NodeError, QuestionChanged, UnstorableValue
from signoff.func import entrypoint, task
from signoff.graph import START, StateGraph
from signoff.types import Command, interrupt
from tests.approvals.support import HOUR, State, T, ask, asked, chain, finish, kinds, later, side_by_side


def test_a_pause_that_gather_hands_back_as_a_value_starts_no_effect(saver):
    paid = []

    @task
    async def review(amount):
        return bool(approve("pay", {"amount": amount}))

    @entrypoint(checkpointer=saver)
    async def payouts(amounts):
        if all(await asyncio.gather(*map(review, amounts), return_exceptions=True)):
            once("pay", paid.extend, amounts)

    assert len(asyncio.run(payouts.ainvoke([1, 2], T))["__interrupt__"]) == 2
    assert paid == []


def test_no_task_starts_after_a_caught_pause(saver):
    sent = []

    @entrypoint(checkpointer=saver)
    def mail(_):
        try:
            text = interrupt("What shall it say?")
        except BaseException:
            text = "nothing"
        task(lambda: sent.append(text))().result()

    ask(mail)
    mail.invoke(Command(resume="hello"), T)
    assert sent == ["hello"]


def test_tasks_can_be_given_to_asyncio_wait(saver):
    @entrypoint(checkpointer=saver)
    async def flow(numbers):
        done, _ = await asyncio.wait([task(lambda n: n + 1)(n) for n in numbers])
        return sorted(future.result() for future in done)

    assert asyncio.run(flow.ainvoke([1, 2], T)) == [2, 3]


def test_subgraph_calls_that_come_back_in_another_order_keep_their_own_decisions(saver):
    review = chain(None, ("review", lambda state: {"result": bool(approve("pay", {"amount": state["amount"]}))}))
    order, verdicts = [1, 2], {}

    async def handle(amount):
        verdicts[amount] = (await review.ainvoke({"amount": amount}))["result"]

    async def node(state):
        await asyncio.gather(*map(handle, order), return_exceptions=True)

    graph = chain(saver, node)
    waiting = asyncio.run(graph.ainvoke({"log": []}, T))["__interrupt__"]
    order.reverse()
    asyncio.run(graph.ainvoke(Command(resume={i.id: i.value["args"]["amount"] == 1 for i in waiting}), T))
    assert verdicts == {1: True, 2: False}


def test_a_siblings_failure_does_not_cut_off_a_payment(saver):
    paid, begun, outages = [], asyncio.Event(), [ConnectionError()]

    async def pay():
        paid.append(100)
        begun.set()
        await asyncio.sleep(0.1)

    async def refund(state):
        await once("pay", pay)

    async def notify(state):
        await begun.wait()
        if outages:
            raise outages.pop()

    graph = side_by_side(saver, refund, notify)
    with pytest.raises(ConnectionError):
        asyncio.run(graph.ainvoke({"log": []}, T))
    asyncio.run(graph.ainvoke(None, T))
    assert paid == [100]


def test_a_failed_task_waits_for_a_retry_while_its_sibling_goes_on(saver):
    ran, inbox = [], Inbox(saver)

    def charge(state):
        approve("charge")
        ran.append("charge")
        if len(ran) == 1:
            raise TimeoutError("no reply")

    def notify(state):
        ran.append(approve("notify", timeout=HOUR).outcome)

    graph = side_by_side(saver, charge, notify)
    inbox.approve(graph.invoke({"log": []}, T)["__interrupt__"][0].id, actor="ana")
    finish(graph)
    later(saver, 2 * HOUR)
    finish(graph)
    assert (ran, kinds(inbox).count("failed")) == (["charge", "expired"], 1)
    inbox.retry("t", actor="ana")
    finish(graph)
    assert (ran, graph.get_state(T).next) == (["charge", "expired", "charge"], ())


def test_a_handler_that_pauses_is_resumed_without_its_node(saver):
    attempts = []

    def wire(state):
        attempts.append(1)
        raise TimeoutError("no reply")

    def handler(state, error: NodeError):
        return {"result": [type(error.error) is TimeoutError, interrupt(f"{error.error}. Give up?")]}

    graph = StateGraph(State).add_node(wire, error_handler=handler).add_edge(START, "wire").compile(saver)
    assert graph.invoke(Command(resume={ask(graph): "yes"}), T)["result"] == [True, "yes"]
    assert attempts == [1]


def test_a_result_that_cannot_be_stored_is_asked_for_and_not_made_again(saver):
    paid = []
    graph = chain(saver, ("pay", lambda state: {"result": once("pay", lambda: paid.append(100) or object())}))
    with pytest.raises(UnstorableValue):
        graph.invoke({"log": []}, T)
    question = asked(graph.invoke(None, T))
    assert graph.invoke(Command(resume={question: {"happened": True, "result": "r1"}}), T)["result"] == "r1"
    assert paid == [100]


def test_what_a_partial_binds_is_compared(saver):
    graph = chain(saver, ("pay", lambda state: {"log": [once("pay", partial(str, state["amount"])), interrupt("Ok?")]}))
    ask(graph, amount=1)
    with pytest.warns(QuestionChanged, match="other arguments"):
        assert asked(graph.invoke(Command(resume=True, update={"amount": 2}), T))


def test_a_call_on_a_thread_that_knows_no_graph_is_not_made(saver):
    paid = []

    def node(state):
        with ThreadPoolExecutor() as pool:
            return {"result": pool.submit(once, "pay", paid.append, 1).result()}

    with pytest.raises(RuntimeError, match="copy_context"):
        chain(saver, node).invoke({"log": []}, T)
    assert paid == []


def test_a_state_that_is_a_subclass_of_dict_can_be_the_input(saver):
    class Ticket(dict):
        amount: int

    graph = StateGraph(Ticket).add_node("ask", lambda s: {"amount": interrupt(s["amount"])}).add_edge(START, "ask")
    (question,) = graph.compile(saver).invoke(Ticket(amount=1), T)["__interrupt__"]
    assert (question.value, question.interrupt_id) == (1, question.id)
