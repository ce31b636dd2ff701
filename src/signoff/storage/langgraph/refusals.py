"""The two reasons for which a thread of LangGraph's is refused."""

from collections.abc import Iterator
from contextlib import contextmanager

from signoff.errors import StorageError, TakeoverError
from signoff.model.secrets import error_text
from signoff.storage.langgraph.values import Unreadable


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Whatever goes wrong with damaged data, or in the application's classes and reducers, names `what` was read."""
    try:
        yield
    except StorageError:
        raise
    except Exception as error:
        cause = str(error) if isinstance(error, Unreadable) else error_text(error).rstrip(".")
        raise TakeoverError(
            f"Cannot take {what} over from LangGraph's tables: {cause}. It is still there, as it was. "
            "Mend the cause, go on with it on LangGraph, or delete it."
        ) from error


def diverged(thread_id: str) -> TakeoverError:
    return TakeoverError(
        f"LangGraph has written to thread {thread_id!r} since signoff took it over, so going on here could do twice "
        "what it has done. Nothing was changed. Stop the program that uses LangGraph. Then keep its copy with "
        "`signoff import --replace THREAD`, or keep signoff's by deleting the thread with LangGraph's saver."
    )
