"""Importing the application's modules."""

import importlib
import importlib.util
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType

from signoff.cli.output import Refusal


def fault(error: BaseException) -> str:
    """An error in one line, with the last place in the application's code that it passed through."""
    libraries = ("<", str(Path(__file__).parents[1]), sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(libraries)]
    place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {' '.join(str(error).split())}{place}"


def search(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def import_file(path: Path) -> ModuleType:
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
    search(path.resolve().parent)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[path.stem]
        raise
    return module


def import_from(root: Path, path: Path) -> ModuleType:
    """Import a file as a module of the packages between `root` and it."""
    if not path.is_file():
        raise Refusal(f"There is no file {path}. Nothing ran. Check the path.")
    search(root)
    name = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
    module = importlib.import_module(name)
    if Path(module.__file__ or "").resolve() != path.resolve():
        raise Refusal(f"Cannot import {path}: another module is already called {name!r}. Nothing ran. Rename it.")
    return module


@contextmanager
def application_code(purpose: str) -> Iterator[None]:
    """Keep what the application prints off standard output, and turn its errors into a refusal."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except Refusal:
        raise
    except (Exception, SystemExit) as error:
        raise Refusal(f"Cannot {purpose}: {fault(error)}. Nothing ran.") from None


def import_source(source: str) -> ModuleType:
    """Import `app.py` or `package.module`."""
    with application_code(f"import {source}"):
        if source.endswith(".py"):
            return import_file(Path(os.path.expanduser(source)).absolute())
        search(Path.cwd())
        return importlib.import_module(source)
