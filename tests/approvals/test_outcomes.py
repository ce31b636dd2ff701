"""What came of a decision is stated only as far as it was recorded."""

from contextlib import suppress

import pytest

from signoff import Inbox, Worker, approve, once
from signoff.errors import ThreadCancelled
from signoff.graph import START, MessagesState, StateGraph
from signoff.model.questions import Choice
from signoff.prebuilt import ToolNode
from signoff.types import Command, interrupt
from tests.approvals.support import Crash, T, ask, asked, chain, finish
from tests.approvals.test_langchain_requests import batch
from tests.prebuilt.kit import alone, call, turn


@pytest.fixture
def faults():
    """The errors that the next attempts at a refund raise."""
    return []


@pytest.fixture
def refund(faults):
    def refund(amount: int):
        """Refund."""
        if faults:
            raise faults.pop(0)
        return "paid"

    return refund


def reviewed(saver, refund):
    """Asks in LangChain's form in one step, and makes the calls in the next."""

    def review(state):
        interrupt(batch(*(each["args"]["amount"] for each in state["messages"][-1].tool_calls)))

    steps = [("review", review), ("tools", ToolNode([refund]))]
    return StateGraph(MessagesState).add_sequence(steps).add_edge(START, "review").compile(saver, name="job")


@pytest.fixture(params=["once", "tool", "request"])
def seen(request, saver, refund):
    """A graph that waits for an approval, and makes the call where signoff sees it."""
    if request.param == "once":
        graph = chain(saver, ("n", lambda state: {"result": bool(approve("refund")) and once("refund", refund, 5)}))
        return graph, ask(graph)
    tool = alone(ToolNode([refund], approval={"refund": True}), saver)
    graph = tool if request.param == "tool" else reviewed(saver, refund)
    return graph, asked(graph.invoke(turn(call("refund", amount=5)), T))


def outcome(inbox, question):
    return inbox.get(question).view.outcome


def test_a_call_has_failed_until_a_retry_carries_it_out(seen, inbox, faults):
    graph, question = seen
    assert outcome(inbox, question) is None and inbox.approve(question, actor="ana").view.outcome == "under_way"
    faults.append(OSError("The bank is down."))
    finish(graph)
    [failed] = inbox.get(question).view.actions
    assert failed.outcome == "failed" and "The bank is down." in failed.error
    inbox.retry("t", actor="olga")
    finish(graph)
    [done] = inbox.get(question).view.actions
    assert (done.outcome, done.error) == ("carried_out", None) and failed.ended_at <= done.began_at <= done.ended_at


@pytest.mark.parametrize("happened", [True, False])
def test_a_call_that_was_cut_short_is_unconfirmed_until_a_person_says(seen, inbox, faults, happened):
    graph, question = seen
    inbox.approve(question, actor="ana")
    faults.append(Crash())
    with pytest.raises(Crash):
        graph.invoke(None, T)
    doubt = asked(graph.invoke(None, T))
    [action] = inbox.get(question).view.actions
    assert (action.outcome, action.ended_at) == ("unconfirmed", None) and action.began_at
    inbox.answer(doubt, {"happened": happened}, actor="olga")
    finish(graph)
    assert outcome(inbox, question) == "carried_out"


def test_a_cancel_before_the_run_goes_on_leaves_it_not_carried_out(seen, inbox):
    inbox.approve(question := seen[1], actor="ana")
    inbox.cancel("t", actor="olga")
    assert outcome(inbox, question) == "not_carried_out"


def test_each_action_of_a_request_has_its_own_outcome(saver, inbox):
    def refund(amount: int):
        """Refund."""
        if amount == 3:
            raise OSError("No such account.")

    graph = reviewed(saver, refund)
    question = asked(graph.invoke(turn(*(call("refund", str(n), amount=n) for n in (1, 2, 3))), T))
    inbox.decide(question, [Choice("approve"), Choice("reject"), Choice("approve")], actor="ana")
    finish(graph)
    view = inbox.get(question).view
    assert (view.decision, view.outcome) == ("mixed", "mixed")
    assert [each.outcome for each in view.actions] == ["carried_out", "not_carried_out", "failed"]


@pytest.mark.parametrize("way", ["worker", "invoke", "resume"])
@pytest.mark.parametrize("durability", ["sync", "exit"])
@pytest.mark.parametrize(("send", "said"), [(lambda f: f(), "unconfirmed"), (lambda f: once("mail", f), "carried_out")])
def test_a_cancel_while_a_mail_goes_out_never_says_that_it_did_not(saver, inbox, way, durability, send, said):
    def node(state):
        if approve("mail"):
            send(lambda: inbox.cancel("t", actor="olga"))

    question = ask(graph := chain(saver, node))
    if way != "resume":
        inbox.approve(question, actor="ana")
    with suppress(ThreadCancelled):
        if way == "worker":
            Worker(graph).run_until_idle()
        else:
            graph.invoke(Command(resume=True) if way == "resume" else None, T, durability=durability)
    assert (inbox.join("t", timeout=0).status, outcome(inbox, question)) == ("cancelled", said)


def test_one_call_after_two_approvals_confirms_neither(memory):
    graph = chain(memory, ("n", lambda state: {"log": [bool(approve("a")), bool(approve("b")), once("c", str)]}))
    first = ask(graph)
    second = asked(graph.invoke(Command(resume=True), T))
    graph.invoke(Command(resume=True), T)
    assert [outcome(Inbox(memory), each) for each in (first, second)] == ["unconfirmed"] * 2


@pytest.mark.parametrize("subject", ["plain", "breakpoint"])
@pytest.mark.parametrize("end", ["finished", "stopped"])
def test_where_no_action_was_seen_the_outcome_is_that_of_the_run(saver, inbox, refund, faults, subject, end):
    graph = chain(
        saver,
        ("first", lambda state: {"log": [subject == "plain" and interrupt("Go?", response_schema=bool)]}),
        ("pay", lambda state: {"log": [refund(5)]}),
        ("last", lambda state: {"log": [interrupt("More?")]}),
        interrupt_before=["pay"] * (subject == "breakpoint"),
    )
    graph.invoke({"log": []}, T)
    question = inbox.pending()[0].id
    told = [inbox.approve(question, actor="ana").view.outcome]
    faults.append(OSError())
    finish(graph)
    told.append(outcome(inbox, question))
    inbox.retry("t", actor="olga")
    finish(graph)
    told.append(outcome(inbox, question))
    if end == "finished":
        graph.invoke(Command(resume="No more."), T)
    else:
        inbox.cancel("t", actor="olga")
    assert [*told, outcome(inbox, question)] == ["under_way", "failed", "went_on", end]


def test_an_approval_is_not_under_way_again_when_a_later_run_is_due(saver, inbox):
    graph = chain(saver, ("n", lambda state: {"log": [bool(approve("mail")), interrupt("More?")]}))
    earlier = ask(graph)
    graph.invoke(Command(resume=True), T)
    inbox.approve(later := ask(graph), actor="ana")
    assert [outcome(inbox, each) for each in (earlier, later)] == ["unconfirmed", "under_way"]


def test_a_later_run_does_not_change_what_came_of_an_earlier_answer(saver, inbox):
    graph = chain(saver, ("n", lambda state: {"result": 1 / interrupt("By?")}))
    failed = ask(graph)
    with pytest.raises(ZeroDivisionError):
        graph.invoke(Command(resume=0), T)
    finished = ask(graph)
    graph.invoke(Command(resume=1), T)
    inbox.reject(stopped := ask(graph), actor="ana")
    assert [outcome(inbox, each) for each in (failed, finished, stopped)] == ["failed", "finished", "stopped"]
