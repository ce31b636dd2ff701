"""Work is not repeated: `once()`, `at_most_once()` and `idempotency_key()`."""

import asyncio
import re
import threading

import pytest

from signoff import approve, at_most_once, idempotency_key, once
from signoff.errors import InvalidAnswer, QuestionChanged, UnstorableValue
from signoff.func import task
from signoff.types import Command, RetryPolicy, interrupt
from tests.approvals.support import Crash, T, ask, asked, chain, finish, kinds, side_by_side, thread


class Bank:
    """Records each call with its key. It raises the given faults first, after the money has moved."""

    def __init__(self, *faults):
        self.calls, self.keys, self._faults = [], [], list(faults)

    def pay(self, amount=0, **_):
        self.calls.append(amount)
        self.keys.append(idempotency_key())
        if self._faults:
            raise self._faults.pop(0)
        return ("receipt", len(self.calls))

    async def apay(self, amount=0):
        await asyncio.sleep(0)
        return self.pay(amount)


@pytest.fixture(params=["plain", "async", "lambda"])
def paying(request, saver):
    """Makes a graph that pays through `once` or `at_most_once`, and gives a way to call it."""

    def make(bank, call=once, then=lambda: None):
        def pay(state):
            return {"result": call("pay", bank.pay, state.get("amount", 1)), "log": [then()]}

        async def apay(state):
            fn = bank.apay if request.param == "async" else lambda amount: bank.apay(amount)
            return {"result": await call("pay", fn, state.get("amount", 1)), "log": [then()]}

        graph = chain(saver, ("pay", pay if request.param == "plain" else apay))
        if request.param == "plain":
            return lambda input: graph.invoke(input, T)
        return lambda input: asyncio.run(graph.ainvoke(input, T))

    return make


def test_a_call_keeps_its_result_through_resumes(paying):
    bank = Bank()
    invoke = paying(bank, then=lambda: (interrupt("one"), interrupt("two")))
    for input in ({"log": []}, None, Command(resume=1)):
        asked(invoke(input))
    assert invoke(Command(resume=2))["result"] == ("receipt", 1)
    assert bank.calls == [1]


def test_a_call_that_left_no_result_runs_again_under_the_same_key(paying):
    bank = Bank(OSError(), Crash())
    invoke = paying(bank)
    with pytest.raises(OSError):
        invoke({"log": []})
    with pytest.raises(Crash):
        invoke(None)
    assert invoke(None)["result"] == ("receipt", 3)
    assert len(set(bank.keys)) == 1 and re.fullmatch("[0-9a-f]{32}", bank.keys[0])


@pytest.mark.parametrize("happened", [True, False])
def test_at_most_once_asks_a_person_rather_than_run_again(paying, inbox, happened):
    bank = Bank(Crash())
    invoke = paying(bank, at_most_once)
    with pytest.raises(Crash):
        invoke({"log": []})
    question = asked(invoke(None))
    assert asked(invoke(None)) == question and inbox.get(question).value["call"] == "pay"
    with pytest.raises(InvalidAnswer):
        inbox.answer(question, "yes", actor="ana")
    assert bank.calls == [1]
    inbox.answer(question, {"happened": True, "result": "by hand"} if happened else {"happened": False}, actor="ana")
    assert (invoke(None)["result"], len(bank.calls)) == (("by hand", 1) if happened else (("receipt", 2), 2))


def test_a_result_that_a_person_gives_after_a_yes_is_awaited_like_the_call(saver):
    async def send():
        raise Crash

    async def pay(state):
        approve("pay")
        return {"result": await once("pay", lambda: send())}

    graph = chain(saver, pay)
    asyncio.run(graph.ainvoke({"log": []}, T))
    with pytest.raises(Crash):
        asyncio.run(graph.ainvoke(Command(resume=True), T))
    answer = {asked(asyncio.run(graph.ainvoke(None, T))): {"happened": True, "result": "by hand"}}
    assert asyncio.run(graph.ainvoke(Command(resume=answer), T))["result"] == "by hand"


def test_one_permission_to_run_again_covers_one_run(paying):
    bank = Bank(Crash(), Crash())
    invoke = paying(bank, at_most_once)
    questions = []
    for input in ({"log": []}, Command(resume={"happened": False})):
        with pytest.raises(Crash):
            invoke(input)
        questions.append(asked(invoke(None)))
    assert len(bank.calls) == len(set(questions)) == 2


@pytest.mark.parametrize(("answer", "calls"), [("keep", [1]), ("run", [1, 2])])
def test_a_result_is_never_silently_returned_for_other_arguments(paying, inbox, answer, calls):
    bank = Bank()
    invoke = paying(bank, then=lambda: interrupt("?"))
    invoke({"amount": 1})
    with pytest.warns(QuestionChanged, match="other arguments"):
        question = inbox.get(asked(invoke(Command(resume="ok", update={"amount": 2}))))
    assert (question.value["recorded"], question.value["args"], bank.calls) == ({"0": "1"}, {"0": "2"}, [1])
    output = invoke(Command(resume=answer))
    assert (output["result"], output["log"], bank.calls) == (("receipt", len(calls)), ["ok"], calls)
    assert len(set(bank.keys)) == len(calls)


