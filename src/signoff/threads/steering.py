"""What a client may not do to a guarded thread, because it could get round an approval.

Any node might ask for one, so every thread is guarded. The exception is a thread of a graph in `allow_steering`,
until it asks for an approval.

The engine calls `check` on the thread as it has just read it, and takes its claim only if the thread is still so.
No question can therefore be asked or decided between the check and the change.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from signoff.constants import START
from signoff.engine.run.thread import Found
from signoff.graph.compiled import CompiledStateGraph
from signoff.model import ids
from signoff.model.questions import StoredQuestion
from signoff.model.secrets import without_secrets
from signoff.threads.reader import ThreadReader
from signoff.threads.refusals import ApprovalRequired, WrongGraph

Graph = CompiledStateGraph[Any, Any, Any, Any]

_APPROVAL_KEY = re.compile(r"(approved|authori[sz]ed|confirmed|(auto|skip)_?approv(e|al)|批准|通过)$", re.IGNORECASE)


@dataclass(frozen=True)
class Intent:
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


def _refuse(what: str, why: str, way_out: str = "Decide its questions, cancel it, or give it new input.") -> NoReturn:
    raise ApprovalRequired(f"{what} could get round an approval: {why}. Nothing was changed. {way_out}")


def check(graph: Graph, intent: Intent, found: Found, asked: Sequence[StoredQuestion], is_steerable: bool) -> None:
    """Raise unless the request is harmless on this thread."""
    thread = found.thread
    if thread.fence and thread.graph != graph.name:
        detail = f"Thread {thread.thread_id!r} belongs to another graph than {graph.name!r}. Nothing was changed."
        raise WrongGraph(f"{detail} Name its own graph, or make a new thread.")
    first = next((each for each in asked if each.is_approval or each.policy.needs_actor), None)
    if first is None and is_steerable:
        return
    why = f"graph {graph.name!r} may ask for one, and the server was not started with --allow-steering for it"
    why = why if first is None else f"this thread has asked for one (question {first.id})"
    _check_course(intent, found, why)
    _check_values(graph, intent)
    if intent.edits:  # None is safe: a node or an edge may have waived the approval on the values that it saw.
        _refuse("A state edit", why)
    _check_place(intent, found, first)
    if intent.starts_anew and first and found.head and found.head.trace.joins:
        _refuse("New input", "a join still counts nodes of the unfinished run", "Finish the run, or make a new thread.")


def _check_course(intent: Intent, found: Found, why: str) -> None:
    """Only the graph's own edges say what runs next, where it stops, and under which settings it goes on."""
    if intent.as_node is not None:
        _refuse("`as_node`", why)
    if intent.goto:
        _refuse("`goto`", why)
    if intent.breakpoints:
        _refuse("`interrupt_before` or `interrupt_after`", why, "Compile the graph with its breakpoints.")
    stored = ThreadReader.settings_of(found.thread).get("configurable", {})
    if intent.configurable is not None and without_secrets(intent.configurable) != without_secrets(stored):
        _refuse("Changing `configurable` in the middle of a run", why, "Leave it out, or start again with new input.")


def _check_place(intent: Intent, found: Found, first: StoredQuestion | None) -> None:
    """From a checkpoint after an approval, one decision could be acted on twice."""
    if "checkpoint_ns" in intent.place:
        _refuse("A subgraph's checkpoint", "it may lie past the node that asks", "Name a top-level checkpoint.")
    seq = ids.seq_of(found.thread.nonce, intent.place.get("checkpoint_id"))
    if seq is None or (found.head is not None and seq == found.head.seq):
        return
    if first is not None and seq > first.place.round:
        _refuse("That checkpoint", f"it comes after question {first.id}", "Go back to one before it, to ask again.")


def _check_values(graph: Graph, intent: Intent) -> None:
    """Clients write the input's keys only, and never what looks like the record of an approval."""
    blueprint, builder = graph.blueprint, graph.builder
    if intent.values is None or blueprint.entry != START:
        return
    if not isinstance(intent.values, Mapping):
        if blueprint.input.single is None:
            _refuse("A value that is not an object", "its keys cannot be checked", "Send an object.")
        return
    takes_any_key = builder is not None and builder.input_schema is builder.state_schema
    for key, value in intent.values.items():
        if key in blueprint.layout.reducers and key not in blueprint.input.keys:
            _refuse(f"Setting {key!r}", "it is not in the graph's input schema", "Leave it out.")
        if takes_any_key and (value == "approved" or (value and _APPROVAL_KEY.search(key))):
            way_out = "Leave it out. If clients may set it, list it in the graph's input_schema."
            _refuse(f"Setting {key!r}", "it looks like the record of one", way_out)
