"""An answer is for the question that was shown, and lands on no other."""

import itertools

import pytest

from signoff import approve, once
from signoff.errors import (
    InvalidAnswer,
    InvalidUpdateError,
    QuestionChanged,
    QuestionEdited,
    ThreadBusy,
    UnknownQuestion,
    UnstableQuestion,
)
from signoff.graph import START, StateGraph
from signoff.types import Command, Send, interrupt
from tests.approvals.support import REFUND, State, T, ask, asked, chain, finish, gate, ids, kinds

pytestmark = pytest.mark.filterwarnings("ignore::signoff.errors.QuestionChanged")
YES = Command(resume=True)


def pay(state):
    return {"result": state["amount"] if interrupt({"to": "张三", "amount": state["amount"]}) else 0}


def quoting(saver, prices):
    return chain(saver, ("pay", lambda state: pay({"amount": next(prices)})))


def test_a_changed_question_is_asked_again_and_says_what_changed(saver, inbox, driver):
    graph = quoting(saver, iter([5, 7, 7]))
    first = ask(graph)
    again = inbox.get(asked(driver.invoke(graph, YES, T)))
    assert (again.changes, inbox.get(first).status) == ((("amount", 5, 7),), "superseded")
    assert "amount" in again.reason
    assert driver.invoke(graph, YES, T)["result"] == 7


def test_a_second_change_fails_the_run_and_the_advice_mends_it(saver, inbox):
    prices = itertools.count(5)
    graph = quoting(saver, prices)
    ask(graph)
    graph.invoke(YES, T)
    with pytest.raises(UnstableQuestion, match=r"amount = signoff\.once\('amount'"):
        graph.invoke(YES, T)
    assert "ran" not in kinds(inbox)
    mended = chain(saver, ("pay", lambda state: pay({"amount": once("amount", lambda: next(prices))})))
    (question,) = mended.invoke(None, T)["__interrupt__"]
    assert mended.invoke(YES, T)["result"] == question.value["amount"]


def test_an_approval_that_changes_twice_fails_too(saver):
    numbers = itertools.count()
    graph = chain(saver, ("pay", lambda state: {"result": approve("pay", {"ref": next(numbers)})}))
    ask(graph)
    graph.invoke(YES, T)
    with pytest.raises(UnstableQuestion, match="ref"):
        graph.invoke(YES, T)


def test_any_number_of_edits_after_an_answer_ask_again_and_never_fail(saver, inbox):
    graph = chain(saver, pay)
    question = ask(graph, amount=1)
    for amount in (2, 3, 4):
        inbox.answer(question, True, actor="ana")
        graph.update_state(T, {"amount": amount})
        question = asked(graph.invoke(None, T))
        assert inbox.get(question).changes == (("amount", amount - 1, amount),)


@pytest.mark.parametrize("in_one_call", [True, False])
def test_the_callers_own_edit_takes_the_answer_and_the_trail_has_what_ran(saver, inbox, in_one_call):
    graph = chain(saver, pay)
    question = ask(graph, amount=9)
    if not in_one_call:
        graph.update_state(T, {"amount": 4})
    assert graph.invoke(Command(update={"amount": 4}, resume=True) if in_one_call else YES, T)["result"] == 4
    (amended,) = [event.detail for event in inbox.audit("t") if event.kind == "amended"]
    assert (amended["before"]["amount"], amended["value"]["amount"], inbox.get(question).value["amount"]) == (9, 4, 4)


def test_an_inbox_answer_to_the_value_from_before_an_edit_asks_again(saver, inbox):
    graph = chain(saver, pay)
    question = ask(graph, amount=9)
    graph.update_state(T, {"amount": 900})
    inbox.answer(question, True, actor="ana")
    assert "result" not in finish(graph)
    assert [each.value["amount"] for each in inbox.pending()] == [900]


def calling(saver, amounts, *nodes):
    inner = chain(None, *nodes)

    def outer(state):
        inner.invoke({"amount": (amount := next(amounts))})
        return {"result": amount}

    return chain(saver, outer)


@pytest.mark.parametrize(
    "review",
    [pay, lambda s: {"result": approve("pay", s)}, lambda s: {"result": interrupt(f"Pay {s['amount']}?")}],
    ids=["value", "approval", "text"],
)
def test_a_subgraph_that_gets_other_input_after_its_yes_asks_again(saver, inbox, review):
    graph = calling(saver, iter([5, 900, 900]), ("review", review))
    ask(graph)
    assert "900" in str(inbox.get(asked(graph.invoke(YES, T))).value)
    assert graph.invoke(YES, T)["result"] == 900


def test_a_subgraph_whose_question_formats_its_input_asks_again_too(memory):
    graph = calling(memory, iter([5000, 9000]), ("review", lambda s: {"result": interrupt(f"Pay {s['amount']:,}?")}))
    ask(graph)
    assert "result" not in graph.invoke(YES, T)


