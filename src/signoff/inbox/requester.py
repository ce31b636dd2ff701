"""The inbox for programs that are no graph: ask, wait, act once, and say how it went."""

import time
from collections.abc import Callable
from concurrent import futures
from typing import Any, Literal, Protocol, Unpack

from signoff.errors import NotAllowed, SignoffError
from signoff.inbox import listing
from signoff.inbox.guard import Guard
from signoff.inbox.waiting import Lookout
from signoff.model.arguments import arguments_of
from signoff.model.people import Actor, as_actor
from signoff.model.questions import Caller, Decision, Question, StoredQuestion, requesting, rules
from signoff.model.questions.showing import shown
from signoff.model.secrets import error_text
from signoff.model.terms import RequestTerms, request_terms
from signoff.model.text import Duration, seconds
from signoff.storage import decisions, requests
from signoff.storage.db.database import Database
from signoff.storage.db.handle import async_twin, off_loop
from signoff.storage.tables import question_lists

MAX_ERROR_LENGTH = 2000


def _time_left(timeout: Duration | None) -> Callable[[], float | None]:
    give_up = None if timeout is None else time.monotonic() + seconds(timeout, "timeout")
    return lambda: None if give_up is None else max(0.0, give_up - time.monotonic())


def still_open(id: str) -> TimeoutError:
    return TimeoutError(f"Question {id} has not been decided yet. It is still open, and can be waited for again.")


def reported_text(error: str | BaseException | None) -> str | None:
    if not isinstance(error, str | BaseException | None):
        raise TypeError(f"error takes text or an exception, not {error!r:.100}. Nothing was reported.")
    text = error_text(error) if isinstance(error, BaseException) else error
    if text is None:
        return None
    return text[:MAX_ERROR_LENGTH].encode(errors="replace").decode() + "\u2026" * (len(text) > MAX_ERROR_LENGTH)


class Requests(Protocol):
    """What an `Inbox` and a `RemoteInbox` both do."""

    def ask(
        self,
        action: str,
        args: Any = None,
        *,
        key: str,
        actor: Actor | str,
        source: str = "default",
        **terms: Unpack[RequestTerms],
    ) -> Question: ...

    def wait(self, id: str, *, timeout: Duration | None = None, actor: Actor | str | None = None) -> Decision: ...

    def begin(self, id: str, *, actor: Actor | str | None = None) -> Decision: ...

    def report(
        self, id: str, *, error: str | BaseException | None = None, actor: Actor | str | None = None
    ) -> None: ...

    def withdraw(self, id: str, *, actor: Actor | str) -> None: ...


class Requester:
    """A part of `Inbox`. Where `actor` may be left out, giving it limits the call to that actor's own requests."""

    def __init__(self, db: Database) -> None:
        self._db, self._lookout = db, Lookout(db)

    def ask(
        self,
        action: str,
        args: Any = None,
        *,
        key: str,
        actor: Actor | str,
        source: str = "default",
        **terms: Unpack[RequestTerms],
    ) -> Question:
        """Ask for an approval on `approve()`'s terms. `actor` is the requester, and `source` stands for a graph's name.

        A key is the actor's own within a source. Asking with it again gives the same question, however that has ended,
        and raises `KeyInUse` for another action, other arguments or stricter terms.
        """
        checked, now = request_terms(terms, actor), self._db.now()
        arguments = arguments_of(args, checked.policy.editable)
        wanted = requesting.new_request(action, arguments, terms.get("message"), checked, source, key, now)
        if (stored := requests.ask(self._db, wanted)) is wanted:
            return shown(wanted, now)
        return self._db.read(listing.show, [stored], None)[0]

    def _request(self, id: str, actor: Actor | str | None, need: Literal["see", "withdraw", "act"]) -> StoredQuestion:
        """A request as it stands. If its deadline has passed that is stored here, so it needs no worker."""
        who = None if actor is None else as_actor(actor)
        question = self._db.read(question_lists.resolve, listing.whole_id(id, who))
        listing.check_visible(question, who, self._db.now())
        if not isinstance(question.origin, Caller):
            raise SignoffError(
                f"Question {question.id} was asked by a graph, whose own run acts on it. Nothing was changed. "
                "To wait for that, join its thread."
            )
        is_own = who is None or who.name == question.policy.requester
        if not (is_own or need == "see" or (need == "withdraw" and who and who.is_operator)):
            raise NotAllowed(f"The request {question.id} is {question.policy.requester}'s. Nothing was changed.")
        return decisions.tick(self._db, question.id).question if rules.overdue(question, self._db.now()) else question

    def wait(self, id: str, *, timeout: Duration | None = None, actor: Actor | str | None = None) -> Decision:
        """Wait for the decision on a request, or raise `TimeoutError`. To act on a yes, call `begin`."""
        left = _time_left(timeout)
        while (question := self._request(id, actor, "see")).status == "pending":
            if left() == 0:
                raise still_open(question.id)
            with self._lookout.watching(question.id) as closed:
                futures.wait([closed], left())
        return requesting.decision_on(question)

    async def await_(self, id: str, *, timeout: Duration | None = None, actor: Actor | str | None = None) -> Decision:
        """The async twin of `wait`. It holds no thread meanwhile."""
        import asyncio

        left = _time_left(timeout)
        while (question := await off_loop(self._db, self._request, id, actor, "see")).status == "pending":
            if left() == 0:
                raise still_open(question.id)
            with self._lookout.watching(question.id) as closed:
                await asyncio.wait([asyncio.wrap_future(closed)], timeout=left())
        return requesting.decision_on(question)

    def begin(self, id: str, *, actor: Actor | str | None = None) -> Decision:
        """Use a request's yes, and act on the `args` that this returns. It succeeds once.

        Raises `NotApproved` without a yes, and `AlreadyBegun` from then on.
        """
        return self._db.write(requests.begin, self._request(id, actor, "act"))

    def report(self, id: str, *, error: str | BaseException | None = None, actor: Actor | str | None = None) -> None:
        """Say that what was begun is carried out, or with `error` that it failed. Until then it is unconfirmed."""
        text = reported_text(error)
        self._db.write(requests.report, self._request(id, actor, "act"), text)

    def withdraw(self, id: str, *, actor: Actor | str) -> None:
        """Take back a request that is open, or whose yes is unused. It is for its requester and for operators."""
        self._db.write(requests.withdraw, self._request(id, actor, "withdraw"), as_actor(actor).name)

    def guard(
        self,
        action: str | None = None,
        *,
        actor: Actor | str,
        key: Callable[..., str] | None = None,
        source: str = "default",
        **terms: Unpack[RequestTerms],
    ) -> Guard:
        """A decorator: each call asks, waits, runs once with the arguments as approved, and reports.

        `action` is the function's name unless given. `key` is given the call's arguments; without it, each call is
        a request of its own, withdrawn if its caller stops waiting. A call without a yes raises `NotApproved`.
        """
        request_terms(terms, actor)
        return Guard(self, action, actor, key, source, terms)

    aask, abegin, areport, awithdraw = async_twin(ask), async_twin(begin), async_twin(report), async_twin(withdraw)
