"""What the services share: a saver's database, and the check that an actor is an operator."""

from collections.abc import Callable
from typing import Any, Concatenate

from signoff.checkpoint.base import BaseCheckpointSaver, database_of
from signoff.errors import NotAllowed
from signoff.model.people import Actor, as_actor
from signoff.storage.db.database import P, T, Tx


class NotOperator(NotAllowed):
    """Only an operator may do this."""


def as_operator(actor: Actor | str, what: str) -> str:
    """The name of an actor who may do `what`."""
    if not (actor := as_actor(actor)).is_operator:
        raise NotOperator(f"{actor.name} is no operator, and so may not {what}. Nothing was changed.")
    return actor.name


class Access:
    """A view of a saver's database. Its methods block, and it never closes the saver."""

    def __init__(self, saver: BaseCheckpointSaver) -> None:
        self._db = database_of(saver)
        self.location, self.now = self._db.location, self._db.now


def reads(query: Callable[Concatenate[Tx, P], T]) -> Callable[Concatenate[Any, P], T]:
    """A method that runs a table's query."""
    return lambda self, /, *args, **kwargs: self._db.read(query, *args, **kwargs)


def writes(change: Callable[Concatenate[Tx, P], T]) -> Callable[Concatenate[Any, P], T]:
    """A method that makes a change in one transaction."""
    return lambda self, /, *args, **kwargs: self._db.write(change, *args, **kwargs)
