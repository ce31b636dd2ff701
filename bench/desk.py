"""The benchmark's application as its callers and approvers see it."""

import asyncio
from dataclasses import replace
from hashlib import sha256
from typing import Any, Self

from bench.probes import expect, wait_until

TEAMS = [f"team{number}" for number in range(10)]
AMOUNT = 120
_BATCH = 2000


def thread_id(number: int) -> str:
    return f"refund-{number:09d}"


def _config(number: int) -> dict[str, Any]:
    return {"configurable": {"thread_id": thread_id(number)}}


def _refund(number: int, **more: Any) -> dict[str, Any]:
    """Each waits for one of the teams in turn."""
    return {"amount": AMOUNT, "team": TEAMS[number % len(TEAMS)], **more}


class Desk:
    def __init__(self, db: str) -> None:
        # Imported here, since the processes that measure LangGraph load this module too.
        from bench import app
        from signoff import Actor, Inbox
        from signoff.checkpoint.base import database_of, open_saver

        self._saver = open_saver(db)
        self.database, self.inbox, self._actor = database_of(self._saver), Inbox(self._saver), Actor("ana", TEAMS)
        self.graph, self._waiting_graph = app.build(self._saver), app.build(self._saver, app.review_and_wait)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._saver.close()

    def ask(self, number: int, gate: str = "") -> str:
        """Run a thread to its question, and return that question's id."""
        return self.graph.invoke(_refund(number, gate=gate), _config(number))["__interrupt__"][0].id

    def ask_async(self, count: int, wait: float) -> list[str]:
        """The same for the first `count` threads, on the graph whose node is async."""

        async def ask_all() -> list[Any]:
            return [await self._waiting_graph.ainvoke(_refund(n, wait=wait), _config(n)) for n in range(count)]

        return [paused["__interrupt__"][0].id for paused in asyncio.run(ask_all())]

    def copy_questions(self, originals: list[str], numbers: range) -> None:
        """Add open questions faster than runs could. They can be listed and searched, but have no run behind them."""
        from signoff.storage.tables import questions

        stored = [self.database.read(questions.find, id) for id in originals]

        def copy(number: int) -> Any:
            thread = thread_id(number)
            return replace(stored[number % len(stored)], id=sha256(thread.encode()).hexdigest()[:32], thread_id=thread)

        for start in range(0, len(numbers), _BATCH):
            self.database.write(questions.insert, list(map(copy, numbers[start : start + _BATCH])))

    def approve(self, question: str) -> None:
        expect(self.inbox.approve(question, actor=self._actor).outcome == "approved", "the approval is taken")

    def result(self, number: int) -> dict[str, Any]:
        """Wait for a thread to finish."""

        def finished() -> dict[str, Any] | None:
            values = self.graph.get_state(_config(number)).values
            return values if "paid" in values else None

        values = wait_until(finished, f"a worker finishes thread {number}")
        expect(values["paid"] == AMOUNT, "what was approved is paid")
        return values
