"""Seeded histories of one thread, compared step by step with a small model of the rules."""

import itertools
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from signoff import Inbox, approve, idempotency_key, once
from signoff.checkpoint.base import open_saver
from signoff.errors import (
    AlreadyDecided,
    NotAllowed,
    QuestionEdited,
    QuestionExpired,
    SignoffError,
    ThreadBusy,
    ThreadCancelled,
)
from signoff.types import Command
from tests.approvals.support import HOUR, Crash, ask, chain, finish, ids, later, thread

PEOPLE = ["ana", "ben", "requester", "lead", "stranger"]
TERMS = {"approvers": PEOPLE[:3], "requester": "requester", "editable": True, "timeout": 3.5 * HOUR}
terms = {"quorum": st.integers(1, 2), "on_timeout": st.sampled_from(["reject", "approve"])}
names = itertools.count()


@dataclass
class Model:
    """One request."""

    id: str
    quorum: int
    on_timeout: str
    amount: int = 40
    revision: int = 0
    hours: int = 0
    votes: list = field(default_factory=list)
    outcome: str | None = None
    cancelled: bool = False
    done: bool = False

    @property
    def overdue(self):
        return self.outcome is None and not self.cancelled and self.hours > 3

    @property
    def status(self):
        if self.overdue or self.outcome == "expired":
            return "expired"
        return "answered" if self.outcome else "cancelled" if self.cancelled else "pending"

    def may_decide(self, who):
        return who in PEOPLE[:3] or (who == "lead" and self.hours > 1)

    def vote(self, who, yes, amount, forgiving, looked):
        """Returns the error that refuses it, if any. A `forgiving` front end lets a person repeat themselves."""
        edit = yes and amount not in (None, self.amount)
        same = [verdict for voter, verdict in self.votes if voter == who][-1:] == [yes] and not edit
        if same and forgiving and self.status in ("pending", "answered", "expired") and self.outcome != "expired":
            return None
        if self.status != "pending":
            return QuestionExpired if self.status == "expired" else AlreadyDecided
        if not self.may_decide(who) or (yes and who == "requester"):
            return NotAllowed
        if yes and self.revision and not (looked or amount or same):
            return QuestionEdited
        if edit:
            self.amount, self.votes, self.revision = amount, [], self.revision + 1
        self.votes += [] if same else [(who, yes)]
        if not yes or len(self.votes) == self.quorum:
            self.outcome = "approved" if yes else "rejected"
        return None

    def expire(self):
        self.outcome = "expired" if self.overdue else self.outcome

    def run(self):
        self.expire()
        self.done = self.done or (self.outcome is not None and not self.cancelled)

    @property
    def payable(self):
        if self.outcome == "approved":
            return [self.amount]
        return [40] if (self.outcome, self.on_timeout) == ("expired", "approve") else []


class History(RuleBasedStateMachine):
    def __init__(self, saver):
        super().__init__()
        self.saver, self.inbox, self.name = saver, Inbox(saver), f"t{next(names)}"
        self.config, self.crash_at, self.paid = thread(self.name), None, {}
        self.graph = chain(saver, self.review, name=self.name)

    def reach(self, place):
        if place == self.crash_at:
            raise Crash

    def pay(self, amount):
        assert self.paid.setdefault(idempotency_key(), amount) == amount
        self.reach("paying")

    def review(self, state):
        decision = approve("pay", {"amount": 40}, escalate=(1.5 * HOUR, "lead"), **TERMS, **state["amount"])
        self.reach("decided")
        if decision:
            once("pay", self.pay, **decision.args)
        self.reach("paid")
        return {"result": decision.outcome}

    @initialize(**terms)
    def first(self, **given):
        self.model, self.paid = Model(ask(self.graph, self.config, amount=given, result=None), **given), {}

    @rule(**terms)
    def ask_anew(self, **given):
        old = self.model
        if old.outcome and not (old.done or old.cancelled):
            with pytest.raises(ThreadBusy):
                self.first(**given)
        else:
            self.first(**given)
            assert old.status != "pending" or self.inbox.get(old.id).status == "superseded"

    @rule(who=st.sampled_from(PEOPLE[:2]), amount=st.sampled_from([None, 25, 40]))
    def approve(self, who, amount):
        self.vote(who, True, amount, looked=True)

    @rule(who=st.sampled_from(PEOPLE), yes=st.booleans(), amount=st.sampled_from([None, 25]), looked=st.booleans())
    def vote(self, who, yes, amount, looked):
        revision = self.model.revision if looked else None
        error = self.model.vote(who, yes, amount, forgiving=True, looked=looked)
        with pytest.raises(error) if error else nullcontext():
            if yes:
                self.inbox.approve(self.model.id, actor=who, args=amount and {"amount": amount}, revision=revision)
            else:
                self.inbox.reject(self.model.id, actor=who)

    @rule(who=st.sampled_from(PEOPLE), yes=st.booleans(), looked=st.booleans())
    def resume(self, who, yes, looked):
        answer = {"approved": yes, "revision": self.model.revision} if looked else yes
        error = self.model.vote(who, yes, None, forgiving=False, looked=looked)
        with pytest.raises(error) if error else nullcontext():
            self.graph.invoke(Command(resume={self.model.id: answer}, actor=who), self.config)
            self.model.run()

    @rule(hours=st.integers(1, 4))
    def wait(self, hours):
        later(self.saver, hours * HOUR)
        self.model.hours += hours

    @rule()
    def work(self):
        finish(self.graph, self.config)
        self.model.run()

    @rule(place=st.sampled_from(["decided", "paying", "paid"]))
    def crash(self, place):
        self.crash_at = place
        self.model.expire()
        with pytest.raises(ThreadCancelled) if self.model.cancelled else suppress(Crash):
            self.graph.invoke(None, self.config)
            self.model.run()
        self.crash_at = None

    @rule()
    def cancel(self):
        with pytest.raises(SignoffError, match="finished") if self.model.done else nullcontext():
            self.inbox.cancel(self.name, actor="ops")
            self.model.cancelled = True

    @invariant()
    def the_inbox_agrees(self):
        model, question = self.model, self.inbox.get(self.model.id)
        assert (question.status, [(v.actor, v.verdict == "approve") for v in question.votes]) == (
            model.status,
            model.votes,
        )
        assert model.status == "expired" or question.value["args"] == {"amount": model.amount}
        for who in ("ana", "lead"):
            waits = model.status == "pending" and model.may_decide(who) and (who, True) not in model.votes
            assert ids(self.inbox.pending(actor=who, graph=self.name)) == [model.id] * waits

    @invariant()
    def what_was_approved_is_paid_once_and_nothing_else_is(self):
        model, paid = self.model, list(self.paid.values())
        assert paid == model.payable or (not paid and not model.done)
        assert self.graph.get_state(self.config).values["result"] == (model.outcome if model.done else None)


@pytest.mark.parametrize(("database", "histories"), [("memory", 150), ("postgres", 20)])
def test_any_history_of_a_thread_follows_the_rules(request, memory, database, histories):
    seeded = settings(
        max_examples=histories,
        stateful_step_count=25,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    with memory if database == "memory" else open_saver(request.getfixturevalue("pg_url")) as saver:
        run_state_machine_as_test(lambda: History(saver), settings=seeded)
