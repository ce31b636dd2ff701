"""A thread that the real LangGraph has left goes on here."""

import asyncio
import collections
import contextlib
import dataclasses
import datetime as dt
import decimal
import enum
import re
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Annotated, NamedTuple, TypedDict

import pydantic
import pytest
from langchain_core.messages import AIMessage, RemoveMessage
from langchain_core.tools import tool

from signoff import Choice, Inbox, Worker
from signoff.errors import AlreadyDecided, InvalidAnswer
from tests.takeover.kit import State, T, chain, langgraphs_rows, sql, writes_table


class Colour(enum.Enum):
    RED = "red"


class Line(pydantic.BaseModel):
    price: decimal.Decimal


class Order(pydantic.BaseModel):
    lines: list[Line]


class Spot(NamedTuple):
    x: int


@dataclasses.dataclass
class Parcel:
    spot: Spot


def fold(value, writes):
    return [*value, *(item for write in writes for item in write)]


def asked(graph):
    return [question.value for question in graph.get_state(T).interrupts]


@pytest.fixture(params=["with paths", "without"])
def maybe_without_paths(request, db_url):
    """Call it to make the rows like those of savers that did not store which task wrote them."""
    statement = f"ALTER TABLE {writes_table(db_url)} DROP COLUMN task_path"
    return lambda: request.param == "without" and sql(db_url, statement)


def test_values_keep_their_types(on):
    values = [
        *("é", 7, 1e20, True, None, b"\xff", {1: 1.5}, {(1, 2): 3}, {"a"}, frozenset([1]), collections.deque([1])),
        *(Order(lines=[Line(price=decimal.Decimal("1.10"))]), Parcel(Spot(1)), Colour.RED, uuid.UUID(int=5)),
        *(dt.datetime(2025, 1, 2, tzinfo=dt.UTC), dt.date(2025, 1, 2), dt.time(1, 2), dt.timedelta(hours=30)),
        *(Path("/a/b"), re.compile("a"), pydantic.SecretStr("s"), AIMessage("好", id="1"), RemoveMessage(id="1")),
    ]
    written = {f"k{n}": value for n, value in enumerate(values)}

    def build(lib, saver):
        return chain(lib, lambda state: None, state=TypedDict("Wide", dict.fromkeys(written, object))).compile(saver)

    with on("langgraph", build) as (graph, _):
        graph.invoke(written, T)
    with on("signoff", build) as (graph, _):
        assert repr(graph.get_state(T).values) == repr(written)


def test_answers_edits_and_finished_siblings_are_kept_and_langgraphs_rows_stay(on, db_url, driver, maybe_without_paths):
    ran = []

    def build(lib, saver):
        def form(amount):
            return {"log": [[amount, lib.interrupt(("name?", amount)), lib.interrupt(("age?", amount))]]}

        builder = lib.StateGraph(State).add_node(form).add_node("sibling", lambda state: ran.append(1))
        builder.add_node("join", lambda state: {"log": [state["out"]]}).add_edge(["sibling", "form"], "join")
        builder.add_conditional_edges(lib.START, lambda state: ["sibling", lib.Send("form", 1), lib.Send("form", 2)])
        return builder.compile(saver)

    with on("langgraph", build) as (graph, lib):
        first = graph.invoke({"out": "draft"}, T)["__interrupt__"]
        graph.invoke(lib.Command(resume={q.id: "Ana" for q in first if q.value[1] == 2}, update={"out": "edited"}), T)
        one, two = (question.id for question in graph.get_state(T).interrupts)
    maybe_without_paths()
    rows = langgraphs_rows(db_url)
    with on("signoff", build) as (graph, lib):
        driver.invoke(graph, lib.Command(resume={one: "Ben", two: 30}), T)
        assert driver.invoke(graph, lib.Command(resume=40), T)["log"] == [[1, "Ben", 40], [2, "Ana", 30], "edited"]
        assert "amended" not in {event.kind for event in Inbox(graph.checkpointer).audit("t")}
        with pytest.raises(AlreadyDecided):
            graph.invoke(lib.Command(resume={two: 30}), T)
    assert ran == [1] and langgraphs_rows(db_url) == rows