def test_an_edit_after_a_yes_asks_again_though_the_question_does_not_show_it(saver, inbox):
    graph = chain(saver, ("pay", lambda state: {"result": interrupt("Pay?") and state["amount"]}))
    inbox.answer(ask(graph, amount=5), True, actor="ana")
    graph.update_state(T, {"amount": 900})
    assert "result" not in finish(graph)


def test_a_subgraph_that_has_made_calls_fails_rather_than_start_again(saver):
    held = []
    graph = calling(saver, iter([5, 900]), ("hold", lambda state: once("hold", held.append, state["amount"])), pay)
    ask(graph)
    with pytest.raises(UnstableQuestion, match="amount"):
        graph.invoke(YES, T)
    assert held == [5]


def test_no_route_approves_an_edit_unseen(saver, inbox):
    graph, edit = gate(saver, editable=True, quorum=2), {**REFUND, "to": "李四"}
    question = ask(graph)
    revision = inbox.approve(question, actor="ana", args=edit).revision
    for given in ({}, {"revision": revision - 1}, {"args": {"amount": 30}}):
        with pytest.raises(QuestionEdited):
            inbox.approve(question, actor="ben", **given)
    for answer in (True, {"approved": True}, {"type": "approve"}, {"approved": True, "revision": revision - 1}):
        with pytest.raises(QuestionEdited):
            graph.invoke(Command(resume=answer, actor="ben"), T)
    assert graph.invoke(Command(resume={"approved": True, "revision": revision}, actor="ben"), T)["result"].args == edit


def test_an_edit_can_be_rejected_unseen(saver, inbox):
    question = ask(gate(saver, editable=True, quorum=2))
    inbox.approve(question, actor="ana", args={**REFUND, "to": "李四"})
    assert inbox.reject(question, actor="ben").outcome == "rejected"


@pytest.mark.parametrize("goto", ["file", ["pay", "file"], Send("file", {})], ids=["name", "list", "send"])
def test_a_bare_answer_with_a_goto_elsewhere_is_refused(saver, inbox, goto):
    graph = chain(saver, pay, ("file", lambda state: {"log": [interrupt("Which folder?")]}))
    question = ask(graph, amount=9)
    with pytest.raises(InvalidAnswer, match=question):
        graph.invoke(Command(goto=goto, resume="2031"), T)
    assert (ids(inbox.pending()), kinds(inbox)) == ([question], ["asked"])


def test_a_no_under_a_misspelt_id_or_a_tasks_id_is_refused(saver, inbox):
    graph = chain(saver, pay)
    id = ask(graph, amount=9)
    for key in (id[:8], id[:-1], id[1:], id.upper(), f" {id}\n", f"{id[:8]}…", graph.get_state(T).tasks[0].id):
        with pytest.raises(UnknownQuestion):
            graph.invoke(Command(resume={key: False}), T)
    assert graph.invoke(Command(resume={id: False}), T)["result"] == 0


def test_an_answer_whose_keys_only_look_like_hex_is_an_answer(saver):
    graph, answer = chain(saver, ("node", lambda state: {"result": interrupt("Totals?")})), {"2031": 1, "decade": 2}
    ask(graph)
    assert graph.invoke(Command(resume=answer), T)["result"] == answer


@pytest.mark.parametrize("target", ["pya", ["pay", "pya"], Send("pya", {})], ids=["name", "list", "send"])
def test_a_route_to_no_node_fails_the_step_and_mended_code_goes_on(saver, target):
    def routed(to):
        builder = StateGraph(State).add_node("plan", lambda state: None).add_node(pay).add_edge(START, "plan")
        return builder.add_conditional_edges("plan", lambda state: to).compile(saver)

    with pytest.raises(InvalidUpdateError, match="pya"):
        routed(target).invoke({"amount": 9}, T)
    assert routed("pay").invoke(None, T)["__interrupt__"][0].value["amount"] == 9


@pytest.mark.parametrize("slip", [{"update": {"ammount": 4}}, {"goto": "pya"}], ids=["key", "node"])
def test_a_slip_beside_an_answer_stores_neither(saver, inbox, slip):
    graph = chain(saver, pay)
    question = ask(graph, amount=9)
    with pytest.raises(InvalidUpdateError, match=r"ammount|pya"):
        graph.invoke(Command(resume={question: True}, **slip), T)
    assert ids(inbox.pending()) == [question]


def test_an_approval_without_arguments_is_for_its_message(memory):
    prices = iter([5, 900])
    graph = chain(memory, ("node", lambda state: {"result": approve("pay", message=f"Pay {next(prices)}?").approved}))
    graph.invoke({}, T)
    with pytest.warns(QuestionChanged):
        assert graph.invoke(Command(resume=True), T)["__interrupt__"][0].value["message"] == "Pay 900?"


def test_new_input_does_not_drop_an_answer_that_waits_for_a_worker(saver, inbox):
    graph = chain(saver, ("node", lambda state: {"result": interrupt("Which?")}))
    inbox.answer(graph.invoke({}, T)["__interrupt__"][0].id, "left", actor="ana")
    with pytest.raises(ThreadBusy, match="answered"):
        graph.invoke({}, T)
    assert graph.invoke(None, T)["result"] == "left"
