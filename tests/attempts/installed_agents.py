"""Decisions in LangChain's agents. `install()` lasts as long as its process, so test_agents.py runs this apart."""

import signoff

signoff.install()

# ruff: noqa: E402
import asyncio

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolRetryMiddleware, wrap_tool_call
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from signoff import Inbox, Worker, approve, at_most_once, idempotency_key, once
from signoff.checkpoint.sqlite import SqliteSaver
from signoff.errors import InvalidAnswer
from signoff.prebuilt import ApprovalMiddleware
from signoff.types import Command
from tests.approvals.support import DAY, T, finish, kinds, later
from tests.prebuilt.kit import call, replies

GO = {"messages": ["Go."]}
MODES = ["batched", "per_call"]
TASK = call("task", "sub", description="Refund.", subagent_type="general-purpose")


@pytest.fixture
def saver(sqlite_url):
    with SqliteSaver(sqlite_url) as opened:
        yield opened


class Model(BaseChatModel):
    """Makes a round of calls at each turn of a chat, in whichever process. A sub-agent's chat has `inner` for those."""

    rounds: list
    inner: list = []  # noqa: RUF012

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        rounds = self.inner if any(each.content == "Refund." for each in messages) else self.rounds
        calls = next(iter(rounds[sum(each.type == "ai" for each in messages) :]), [])
        return ChatResult(generations=[ChatGeneration(message=AIMessage("" if calls else "done", tool_calls=calls))])


def refunds(*amounts):
    return [call("refund", f"c{amount}", amount=amount) for amount in amounts]


def guard(mode, limit=(0,)):
    if mode == "ours":
        return ApprovalMiddleware({"refund": {"when": lambda args: args["amount"] > limit[0]}})
    rule = {"allowed_decisions": ["approve", "edit", "reject"]}
    rule["when"] = lambda request: request.tool_call["args"]["amount"] > limit[0]
    return HumanInTheLoopMiddleware({"refund": rule, "wire": True}, interrupt_mode=mode)


def tools_for(pay):
    def refund(amount: int) -> str:
        """Refund an order."""
        return pay(amount)

    def wire(amount: int) -> str:
        """Wire money."""
        return pay(f"wire{amount}")

    def voucher(amount: int) -> str:
        """Send a voucher."""
        return pay(f"voucher{amount}")

    return [refund, wire, voucher]


def clerk(saver, pay, *middleware, calls=None):
    model = Model(rounds=[calls or refunds(500)])
    return create_agent(model, tools_for(pay), middleware=middleware, checkpointer=saver, name="clerk")


def desk(saver, pay, *middleware, inner=None, **options):
    model = Model(rounds=[[TASK]], inner=inner or [refunds(500)])
    return create_deep_agent(model, tools_for(pay), middleware=middleware, checkpointer=saver, name="desk", **options)


def approve_all(saver):
    for question in (pending := Inbox(saver).pending()):
        Inbox(saver).approve(question.id, actor="ana")
    return len(pending)


def ends(agent):
    return finish(agent)["messages"][-1].content == "done"


def edit(mode, name="refund", **args):
    choice = {"type": "edit", "edited_action": {"name": name, "args": args}}
    return {"decisions": [choice]} if mode == "batched" else choice


def retrying():
    return ToolRetryMiddleware(initial_delay=0, jitter=False)


@wrap_tool_call
def forgiving(request, handler):
    try:
        return handler(request)
    except Exception as error:
        return ToolMessage(repr(error), tool_call_id=request.tool_call["id"])


def unsteady(times=1):
    failures = [ConnectionError("timed out")] * times

    def fail():
        if failures:
            raise failures.pop()

    return fail


