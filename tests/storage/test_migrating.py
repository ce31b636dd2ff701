"""Threads move to code whose graph or nodes were renamed, and carry on as if nothing had been."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from signoff import Inbox, approve, idempotency_key, once
from signoff.checkpoint.base import database_of
from signoff.errors import GraphChanged
from signoff.graph import START, StateGraph
from signoff.threads.upkeep import Upkeep
from signoff.types import Command, Send, interrupt
from signoff.worker.check import unresumable
from tests.approvals.support import DAY, Hold, State, T, ask, chain, finish, kinds, later, thread


def migrate(graph, nodes=(), old_graphs=(), dry_run=False):
    return dict(Upkeep(graph.checkpointer).migrate(graph, dict(nodes), old_graphs, "ops", dry_run=dry_run)[1])


def faults(graph):
    return list(unresumable([graph], database_of(graph.checkpointer)))


class Shapes:
    """Graphs in which a node called `name` drafts and then asks. No draft is like another."""

    def __init__(self):
        self.drafts, self.keys = itertools.count(1), set()

    def review(self, state):
        self.keys.add(idempotency_key())
        draft = once("draft", lambda: next(self.drafts))
        return {"result": (draft, approve("pay").outcome)}

    def flat(self, saver, name):
        return chain(saver, ("first", lambda state: {}), (name, self.review))

    def inner_node(self, saver, name):
        return chain(saver, ("sub", self.flat(None, name)))

    def outer_node(self, saver, name):
        return chain(saver, (name, chain(None, ("deeper", self.flat(None, "review")))))

    def called(self, saver, name):
        inner = self.flat(None, name)
        return chain(saver, ("sub", lambda state: inner.invoke(state)))

    def caller(self, saver, name):
        quick, inner = chain(None, ("quick", lambda state: {})), self.flat(None, "review")
        return chain(saver, (name, lambda state: inner.invoke(quick.invoke(state))))

    def stateful(self, saver, name):
        return chain(saver, (name, self.flat(True, name)))

    def sent(self, saver, name):
        builder = StateGraph(State).add_node(name, self.review)
        return builder.add_conditional_edges(START, lambda _: [Send(name, {"amount": 1})]).compile(saver, name="job")

    def joined(self, saver, name):
        """The renamed node has arrived at a join, a step before the question."""
        builder = StateGraph(State).add_sequence([("first", lambda state: {}), ("review", self.review)])
        builder.add_node(name, lambda state: {}).add_node("last", lambda state: {"log": ["last"]})
        builder.add_edge(START, "first").add_edge(START, name).add_edge([name, "review"], "last")
        return builder.compile(saver, name="job")

    def led_to(self, saver, name):
        """A task beside the question has finished, and goes to the renamed node."""
        builder = StateGraph(State).add_node("review", self.review).add_edge(START, "review")
        builder.add_node(name, lambda state: {"log": ["last"]})
        builder.add_node("side", lambda state: Command(goto=Send(name, {}))).add_edge(START, "side")
        return builder.compile(saver, name="job")

    def deferred(self, saver, name):
        builder = StateGraph(State).add_sequence([("first", lambda state: {}), ("review", self.review)])
        builder.add_node(name, lambda state: {"log": ["last"]}, defer=True)
        return builder.add_edge(START, "first").add_edge("first", name).compile(saver, name="job")


ENDING_LATER = ["joined", "led_to", "deferred"]


@pytest.mark.parametrize(
    "shape", ["flat", "inner_node", "outer_node", "called", "caller", "stateful", "sent", *ENDING_LATER]
)
def test_a_thread_moves_with_its_question_its_recorded_calls_and_its_keys(saver, shape):
    shapes, inbox = Shapes(), Inbox(saver)
    old, new = (getattr(shapes, shape)(saver, name) for name in ("old", "新"))
    new, question = new.copy({"name": "renamed"}), ask(old)
    assert faults(old) == [] and faults(new.copy({"name": "job"}))[0].missing_node.endswith("old")
    assert migrate(new, {"old": "新"}, ["job"], dry_run=True) == {"t": "migrated"} and faults(old) == []
    assert [migrate(new, {"old": "新"}, ["job"]) for _ in range(2)] == [{"t": "migrated"}, {"t": "unchanged"}]
    assert faults(new) == [] and [q.id for q in inbox.pending(graph="renamed")] == [question]
    inbox.approve(question, actor="ana")
    values = finish(new)
    assert values["result"] == (1, "approved") and values["log"] == ["last"] * (shape in ENDING_LATER)
    assert len(shapes.keys) == 1 and kinds(inbox).count("asked") == kinds(inbox).count("migrated") == 1


def gated(saver, node, name="job", **terms):
    return chain(saver, (node, lambda state: {"result": approve("pay", **terms)}), name=name)


def test_votes_and_deadlines_are_kept(saver):
    terms, inbox = {"approvers": ["ana", "ben"], "quorum": 2, "timeout": DAY}, Inbox(saver)
    old, new = gated(saver, "old", **terms), gated(saver, "new", "renamed", **terms)
    before = inbox.approve(ask(old), actor="ana")
    ask(old, thread("late"))
    migrate(new, {"old": "new"}, ["job"])
    after = inbox.get(before.id)
    assert (after.votes, after.deadline, after.node) == (before.votes, before.deadline, "new")
    inbox.approve(before.id, actor="ben")
    assert list(finish(new)["result"].actors) == ["ana", "ben"]
    later(saver, 2 * DAY)
    assert finish(new, thread("late"))["result"].outcome == "expired"


def test_a_decision_that_the_new_code_could_not_carry_out_is_carried_out_afterwards(saver):
    new = gated(saver, "new")
    Inbox(saver).approve(ask(gated(saver, "old")), actor="ana")
    assert "result" not in finish(new)
    migrate(new, {"old": "new"})
    assert finish(new)["result"].approved
    assert [(e.actor, e.detail["nodes"]) for e in Inbox(saver).audit("t") if e.kind == "migrated"] == [
        ("ops", {"old": "new"})
    ]


@pytest.mark.parametrize("given_to", ["compile", "invoke"])
def test_breakpoints_move(saver, given_to):
    def build(a, b, **stops):
        return chain(saver, *((name, lambda state, n=n: {"log": [n]}) for n, name in enumerate([a, b])), **stops)

    inbox, by_code = Inbox(saver), given_to == "compile"
    build("a", "b", interrupt_before=["a", "b"] * by_code).invoke({"log": []}, T, interrupt_before=["a", "b"])
    new = build("x", "y", interrupt_before=["x", "y"] * by_code)
    migrate(new, {"a": "x", "b": "y"})
    for name in "xy":
        [question] = inbox.pending()
        assert question.value["next"] == [name]
        inbox.approve(question.id, actor="ana")
        values = finish(new)
    assert values["log"] == [0, 1]


def test_a_failed_thread_is_retried_at_the_new_name(saver):
    with pytest.raises(ZeroDivisionError):
        chain(saver, ("old", lambda state: 1 / 0)).invoke({"log": []}, T)
    new = chain(saver, ("new", lambda state: {"result": "mended"}))
    migrate(new, {"old": "new"})
    assert Inbox(saver).join("t", timeout=0).status == "failed"
    Inbox(saver).retry("t", actor="ops")
    assert finish(new)["result"] == "mended"


def test_history_has_the_new_names_and_can_be_forked(saver):
    def build(a, b):
        return chain(saver, (a, lambda state: {"log": ["a"]}), (b, lambda state: {"log": [interrupt("?")]}))

    old, new = build("a", "b"), build("x", "y")
    ask(old)
    old.invoke(Command(resume="first"), T)
    before = list(old.get_state_history(T))
    migrate(new, {"a": "x", "b": "y"})
    after = list(new.get_state_history(T))
    assert [(state.config, state.values) for state in after] == [(state.config, state.values) for state in before]
    assert [state.next for state in after] == [(), ("y",), ("x",), (START,)]
    new.invoke(None, new.update_state(after[1].config, {"log": ["edit"]}))
    assert new.invoke(Command(resume="second"), T)["log"] == ["a", "edit", "second"]


def test_a_stateful_subgraph_of_a_finished_thread_remembers_under_its_new_name(saver):
    def build(name):
        return chain(saver, (name, chain(True, ("count", lambda state: {"amount": state.get("amount", 0) + 1}))))

    build("old").invoke({}, T)
    migrate(new := build("new"), {"old": "new"})
    assert new.get_state(thread("t", checkpoint_ns="new")).values["amount"] == 1


def test_a_running_thread_is_skipped_and_other_graphs_are_left(saver):
    hold, new = Hold(), gated(saver, "new")
    ask(gated(saver, "old", "another"), thread("another"))
    with ThreadPoolExecutor() as beside:
        beside.submit(chain(saver, ("old", lambda state: hold() or approve("pay"))).invoke, {"log": []}, T)
        with hold.holding():
            assert migrate(new, {"old": "new"}) == {"t": "running"}
    assert migrate(new, {"old": "new"}) == {"t": "migrated"}
    assert {q.thread_id: q.node for q in Inbox(saver).pending()} == {"another": "old", "t": "new"}


@pytest.mark.parametrize(("nodes", "why"), [({"old": "typo"}, "no node 'typo'"), ({"a": "b", "b": "a"}, "two runs")])
def test_a_mapping_that_could_strand_threads_is_refused(memory, nodes, why):
    with pytest.raises(GraphChanged, match=why):
        migrate(chain(memory, ("a", lambda state: {}), ("b", lambda state: {})), nodes)
