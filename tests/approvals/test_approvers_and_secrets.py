"""Who gets a question, and what nobody gets to see."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from pydantic import BaseModel, SecretStr, ValidationError

from signoff import Actor, Inbox, approve, at_most_once, once
from signoff.checkpoint.sqlite import SqliteSaver
from signoff.config import get_config
from signoff.errors import InterruptTimeout, InvalidAnswer, NotAllowed, QuestionExpired, ThreadCancelled
from signoff.types import Command, interrupt
from tests.approvals.support import DAY, HOUR, REFUND, T, ask, chain, finish, gate, ids, kinds, later, thread


def plain(state):
    return {"result": interrupt({"amount": state.get("amount")})}


def note(state):
    return {"log": ["noted"]}


def by_amount(args):
    return "boss" if args["amount"] > 100 else "clerk"


def doubtful(state):
    def transfer(iban):
        raise TimeoutError

    at_most_once("transfer", transfer, "DE89 3704")


def doubt(graph, inbox):
    """Run into the payment that leaves no result, and return the question about it."""
    with pytest.raises(TimeoutError):
        graph.invoke(None, T)
    graph.invoke(None, T)
    (question,) = inbox.pending()
    return question


@pytest.mark.parametrize("where", ["next node", "subgraph", "after a subgraph"])
def test_a_recovery_question_goes_to_the_approvers_of_the_approval_before_it(saver, inbox, where):
    review = chain(None, ("review", lambda state: {"result": approve("refund", approvers="ana")}))
    first = review if where == "after a subgraph" else lambda state: {"result": approve("refund", approvers="ana")}
    graph = chain(saver, ("review", first), note, ("pay", chain(None, doubtful) if where == "subgraph" else doubtful))
    inbox.approve(ask(graph), actor="ana")
    question = doubt(graph, inbox)
    assert (question.approvers, inbox.pending(actor="eve")) == (("ana",), [])
    with pytest.raises(NotAllowed):
        inbox.answer(question.id, {"happened": False}, actor="eve")


def test_a_recovery_question_that_follows_no_approval_is_for_operators(saver, inbox):
    graph = chain(saver, doubtful, interrupt_before=["doubtful"])
    graph.invoke({}, T)
    assert doubt(graph, inbox).for_operators


def test_the_approvers_of_an_earlier_run_do_not_get_a_later_runs_recovery_question(saver, inbox):
    graph = chain(saver, ("pay", lambda s: doubtful(s) if s["amount"] else {"result": approve("go", approvers="ana")}))
    inbox.approve(ask(graph, amount=0), actor="ana")
    finish(graph)
    with pytest.raises(TimeoutError):
        graph.invoke({"amount": 1}, T)
    graph.invoke(None, T)
    assert [(each.approvers, each.for_operators) for each in inbox.pending()] == [(None, True)]


def test_a_plain_question_can_name_its_approvers(saver, inbox):
    graph = chain(saver, ("node", lambda state: {"result": interrupt("Go?", approvers=["group:ops"])}))
    ask(graph)
    for actor in (None, "eve"):
        with pytest.raises(NotAllowed):
            graph.invoke(Command(resume=True, actor=actor), T)
    assert graph.invoke(Command(resume=True, actor=Actor("ana", ["ops"])), T)["result"] is True


def test_a_policy_reaches_subgraphs_yields_to_a_questions_own_terms_and_changes_only_the_copy(saver, inbox):
    graph = chain(saver, ("inner", chain(None, plain)), ("own", lambda s: {"result": approve("go", approvers="cho")}))
    guarded = graph.with_policy(approvers="ana", timeout=DAY)
    assert inbox.answer(ask(guarded), True, actor="ana").approvers == ("ana",)
    finish(guarded)
    assert [(each.approvers, each.policy.timeout) for each in inbox.pending()] == [(("cho",), DAY)]
    assert inbox.get(ask(graph, thread("bare"))).approvers is None


def test_a_policy_survives_with_config(saver, inbox):
    graph = chain(saver, plain).with_policy(approvers="ana").with_config(tags=["x"]).with_policy(timeout=DAY)
    assert inbox.get(ask(graph)).approvers == ("ana",)


def test_a_policy_escalates(saver, inbox):
    question = ask(chain(saver, plain).with_policy(approvers="ana", escalate=(HOUR, "boss")))
    assert inbox.pending(actor="boss") == []
    later(saver, HOUR + 1)
    assert ids(inbox.pending(actor="boss")) == [question]


def test_a_policys_deadline_takes_the_default_or_raises(saver):
    def twice(state):
        return {"log": [interrupt("Plan?", default="basic")]}

    graph = chain(saver, twice, plain).with_policy(timeout=HOUR)
    ask(graph)
    later(saver, DAY)
    assert graph.invoke(None, T)["log"] == ["basic"]
    later(saver, DAY)
    with pytest.raises(InterruptTimeout):
        graph.invoke(None, T)


def test_a_function_chooses_approvers_by_the_value_and_the_config(saver, inbox):
    def choose(value):
        return f"{get_config()['configurable']['firm']}-{by_amount(value)}"

    graph = chain(saver, plain).with_policy(approvers=choose)
    assert inbox.get(ask(graph, thread("a", firm="acme"), amount=5)).approvers == ("acme-clerk",)
    inbox.answer(ask(graph, thread("b", firm="beta"), amount=500), True, actor="beta-boss")
    assert finish(graph, thread("b"))["result"]


@pytest.mark.parametrize("breakpoints", [[], ["plain"]], ids=["question", "breakpoint"])
@pytest.mark.parametrize("choose", [lambda v: 1 / 0, lambda v: [], lambda v: None, lambda v: "", lambda v: [None]])
def test_a_function_that_raises_or_gives_nobody_never_means_anybody(memory, choose, breakpoints):
    graph = chain(memory, plain, interrupt_before=breakpoints).with_policy(approvers=choose)
    with pytest.raises((ZeroDivisionError, ValueError, TypeError)):
        graph.invoke({}, T)
    assert Inbox(memory).pending() == []


def test_a_retry_does_not_pass_a_breakpoint_whose_approvers_could_not_be_chosen(saver):
    graph = chain(saver, ("draft", note), note, interrupt_before=["note"]).with_policy(approvers=lambda value: 1 / 0)
    for given in ({}, None):
        with pytest.raises(ZeroDivisionError):
            graph.invoke(given, T)


def test_an_edit_past_a_limit_goes_to_those_whom_it_calls_for(saver, inbox):
    graph = gate(saver, editable=True).with_policy(approvers=lambda value: by_amount(value["args"]))
    inbox.approve(ask(graph), actor="clerk", args={**REFUND, "amount": 900})
    assert "result" not in finish(graph)
    (question,) = inbox.pending()
    assert (question.approvers, question.changes) == (("boss",), (("args.amount", 40, 900),))
    inbox.approve(question.id, actor="boss", revision=question.revision)
    assert finish(graph)["result"].args["amount"] == 900


def test_a_callers_own_edit_past_a_limit_goes_to_those_whom_it_calls_for(saver, inbox):
    graph = chain(saver, plain).with_policy(approvers=by_amount)
    ask(graph, amount=5)
    assert "result" not in graph.invoke(Command(update={"amount": 900}, resume=True, actor="clerk"), T)
    assert [question.approvers for question in inbox.pending()] == [("boss",)]


def test_only_an_approver_passes_a_breakpoint_and_a_no_does_not(saver):
    graph = chain(saver, note, interrupt_before=["note"]).with_policy(approvers="ana")
    graph.invoke({}, T)
    for given in (None, Command(resume=True, actor="eve")):
        with pytest.raises(NotAllowed):
            graph.invoke(given, T)
    with pytest.raises(InvalidAnswer):
        graph.invoke(Command(resume=False, actor="ana"), T)
    assert graph.invoke(Command(resume=True, actor="ana"), T) == {"log": ["noted"]}


def test_an_edit_of_the_state_does_not_lift_a_breakpoints_approvers(saver):
    graph = chain(saver, note, interrupt_before=["note"]).with_policy(approvers="ana")
    graph.invoke({}, T)
    graph.update_state(T, {"amount": 1})
    with pytest.raises(NotAllowed):
        graph.invoke(None, T)


def test_an_edit_after_a_breakpoint_was_approved_does_not_ride_on_it(saver, inbox):
    graph = chain(saver, note, interrupt_before=["note"]).with_policy(approvers="ana")
    graph.invoke({"amount": 5}, T)
    inbox.approve(inbox.pending()[0].id, actor="ana")
    graph.update_state(T, {"amount": 900})
    assert finish(graph)["log"] == []


def test_a_breakpoint_that_expires_cancels_its_thread(saver, inbox):
    graph = chain(saver, note, interrupt_before=["note"]).with_policy(timeout=HOUR)
    graph.invoke({}, T)
    (question,) = inbox.pending()
    later(saver, DAY)
    with pytest.raises(QuestionExpired):
        inbox.approve(question.id, actor="ana")
    with pytest.raises(ThreadCancelled):
        graph.invoke(None, T)
    assert finish(graph)["log"] == []


class Login(BaseModel):
    user: str
    key: SecretStr


def test_a_secret_is_never_shown_and_reaches_the_node_through_an_edit(saver, inbox):
    graph = gate(saver, Login(user="li", key="hunter2"), editable=True)
    question = inbox.get(ask(graph))
    inbox.approve(question.id, actor="ana", args={**question.value["args"], "user": "wu"})
    assert finish(graph)["result"].args == Login(user="wu", key="hunter2")
    assert "hunter2" not in repr([question, inbox.decided(), inbox.audit()])


def test_an_answer_that_is_a_secret_is_not_shown(saver, inbox):
    graph = chain(saver, ("node", lambda state: {"result": interrupt("Sign in", response_schema=Login)}))
    inbox.answer(ask(graph), {"user": "li", "key": "hunter2"}, actor="ana")
    assert finish(graph)["result"].key.get_secret_value() == "hunter2"
    assert "hunter2" not in repr([inbox.decided(), inbox.audit()])


def test_credentials_reach_the_call_and_never_the_database(tmp_path):
    got = []

    def fetch(access_token, headers, *, db_password):
        got.append([access_token, headers["Authorization"], db_password])

    def node(state):
        key = get_config()["configurable"]["llm"]["apiKey"]
        once("fetch", fetch, "hush-1", {"Authorization": "hush-2"}, db_password=key)
        interrupt("Go on?")

    with SqliteSaver(tmp_path / "runs.db") as saver:
        ask(chain(saver, node), thread("t", llm={"apiKey": "hush-3", "region": "eu-north"}, client_secret="hush-4"))
    stored = b"".join(map(Path.read_bytes, tmp_path.iterdir()))
    assert got == [["hush-1", "hush-2", "hush-3"]]
    assert b"eu-north" in stored and b"hush" not in stored


def test_a_workers_failure_for_the_lack_of_a_credential_points_to_context(saver, inbox):
    graph = chain(saver, plain, ("use", lambda state: {"result": get_config()["configurable"]["bank_token"]}))
    inbox.answer(ask(graph, thread("t", bank_token="hush")), True, actor="ana")
    finish(graph)
    assert kinds(inbox)[-1] == "failed"
    assert "context" in str(inbox.audit("t")[-1].detail)


class SignIn(BaseModel):
    user: str
    password: str


@pytest.mark.parametrize(
    ("answer", "schema"),
    [
        ({"user": "ana", "password": "hunter2"}, None),
        ({"user": "ana", "password": "hunter2"}, SignIn),
        (SignIn(user="ana", password="hunter2"), SignIn),
        ({"user": "ana", "services": ({"X-Api-Key": "hunter2"},)}, None),
        ({"user": "ana", "authorization": {"bearer": ["hunter2"]}}, None),
        ({"user": "ana", "API key:": "hunter2", "aws_secret_access_key": "hunter2", "secretKey": "hunter2"}, None),
        ({"user": "ana", "支付密码：": "hunter2"}, None),
        (SimpleNamespace(user="ana", password="hunter2"), None),
    ],
)
def test_a_credential_in_an_answer_reaches_the_node_and_nobody_else(saver, inbox, answer, schema):
    graph = chain(saver, lambda state: {"result": interrupt("Sign in", response_schema=schema)})
    question = ask(graph)
    assert "hunter2" in repr(graph.invoke(Command(resume=answer), T)["result"])
    [answered] = [event for event in inbox.audit("t") if event.kind == "answered"]
    assert inbox.get(question).answer["user"] == answered.detail["answer"]["user"] == "ana"
    assert "hunter2" not in repr([inbox.get(question), *inbox.audit("t")])


def test_a_refused_answer_is_kept_without_its_credential(saver, inbox):
    graph = chain(saver, lambda state: {"result": interrupt("Sign in", response_schema=SignIn)})
    question = ask(graph)
    with pytest.raises(ValidationError):
        graph.invoke(Command(resume={"user": 7, "password": "hunter2"}), T)
    assert inbox.get(question).refused.value == {"user": 7, "password": "**********"}
    assert "hunter2" not in repr([inbox.get(question), *inbox.audit("t")])


def test_a_failure_does_not_repeat_the_answer_that_the_nodes_own_model_refused(saver, inbox):
    graph = chain(saver, lambda state: {"result": SignIn.model_validate(interrupt("Sign in"))})
    ask(graph)
    with pytest.raises(ValidationError):
        graph.invoke(Command(resume={"password": "hunter2"}), T)
    trail = list(inbox.audit("t"))
    assert "user\n  Field required" in trail[-1].detail["error"]
    assert "hunter2" not in repr(trail)
    [task] = graph.get_state(T).tasks
    assert "Field required" in task.error
    assert "hunter2" not in task.error
