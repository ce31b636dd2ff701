"""The same graph code on signoff and on LangGraph, and a long chat against a short one."""

import itertools
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple

from bench import chat, programs, tickets
from bench.network import far
from bench.probes import LIBRARIES, Child, Effort, Place, bytes_beside, fresh, in_memory, postgres, sqlite_file
from bench.report import duration, size
from bench.turns import MIN_TURNS, Turns, take_turns

Workload = Callable[[str, int, str | None], float]
_TINY = 4


def _turn(child: Child, workload: Workload, place: Place, library: str, count: int) -> float:
    with place() as db:
        return child.call(workload, library, count, db)


def _compare(workload: Workload, place: Place, count: int, effort: Effort) -> Turns:
    """Each library has one process for all its turns. A tiny run comes first, so that no import is timed."""
    with Child() as ours, Child() as theirs:
        sides = [partial(_turn, ours, workload, place, "signoff"), partial(_turn, theirs, workload, place, "langgraph")]
        for side in sides:
            side(_TINY)
        return take_turns(*(partial(side, effort.size(count, _TINY)) for side in sides), effort.turns)


def _on(server: Callable[[], AbstractContextManager[Place]], workload: Workload, count: int, effort: Effort) -> Turns:
    with server() as place:
        return _compare(workload, place, count, effort)


def _bytes_of_chat(effort: Effort) -> Turns:
    def measure(library: str) -> float:
        with sqlite_file() as db:
            fresh(programs.plain_messages, library, effort.size(500, _TINY), db)
            return bytes_beside(db)

    return take_turns(*(partial(measure, library) for library in LIBRARIES), 1)


def _resuming(effort: Effort) -> Turns:
    count = effort.size(500, _TINY)

    def paused(library: str, db: str) -> Callable[[], float]:
        fresh(chat.talk_and_pause, library, count, db)
        lengths = itertools.count(count)
        return lambda: fresh(chat.resume, library, next(lengths), db)

    with sqlite_file() as ours, sqlite_file() as theirs:
        return take_turns(paused("signoff", ours), paused("langgraph", theirs), effort.turns)


def _import_time(effort: Effort) -> Turns:
    sides = [partial(fresh, programs.importing, library) for library in LIBRARIES]
    for side in sides:
        side()  # Fills the bytecode cache.
    return take_turns(*sides, effort.turns)


def chat_growth(effort: Effort) -> Turns:
    """signoff alone: 300 messages, then 3,000. The long chat is slow, so it gets no more turns than it needs."""
    count = effort.size(300, _TINY)
    with Child() as child:
        talk = partial(_turn, child, chat.whole, sqlite_file, "signoff")
        talk(_TINY)
        return take_turns(partial(talk, count), partial(talk, 10 * count), min(effort.turns, MIN_TURNS))


class Comparison(NamedTuple):
    measure: Callable[[Effort], Turns]
    """signoff is first and LangGraph second."""
    shown: Callable[[float], str] = duration


COMPARISONS = {
    "ticket_far": Comparison(partial(_on, far, tickets.tickets, 20)),
    "ticket_model_far": Comparison(partial(_on, far, tickets.with_model, 5)),
    "ticket_pooled": Comparison(partial(_on, partial(far, pooled=True), tickets.pooled, 20)),
    "ticket_near": Comparison(partial(_on, postgres, tickets.tickets, 30)),
    "ticket_sqlite": Comparison(partial(_compare, tickets.tickets, sqlite_file, 40)),
    "long_chat_far": Comparison(partial(_on, far, tickets.long_chat, 6)),
    "crowd_far": Comparison(partial(_on, far, tickets.crowd, 100)),
    "approval_sqlite": Comparison(partial(_compare, programs.approvals, sqlite_file, 150)),
    "chat_300": Comparison(partial(_compare, chat.whole, sqlite_file, 300)),
    "chat_resume": Comparison(_resuming),
    "chat_bytes": Comparison(_bytes_of_chat, size),
    "fan_out": Comparison(partial(_compare, programs.fan_out, in_memory, 1000)),
    "import_time": Comparison(_import_time),
}
