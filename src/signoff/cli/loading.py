"""Importing the application's graphs, and giving them a database."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from signoff.cli.importing import import_source
from signoff.cli.options import db_location, open_db, sqlite_file
from signoff.cli.output import Refusal
from signoff.cli.project import Project, built
from signoff.integrations.hook import install

if TYPE_CHECKING:
    from signoff.checkpoint.base import BaseCheckpointSaver
    from signoff.graph.compiled import CompiledStateGraph

    Graph = CompiledStateGraph[Any, Any, Any, Any]


def _split(spec: str) -> tuple[str, str]:
    source, _, name = spec.replace("：", ":").rpartition(":")
    return source.strip(), name.strip()


def _in_project(spec: str) -> tuple[str, str | None] | None:
    """The file and the graph's name, if any, in `langgraph.json` or `langgraph.json:name`."""
    path, colon, name = spec.replace("：", ":").strip().partition(".json:")
    if colon:
        return f"{path}.json", name.strip()
    return (spec.strip(), None) if path.endswith(".json") else None


def _graph_at(spec: str, project: Project | None = None) -> Graph:
    """The compiled graph at `app.py:graph` or `package.module:graph`. A project may name a builder or a factory."""
    from signoff.graph.compiled import CompiledStateGraph

    source, name = _split(spec)
    if not source or not name.isidentifier():
        raise Refusal(f"{spec!r} does not name a graph. Write app.py:graph, package.module:graph or langgraph.json.")
    names = vars(project.module(source) if project else import_source(source))
    found = built(names.get(name), spec) if project else names.get(name)
    if isinstance(found, CompiledStateGraph):
        return found
    kind = f"{type(found).__module__}.{type(found).__qualname__}"
    problem = f"{spec} is a {kind}, not a compiled signoff graph" if name in names else f"{source} has no {name!r}"
    graphs = ", ".join(key for key, value in names.items() if isinstance(value, CompiledStateGraph))
    advice = f"Its graphs are: {graphs}" if graphs else "Name what signoff's StateGraph.compile() returns"
    raise Refusal(f"{problem}. Nothing ran. {advice}.")


def _graphs_at(spec: str, only_one: bool = False) -> list[Graph]:
    from signoff.model.text import checked_name

    if (named := _in_project(spec)) is None:
        return [_graph_at(spec)]
    project, name = Project(named[0]), named[1]
    names = list(project.graphs) if name is None else [name]
    if names[0] not in project.graphs or (only_one and len(names) > 1):
        problem = "has several graphs" if name is None else f"has no graph {name!r}"
        known = ", ".join(project.graphs)
        raise Refusal(f"{project.path} {problem}. Nothing ran. Write {project.path}:NAME with one of: {known}.")
    project.enter()
    return [
        _graph_at(project.graphs[key], project).copy({"name": checked_name(key, "A graph's name")}) for key in names
    ]


def _install() -> None:
    try:
        install()
    except RuntimeError:
        raise Refusal(
            "Something imported langgraph while Python started, so signoff cannot take its place. Nothing ran. "
            "Look in sitecustomize and in tracing agents, or pass --no-install."
        ) from None


def load_graph(spec: str, no_install: bool) -> Graph:
    """The one graph that a `GRAPH` names."""
    if not no_install:
        _install()
    return _graphs_at(spec, only_one=True)[0]


def load_graphs(specs: Sequence[str], no_install: bool) -> dict[str, list[Graph]]:
    """The graphs that each `GRAPH` names."""
    if specs and not no_install:
        _install()
    return {spec: _graphs_at(spec) for spec in dict.fromkeys(specs)}


def _durable(graph: Graph) -> BaseCheckpointSaver | None:
    from signoff.checkpoint.base import BaseCheckpointSaver, database_of

    saver = graph.checkpointer
    return saver if isinstance(saver, BaseCheckpointSaver) and database_of(saver).durable else None


def _is_at(db: str, location: str) -> bool:
    from signoff.checkpoint.base import database_of, is_postgres

    given = db_location(db)
    if not (is_postgres(given) and is_postgres(location)):
        return sqlite_file(given) == location
    with open_db(given) as saver:
        return database_of(saver).location == location


def own_saver(graphs: Sequence[Graph], db: str | None) -> BaseCheckpointSaver | None:
    """The durable checkpointer that the graphs bring, if any. Two databases, or another `--db`, are refused."""
    from signoff.checkpoint.base import database_of

    homes = {database_of(saver).location: (graph, saver) for graph in graphs if (saver := _durable(graph))}
    if len(homes) > 1:
        raise Refusal(f"These graphs use different databases: {', '.join(homes)}. Nothing ran. Give each a process.")
    for location, (graph, saver) in homes.items():
        if db is not None and not _is_at(db, location):
            raise Refusal(
                f"Graph {graph.name!r} keeps its threads in {location}, but --db or SIGNOFF_DB names another "
                "database. Nothing ran. Leave that out, or compile the graph without a checkpointer."
            )
        return saver
    return None


def on_database(
    loaded: Mapping[str, Sequence[Graph]], db: str | None, *, create: bool = True
) -> tuple[list[Graph], BaseCheckpointSaver]:
    """The graphs, all on one durable database, and a saver on it: their own, else `--db`. There may be no graphs."""
    from signoff.checkpoint.base import database_of
    from signoff.store.base import BaseStore

    found = [(spec, graph) for spec, graphs in loaded.items() for graph in graphs]
    saver = own_saver([graph for _, graph in found], db) or open_db(db, create=create)
    ready = []
    for spec, graph in found:
        if graph.store is None and _in_project(spec):
            # A project is written for a server that gives every graph a store.
            graph = graph.copy({"store": BaseStore(database_of(saver))})
        ready.append(graph if _durable(graph) else graph.copy({"checkpointer": saver}))
    return ready, saver