@pytest.mark.parametrize(("form", "happened"), [("async", True), ("retried", False), ("sub-agent", True)])
@pytest.mark.parametrize("mode", [*MODES, "ours"])
def test_an_approved_tool_that_was_killed_runs_again_only_if_a_person_says_so(saver, inbox, bank, mode, form, happened):
    if form != "sub-agent":
        agent = clerk(saver, bank.pay, *[retrying()] * (form == "retried"), guard(mode))
    elif mode == "batched":
        agent = desk(saver, bank.pay, interrupt_on={"refund": True})
    elif mode == "ours":
        agent = desk(saver, bank.pay, guard(mode))
    else:
        inner = create_agent(Model(rounds=[], inner=[refunds(500)]), tools_for(bank.pay), middleware=[guard(mode)])
        agent = desk(
            saver, bank.pay, subagents=[{"name": "general-purpose", "description": "Pays.", "runnable": inner}]
        )
    asyncio.run(agent.ainvoke(GO, T)) if form == "async" else agent.invoke(GO, T)
    approve_all(saver)
    bank.crash(agent)
    finish(agent)
    (doubt,) = inbox.pending()
    assert bank.paid == ["500"]
    inbox.answer(doubt.id, {"happened": happened}, actor="ana")
    assert ends(agent)
    assert len(bank.paid) == kinds(inbox).count("started") == 2 - happened


@pytest.mark.parametrize("mode", [*MODES, "ours"])
def test_of_parallel_calls_none_is_paid_twice_when_one_is_killed(saver, inbox, bank, mode):
    (agent := clerk(saver, bank.pay, guard(mode), calls=refunds(1, 2, 3))).invoke(GO, T)
    approve_all(saver)
    bank.crash(agent, at=lambda amount: amount == 2)
    finish(agent)
    for doubt in inbox.pending():
        inbox.answer(doubt.id, {"happened": str(doubt.value["args"]["amount"]) in bank.paid}, actor="ana")
    assert ends(agent)
    assert sorted(bank.paid) == ["1", "2", "3"]


@pytest.mark.parametrize("mode", [*MODES, "ours"])
def test_a_tool_that_took_a_key_is_finished_under_that_key(saver, bank, mode):
    (agent := clerk(saver, lambda _: bank.pay(idempotency_key()), guard(mode))).invoke(GO, T)
    approve_all(saver)
    bank.crash(agent)
    assert ends(agent)
    assert (len(bank.paid), len(set(bank.paid))) == (2, 1)


@pytest.mark.parametrize("inside", [False, True])
@pytest.mark.parametrize("mode", [*MODES, "ours"])
def test_a_wrappers_next_attempt_is_the_same_call(saver, inbox, bank, driver, mode, inside):
    fail, keys = unsteady(), []

    def pay(amount):
        keys.append(idempotency_key())
        approve("pay")
        once("pay", bank.pay, amount)
        return fail() or "paid"

    middleware = [guard(mode), retrying()]
    driver.invoke(agent := clerk(saver, pay, *(middleware if inside else middleware[::-1])), GO, T)
    for _ in range(2):
        assert approve_all(saver) == 1
        result = driver.invoke(agent, None, T)
    assert (replies(result), bank.paid, len(set(keys))) == ({"c500": "paid"}, ["500"], 1)


def test_a_wrapper_does_not_repeat_what_may_run_at_most_once(saver, inbox, bank, driver):
    fail = unsteady()
    agent = clerk(saver, lambda amount: at_most_once("pay", lambda: bank.pay(amount) and fail()), retrying())
    driver.invoke(agent, GO, T)
    (doubt,) = inbox.pending()
    inbox.answer(doubt.id, {"happened": True, "result": "receipt"}, actor="ana")
    assert (replies(finish(agent)), bank.paid) == ({"c500": "receipt"}, ["500"])


@pytest.mark.parametrize("middleware", [retrying(), forgiving])
@pytest.mark.parametrize("stop", ["drain", "cancel"])
def test_no_middleware_turns_a_stop_into_a_tools_failure(saver, inbox, bank, middleware, stop):
    def pay(amount):
        if amount == 500:
            first.stop() if stop == "drain" else inbox.cancel("t", actor="ops")
        return bank.pay(amount)

    inner = [refunds(500), [call("voucher", "v", amount=5)]]
    (agent := desk(saver, pay, middleware, inner=inner, interrupt_on={"refund": True})).invoke(GO, T)
    approve_all(saver)
    (first := Worker(agent)).run_until_idle()
    expected = ({"sub": "done"}, ["500", "voucher5"]) if stop == "drain" else ({}, ["500"])
    assert (replies(finish(agent)), bank.paid) == expected


