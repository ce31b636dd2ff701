"""A question's life: asking, resuming, and the ways in which it ends."""

import re
from contextlib import suppress

import pytest
from pydantic import BaseModel, ValidationError, field_validator

from signoff import Inbox, approve
from signoff.checkpoint.base import open_saver
from signoff.errors import AlreadyDecided, InvalidAnswer, QuestionChanged, ThreadBusy, UnknownQuestion
from signoff.types import Command, interrupt
from tests.approvals.support import Hold, T, ask, asked, chain, finish, gate, ids, kinds, side_by_side, thread, until


def name(state):
    return {"result": interrupt("Your name?")}


def left(state):
    return {"log": [("left", approve("left").outcome)]}


def right(state):
    return {"log": [("right", approve("right").outcome)]}


def test_a_question_is_stored_before_a_stream_shows_it_and_can_be_answered_from_the_loop(saver, inbox):
    graph, answered = gate(saver), []
    for chunk in graph.stream({"log": []}, T):
        assert ids(inbox.pending()) == [asked(chunk)]
        answered.append(graph.invoke(Command(resume=True), T)["result"].approved)
    assert answered == [True]


def test_ids_are_never_reused_even_by_a_deleted_thread(saver):
    graph = gate(saver)
    seen = [ask(graph), ask(graph), ask(graph, thread("other"))]
    saver.delete_thread("t")
    seen.append(ask(graph))
    assert len(set(seen)) == 4 and all(re.fullmatch("[0-9a-f]{32}", id) for id in seen)


def test_a_resume_with_nothing_to_answer_runs_and_stores_nothing(saver, inbox):
    graph = chain(saver, name)
    with pytest.raises(UnknownQuestion):
        graph.invoke(Command(resume="ana"), T)
    question, before = ask(graph), graph.get_state(T)
    for resume in ({"0" * 32: "ana"}, {question: "ana", "0" * 32: "ben"}):
        with pytest.raises(UnknownQuestion):
            graph.invoke(Command(resume=resume, update={"amount": 1}), T)
    assert (graph.get_state(T), kinds(inbox)) == (before, ["asked"])


def test_falsy_values_are_answers(saver, inbox):
    graph = chain(saver, name)
    for value in (None, {}, False, 0, ""):
        ask(graph)
        assert repr(graph.invoke(Command(resume=value), T)["result"]) == repr(value)
        inbox.answer(ask(graph, result="old"), value, actor="ana")
        assert repr(finish(graph)["result"]) == repr(value)


def test_carrying_on_shows_the_same_question_and_reuses_no_earlier_answer(saver, driver):
    graph = chain(saver, ("twice", lambda state: {"result": [interrupt("?"), interrupt("?")]}))
    first = ask(graph)
    assert asked(driver.invoke(graph, None, T)) == first
    second = asked(driver.invoke(graph, Command(resume=1), T))
    assert asked(driver.invoke(graph, None, T)) == second != first
    with pytest.raises(AlreadyDecided):
        driver.invoke(graph, Command(resume={first: 1}), T)
    assert driver.invoke(graph, Command(resume=2), T)["result"] == [1, 2]


def test_an_unchecked_answer_that_broke_its_node_is_retried_and_may_be_replaced(saver, inbox):
    graph = chain(saver, ("divide", lambda state: {"result": 6 / interrupt("By?")}))
    question = ask(graph)
    for input in (Command(resume=0), None):
        with pytest.raises(ZeroDivisionError):
            graph.invoke(input, T)
    with pytest.raises(TypeError):
        graph.invoke(Command(resume="2"), T)
    inbox.answer(question, 2, actor="ana")
    assert finish(graph)["result"] == 3
    assert [e.detail["answer"] for e in inbox.audit("t") if e.kind in ("answered", "replaced")] == [0, "2", 2]


@pytest.mark.parametrize("kind", ["approval", "schema"])
def test_a_checked_answer_stands_when_its_node_fails(saver, inbox, kind):
    faults = [OSError("the bank is down")]

    def pay(state):
        said = approve("pay") if kind == "approval" else interrupt("Pay?", response_schema={"type": "boolean"})
        if faults:
            raise faults.pop()
        return {"result": bool(said)}

    graph = chain(saver, pay)
    question = ask(graph)
    with pytest.raises(OSError):
        graph.invoke(Command(resume=True), T)
    with pytest.raises(AlreadyDecided):
        graph.invoke(Command(resume=False), T)
    with pytest.raises(AlreadyDecided):
        inbox.answer(question, False, actor="ben")
    assert graph.invoke(None, T)["result"] is True