def test_tasks_keep_their_results_at_any_depth_and_past_one_that_failed(on, maybe_without_paths):
    ran = []

    def build(lib, saver):
        inner = chain(lib, lambda state: {"out": lib.interrupt("ok?")}).compile()

        @lib.task
        def double(number):
            ran.append(number)
            if ran.count(0) == 1 and number == 0:
                raise ConnectionError
            return 2 * number

        @lib.task
        def confirm(number):
            return [double(number).result(), inner.invoke({})["out"]]

        @lib.entrypoint(checkpointer=saver)
        def flow(number, *, previous=None):
            if previous is None:
                return number
            failed = double(0).exception()
            return [previous, confirm(number).result(), double(5).result(), failed]

        return flow

    with on("langgraph", build) as (graph, _):
        graph.invoke(1, T)
        with contextlib.suppress(ConnectionError):
            graph.invoke(3, T)
    maybe_without_paths()
    with on("signoff", build) as (graph, lib):
        assert graph.invoke(lib.Command(resume="yes"), T) == [1, [6, "yes"], 10, None]
    assert ran == [0, 3, 0, 5]


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_tool_goes_on_in_an_agent_of_its_own_that_the_graph_does_not_name(on, driver, durability):
    ran = []

    def build(lib, saver):
        class Notes(TypedDict):
            notes: Annotated[list, lib.DeltaChannel(fold)]

        def draft(state):
            ran.append("draft")
            return {"notes": ["draft"]}

        def review(state):
            return {"notes": [lib.interrupt(state["notes"])]}

        @tool
        def delegate() -> str:
            """Ask, and then have another graph do the work."""
            who = lib.interrupt("who?")
            return " ".join(chain(lib, draft, review, state=Notes).compile().invoke({"notes": [who]})["notes"])

        builder = lib.StateGraph(lib.MessagesState).add_node("tools", lib.ToolNode([delegate]))
        return builder.add_edge(lib.START, "tools").compile(saver)

    with on("langgraph", build) as (graph, lib):
        call = AIMessage("", tool_calls=[{"id": "a", "name": "delegate", "args": {}}])
        graph.invoke({"messages": [call]}, T, durability=durability)
        graph.invoke(lib.Command(resume="Ana"), T, durability=durability)
    with on("signoff", build) as (graph, lib):
        assert asked(graph) == [["Ana", "draft"]]
        assert driver.invoke(graph, lib.Command(resume="yes"), T)["messages"][-1].content == "Ana draft yes"
    assert ran == ["draft"]


@pytest.mark.parametrize("in_subgraph", [False, True])
def test_a_no_reaches_the_tool_that_asked_on_langgraph(on, in_subgraph):
    def build(lib, saver):
        @tool
        def pay() -> str:
            """Ask before paying."""
            return "paid" if lib.interrupt("Pay?") == "yes" else "not paid"

        builder = lib.StateGraph(lib.MessagesState).add_node("tools", lib.ToolNode([pay])).add_edge(lib.START, "tools")
        if in_subgraph:
            builder = lib.StateGraph(lib.MessagesState).add_node("agent", builder.compile())
            builder.add_edge(lib.START, "agent")
        return builder.compile(saver)

    with on("langgraph", build) as (graph, _):
        graph.invoke({"messages": [AIMessage("", tool_calls=[{"id": "a", "name": "pay", "args": {}}])]}, T)
    with on("signoff", build) as (graph, lib):
        assert graph.invoke(lib.Command(resume="no"), T)["messages"][-1].content == "not paid"


def test_a_no_is_reached_past_a_task_that_failed_on_langgraph(on):
    def build(lib, saver):
        @lib.task
        def look_up():
            raise LookupError

        def review(state):
            with suppress(LookupError):
                look_up().result()
            return {"out": lib.interrupt("Pay anyway?")}

        return chain(lib, review).compile(saver)

    with on("langgraph", build) as (graph, _):
        with suppress(LookupError):
            graph.invoke({}, T)
        assert asked(graph) == ["Pay anyway?"]
    with on("signoff", build) as (graph, lib):
        assert graph.invoke(lib.Command(resume="no"), T)["out"] == "no"


def test_one_of_langchains_review_requests_comes_over_as_an_approval(on):
    review = {
        "action_requests": [{"name": "refund", "args": {"amount": 5}, "description": "Refund?"}],
        "review_configs": [{"action_name": "refund", "allowed_decisions": ["approve", "reject"]}],
    }

    def build(lib, saver):
        return chain(lib, lambda state: {"out": lib.interrupt(review)}).compile(saver)

    with on("langgraph", build) as (graph, _):
        (question,) = graph.invoke({}, T)["__interrupt__"]
    with on("signoff", build) as (graph, _):
        graph.get_state(T)
        assert Inbox(graph.checkpointer).approve(question.id, actor="ana").actions[0].name == "refund"
        assert graph.invoke(None, T)["out"] == {"decisions": [{"type": "approve"}]}


