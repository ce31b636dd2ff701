"""A run under way in this process. It is a task of its own, so it outlives the request that began it."""

import asyncio
import logging
from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from typing import Any

from signoff.approvals.runs import Ended, RunRow
from signoff.engine.drivers import aio
from signoff.engine.drivers.effects import Steps
from signoff.engine.run.thread import Found
from signoff.errors import GraphDrained, StorageError, ThreadBusy, ThreadCancelled, UnknownThread, is_invalid_resume
from signoff.graph import calling
from signoff.model import addressing
from signoff.model.secrets import without_secrets
from signoff.model.threads import ThreadRow
from signoff.server import steering
from signoff.server.principals import Principal
from signoff.server.problems import problem_of
from signoff.server.sdk import responses
from signoff.server.sdk.bodies import CreateRun
from signoff.server.sdk.events import Feed
from signoff.server.sdk.lookup import blaming_the_request
from signoff.server.sdk.planning import Plan
from signoff.server.services import Services

logger = logging.getLogger("signoff.server")

KEPT_SECONDS = 120.0

running: dict[str, "ActiveRun"] = {}
"""By run id. A resumable run stays for a while after its end."""


class ActiveRun:
    """One run and its events. A caller who is no operator learns only that it began and whether it failed."""

    output: Any = None
    error: dict[str, Any] | None = None
    _seen: ThreadRow
    """The thread just before this run claimed it."""

    def __init__(self, services: Services, who: Principal, plan: Plan, body: CreateRun, modes: Collection[str]) -> None:
        self._services, self._who, self._plan, self._body = services, who, plan, body
        self.feed = Feed(modes if who.is_operator else ())
        self._begun: asyncio.Future[RunRow] = asyncio.get_running_loop().create_future()
        self._cancelled = False

    async def start(self) -> RunRow:
        """Return once the run has its thread, and any decision is committed; or raise why it was refused."""
        running[self._plan.run_id] = self
        self._task = asyncio.create_task(self._run())
        return await asyncio.shield(self._begun)

    def _admit(self, found: Found) -> None:
        steering.check(self._services, self._plan.graph, self._plan.intent, found)
        if (guessed := self._plan.guessed) and guessed.kind != "breakpoint":
            addressing.check_goto(guessed, self._plan.intent.goto)
        self._seen = found.thread

    def _steps(self, loop: asyncio.AbstractEventLoop) -> Steps[None]:
        plan, asked = self._plan, self.feed.modes
        # The first chunk of "checkpoints" comes straight after the claim.
        modes = sorted({"checkpoints", *(mode.removesuffix("-tuple") for mode in asked)})
        options = plan.options | {"subgraphs": bool(asked) and self._body.stream_subgraphs}
        call = calling.prepare(plan.graph, plan.input, plan.config, options, plan.graph.debug, modes, loop)
        call.settings.options.admit, call.settings.options.served = self._admit, True
        result = yield from call.steps()
        self.output = responses.output_of(calling.returned(call, result, {})) if self._who.is_operator else {}
        self._cancelled = result.cancelled

    def _put(self, chunk: Any) -> None:
        self.feed.put_chunk(chunk[0] if len(chunk) == 3 else (), chunk[-2], chunk[-1])

    async def _run(self) -> None:
        chunks: Any = aio.stream(self._steps)
        try:
            if await self._begin(chunks):
                await self._finish(await self._follow(chunks))
        finally:
            self.feed.end()
            kept = KEPT_SECONDS if self._body.stream_resumable else 0
            asyncio.get_running_loop().call_later(kept, running.pop, self._plan.run_id)
            await chunks.aclose()

    async def _begin(self, chunks: AsyncIterator[Any]) -> bool:
        run_id = self._plan.run_id
        try:
            with blaming_the_request():
                first = await anext(chunks)
            metadata = without_secrets(self._body.metadata)
            row = await asyncio.to_thread(self._services.runs.begin, self._seen, run_id, metadata)
            self.feed.put("metadata", {"run_id": run_id, "attempt": 1})
            self._put(first)
        except Exception as refusal:
            self._begun.set_exception(refusal)
            return False
        self._begun.set_result(row)
        return True

    async def _follow(self, chunks: AsyncIterator[Any]) -> Ended | None:
        """None if the rest of the run is left to a worker."""
        try:
            async for chunk in chunks:
                self._put(chunk)
        except ThreadCancelled:
            self.output = {}
            return Ended("interrupted")
        except (GraphDrained, StorageError, ThreadBusy) as error:
            self._tell(error, problem_of(error).detail)
            return None
        except (Exception, SystemExit) as error:
            hidden = not self._who.is_operator and not is_invalid_resume(error)
            self._tell(error, "Your answer was saved, and the run then failed." if hidden else str(error))
            logger.error("A run on thread %r failed.", self._plan.thread_id, exc_info=error)
            return Ended("error", {"error": type(error).__name__, "message": f"{error!s:.2000}"})
        return Ended("interrupted" if self._cancelled else "success")

    def _tell(self, error: BaseException, message: str) -> None:
        self.error = {"error": type(error).__name__, "message": message[:2000]}
        self.feed.put("error", self.error)

    async def _finish(self, ended: Ended | None) -> None:
        # If this is not stored, the run's status is inferred from its thread.
        with suppress(StorageError):
            if ended is not None:
                plan = self._plan
                await asyncio.to_thread(self._services.runs.end, plan.thread_id, plan.run_id, ended)

    def client_left(self) -> None:
        """Cancel the run if its client asked for that. One that carries a decision is always carried out."""
        if self._body.on_disconnect == "cancel" and not self._body.resumes and not self.feed.ended.is_set():
            asyncio.get_running_loop().run_in_executor(None, self._cancel)

    def _cancel(self) -> None:
        with suppress(UnknownThread):
            if self._seen.due_at is None:
                self._services.runs.cancel(self._plan.thread_id, self._who.name, fence=self._seen.fence + 1)
