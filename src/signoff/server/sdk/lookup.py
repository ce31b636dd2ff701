"""Finding what a request names, or saying why not. Whatever reads the database blocks."""

from collections.abc import Iterator
from contextlib import contextmanager

from signoff.errors import UnknownThread
from signoff.server.problems import REFUSALS, Problem
from signoff.server.services import Graph, Services
from signoff.threads.runs import Listed


def graph_named(services: Services, name: object) -> Graph:
    if not isinstance(name, str) or name not in services.graphs:
        detail = f"This server has no graph {name!r:.80}. Nothing was changed. It serves {sorted(services.graphs)}."
        raise Problem(404, "UnknownGraph", detail)
    return services.graphs[name]


def thread_named(services: Services, thread_id: str) -> Listed:
    if (thread := services.runs.find_thread(thread_id)) is None:
        raise UnknownThread(f"There is no thread {thread_id!r:.80}. Nothing was changed. Check the id, or create it.")
    return thread


@contextmanager
def blaming_the_request() -> Iterator[None]:
    """For work that stores nothing if it fails: what a schema or a reducer raises is the fault of the values sent."""
    try:
        yield
    except REFUSALS:
        raise
    except Exception as error:
        detail = f"The graph cannot take this, and nothing was changed. {type(error).__name__}: {error!s:.2000}"
        raise Problem(422, "InvalidInput", detail) from error
