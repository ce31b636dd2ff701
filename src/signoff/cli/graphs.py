"""The commands that import the application: `run`, `worker` and `draw`."""

from __future__ import annotations

import os
import shlex
import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated, Any

import typer

from signoff.cli import output, parsing
from signoff.cli.importing import fault
from signoff.cli.loading import load_graph, load_graphs, on_database, own_saver
from signoff.cli.notify_options import (
    NotifyConfigOption,
    NotifyOption,
    PublicUrlOption,
    WebhookOption,
    WebhookSecretOption,
    notifier_from,
)
from signoff.cli.options import As, Db, Graphs, Groups, Json, NoInstall, actor_of, db_flag
from signoff.cli.output import Refusal
from signoff.cli.questions import pending_table
from signoff.cli.threads import find_thread, known_thread, standing
from signoff.constants import INTERRUPT, START
from signoff.errors import SignoffError

if TYPE_CHECKING:
    from signoff.cli.loading import Graph
    from signoff.threads.reader import ThreadReader

Spec = Annotated[
    str, typer.Argument(metavar="GRAPH", help="As app.py:graph, package.module:graph or langgraph.json:name.")
]
Context = Annotated[str | None, typer.Option("--context", metavar="JSON|@FILE", help="The runs' context.")]


def _context(given: str | None) -> Any:
    return None if given is None else parsing.json_option(given, "--context")


def _input(graph: Graph, value: Any) -> Any:
    """Check `--input`. A graph would drop the keys that it lacks, and so hide a slip of the keyboard."""
    taken = graph.blueprint.input
    if value is None:
        raise Refusal("--input is null. Nothing ran. Leave it out to carry on a thread.")
    if graph.blueprint.entry != START or taken.single is not None:
        return value
    keys = f"Nothing ran. The keys of graph {graph.name!r} are: {', '.join(taken.keys)}."
    if not isinstance(value, dict):
        raise Refusal(f"--input must be a JSON object. {keys}")
    if unknown := [key for key in value if key not in taken.keys]:
        raise Refusal(f"--input has the unknown key {unknown[0]!r:.80}. {keys}")
    return value


def _invoke(graph: Graph, value: Any, thread_id: str, context: Any) -> Any:
    from signoff.threads.running import invoke

    return invoke(graph, value, {"configurable": {"thread_id": thread_id}}, context)


def _advance(graph: Graph, value: Any, thread_id: str, context: Any, reader: ThreadReader, again: str) -> Any:
    """Invoke the graph. If it raises, say what was kept; `again` is the command that goes on from there."""
    before = find_thread(reader, thread_id)
    try:
        result = _invoke(graph, value, thread_id, context)
    except KeyboardInterrupt:
        output.note(f"Stopped. The finished steps of thread {thread_id!r} are kept. To go on: {again}")
        raise
    except (Exception, SystemExit) as error:
        after, cause = find_thread(reader, thread_id), fault(error).rstrip(".")
        ran = after is not None and (before is None or after.fence != before.fence)
        if isinstance(error, SignoffError) and not (ran and after and after.status == "failed"):
            raise
        if after is None or not ran:
            raise Refusal(f"{cause}. Nothing ran.") from None
        node = standing(reader, after)["failed_node"]
        raise Refusal(
            f"Thread {thread_id!r} stopped{f' in node {node!r}' if node else ''}: {cause}. "
            f"Its finished steps are kept. To go on from there: {again}"
        ) from None
    return {key: item for key, item in result.items() if key != INTERRUPT} if isinstance(result, dict) else result


