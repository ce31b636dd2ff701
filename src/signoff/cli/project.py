"""Reading a `langgraph.json`: its graphs, its environment and the folders that its code is in."""

import inspect
import os
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from pathlib import Path
from types import ModuleType
from typing import Any

from signoff.cli import output, parsing
from signoff.cli.importing import application_code, import_file, import_from, import_source, search
from signoff.cli.output import Refusal

_READ = ("graphs", "env", "dependencies", "auth")
_FOR_AN_IMAGE = (
    *("$schema", "_INTERNAL_docker_tag", "api_version", "base_image", "dockerfile_lines", "image_distro"),
    *("keep_pkg_tools", "node_version", "pip_config_file", "pip_installer", "python_version", "source"),
)
_INSTEAD = {
    "checkpointer": "Threads are kept in --db, and `signoff prune` removes old ones.",
    "http": "Use the options of `signoff serve`, or mount signoff.server.create_app() in your own app.",
    "store": "Compile the graph with a store of its own, such as SqliteStore(path, index=...).",
    "webhooks": "Use --webhook.",
}


class Project:
    """A `langgraph.json`. Paths in it start at its folder."""

    def __init__(self, path: str) -> None:
        self.path = path
        file = Path(os.path.expanduser(path)).absolute()
        if not file.is_file():
            raise Refusal(f"There is no file {file}. Nothing ran. Check the path.")
        self._folder, settings = file.parent, parsing.json_option(f"@{file}", path)
        if not isinstance(settings, dict):
            raise self._invalid("must hold a JSON object")
        for key, value in settings.items():
            if key not in (*_READ, *_FOR_AN_IMAGE) and value not in (None, {}, []):
                raise Refusal(
                    f"{path} has the key {key!r}, which signoff cannot honour. Nothing ran. "
                    f"Remove it, or name the graph as app.py:graph. {_INSTEAD.get(key, '')}".rstrip()
                )
        self._settings: dict[str, Any] = settings
        self.graphs = self._graphs(settings.get("graphs"))
        """Each graph's name, and where it is, as `./agent.py:graph`."""

    def _invalid(self, problem: str) -> Refusal:
        return Refusal(f"{self.path} {problem}. Nothing ran.")

    def _graphs(self, listed: Any) -> dict[str, str]:
        if not listed or not isinstance(listed, dict):
            raise self._invalid('names no graphs. Write "graphs": {"agent": "./agent.py:graph"}')
        places = {name: entry.get("path") if isinstance(entry, dict) else entry for name, entry in listed.items()}
        for name, place in places.items():
            if not isinstance(place, str):
                raise self._invalid(f'does not say where graph {name!r} is. Write a path such as "./agent.py:graph"')
            if isinstance(listed[name], dict) and (others := listed[name].keys() - {"path", "description"}):
                raise self._invalid(f"gives graph {name!r} the key {min(others)!r}, which signoff cannot honour")
        return {name: str(place) for name, place in places.items()}

    def enter(self) -> None:
        """Set the variables that the environment lacks, and let Python find the project's own packages."""
        if self._settings.get("auth"):
            output.note(
                f'Warning: the "auth" of {self.path} is not run, so it lets nobody in and nodes get no '
                "langgraph_auth_user. The SDK routes are for signoff's own operators, who see every thread. "
                "Add one with `signoff users add NAME --role operator`."
            )
        for name, value in self._variables().items():
            if name.startswith("SIGNOFF_") and name not in os.environ:
                raise self._invalid(
                    f'sets {name} in "env", where commands such as `signoff inbox` would miss it. Export it instead'
                )
            os.environ.setdefault(name, value)
        dependencies = self._settings.get("dependencies") or []
        if not isinstance(dependencies, list) or not all(isinstance(entry, str) for entry in dependencies):
            raise self._invalid('must have a list of strings under "dependencies"')
        for folder in [self._folder / entry for entry in (*dependencies, ".") if entry.startswith(".")]:
            for root in (folder / "src", folder):
                if root.is_dir():
                    search(root.resolve())

    def _variables(self) -> dict[str, str]:
        from dotenv import dotenv_values

        env = self._settings.get("env") or {}
        if isinstance(env, str):
            if not (file := self._folder / env).is_file():
                # Such a file is seldom committed, and a deployment sets the variables in other ways.
                output.note(f"Warning: {self.path} names {file}, which does not exist. No variables were read.")
                return {}
            found = dotenv_values(file, encoding="utf-8-sig")
            return {name: value for name, value in found.items() if value is not None}
        if not isinstance(env, dict) or not all(isinstance(value, str) for value in env.values()):
            raise self._invalid('must have a file\'s path or an object of strings under "env"')
        return env

    def module(self, source: str) -> ModuleType:
        """Import a file under the name that the project's other modules know it by."""
        if not source.endswith(".py"):
            return import_source(source)
        file = Path(os.path.normpath(self._folder / source))
        root = next(folder for folder in file.parents if not (folder / "__init__.py").is_file())
        if root == file.parent and file.is_relative_to(self._folder):
            search(root)
            root = self._folder / "src" if file.is_relative_to(self._folder / "src") else self._folder
        with application_code(f"import {source}"):
            return import_file(file) if root == file.parent else import_from(root, file)


def built(found: Any, place: str) -> Any:
    """The graph that a builder compiles to, or that a factory makes. Anything else is returned as it is."""
    from signoff.graph.compiled import CompiledStateGraph
    from signoff.graph.state import StateGraph

    with application_code(f"build {place}"):
        if callable(found) and not isinstance(found, CompiledStateGraph | type):
            found = _call_factory(found, place)
        return found.compile() if isinstance(found, StateGraph) else found


def _call_factory(factory: Any, place: str) -> Any:
    import asyncio
    import atexit

    from signoff.graph.signatures import signature_of

    parameters = signature_of(factory).parameters.values()
    needed = [each for each in parameters if each.default is each.empty and each.kind < each.VAR_POSITIONAL]
    if len(needed) > 1 or any("Runtime" in str(each.annotation) or each.name == "runtime" for each in needed):
        raise Refusal(f"The factory {place} may take a config and nothing else, since it is called once. Nothing ran.")
    made = factory(*({"configurable": {}} for _ in needed))
    if inspect.iscoroutine(made):
        return asyncio.run(made)
    if isinstance(made, AbstractContextManager):
        atexit.register(made.__exit__, None, None, None)
        return made.__enter__()
    if isinstance(made, AbstractAsyncContextManager):
        raise Refusal(
            f"The factory {place} is an async context manager, and what it opens would belong to another event loop "
            "than the runs. Nothing ran. Make it an `async def` that returns the graph, and connect inside the tools."
        )
    return made