def test_a_waiting_review_is_bound_to_its_calls_so_each_is_decided_and_reported_by_itself(on):
    paid = []

    @tool
    def refund(amount: int) -> str:
        """Refund an order."""
        paid.append(amount)
        return "refunded"

    def build(lib, saver):
        def review(state):
            asked = [{"name": call["name"], "args": call["args"]} for call in state["messages"][-1].tool_calls]
            configs = [{"action_name": "refund", "allowed_decisions": ["approve", "edit", "reject"]}]
            lib.interrupt({"action_requests": asked, "review_configs": configs})

        builder = lib.StateGraph(lib.MessagesState).add_sequence([review, ("tools", lib.ToolNode([refund]))])
        return builder.add_edge(lib.START, "review").compile(saver)

    calls = [{"id": f"call-{amount}", "name": "refund", "args": {"amount": amount}} for amount in (5, 7)]
    with on("langgraph", build) as (graph, _):
        (old,) = graph.invoke({"messages": ["Refund both.", AIMessage("", tool_calls=calls)]}, T)["__interrupt__"]
    with on("signoff", build) as (graph, _):
        graph.get_state(T)
        inbox = Inbox(graph.checkpointer)
        assert "Refund both." in inbox.get(old.id).context
        with pytest.raises(InvalidAnswer):
            inbox.decide(old.id, [Choice("approve", args={"amount": "all"}), Choice("reject")], actor="ana")
        inbox.decide(old.id, [Choice("approve"), Choice("reject")], actor="ana")
        graph.invoke(None, T)
        assert [action.outcome for action in inbox.get(old.id).view.actions] == ["carried_out", "not_carried_out"]
    assert paid == [5]


def test_an_old_question_takes_the_declared_yes_and_an_earlier_runs_answer_keeps_its_outcome(on):
    def build(lib, saver):
        def review(state):
            return {"log": [lib.interrupt("ok?")]}

        builder = lib.StateGraph(State).add_node("inner", chain(lib, review).compile())
        return builder.add_edge(lib.START, "inner").compile(saver)

    with on("langgraph", build) as (graph, lib):
        for given in ({}, lib.Command(resume="first"), {}):
            graph.invoke(given, T)
    with on("signoff", build) as (graph, _):
        graph, inbox = graph.with_policy(answers={"inner|review": {"yes": "go"}}), Inbox(graph.checkpointer)
        (question,) = graph.get_state(T).interrupts
        (earlier,) = inbox.decided()
        inbox.approve(question.id, actor="ana")
        assert graph.invoke(None, T)["log"][-1] == "go"
        assert [inbox.get(id).view.outcome for id in (earlier.id, question.id)] == ["went_on", "finished"]


def test_a_subgraph_that_keeps_its_state_remembers_and_resumes(on):
    def build(lib, saver):
        inner = chain(lib, lambda state: {"log": [lib.interrupt("next?")]}).compile(checkpointer=True)
        return chain(lib, lambda state: {"out": inner.invoke({"log": ["call"]})["log"]}).compile(saver)

    with on("langgraph", build) as (graph, lib):
        for given in ({}, lib.Command(resume=1), {}):
            graph.invoke(given, T)
    with on("signoff", build) as (graph, lib):
        assert graph.invoke(lib.Command(resume=2), T)["out"] == ["call", 1, "call", 2]
        graph.invoke({}, T)
        assert graph.invoke(lib.Command(resume=3), T)["out"] == ["call", 1, "call", 2, "call", 3]


