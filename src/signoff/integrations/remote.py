"""Asking through a server, for programs that have a key and no access to the database."""

import json
import math
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Self, Unpack
from urllib.parse import quote

import httpx
from pydantic import TypeAdapter

from signoff import errors
from signoff.constants import MAX_WAIT_SECONDS
from signoff.inbox.requester import reported_text, still_open
from signoff.inbox.users import tidy
from signoff.model.people import Actor, as_actor
from signoff.model.questions import Decision, Question
from signoff.model.terms import RequestTerms, request_terms
from signoff.model.text import Duration, checked_name, seconds

PATIENCE_SECONDS = 60
"""How long a call other than `wait` goes on trying a server that has answered before."""

_QUESTION, _DECISION = TypeAdapter(Question), TypeAdapter(Decision)
_BY_STATUS = {401: errors.NotAllowed, 403: errors.NotAllowed, 413: errors.UnstorableValue, 422: ValueError}
_BY_NAME = {name: getattr(errors, name) for name in errors.__all__} | {"TooDeep": errors.UnstorableValue}


def _pauses(give_up: float) -> Iterator[float]:
    pause = 0.05
    while (left := give_up - time.monotonic()) > 0:
        yield min(pause := min(pause * 2, 2), left)


def _plain(args: Any) -> Any:
    """`begin` gives back what was sent, so a value that JSON would change is refused."""
    with suppress(TypeError, ValueError, RecursionError):
        if json.loads(json.dumps(args, allow_nan=False)) == args:
            return args
    raise errors.UnstorableValue(
        "Over HTTP, args holds only JSON: dicts with text keys, lists, text, finite numbers, booleans and None. "
        "Nothing was asked. Convert the rest, as with str(amount)."
    )


def _path(id: str, verb: str = "") -> str:
    return f"questions/{quote(checked_name(id, 'id'), safe='')}{verb}"


class RemoteInbox:
    """`Inbox`'s methods for requests, on the server at `url`. It acts as the owner of `key`, and as nobody else.

    A call whose reply is lost is sent again, which the server makes harmless. If the server stays away it raises
    `StorageError`; `wait` goes on for as long as its `timeout`. Threads may share one.
    """

    def __init__(self, url: str, key: str) -> None:
        try:
            address = httpx.URL(url.strip())
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host or address.userinfo or address.query:
            raise ValueError("url takes the server's address alone, such as https://approvals.example.com.")
        if not (key := tidy(key)) or not (key.isascii() and key.isprintable()):
            raise ValueError("key takes the API key that `signoff users add NAME --role requester` printed.")
        self.url = str(address).rstrip("/")
        self._http = httpx.Client(
            base_url=f"{self.url}/api/",
            headers={"x-api-key": key, "content-type": "application/json"},
            timeout=httpx.Timeout(MAX_WAIT_SECONDS + 30, connect=10),
            limits=httpx.Limits(max_connections=None),
        )
        self._owner: str | None = None
        self._was_reached = False

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, path: str, body: Any = None, *, once: bool = False) -> Any:
        """POST a `body`, or GET."""
        pauses = _pauses(time.monotonic() + (PATIENCE_SECONDS if self._was_reached and not once else 0))
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body))
        is_repeat = False
        while True:
            try:
                reply = self._http.request(method, path, content=content)
                if reply.status_code not in (502, 503, 504):
                    return self._read(reply, is_repeat)
                cause = f"status {reply.status_code}"
            except httpx.RequestError as error:
                cause = str(error) or type(error).__name__
            if (pause := next(pauses, None)) is None:
                raise errors.StorageError(
                    f"The server at {self.url} does not answer ({cause}). What it has stored is kept, and this call "
                    "may or may not have reached it. Check the address, and try again."
                )
            time.sleep(pause)
            is_repeat = True

    def _read(self, reply: httpx.Response, is_repeat: bool) -> Any:
        try:
            body = reply.json()
            if reply.is_success:
                self._was_reached = True
                return body
            name, detail = body["error"], body["detail"]
        except (ValueError, KeyError, TypeError):
            raise errors.SignoffError(
                f"{self.url} answered with status {reply.status_code}, and not as signoff does. Check the address."
            ) from None
        if name == "NotApproved":
            raise errors.NotApproved(detail, body["decision"] and _DECISION.validate_python(body["decision"]))
        if name == "AlreadyBegun" and is_repeat:
            detail += " The server's first reply was lost, so it may be this call that used the yes, without acting."
        raise (_BY_NAME.get(name) or _BY_STATUS.get(reply.status_code, errors.SignoffError))(detail)

    def whoami(self, actor: Actor | str | None = None) -> str:
        """The name of the key's owner. An `actor` who is anybody else is refused."""
        self._owner = self._owner or str(self._call("me")["name"])
        if actor is not None and (name := as_actor(actor).name) != self._owner:
            raise errors.NotAllowed(
                f"The actor {name!r} is not the owner of this key, who is {self._owner!r}. Nothing was changed. "
                "Leave the actor out, or use their key."
            )
        return self._owner

    def ask(
        self,
        action: str,
        args: Any = None,
        *,
        key: str,
        actor: Actor | str | None = None,
        source: str = "default",
        **terms: Unpack[RequestTerms],
    ) -> Question:
        """As `Inbox.ask`. `args` is JSON, and `approvers` are names."""
        policy, choose = request_terms(terms, self.whoami(actor))
        if choose is not None:
            raise TypeError("Over HTTP, approvers takes names and no function. Nothing was asked. Call it yourself.")
        body = {name: getattr(policy, name) for name in terms.keys() - {"message", "escalate"}}
        if policy.escalate_after is not None:
            body["escalate"] = [policy.escalate_after, policy.escalate_to]
        body |= {"action": action, "args": _plain(args), "key": key, "source": source, "message": terms.get("message")}
        return _QUESTION.validate_python(self._call("questions", body))

    def wait(self, id: str, *, timeout: Duration | None = None, actor: Actor | str | None = None) -> Decision:
        """As `Inbox.wait`. It outlasts a restart of the server."""
        give_up = time.monotonic() + (math.inf if timeout is None else seconds(timeout, "timeout"))
        while True:
            left = max(0, give_up - time.monotonic())
            try:
                self.whoami(actor)
                # Each look has its own length, so that one sent after a restart does not overrun the timeout.
                found = self._call(_path(id, f"?wait={min(left, MAX_WAIT_SECONDS):.3f}"), once=True)
            except errors.StorageError as error:
                if not left:
                    raise TimeoutError(str(error)) from None
                time.sleep(min(left, 0.5))
                continue
            if found["decision"] is not None:
                return _DECISION.validate_python(found["decision"])
            if time.monotonic() >= give_up:
                raise still_open(id)

    def begin(self, id: str, *, actor: Actor | str | None = None) -> Decision:
        """As `Inbox.begin`. If the reply that granted it is lost, it raises `AlreadyBegun`, and nobody acts."""
        self.whoami(actor)
        return _DECISION.validate_python(self._call(_path(id, "/begin"), {}))

    def report(self, id: str, *, error: str | BaseException | None = None, actor: Actor | str | None = None) -> None:
        """As `Inbox.report`."""
        self.whoami(actor)
        self._call(_path(id, "/report"), {"error": reported_text(error)})

    def withdraw(self, id: str, *, actor: Actor | str | None = None) -> None:
        """As `Inbox.withdraw`."""
        self.whoami(actor)
        self._call(_path(id, "/withdraw"), {})
