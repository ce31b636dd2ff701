"""The engine's hooks, with the one that brings a thread over at its first use."""

from contextlib import suppress
from typing import Any

from signoff.engine.program import Program
from signoff.langchain.plugin import LangChain
from signoff.storage.db.database import Conflict, Database
from signoff.storage.langgraph import ledger
from signoff.storage.langgraph.refusals import reading
from signoff.storage.langgraph.source import through
from signoff.storage.langgraph.tables import Tables


class WithTakeover(LangChain):
    def take_over(self, db: Database, program: Program, thread_id: str, *places: dict[str, Any]) -> None:
        if (standing := ledger.check(db, thread_id)).is_waiting:
            from signoff.takeover.storing import store
            from signoff.takeover.threads import Conversion

            # The version was read first, so whatever LangGraph writes meanwhile shows as a change.
            with reading(f"thread {thread_id!r}"):
                converted = Conversion(thread_id, Tables(through(db)).read(thread_id), program, db.now()).run()
            with suppress(Conflict):
                db.write(store, converted, str(standing.theirs))
        for place in places if standing.is_waiting or standing.taken else ():
            if (old := place.get("checkpoint_id")) and (new := db.read(ledger.places, thread_id).get(str(old))):
                place["checkpoint_ns"], place["checkpoint_id"] = new
