"""`Inbox.guard`: a function that runs only after a person's yes."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar, cast

from signoff.errors import SignoffError
from signoff.model.arguments import arguments_of
from signoff.model.people import Actor
from signoff.model.terms import RequestTerms
from signoff.model.values import as_json, same_json

if TYPE_CHECKING:
    from signoff.inbox.requester import Requester

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Guard:
    inbox: Requester
    action: str | None
    actor: Actor | str
    key: Callable[..., str] | None
    source: str
    terms: RequestTerms

    def __post_init__(self) -> None:
        if callable(self.action):
            raise TypeError("guard needs its arguments, as in @inbox.guard(actor='cron').")
        if self.key is not None and not callable(self.key):
            raise TypeError("key takes a function of the call's arguments, since a key stands for one call.")

    def __call__(self, function: F) -> F:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"{function!r} is a generator, whose end cannot be reported. Guard what it acts with.")
        signature, action = inspect.signature(function), self.action or function.__name__

        def bind(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[inspect.BoundArguments, dict[str, Any]]:
            (call := signature.bind(*args, **kwargs)).apply_defaults()
            key = self.key(*args, **kwargs) if self.key else os.urandom(16).hex()
            return call, {"key": key, "actor": self.actor, "source": self.source, **self.terms}

        @wraps(function)
        def guarded(*args: Any, **kwargs: Any) -> Any:
            call, options = bind(args, kwargs)
            id = self.inbox.ask(action, call.arguments, **options).id
            try:
                self.inbox.wait(id)
            except BaseException:
                self._give_up(id)
                raise
            _take_edit(call, self.inbox.begin(id).args)
            try:
                result = function(*call.args, **call.kwargs)
            except Exception as error:
                self.inbox.report(id, error=error)
                raise
            if inspect.isawaitable(result):
                return self._reported(id, lambda: result)
            self.inbox.report(id)
            return result

        @wraps(function)
        async def aguarded(*args: Any, **kwargs: Any) -> Any:
            import asyncio

            call, options = bind(args, kwargs)
            id = (await self.inbox.aask(action, call.arguments, **options)).id
            try:
                await self.inbox.await_(id)
            except asyncio.CancelledError:
                await asyncio.to_thread(self._give_up, id)
                raise
            _take_edit(call, (await self.inbox.abegin(id)).args)
            return await self._reported(id, lambda: function(*call.args, **call.kwargs))

        return cast(F, aguarded if inspect.iscoroutinefunction(function) else guarded)

    async def _reported(self, id: str, start: Callable[[], Any]) -> Any:
        try:
            result = await start()
        except Exception as error:
            await self.inbox.areport(id, error=error)
            raise
        await self.inbox.areport(id)
        return result

    def _give_up(self, id: str) -> None:
        """Nobody can come back for a request whose key was made up."""
        if self.key is None:
            with suppress(SignoffError):
                self.inbox.withdraw(id, actor=self.actor)


def _take_edit(call: inspect.BoundArguments, approved: dict[str, Any]) -> None:
    """What nobody has edited stays the caller's own object."""
    own, edit = dict(call.arguments), as_json(approved)
    if not same_json(as_json(own), edit):
        call.arguments.update(arguments_of(own, editable=True).parse(edit))