def test_an_edit_sent_with_the_answer_leaves_a_waiting_subgraphs_own_work_alone(on):
    def build(lib, saver):
        def draft(state):
            return {"out": "drafted"}

        def review(state):
            return {"out": [state["out"], lib.interrupt("ok?")]}

        builder = lib.StateGraph(State).add_node("inner", chain(lib, draft, review).compile())
        return builder.add_edge(lib.START, "inner").compile(saver)

    with on("langgraph", build) as (graph, _):
        graph.invoke({"out": "blank"}, T)
    with on("signoff", build) as (graph, lib):
        assert graph.invoke(lib.Command(resume="yes", update={"log": [1]}), T)["out"] == ["drafted", "yes"]


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_history_is_the_same_with_forks_edits_and_delta_channels_and_old_ids_still_name_it(on, durability):
    def build(lib, saver):
        class Deltas(TypedDict):
            often: Annotated[list, lib.DeltaChannel(fold, snapshot_frequency=3)]
            never: Annotated[list, lib.DeltaChannel(fold)]

        def mark(state):
            return dict.fromkeys(state, ["."])  # noqa: RUF024

        def ask(state):
            return {"never": [lib.interrupt("?")]} if "ask" in state["often"][-1:] else None

        builder = lib.StateGraph(Deltas).add_node(mark).add_node(ask)
        return builder.add_edge(lib.START, "mark").add_edge(lib.START, "ask").compile(saver)

    def say(word, config=T):
        return graph.invoke({"often": [word], "never": [word]}, config, durability=durability)

    def history(**options):
        return [(past.values, past.next) for past in graph.get_state_history(T, **options) if "source" in past.metadata]

    with on("langgraph", build) as (graph, lib):
        say("a")
        fork = graph.get_state(T).config
        say("abandoned"), say("b", fork), say("ask"), say("over it")
        graph.update_state(T, {"never": ["edit"]}, as_node="mark")
        graph.invoke({"often": lib.Overwrite(["new"])}, T, durability=durability)
        say("ask")
        graph.invoke(lib.Command(resume="yes", update={"never": ["with it"]}), T, durability=durability)
        expected, older = history(), history(before=fork)
    with on("signoff", build) as (graph, _):
        assert history(before=fork) == older and history() == expected
        assert say("c", fork)["never"] == graph.get_state(fork).values["never"] + ["c", "."] == list("a.c.")


def test_an_error_handler_that_asked_goes_on_without_its_node(on, maybe_without_paths):
    ran = []

    def build(lib, saver):
        def pay(state):
            ran.append("pay")
            raise ConnectionError("offline")

        builder = lib.StateGraph(State).add_node(pay, error_handler=lambda state: {"out": lib.interrupt("now what?")})
        return builder.add_edge(lib.START, "pay").compile(saver)

    with on("langgraph", build) as (graph, _):
        graph.invoke({}, T)
    maybe_without_paths()
    with on("signoff", build) as (graph, lib):
        assert graph.invoke(lib.Command(resume="by hand"), T)["out"] == "by hand" and ran == ["pay"]


def test_a_node_that_failed_on_its_answer_waits_for_a_retry_and_is_not_asked_again(on):
    online = []

    def build(lib, saver):
        return chain(lib, lambda state: {"out": [lib.interrupt("a?"), lib.interrupt("b?"), online[0]]}).compile(
            saver, name="g"
        )

    with on("langgraph", build) as (graph, lib):
        graph.invoke({}, T), graph.invoke(lib.Command(resume=1), T)
        with pytest.raises(IndexError):
            graph.invoke(lib.Command(resume=2), T)
    online.append(3)
    with on("signoff", build) as (graph, _):
        assert asked(graph) == [] and "IndexError" in graph.get_state(T).tasks[0].error
        Worker(graph).run_until_idle()
        assert graph.get_state(T).next and graph.invoke(None, T)["out"] == [1, 2, 3]


def test_a_worker_carries_out_an_old_question_with_its_config_and_the_graphs_policy_and_stops_at_a_breakpoint(on):
    def build(lib, saver):
        def ask(state, config):
            return {"out": [lib.interrupt("ok?"), config["configurable"]["user"]]}

        def send(state):
            return {"log": ["sent"]}

        builder = lib.StateGraph(State).add_node(ask).add_edge(lib.START, "ask").add_edge(lib.START, "inner")
        return builder.add_node("inner", chain(lib, send).compile(interrupt_before=["send"])).compile(saver, name="g")

    with on("langgraph", build) as (graph, _):
        graph.invoke({}, {"configurable": {"thread_id": "t", "user": "u1"}})
    with on("signoff", build) as (graph, _):
        graph = graph.with_policy(approvers=["ana"])
        (question,), inbox = graph.get_state(T).interrupts, Inbox(graph.checkpointer)
        assert inbox.get(question.id).approvers == ("ana",)
        inbox.answer(question.id, "yes", actor="ana")
        Worker(graph).run_until_idle()
        assert graph.get_state(T).values == {"out": ["yes", "u1"], "log": []}
        assert [each.kind for each in inbox.pending()] == ["breakpoint"]


def test_callers_that_come_together_bring_a_thread_over_once(on):
    def build(lib, saver):
        return chain(lib, lambda state: {"out": lib.interrupt("ok?")}).compile(saver)

    async def read(graph):
        return await asyncio.gather(*(graph.aget_state(T) for _ in range(8)))

    with on("langgraph", build) as (graph, _):
        graph.invoke({}, T)
    with on("signoff", build) as (graph, _):
        assert len({repr(state) for state in asyncio.run(read(graph))}) == len(Inbox(graph.checkpointer).pending()) == 1
