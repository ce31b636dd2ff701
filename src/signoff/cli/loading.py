"""Importing the application's graphs, and giving them a database."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
import sysconfig
import traceback
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from signoff.cli.options import db_location, open_db, sqlite_file
from signoff.cli.output import Refusal

if TYPE_CHECKING:
    from signoff.checkpoint.base import BaseCheckpointSaver
    from signoff.graph.compiled import CompiledStateGraph

    Graph = CompiledStateGraph[Any, Any, Any, Any]


def fault(error: BaseException) -> str:
    """An error in one line, with the last place in the application's code that it passed through."""
    libraries = ("<", str(Path(__file__).parents[1]), sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(libraries)]
    place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {' '.join(str(error).split())}{place}"


def _search(folder: str) -> None:
    if folder not in sys.path:
        sys.path.insert(0, folder)


def _import_file(path: Path) -> ModuleType:
    """Import a file under the name by which its classes are stored when it runs as a script."""
    if not path.is_file():
        raise Refusal(f"There is no file {path}. Nothing ran. Check the path.")
    if loaded := sys.modules.get(path.stem):
        if Path(getattr(loaded, "__file__", None) or "").resolve() == path.resolve():
            return loaded
        raise Refusal(
            f"Cannot import {path}: another module is already called {path.stem!r}. Nothing ran. "
            "Rename the file, or give it as package.module:graph."
        )
    _search(str(path.resolve().parent))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[path.stem]
        raise
    return module


def _import(source: str) -> ModuleType:
    try:
        with redirect_stdout(sys.stderr):
            if source.endswith(".py"):
                return _import_file(Path(os.path.expanduser(source)).absolute())
            _search(os.getcwd())
            return importlib.import_module(source)
    except Refusal:
        raise
    except (Exception, SystemExit) as error:
        raise Refusal(f"Cannot import {source}: {fault(error)}. Nothing ran.") from None


def load_graph(spec: str) -> Graph:
    """The compiled graph at `app.py:graph` or `package.module:graph`, as its module made it."""
    from signoff.graph.compiled import CompiledStateGraph

    source, _, name = (part.strip() for part in spec.replace("：", ":").rpartition(":"))
    if not source or not name.isidentifier():
        raise Refusal(f"{spec!r} does not name a graph. Write app.py:graph or package.module:graph.")
    names = vars(_import(source))
    if isinstance(found := names.get(name), CompiledStateGraph):
        return found
    kind = f"{type(found).__module__}.{type(found).__qualname__}"
    problem = f"{spec} is a {kind}, not a compiled signoff graph" if name in names else f"{source} has no {name!r}"
    graphs = ", ".join(key for key, value in names.items() if isinstance(value, CompiledStateGraph))
    advice = f"Its graphs are: {graphs}" if graphs else "Name what signoff's StateGraph.compile() returns"
    raise Refusal(f"{problem}. Nothing ran. {advice}.")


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


def load_graphs(
    specs: Sequence[str], db: str | None, *, create: bool = True
) -> tuple[list[Graph], BaseCheckpointSaver]:
    """The graphs, all on one durable database, and a saver on it: their own, else `--db`. `specs` may be empty."""
    graphs = [load_graph(spec) for spec in dict.fromkeys(specs)]
    saver = own_saver(graphs, db) or open_db(db, create=create)
    return [graph if _durable(graph) else graph.copy({"checkpointer": saver}) for graph in graphs], saver