def test_permission_to_run_with_some_arguments_does_not_cover_others(paying):
    bank = Bank()
    invoke = paying(bank, then=lambda: interrupt("?"))
    invoke({"amount": 1})
    with pytest.warns(QuestionChanged):
        first = asked(invoke(Command(resume="ok", update={"amount": 2})))
        second = asked(invoke(Command(resume="run", update={"amount": 3000})))
    assert first != second and bank.calls == [1]


def test_a_retry_policy_repeats_only_what_did_not_finish(saver):
    first, second = Bank(), Bank(ConnectionError())
    graph = chain(None, ("pay", lambda state: {})).builder
    graph.add_node(
        "both",
        lambda state: {"result": [once("pay", first.pay), once("pay", second.pay)]},
        retry_policy=RetryPolicy(initial_interval=0.001, jitter=False),
    ).add_edge("pay", "both")
    assert graph.compile(checkpointer=saver).invoke({"log": []}, T)["result"] == [("receipt", 1), ("receipt", 2)]
    assert second.keys[0] == second.keys[1] != first.keys[0]


def test_each_occurrence_step_run_and_thread_has_its_own_key(saver):
    bank = Bank()

    def pay(state):
        once("pay", bank.pay), once("pay", bank.pay), once("other", bank.pay), bank.pay()

    graph = chain(saver, ("one", pay), ("two", pay))
    for config in (T, T, thread("other")):
        graph.invoke({"log": []}, config)
    saver.delete_thread("t")
    graph.invoke({"log": []}, T)
    assert len(set(bank.keys)) == len(bank.keys) == 32


def test_an_update_of_the_state_keeps_the_key_of_a_call_that_may_have_happened(saver):
    bank = Bank(TimeoutError())
    graph = chain(saver, ("first", lambda state: {}), ("pay", lambda state: {"result": once("pay", bank.pay)}))
    with pytest.raises(TimeoutError):
        graph.invoke({"log": []}, T)
    graph.update_state(T, {"log": ["looked into it"]})
    graph.invoke(None, T)
    assert bank.keys[0] == bank.keys[1]


def test_calls_are_matched_by_name_so_new_code_may_add_one_before(saver):
    bank, mail = Bank(), Bank()
    ask(chain(saver, ("node", lambda state: [once("pay", bank.pay), interrupt("?")])))
    newer = chain(saver, ("node", lambda s: {"log": [once("mail", mail.pay), once("pay", bank.pay), interrupt("?")]}))
    newer.invoke(Command(resume=1), T)
    assert len(bank.calls) == len(mail.calls) == 1


@pytest.mark.filterwarnings("error")
def test_arguments_that_cannot_be_stored_are_not_compared(saver):
    bank = Bank()
    graph = chain(saver, ("node", lambda s: {"log": [once("pay", bank.pay, 1, client=threading.Lock()), interrupt(1)]}))
    ask(graph)
    assert graph.invoke(Command(resume=2), T)["log"] == [("receipt", 1), 2]


def test_changing_a_result_in_place_does_not_change_the_record(saver):
    def node(state):
        draft = once("draft", list)
        draft.append("line")
        interrupt("?")
        return {"result": draft}

    graph = chain(saver, node)
    ask(graph)
    assert graph.invoke(Command(resume=1), T)["result"] == ["line"]


def test_a_result_that_cannot_be_stored_fails_the_step_by_name(saver):
    with pytest.raises(UnstorableValue, match="the result of 'connect'"):
        chain(saver, ("node", lambda state: once("connect", threading.Lock))).invoke({"log": []}, T)


def test_gathered_calls_are_recorded_even_if_one_of_them_pauses(saver):
    bank = Bank()

    async def slow(amount):
        await asyncio.sleep(0.05)
        return bank.pay(amount)

    async def asking():
        return approve("more").outcome

    async def node(state):
        return {"result": await asyncio.gather(once("a", slow, 1), once("b", asking), once("a", slow, 2))}

    graph = chain(saver, node)
    asked(asyncio.run(graph.ainvoke({"log": []}, T)))
    assert asyncio.run(graph.ainvoke(Command(resume=True), T))["result"][1] == "approved"
    assert sorted(bank.calls) == [1, 2]


def test_finished_nodes_and_tasks_are_not_run_again(saver, inbox):
    bank = Bank()
    charge = task(lambda amount: bank.pay(amount))

    def sibling(state):
        bank.pay("node")

    def asking(state):
        return {"log": [charge("task").result()[0], approve("go").outcome]}

    graph = side_by_side(saver, sibling, asking)
    inbox.approve(ask(graph), actor="ana")
    assert finish(graph)["log"] == ["receipt", "approved"]
    assert sorted(bank.calls) == ["node", "task"]


def test_no_call_starts_after_a_pause_that_the_node_caught(saver, inbox):
    bank = Bank()

    def careless(state):
        try:
            approve("pay")
        finally:
            once("pay", bank.pay)

    ask(chain(saver, careless))
    assert (bank.calls, kinds(inbox)) == ([], ["asked"])


def test_without_a_checkpointer_or_a_graph_it_just_calls():
    bank = Bank()
    graph = chain(None, ("node", lambda state: {"log": [once("a", bank.pay), at_most_once("b", bank.pay)]}))
    assert graph.invoke({"log": []})["log"] == [("receipt", 1), ("receipt", 2)]
    assert once("sum", sum, [1, 2]) == 3
    with pytest.raises(RuntimeError, match="idempotency_key"):
        idempotency_key()
