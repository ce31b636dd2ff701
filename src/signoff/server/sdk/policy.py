"""No route gets round a policy: what a client may not do to a thread on which approvals are, or may be, asked.

The engine calls `check` on the thread as it has just read it, and takes its claim only if the thread is still so.
No question can therefore be asked or decided between the check and the change.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

from signoff.constants import START
from signoff.engine.program import Blueprint
from signoff.engine.run.thread import Found
from signoff.model import ids
from signoff.model.questions import StoredQuestion
from signoff.model.secrets import without_secrets
from signoff.server.problems import Problem
from signoff.server.sdk.gates import Gates, gates_of
from signoff.server.services import Graph, Services
from signoff.storage.tables import questions, threads

_known: WeakKeyDictionary[Graph, tuple[Any, Gates]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Wish:
    """What a request would do to a thread, besides answering its questions."""

    place: Mapping[str, str]
    starts_anew: bool = False
    edits: bool = False
    values: Any = None
    """The input or the edit."""
    as_node: str | None = None
    goto: Sequence[str] = ()
    breakpoints: bool = False
    configurable: Mapping[str, Any] | None = None
    """What a run that carries on would run with."""


def _gates(graph: Graph, context: Any) -> Gates:
    if graph not in _known or _known[graph][0] is not context:
        _known[graph] = context, gates_of(graph, context)
    return _known[graph][1]


def _refuse(what: str, why: str, way_out: str = "Decide its questions, cancel it, or give it new input.") -> NoReturn:
    raise Problem(403, "ApprovalRequired", f"{what} could get round an approval: {why}. Nothing was changed. {way_out}")


def check(services: Services, graph: Graph, wish: Wish, found: Found) -> None:
    """Raise unless the wish is harmless on this thread. It reads the database."""
    thread = found.thread
    if thread.fence and thread.graph != graph.name:
        detail = f"Thread {thread.thread_id!r} belongs to another graph than {graph.name!r}. Nothing was changed."
        raise Problem(409, "WrongGraph", f"{detail} Name its own graph, or make a new thread.")
    asked = services.db.read(questions.select, "thread_id = ? ORDER BY round, n", thread.thread_id)
    first = next((ask for ask in asked if ask.kind == "approval"), None)
    gates = _gates(graph, services.context)
    if first is None and not gates.nodes and not gates.in_context:
        return
    _check_course(wish, found, "this thread has asked for one" if first else f"graph {graph.name!r} can ask for one")
    _check_place(wish, found, first)
    if wish.edits:
        _check_edit(graph.blueprint, gates, found, first)
    if wish.starts_anew and first and found.head and found.head.trace.joins:
        _refuse("New input", "a join still counts nodes of the unfinished run", "Finish the run, or make a new thread.")
    _check_values(graph.blueprint, gates, wish)


def _check_course(wish: Wish, found: Found, why: str) -> None:
    """Only the graph's own edges say what runs next, where it stops, and under which settings it goes on."""
    if wish.as_node is not None:
        _refuse("`as_node`", why)
    if wish.goto:
        _refuse("`goto`", why)
    if wish.breakpoints:
        _refuse("`interrupt_before` or `interrupt_after`", why, "Compile the graph with its breakpoints.")
    stored = threads.settings_of(found.thread).get("configurable", {})
    if wish.configurable is not None and without_secrets(wish.configurable) != without_secrets(stored):
        _refuse("Changing `configurable` in the middle of a run", why, "Leave it out, or start again with new input.")


def _check_place(wish: Wish, found: Found, first: StoredQuestion | None) -> None:
    """From a checkpoint after an approval, one decision could be acted on twice."""
    if "checkpoint_ns" in wish.place:
        _refuse("A subgraph's checkpoint", "it may lie past the node that asks", "Name a top-level checkpoint.")
    seq = ids.seq_of(found.thread.nonce, wish.place.get("checkpoint_id"))
    if seq is None or (found.head is not None and seq == found.head.seq):
        return
    if wish.edits:
        _refuse("Editing an earlier checkpoint", "the run has been routed on the values that it had")
    if first is not None and seq > first.round:
        _refuse("That checkpoint", f"it comes after question {first.id}", "Go back to one before it, to ask again.")


def _check_edit(blueprint: Blueprint, gates: Gates, found: Found, first: StoredQuestion | None) -> None:
    """An edit is let through only where the approval is certain to be asked afterwards, and so to show it."""
    if first is not None:
        _refuse("A state edit", f"this thread has asked for one (question {first.id})")
    head = found.head
    if head is None or blueprint.entry != START or not any(ask.status == "pending" for ask in found.questions):
        _refuse("A state edit", "the thread does not wait at an interrupt() or a breakpoint before it")
    ran, sent = head.trace.ran, head.trace.pinned
    routed = sent or any(name not in blueprint.nodes or blueprint.nodes[name].routers for name in ran)
    if routed or not all(_leads_to_gate(blueprint, gates, name, frozenset()) for _, name, _ in head.tasks):
        _refuse("A state edit", "plain edges do not lead through this pause to a node that asks for it")


def _leads_to_gate(blueprint: Blueprint, gates: Gates, name: str, passed: frozenset[str]) -> bool:
    if name in gates.nodes:
        return True
    node = blueprint.nodes.get(name)
    if node is None or name in passed or not node.edges or node.routers or node.destinations or node.joins:
        return False
    return all(_leads_to_gate(blueprint, gates, target, passed | {name}) for target in node.edges)


def _check_values(blueprint: Blueprint, gates: Gates, wish: Wish) -> None:
    """Clients write the input's keys only, and never what looks like the record of an approval."""
    if wish.values is None or blueprint.entry != START:
        return
    if not isinstance(wish.values, Mapping):
        if wish.edits or blueprint.input.single is None:
            _refuse("A value that is not an object", "its keys cannot be checked", "Send an object.")
        return
    for key, value in wish.values.items():
        if key in blueprint.layout.reducers and key not in blueprint.input.keys:
            _refuse(f"Setting {key!r}", "it is not in the graph's input schema", "Leave it out.")
        if key in gates.flags and (value is True or value == "approved" or (gates.flags[key] and value)):
            way_out = "Leave it out. If clients may set it, list it in the graph's input_schema."
            _refuse(f"Setting {key!r}", "a node that asks for one uses that key", way_out)