@pytest.mark.parametrize("verb", ["reject", "expire", "edit"])
@pytest.mark.parametrize("mode", [*MODES, "ours"])
def test_a_decision_holds_though_the_limit_was_raised(saver, inbox, bank, driver, mode, verb):
    agent = clerk(saver, bank.pay, guard(mode, limit := [100])).with_policy(timeout=DAY)
    (question,) = driver.invoke(agent, GO, T)["__interrupt__"]
    limit[0] = 1000
    if verb == "reject":
        inbox.reject(question.id, actor="ana")
    elif verb == "expire":
        later(saver, 2 * DAY)
    elif mode == "ours":
        inbox.approve(question.id, actor="ana", args={"amount": 50})
    else:
        inbox.answer(question.id, edit(mode, amount=50), actor="ana")
    assert ends(agent)
    assert bank.paid == (["50"] if verb == "edit" else [])


@pytest.mark.parametrize("refused", [200, 900])
def test_each_decision_of_a_batch_stays_with_its_call_when_only_some_are_still_asked_about(saver, inbox, bank, refused):
    agent = clerk(saver, bank.pay, guard("batched", limit := [100]), calls=refunds(200, 900))
    (question,) = agent.invoke(GO, T)["__interrupt__"]
    limit[0] = 500
    decisions = [{"type": "reject" if amount == refused else "approve"} for amount in (200, 900)]
    inbox.answer(question.id, {"decisions": decisions}, actor="ana")
    assert ends(agent)
    assert bank.paid == [str(1100 - refused)]


@pytest.mark.parametrize("second", ["ours", *MODES])
def test_guards_add_up(saver, inbox, bank, second):
    class Second(ApprovalMiddleware):
        pass

    guards = [Second({"refund": {"approvers": ["ben"]}}), guard(second)]
    (agent := clerk(saver, bank.pay, *guards)).invoke(GO, T)
    asked = []
    while pending := inbox.pending():
        assert bank.paid == []
        asked.append(inbox.approve(pending[0].id, actor="ben").approvers)
        finish(agent)
    assert (len(asked), set(asked), bank.paid) == (2, {None, ("ben",)}, ["500"])


@pytest.mark.parametrize("ours", [True, False])
def test_a_guard_holds_in_a_deep_agents_sub_agent(saver, inbox, bank, driver, ours):
    agent = desk(saver, bank.pay, guard("ours")) if ours else desk(saver, bank.pay, interrupt_on={"refund": True})
    driver.invoke(agent, GO, T)
    assert bank.paid == []
    inbox.reject(inbox.pending()[0].id, actor="ana")
    assert ends(agent)
    assert bank.paid == []


@pytest.mark.parametrize("mode", MODES)
def test_an_edit_must_fit_a_tool_that_needs_no_other_approval(saver, inbox, bank, mode):
    (question,) = (agent := clerk(saver, bank.pay, guard(mode))).invoke(GO, T)["__interrupt__"]
    for wrong in (edit(mode, amount="all"), edit(mode), edit(mode, "nope", amount=5), edit(mode, "wire", amount=5)):
        with pytest.raises(InvalidAnswer):
            inbox.answer(question.id, wrong, actor="ana")
    with pytest.raises(InvalidAnswer):
        agent.invoke(Command(resume=edit(mode, "voucher", amount="all")), T)
    inbox.answer(question.id, edit(mode, "voucher" if mode == "batched" else "refund", amount=5), actor="ana")
    assert ends(agent)
    assert bank.paid == ["voucher5" if mode == "batched" else "5"]


@pytest.mark.parametrize("mode", [*MODES, "ours"])
def test_a_rejection_may_come_with_the_next_message_and_says_not_to_try_again(saver, bank, mode):
    (agent := clerk(saver, bank.pay, guard(mode))).invoke(GO, T)
    no = {"batched": {"decisions": [{"type": "reject"}]}, "per_call": {"type": "reject"}, "ours": False}[mode]
    chat = agent.invoke(Command(resume=no, update={"messages": [HumanMessage("A voucher, then.")]}), T)["messages"]
    assert ([each.type for each in chat], bank.paid) == (["human", "ai", "tool", "human", "ai"], [])
    assert "Do not retry" in chat[2].content
