"""Answers that are replaced, mistyped or meant as a no, and edits while a run waits."""

import pytest
from pydantic import BaseModel, field_validator

from signoff import Inbox, approve, once
from signoff.errors import AlreadyDecided, InvalidAnswer, QuestionChanged, ThreadBusy, ThreadCancelled, UnknownQuestion
from signoff.func import entrypoint, task
from signoff.graph import END, START, StateGraph
from signoff.types import Command, Send, interrupt
from tests.approvals.support import State, T, ask, asked, chain, finish, gate, thread


def confirm(state):
    return {"result": interrupt("Pay?")}


def bank(state):
    raise ConnectionError("the bank is down")


def through_a_subgraph(saver):
    return chain(saver, ("inner", chain(None, confirm, bank)))


def through_a_task(saver):
    return entrypoint(checkpointer=saver)(lambda state: bank(task(confirm)(state).result()))


@pytest.mark.parametrize("build", [through_a_subgraph, through_a_task])
def test_an_answer_stands_once_the_code_that_took_it_has_finished(saver, build):
    question = ask(graph := build(saver))
    with pytest.raises(ConnectionError):
        graph.invoke(Command(resume="yes"), T)
    with pytest.raises(AlreadyDecided):
        graph.invoke(Command(resume={question: "no"}), T)


def test_an_answer_that_an_edge_fails_on_can_be_replaced(saver):
    builder = StateGraph(State).add_node(confirm).add_edge(START, "confirm")
    graph = builder.add_conditional_edges("confirm", lambda s: s["result"], {"no": END}).compile(saver, name="job")
    question = ask(graph)
    with pytest.raises(Exception, match="its paths are"):
        graph.invoke(Command(resume="nope"), T)
    Inbox(saver).answer(question, "no", actor="ana")
    assert finish(graph)["result"] == "no"


class Count(BaseModel):
    result: int = 0


class Reason(BaseModel):
    text: str

    @field_validator("text", mode="before")
    @classmethod
    def trimmed(cls, text):
        return text.strip()


def test_an_answer_that_the_states_model_refuses_can_be_replaced(saver):
    graph = StateGraph(Count).add_node(confirm).add_edge(START, "confirm").compile(saver)
    ask(graph)
    with pytest.raises(ValueError, match="valid integer"):
        graph.invoke(Command(resume="three"), T)
    assert graph.invoke(Command(resume=3), T) == {"result": 3}


def test_whatever_a_validator_raises_reopens_the_question(saver):
    graph = chain(saver, ("why", lambda state: {"result": interrupt("Why?", response_schema=Reason).text}))
    ask(graph)
    with pytest.raises(AttributeError):
        graph.invoke(Command(resume={"text": None}), T)
    assert graph.invoke(Command(resume={"text": " late "}), T)["result"] == "late"


@pytest.mark.parametrize("spelled", [lambda id: id[:8], lambda id: f"{id}\n", str.upper])
def test_a_cut_or_padded_id_is_not_taken_for_an_answer(saver, spelled):
    question = ask(graph := chain(saver, confirm))
    with pytest.raises(UnknownQuestion):
        graph.invoke(Command(resume={spelled(question): False}), T)


def test_a_no_does_not_let_a_breakpoint_go(saver):
    chain(saver, bank, interrupt_before=["bank"]).invoke({"log": []}, T)
    (question,) = Inbox(saver).pending()
    with pytest.raises(InvalidAnswer, match="breakpoint"):
        Inbox(saver).answer(question.id, False, actor="ana")


def test_a_later_rejection_does_not_let_new_input_drop_an_approved_run(saver):
    graph = chain(saver, ("review", lambda state: {"log": [bool(approve(name)) for name in "ab"]}), bank)
    ask(graph)
    graph.invoke(Command(resume=True), T)
    stream = graph.stream(Command(resume=False), T)
    next(stream)
    stream.close()
    with pytest.raises(ThreadBusy, match="has not been carried out"):
        graph.invoke({"log": []}, T)


def test_an_edit_does_not_revive_a_cancelled_thread(saver):
    ask(graph := gate(saver))
    Inbox(saver).cancel("t", actor="ana")
    graph.update_state(T, {"log": ["a duplicate"]})
    with pytest.raises(ThreadCancelled):
        graph.invoke(None, T)


def test_looking_at_a_question_again_keeps_the_values_for_the_worker(saver):
    def node(state, config):
        approve("refund")
        return {"result": config["configurable"]["tenant"]}

    question = ask(graph := chain(saver, node), thread("t", tenant="acme"))
    assert asked(graph.invoke(None, T)) == question
    Inbox(saver).approve(question, actor="ana")
    assert finish(graph)["result"] == "acme"


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_an_edit_reaches_a_waiting_subgraph_at_any_depth_and_voids_its_approval(saver, durability):
    review = chain(None, ("review", lambda state: {"result": approve("pay", {"amount": state["amount"]}).args}))
    graph = chain(saver, ("outer", chain(None, ("inner", review))))
    graph.invoke({"amount": 100}, T, durability=durability)
    graph.update_state(T, {"amount": 9})
    with pytest.warns(QuestionChanged, match="void"):
        (again,) = graph.invoke(Command(resume=True), T, durability=durability)["__interrupt__"]
    assert again.value["args"] == {"amount": 9}
    done = graph.invoke(Command(resume=True), T, durability=durability)
    assert (done["amount"], done["result"]) == (9, {"amount": 9})


def test_an_edit_does_not_repeat_a_finished_send_that_carried_the_state(saver):
    paid = []

    def pay(job):
        if job["share"] < 100 or approve("pay", {"share": job["share"]}):
            once("pay", paid.append, job["share"])

    builder = StateGraph(State).add_node(pay)
    builder.add_conditional_edges(START, lambda state: [Send("pay", {**state, "share": n}) for n in (5, 500)])
    question = ask(graph := builder.compile(saver))
    with pytest.warns(UserWarning, match="keeps its result"):
        graph.update_state(T, {"log": ["checked"]})
    graph.invoke(Command(resume={question: True}), T)
    assert paid == [5, 500]


@pytest.mark.parametrize("by_command", [False, True])
def test_an_edit_turns_a_run_away_from_the_node_that_waits(saver, by_command):
    builder = StateGraph(State).add_edge(START, "check")
    for name in ("pay", "decline", "filed"):
        builder.add_node(name, lambda state, name=name: {"log": [name]})
    if by_command:
        builder.add_node("check", lambda state: Command(goto="pay"))
    else:
        builder.add_node("check", lambda state: {"result": "pay"}).add_conditional_edges("check", lambda s: s["result"])
        builder.add_node("file", lambda state: None).add_edge(START, "file").add_edge("file", "filed")
    graph = builder.compile(saver, interrupt_before=["pay"])
    graph.invoke({"log": []}, T)
    graph.update_state(T, Command(goto="decline") if by_command else {"result": "decline"}, as_node="check")
    assert graph.invoke(None, T)["log"] == (["decline"] if by_command else ["decline", "filed"])
