"""What a run leaves on its thread for whoever carries it on: its settings, and which graph it belongs to."""

from typing import Any

from signoff.constants import DEFAULT_GRAPH_NAME
from signoff.engine.program import Program
from signoff.engine.run.settings import Settings
from signoff.errors import GraphChanged, MissingConfig
from signoff.model.config import left_out, stored_entries, with_gaps
from signoff.model.encoding import codec
from signoff.model.threads import ThreadRow
from signoff.storage.tables import threads

_ENDINGS_KEPT = 4


def for_workers(settings: Settings, thread: ThreadRow, continuing: bool) -> bytes:
    """What a worker needs to carry on as this caller would. A call that is `continuing` adds to the earlier ones."""
    options, config, before = settings.options, settings.config, threads.settings_of(thread)
    known, program = before if continuing else {}, settings.program
    kept: dict[str, Any] = {key: config[key] for key in ("recursion_limit", "max_concurrency", "tags") if key in config}
    if len(settings.configurable) > 1 or "configurable" in known:
        kept["configurable"] = known.get("configurable", {}) | stored_entries(settings.configurable)
        earlier = [path for path in _withheld(known) if path[0] not in settings.configurable]
        if withheld := [*earlier, *left_out(settings.configurable)]:
            kept["withheld"] = withheld
    if "metadata" in config:
        kept["metadata"] = stored_entries(config["metadata"])
    if options.before is not None or options.after is not None:
        kept["breakpoints"] = [sorted(settings.before), sorted(settings.after)]
    if options.durability == "sync":
        kept["durability"] = "sync"
    if options.loop is not None:
        kept["async"] = True
    if settings.store is not None or "store" in known:
        kept["store"] = True
    if program.name == DEFAULT_GRAPH_NAME:
        kept["source"] = [program.blueprint.module, program.blueprint.marks]
    # So that `signoff check` can tell a key that newer code has added from one that no node has written yet.
    kept["keys"] = known.get("keys", program.blueprint.required_keys)
    kept["began"] = known.get("began", 0) if continuing and thread.fence else (thread.fence + 1) << 32
    if ended := before.get("ended", []) if continuing else threads.endings(thread)[-_ENDINGS_KEPT:]:
        kept["ended"] = ended
    return codec.pack(kept)


def _withheld(stored: dict[str, Any]) -> list[list[Any]]:
    """Schema 5 has names where there are now paths."""
    return [[path] if isinstance(path, str) else path for path in stored.get("withheld", ())]


def withhold(settings: Settings, thread: ThreadRow) -> None:
    """Have the values of `configurable` that were not stored, and that this run lacks, raise when they are read."""
    if paths := _withheld(threads.settings_of(thread)):
        own = (settings.program.config or {}).get("configurable")
        settings.configurable = settings.config["configurable"] = with_gaps(settings.configurable, paths, own)


def check_store(settings: Settings, thread: ThreadRow) -> None:
    if settings.store is None and "store" in threads.settings_of(thread):
        raise MissingConfig(
            f"The run on thread {thread.thread_id!r} had a store, and this worker's graph has none. Nothing ran, and "
            "any decision is kept. Compile the worker's graph with the same store=, and retry the thread."
        )


def _is_other_unnamed(program: Program, thread: ThreadRow, by_worker: bool) -> bool:
    """A deploy leaves a graph in its module, with some of its functions or tools. A caller names its own thread."""
    if (source := threads.settings_of(thread).get("source")) is None:
        return False
    (module, marks), blueprint = source, program.blueprint
    moved = not (f".{module}".endswith(f".{blueprint.module}") or blueprint.module.endswith(f".{module}"))
    rewritten = bool(marks and blueprint.marks) and set(marks).isdisjoint(blueprint.marks)
    return (moved or rewritten) if by_worker else (moved and rewritten)


def check_owner(settings: Settings, thread: ThreadRow) -> None:
    """Refuse a thread on which another graph's run is unfinished."""
    program = settings.program
    if thread.status in ("done", "cancelled"):
        return
    if thread.graph == DEFAULT_GRAPH_NAME:
        is_other = _is_other_unnamed(program, thread, settings.options.worker)
    else:
        is_other = thread.graph != program.name
    if is_other:
        owner = "another unnamed graph" if thread.graph == DEFAULT_GRAPH_NAME else f"graph {thread.graph!r}"
        raise GraphChanged(
            f"Thread {thread.thread_id!r} has an unfinished run of {owner}. Nothing ran or was changed. Use another "
            "thread id or, if this graph was renamed or moved, run "
            f"`signoff migrate GRAPH --graph {thread.graph}`."
        )
