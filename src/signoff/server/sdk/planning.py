"""Turning a request for a run into a call of its graph, or refusing it. This reads the database and changes nothing."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from uuid import UUID, uuid4

from signoff.graph import calling
from signoff.graph.calling import CallOptions
from signoff.model.config import plain_entries
from signoff.model.control import UNSET, Command, Send
from signoff.model.questions import StoredQuestion
from signoff.server.principals import Principal
from signoff.server.problems import Problem
from signoff.server.sdk import answers, bodies
from signoff.server.sdk.bodies import CreateRun
from signoff.server.sdk.lookup import blaming_the_request, graph_named, thread_named
from signoff.server.services import Graph, Services
from signoff.server.steering import Intent


@dataclass(frozen=True)
class Plan:
    thread_id: str
    run_id: str
    graph: Graph
    input: Any
    config: dict[str, Any]
    options: CallOptions
    intent: Intent
    guessed: StoredQuestion | None
    """The question that a resume without an id is taken to be for."""
    undoes: int | None = None
    """The claim of the run that it rolls back, which must still be the thread's last."""


def _check_role(who: Principal, body: CreateRun) -> None:
    command = body.command or bodies.Command()
    steers = command.update is not None or command.goto or body.interrupt_before or body.interrupt_after
    configures = body.metadata or any(dict(body.config).values())
    if not who.is_operator and (steers or configures or not body.resumes):
        detail = f"{who.name} is no operator, and so may send `command.resume` and nothing else. Nothing was changed."
        raise Problem(403, "NotOperator", detail)


def _storable(given: Mapping[str, Any], what: str, thread_id: str) -> dict[str, Any]:
    """A client's entries, which may not be the engine's own, nor any that a worker would be left without.

    Credentials are the exception: this run gets them, and they are never stored.
    """
    entries = plain_entries(given)
    for key, value in given.items():
        if key not in entries and (key, value) != ("thread_id", thread_id):
            detail = f"{what} may not set {key!r:.80}: the name is reserved, or the value is nested too deeply."
            raise Problem(422, "InvalidRequest", f"{detail} Nothing was changed.")
    return entries


def _config(body: CreateRun, settings: Mapping[str, Any], thread_id: str) -> dict[str, Any]:
    """The client's config on top of `settings`, without a place."""
    given = body.config
    config = {key: getattr(given, key) or settings.get(key) for key in ("tags", "recursion_limit", "max_concurrency")}
    configurable = _storable(given.configurable, "config.configurable", thread_id)
    metadata = _storable(given.metadata | body.metadata, "metadata", thread_id)
    return config | {
        "configurable": settings.get("configurable", {}) | configurable,
        "metadata": settings.get("metadata", {}) | metadata,
    }


def _options(services: Services, graph: Graph, body: CreateRun, stops: tuple[Any, Any], thread_id: str) -> CallOptions:
    options = CallOptions(
        context=services.context_for(thread_id),
        control=services.control,
        durability=body.durability or (None if body.checkpoint_during else "exit"),
    )
    if any(stops):
        with blaming_the_request():
            before, after = (calling.breakpoints(graph.blueprint, given) for given in stops)
        # The graph's own breakpoints are its author's, and no client takes them away.
        options["interrupt_before"] = sorted(before | graph.interrupt_before_nodes)
        options["interrupt_after"] = sorted(after | graph.interrupt_after_nodes)
    return options


def _command(given: bodies.Command, resume: Any, who: Principal) -> Command[Any]:
    update = given.update
    if isinstance(update, list) and all(isinstance(pair, list) and len(pair) == 2 for pair in update):
        update = list(map(tuple, update))
    goto = [target if isinstance(target, str) else Send(target.node, target.input) for target in given.goto]
    return Command(resume=resume, update=update, goto=goto, actor=who.actor)


def plan(services: Services, who: Principal, thread_id: str, body: CreateRun) -> Plan:
    _check_role(who, body)
    place, command = body.place(thread_id), body.command
    resume: Any = UNSET
    guessed = None
    if command is not None and command.resumes:
        # Once it is bound to its questions, a resume is for the present: a late one is refused and never forks.
        resume, guessed = answers.bind(services.threads, who, place, command.resume)
        place = {"thread_id": thread_id}
    elif body.if_not_exists == "reject":
        thread_named(services, thread_id)
    if command is None and not body.starts_anew and (passing := answers.breakpoints(services.threads, place)):
        # Carrying on from a breakpoint is a decision, so it is made in the caller's name.
        command, resume, place = bodies.Command(), passing, {"thread_id": thread_id}
    graph, run_id = graph_named(services, body.assistant_id), str(uuid4())
    # A run that carries on does so as a worker would, with the settings of the run that paused.
    thread = None if body.starts_anew else services.threads.find(thread_id)
    settings = {} if thread is None else services.threads.settings_of(thread)
    config, stops = _config(body, settings, thread_id), (body.interrupt_before, body.interrupt_after)
    intent = Intent(
        place,
        starts_anew=body.starts_anew,
        edits=command is not None and command.update is not None,
        values=body.input if command is None else command.update,
        goto=[to if isinstance(to, str) else to.node for to in command.goto] if command else (),
        breakpoints=any(stops),
        configurable=None if body.starts_anew else config["configurable"],
    )
    options = _options(
        services, graph, body, stops if who.is_operator else settings.get("breakpoints", stops), thread_id
    )
    config |= {"configurable": config["configurable"] | place, "metadata": config["metadata"] | {"run_id": run_id}}
    input = body.input if command is None else _command(command, resume, who)
    return Plan(thread_id, run_id, graph, input, config | {"run_id": UUID(run_id)}, options, intent, guessed)