def test_an_interrupt_that_changed_asks_again_unless_told_to_warn(saver):
    def asking(text, **options):
        return chain(saver, ("node", lambda state: {"result": interrupt(text, **options)}))

    ask(asking("one"))
    with pytest.warns(QuestionChanged, match=r"once\(\)"):
        assert asking("two", on_change="warn").invoke(Command(resume="yes"), T)["result"] == "yes"
    first = ask(asking("one"))
    (again,) = asking("two").invoke(Command(resume="yes"), T)["__interrupt__"]
    assert again.value == "two" and again.id != first


def test_an_answer_that_goes_unused_warns(saver):
    ask(chain(saver, name))
    with pytest.warns(QuestionChanged, match="unused"):
        assert chain(saver, ("name", lambda state: {"result": 1})).invoke(Command(resume="x"), T)["result"] == 1


def test_a_question_that_its_node_no_longer_reaches_is_superseded(saver, inbox):
    question = ask(gate(saver))
    chain(saver, ("gate", lambda state: {})).invoke(None, T)
    assert (inbox.get(question).status, inbox.pending()) == ("superseded", [])


@pytest.mark.parametrize("caught", [Exception, BaseException])
def test_catching_the_pause_does_not_skip_it(saver, caught):
    def careless(state):
        with suppress(caught):
            return {"result": approve("refund").outcome}
        return {"result": "went on unasked"}

    graph = chain(saver, careless)
    ask(graph)
    assert "result" not in graph.get_state(T).values
    assert graph.invoke(Command(resume=True), T)["result"] == "approved"


def test_a_question_outlives_an_update_of_the_state_while_its_node_is_next(saver, inbox):
    graph = chain(saver, ("first", lambda state: {"amount": 1}), left)
    question = ask(graph)
    graph.update_state(T, {"amount": 2})
    assert ids(inbox.pending()) == [question]
    inbox.approve(question, actor="ana")
    assert finish(graph) == {"amount": 2, "log": [("left", "approved")]}
    question = ask(graph)
    graph.update_state(T, {"amount": 3}, as_node="left")
    assert inbox.get(question).status == "superseded"


def test_an_update_of_the_state_does_not_lose_a_decision_that_waits_for_its_run(saver, inbox):
    graph = chain(saver, ("first", lambda state: {"amount": 1}), left)
    inbox.approve(ask(graph), actor="ana")
    with pytest.raises(ThreadBusy, match="not been carried out"):
        graph.update_state(T, {"amount": 3}, as_node="left")
    graph.update_state(T, {"amount": 2})
    assert finish(graph) == {"amount": 2, "log": [("left", "approved")]}


def test_new_input_supersedes_an_open_question_but_not_a_decision(saver, inbox):
    graph = gate(saver)
    first, second = ask(graph), ask(graph)
    with pytest.raises(AlreadyDecided, match="superseded"):
        inbox.approve(first, actor="ana")
    inbox.approve(second, actor="ana")
    with pytest.raises(ThreadBusy, match="not been carried out"):
        ask(graph)
    assert finish(graph)["result"].approved
    assert ask(graph) != second


def test_an_older_checkpoint_takes_a_new_answer_but_never_a_second_approval(saver, inbox):
    graph = chain(saver, name)
    ask(graph)
    older = graph.get_state(T).config
    graph.invoke(Command(resume="ana"), T)
    assert graph.invoke(Command(resume="ben"), older)["result"] == "ben"

    graph, config = gate(saver), thread("approval")
    first, older = ask(graph, config), graph.get_state(config).config
    graph.invoke(Command(resume=True), config)
    with pytest.raises(AlreadyDecided):
        graph.invoke(Command(resume=True), older)
    assert ids(inbox.pending()) == []
    assert asked(graph.invoke(None, older)) != first


def test_parallel_questions_are_answered_by_id_and_their_writes_apply_together(saver, inbox, driver):
    graph = side_by_side(saver, left, right)
    one, other = ids(driver.invoke(graph, {"log": []}, T)["__interrupt__"])
    with pytest.raises(InvalidAnswer, match=f"(?s)(?=.*{one})(?=.*{other})"):
        driver.invoke(graph, Command(resume=True), T)
    assert asked(driver.invoke(graph, Command(resume={other: False}), T)) == one
    inbox.approve(one, actor="ana")
    assert finish(graph)["log"] == [("left", "approved"), ("right", "rejected")]
    assert [event.question_id for event in inbox.audit("t") if event.kind == "ran"] == [one]


def test_one_bad_answer_among_several_stores_none(saver, inbox):
    graph = side_by_side(saver, left, right)
    one, other = ids(graph.invoke({"log": []}, T)["__interrupt__"])
    with pytest.raises(InvalidAnswer):
        graph.invoke(Command(resume={one: True, other: "maybe"}), T)
    assert kinds(inbox) == ["asked", "asked"]