def run(
    spec: Spec,
    input: Annotated[
        str | None, typer.Option("--input", metavar="JSON|@FILE", help="Starts a run. Without it the thread goes on.")
    ] = None,
    thread: Annotated[str | None, typer.Option("--thread", metavar="THREAD", help="By default a new one.")] = None,
    context: Context = None,
    person: As = None,
    groups: Groups = None,
    no_install: NoInstall = False,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Run a graph until it ends or asks a question."""
    from signoff.inbox.inbox import Inbox
    from signoff.model.control import Command
    from signoff.threads.reader import ThreadReader

    if input is not None and (groups or person is not None):
        raise Refusal("--as and --group say who passes a breakpoint, so they take no --input. Nothing ran.")
    if input is None and thread is None:
        raise Refusal("Give --input to start a run, as in --input '{}', or --thread to carry one on. Nothing ran.")
    given, run_context = None if input is None else parsing.json_option(input, "--input"), _context(context)
    graph = load_graph(spec, no_install)
    value = None if input is None else _input(graph, given)
    (graph,), saver = on_database({spec: [graph]}, db, create=input is not None)
    with saver, redirect_stdout(sys.stderr if as_json else sys.stdout):
        reader, name = ThreadReader(saver), os.urandom(6).hex() if thread is None else thread
        found = (known_thread if input is None else find_thread)(reader, name)
        thread_id, flag = found.thread_id if found else name.strip(), db_flag(db or reader.location)
        again = f"signoff run {shlex.quote(spec)} --thread {shlex.quote(thread_id)}{flag}"
        again += " --no-install" if no_install else ""
        waiting = Inbox(saver).pending(thread_id=thread_id, limit=2**31) if input is None else []
        if passing := {question.id: True for question in waiting if question.view.shows_state}:
            value = Command(resume=passing, actor=actor_of(person, groups))
        values = _advance(graph, value, thread_id, run_context, reader, again)
        after, questions = known_thread(reader, thread_id), Inbox(saver).pending(thread_id=thread_id, limit=2**31)
    if as_json:
        output.print_json({**standing(reader, after), "values": values, "questions": questions})
    elif questions:
        output.say(f"Thread {thread_id!r} is paused.", "")
        pending_table(questions)
        output.say("", f"Read and decide: signoff show ID{flag}", f"Then start a worker, or: {again}")
    else:
        output.say(f"Thread {thread_id!r} is {after.status}.")
        output.print_json(values)


def worker(
    specs: Graphs,
    concurrency: Annotated[int, typer.Option("--concurrency", metavar="N", help="How many threads run at once.")] = 4,
    until_idle: Annotated[bool, typer.Option("--until-idle", help="Do what is due now, then exit.")] = False,
    context: Context = None,
    notify: NotifyOption = None,
    webhook: WebhookOption = None,
    webhook_secret: WebhookSecretOption = None,
    notify_config: NotifyConfigOption = None,
    public_url: PublicUrlOption = None,
    no_install: NoInstall = False,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Carry out decisions and deadlines, and finish runs that died."""
    import logging

    from signoff.checkpoint.base import database_of
    from signoff.cli.logs import start_logging
    from signoff.worker.worker import Worker

    notifier = notifier_from(
        notify=notify,
        webhook=webhook,
        webhook_secret=webhook_secret,
        notify_config=notify_config,
        public_url=public_url,
    )
    run_context = _context(context)
    graphs, saver = on_database(load_graphs(specs, no_install), db)
    working = Worker(*graphs, concurrency=concurrency, context=run_context, notifier=notifier)
    start_logging(as_json)
    log = logging.getLogger("signoff.worker")
    log.info("Working on %s in %s.", ", ".join(repr(graph.name) for graph in graphs), database_of(saver).location)
    with saver, redirect_stdout(sys.stderr if as_json else sys.stdout):
        (working.run_until_idle if until_idle else working.run)()
    log.info("Stopped.")


def draw(
    spec: Spec,
    xray: Annotated[bool, typer.Option("--xray", help="Draw the insides of subgraphs too.")] = False,
    no_install: NoInstall = False,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Print a graph as a Mermaid diagram."""
    graph = load_graph(spec, no_install)
    own_saver([graph], db)
    picture = graph.get_graph(xray=xray)
    if as_json:
        edges = [{"source": e.source, "target": e.target, "conditional": e.conditional} for e in picture.edges]
        output.print_json({"nodes": list(picture.nodes), "edges": edges, "mermaid": picture.draw_mermaid()})
    else:
        output.say(*picture.draw_mermaid().expandtabs(4).rstrip().split("\n"))
