"""An approval's whole life, driven by a client that tries again when the database fails."""

from contextlib import suppress

from signoff import Inbox, Worker, approve, idempotency_key, once
from signoff.errors import AlreadyDecided, StorageError, ThreadBusy
from signoff.types import Command
from tests.approvals.support import DAY, chain, finish, kinds, later, thread, until

EDIT = {"amount": 25}


class Life:
    """`mend` is called after each failure, before the next try. `way` is how the question is closed and run."""

    def __init__(self, saver, name, way, mend=lambda: None, durability="async"):
        self.options = {"durability": durability}
        self.saver, self.name, self.config, self.way, self.mend = saver, name, thread(name), way, mend
        self.inbox, self.payments, self.failures = Inbox(saver), [], 0
        self.graph = self.graph_on(saver)

    def graph_on(self, saver):
        def review(state):
            decision = approve("pay", {"amount": 40}, quorum=2, editable=True, approvers=["ana", "ben"], timeout=DAY)
            return {"log": [decision.outcome], "amount": decision.args["amount"]}

        def pay(state):
            once("pay", lambda amount: self.payments.append((amount, idempotency_key())), state["amount"])
            return {"log": ["paid"]}

        return chain(saver, ("draft", lambda state: {"log": ["drafted"]}), review, pay)

    def persist(self, act):
        def attempt():
            try:
                return act() or True
            except (StorageError, ThreadBusy):
                self.failures += 1
                self.mend()
                return None

        return until(attempt, 30)

    def _start(self):
        started = self.graph.get_state(self.config).next
        return self.graph.invoke(None if started else {"log": []}, self.config, **self.options)["__interrupt__"][0].id

    def _resume(self, question):
        with suppress(AlreadyDecided):
            return self.graph.invoke(
                Command(resume={question: {"approved": True, "revision": 1}}, actor="ben"), self.config, **self.options
            )
        return self.graph.invoke(None, self.config, **self.options)

    def _work(self):
        if finish(self.graph, self.config)["log"][-1] != "paid":
            raise ThreadBusy("The worker met the failure, and left the thread due.")

    def live(self):
        question = self.persist(self._start)
        self.persist(lambda: self.inbox.approve(question, actor="ana", args=EDIT))
        if self.way == "resume":
            self.persist(lambda: self._resume(question))
        elif self.way == "worker":
            self.persist(lambda: self.inbox.approve(question, actor="ben", revision=1))
            self.persist(self._work)
        else:
            later(self.saver, 2 * DAY)
            self.persist(self._work)

    def check(self):
        """Nothing was lost, and nothing doubled."""
        Worker(self.graph).run_until_idle()
        outcome, amount = ("expired", 40) if self.way == "deadline" else ("approved", 25)
        state = self.graph.get_state(self.config)
        assert (state.values["log"], state.next) == (["drafted", outcome, "paid"], ())
        ran = ["ran"] if outcome == "expired" else ["ran", "ran"]  # The payment's, after the approval's.
        trail = kinds(self.inbox, self.name)
        assert [kind for kind in trail if kind != "started"] == ["asked", "edited", "voted", outcome, *ran]
        assert outcome == "expired" or len(self.payments) <= trail.count("started") <= 1 + self.failures
        assert [paid for paid, _ in set(self.payments)] == [amount], "one amount, under one key"