def test_a_question_can_be_decided_while_a_sibling_still_runs(saver, inbox, beside):
    hold = Hold()

    def slow(state):
        hold()
        return {"log": ["slow"]}

    graph = side_by_side(saver, left, slow)
    run = beside(graph.invoke, {"log": []}, T)
    with hold.holding():
        (question,) = ids(until(inbox.pending))
        with pytest.raises(ThreadBusy):
            graph.invoke(Command(resume={question: False}), T)
        inbox.approve(question, actor="ana")
        with pytest.raises(AlreadyDecided, match="ana"):
            graph.invoke(Command(resume={question: False}), T)
    run.result()
    assert finish(graph)["log"] == [("left", "approved"), "slow"]


def test_no_worker_takes_a_resumed_run_from_its_caller(saver, beside):
    hold, ran = Hold(), []
    graph = chain(saver, ("gate", lambda state: ran.append(approve("refund")) or hold()))
    ask(graph)
    run = beside(graph.invoke, Command(resume=True), T)
    with hold.holding():
        finish(graph)
        with pytest.raises(ThreadBusy):
            graph.invoke(None, T)
        with pytest.raises(ThreadBusy):
            saver.delete_thread("t")
    run.result()
    assert len(ran) == 1


def test_graphs_called_in_a_node_each_ask_for_themselves(saver, inbox):
    inner = chain(None, ("inner", lambda state: {"result": approve("pay", {"n": state["amount"]}).outcome}))
    graph = chain(saver, ("outer", lambda state: {"result": [inner.invoke({"amount": n})["result"] for n in (1, 2)]}))
    inbox.approve(ask(graph), actor="ana")
    finish(graph)
    (second,) = inbox.pending()
    assert (second.graph, second.node, second.value["args"]) == ("job", "inner", {"n": 2})
    inbox.reject(second.id, actor="ana")
    assert finish(graph)["result"] == ["approved", "rejected"]


class Age(BaseModel):
    years: int

    @field_validator("years")
    @classmethod
    def alive(cls, years):
        if years > 150:
            raise ValueError("nobody is that old")
        return years


def test_an_answer_that_fails_its_schema_leaves_the_question_open(saver, inbox):
    schema = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 1}}, "required": ["n"]}
    graph = chain(saver, ("node", lambda state: {"result": interrupt("?", response_schema=schema)}))
    question = ask(graph)
    assert inbox.get(question).schema == schema
    for bad in ({"n": 0}, {"n": "1"}, {}, None):
        with pytest.raises(InvalidAnswer, match="still open"):
            inbox.answer(question, bad, actor="ana")
        with pytest.raises(InvalidAnswer, match="still open"):
            graph.invoke(Command(resume=bad), T)
    assert kinds(inbox) == ["asked"]
    assert graph.invoke(Command(resume={"n": 1}), T)["result"] == {"n": 1}


def test_nan_does_not_slip_through_the_bounds_of_a_schema(saver, inbox):
    schema = {"type": "number", "minimum": 0, "maximum": 100}
    question = ask(chain(saver, ("node", lambda state: {"result": interrupt("?", response_schema=schema)})))
    with pytest.raises(InvalidAnswer):
        inbox.answer(question, float("nan"), actor="ana")


def test_a_models_own_validator_reopens_the_question_with_its_reason(saver, inbox):
    graph = chain(saver, ("node", lambda state: {"result": interrupt("Age?", response_schema=Age)}))
    question = ask(graph)
    with pytest.raises(InvalidAnswer):
        inbox.answer(question, {"years": "many"}, actor="ana")
    inbox.answer(question, {"years": 200}, actor="ana")
    finish(graph)
    assert [(q.id, "nobody is that old" in q.reason) for q in inbox.pending()] == [(question, True)]
    with pytest.raises(ValidationError):
        graph.invoke(Command(resume={"years": 300}), T)
    assert graph.invoke(Command(resume={question: {"years": 30}}), T)["result"] == Age(years=30)


def test_a_schemas_reference_to_another_document_is_never_followed(saver, inbox, tmp_path):
    (anything := tmp_path / "schema.json").write_text("{}")
    question = ask(chain(saver, ("node", lambda state: interrupt("?", response_schema={"$ref": anything.as_uri()}))))
    with pytest.raises(InvalidAnswer, match="never fetches"):
        inbox.answer(question, 1, actor="ana")


def test_two_savers_on_one_database_always_see_each_others_work(db_url, saver):
    def node(state):
        return {"result": [interrupt(n) for n in range(4)]}

    with open_saver(db_url) as other:
        here, there = chain(saver, node), chain(other, node)
        ask(here)
        for graph, answer in [(there, "a"), (here, "b")]:
            question = asked(graph.invoke(Command(resume=answer), T))
        Inbox(other).answer(question, "c", actor="ana")
        asked(here.invoke(None, T))
        there.update_state(T, {"amount": 1})
        assert here.invoke(Command(resume="d"), T) == {"log": [], "amount": 1, "result": list("abcd")}
