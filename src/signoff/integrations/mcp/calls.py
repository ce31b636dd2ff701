"""Tool calls that wait for a person, across the repeats of a client that cannot wait so long.

A call's questions have the keys `mcp-DIGEST-0`, `-1` and so on, and a repeat takes up the first that is not spent.
Any process of the gateway finds the same one, so only results are kept in memory.
"""

import asyncio
import json
import logging
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256
from itertools import count
from typing import NamedTuple

from signoff.errors import AlreadyBegun, KeyInUse, NotApproved, SignoffError, UnknownQuestion
from signoff.inbox.requester import Requests
from signoff.integrations.mcp import replies, sdk
from signoff.integrations.mcp.catalog import Offer
from signoff.integrations.mcp.sdk import Json
from signoff.model.questions import Question
from signoff.model.schemas.validation import UnusableSchema, first_fault
from signoff.model.terms import RequestTerms, request_terms
from signoff.model.values import same_json

_LOOK_SECONDS = 0.5
_WORK_SECONDS = 10
"""How much longer than `wait` a call is held for the inbox and the tool."""

logger = logging.getLogger("signoff.mcp")


class Asking(NamedTuple):
    """Where and how calls are asked about."""

    inbox: Requests
    actor: str
    source: str | None
    """Without one, it is the server's name."""
    terms: RequestTerms
    """They need a `timeout`, which is also how long a yes can be used."""
    wait: float
    """Seconds for which a call waits for its decision."""
    keep: float
    """Seconds after a call's end in which an identical one is taken for its repeat."""


@dataclass
class _Call:
    name: str
    tool: Offer
    args: Json
    digest: str
    terms: RequestTerms
    question: Question | None = None
    callers: int = 0
    """How many requests are waiting for it. Without one, it is not started."""
    work: asyncio.Task[Json] | None = None
    is_begun: bool = False
    result: Json | None = None
    told_at: float | None = None
    forgetting: asyncio.Task[None] | None = None


def _misfit(tool: Offer, args: Json) -> str | None:
    fault = first_fault(tool.item["inputSchema"], args, typed=False)
    return fault and f"do not fit the tool's input schema{f' at {fault.place!r}' * bool(fault.place)}: {fault.cause}."


def _age(moment: datetime) -> float:
    return (datetime.now(UTC) - moment).total_seconds()


