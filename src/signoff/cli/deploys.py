"""`check`: what new code means for the threads that wait."""

from signoff.cli import output
from signoff.cli.loading import load_graphs, on_database
from signoff.cli.options import Db, Graphs, Json, NoInstall
from signoff.cli.output import Refusal


def check(specs: Graphs, no_install: NoInstall = False, db: Db = None, as_json: Json = False) -> None:
    """List the waiting threads that this code cannot resume."""
    from signoff.checkpoint.base import database_of
    from signoff.worker.check import unresumable

    graphs, saver = on_database(load_graphs(specs, no_install), db, create=False)
    with saver:
        stuck = [(f.thread_id, f.cause) for f in unresumable(graphs, database_of(saver)) if f.is_certain]
    if as_json:
        output.print_json([{"thread_id": thread_id, "reason": reason} for thread_id, reason in stuck])
    elif stuck:
        output.table(["THREAD", "REASON"], stuck)
    else:
        output.say(f"This code can resume every waiting thread of {', '.join(repr(graph.name) for graph in graphs)}.")
    if stuck:
        raise Refusal(
            f"This code cannot resume {output.counted(len(stuck), 'thread')}. Nothing was changed. "
            "Keep a worker with the old code running for them, or cancel them."
        )