class Calls:
    def __init__(self, asking: Asking) -> None:
        if not (timeout := request_terms(asking.terms, asking.actor).policy.timeout):
            raise ValueError("The timeout has to be more than 0. Nothing was started.")
        self._asking, self._inbox, self._actor, self._timeout = asking, asking.inbox, asking.actor, timeout
        self._calls: dict[str, _Call] = {}

    async def call(self, name: str, tool: Offer, args: Json) -> Json:
        """The tool's result, or why there is none yet. Identical calls at the same time share one."""
        terms = self._asking.terms
        try:
            if misfit := _misfit(tool, args):
                return replies.not_run(f"Nobody was asked, since the arguments {misfit}")
        except UnusableSchema:
            terms = terms | {"editable": False}
        same = json.dumps([tool.server.config.identity, name, args, terms], sort_keys=True, default=str)
        call = self._calls.get(digest := sha256(same.encode()).hexdigest()[:32])
        if call and call.result and call.told_at:
            if (left := call.told_at + self._asking.keep - time.time()) > 0:
                return replies.repeated(call.result, left)
            call = None
        call = self._calls[digest] = call or _Call(name, tool, args, digest, terms)
        if call.work is None or (call.work.done() and call.result is None):
            # A task of its own, so that a tool which has been started is seen to its end if its caller leaves.
            call.work = asyncio.create_task(self._advance(call))
        call.callers += 1
        try:
            await asyncio.wait([work := call.work], timeout=self._asking.wait + _WORK_SECONDS)
        finally:
            call.callers -= 1
            self._forget_later(call, 2 * self._timeout + self._asking.keep)
        if not work.done():
            return replies.running() if call.is_begun else replies.waiting(call.question)
        if call.result is not None:
            call.told_at = call.told_at or time.time()
            self._forget_later(call, self._asking.keep)
        return work.result()

    def _forget_later(self, call: _Call, seconds: float) -> None:
        async def forget() -> None:
            await asyncio.sleep(seconds)
            if call.callers or (call.work and not call.work.done()):
                return
            if self._calls.get(call.digest) is call:
                del self._calls[call.digest]
            if call.question and call.result is None:
                with suppress(SignoffError):  # The inbox then shows that a yes was never used.
                    await asyncio.to_thread(self._inbox.withdraw, call.question.id, actor=self._actor)

        if call.forgetting:
            call.forgetting.cancel()
        call.forgetting = asyncio.create_task(forget())

    async def finish(self) -> None:
        """Give the tools that are running time to end, so that their outcomes are reported."""
        if working := [call.work for call in self._calls.values() if call.work]:
            await asyncio.wait(working, timeout=_WORK_SECONDS)

    def _is_spent(self, question: Question) -> bool:
        """Whether a question ended too long ago to be this call's. A yes that was left unused is withdrawn."""
        action = question.actions[0]
        if question.closed_at is None:
            return False
        decided_at = min(question.closed_at, question.deadline or question.closed_at)
        if action.began_at or action.outcome not in ("under_way", "unconfirmed"):
            return _age(action.ended_at or action.began_at or decided_at) > self._asking.keep
        if _age(decided_at) > self._timeout:
            with suppress(AlreadyBegun):
                self._inbox.withdraw(question.id, actor=self._actor)
                return True
        return False

    def _ask(self, call: _Call) -> Question:
        source, terms, numbers = self._asking.source or call.tool.server.name, call.terms, count()
        while True:
            key = f"mcp-{call.digest}-{next(numbers)}"
            with suppress(KeyInUse):
                question = self._inbox.ask(call.name, call.args, key=key, actor=self._actor, source=source, **terms)
                began_at = question.actions[0].began_at
                # Whoever was told to come back gets the ending, however late. A yes alone does not last.
                is_awaited = call.question is not None and call.question.id == question.id
                if not self._is_spent(question) or (is_awaited and (began_at or question.outcome != "approved")):
                    return question
                if began_at:
                    again = f"The same call was already started at {began_at:%Y-%m-%d %H:%M} UTC. This is another."
                    terms = terms | {"message": "\n".join(filter(None, [call.terms.get("message"), again]))}

    async def _advance(self, call: _Call) -> Json:
        give_up = time.monotonic() + self._asking.wait
        try:
            question = call.question = await asyncio.to_thread(self._ask, call)
            while call.callers:
                left = min(max(0, give_up - time.monotonic()), _LOOK_SECONDS)
                try:
                    decision = await asyncio.to_thread(self._inbox.wait, question.id, timeout=left, actor=self._actor)
                except TimeoutError:
                    if left:
                        continue
                    break
                call.result = await self._act(call, question, decision.args) if decision else replies.refused(decision)
                return call.result or replies.waiting(question)
            return replies.waiting(question)
        except UnknownQuestion:
            return replies.not_run("This call's question has been erased. The same call would ask anew.")
        except (SignoffError, ValueError) as error:
            call.is_begun = False
            logger.warning("%s was not run: %s", call.name, error)
            return replies.not_run(str(error))

    async def _act(self, call: _Call, question: Question, args: Json) -> Json | None:
        """Use a yes, unless every caller has left by now."""
        is_edited = not same_json(args, call.args)
        try:
            if is_edited and (misfit := _misfit(call.tool, args)):
                await asyncio.to_thread(self._inbox.withdraw, question.id, actor=self._actor)
                return replies.not_run(f"The approver changed the arguments, and they {misfit} Tell the user so.")
            await call.tool.server.connect()
            if not call.callers:
                return None
            call.is_begun = True
            yes = await asyncio.to_thread(self._inbox.begin, question.id, actor=self._actor)
        except NotApproved as error:
            return replies.refused(error.decision) if error.decision is not None else replies.not_run(str(error))
        except AlreadyBegun:
            with suppress(SignoffError):
                question = await asyncio.to_thread(self._ask, call)
            result = replies.begun_elsewhere(question)
        else:
            result = await self._run(call.tool, question, yes.args)
        return replies.edited(result, args) if is_edited else result

    async def _run(self, tool: Offer, question: Question, args: Json) -> Json:
        """Call the tool once, and report what its server said. Without an answer nothing is reported."""
        server, failure = tool.server, None
        try:
            result = await server.send("tools/call", {"name": tool.item["name"], "arguments": args})
        except Exception as error:
            # The SDK makes up errors with other codes when a connection breaks.
            if sdk.code_of(error) not in (sdk.INVALID_PARAMS, sdk.METHOD_NOT_FOUND):
                logger.warning("The outcome of question %s is unconfirmed: %s", question.id, server.described(error))
                return replies.unconfirmed(server.described(error))
            result = replies.failed(server.described(error))
        if result.get("isError"):
            texts = [part["text"] for part in result["content"] if "text" in part]
            failure = server.config.masked("\n".join(texts)) or "The tool gave an error."
        try:
            await asyncio.to_thread(self._inbox.report, question.id, error=failure, actor=self._actor)
        except (SignoffError, ValueError) as error:
            logger.warning("Question %s has run, and its outcome could not be reported: %s", question.id, error)
        return result
