"""Looking at the modules of this process, without importing any."""

import os
import sys
from typing import Any


def loaded(name: str) -> Any:
    """A module that has been imported, or None. If another thread is still importing it, this waits for that."""
    module = sys.modules.get(name)
    if module is not None and getattr(getattr(module, "__spec__", None), "_initializing", False):
        __import__(name)
    return module


def _script_name() -> str:
    """What the running script is called when another process imports it."""
    main = sys.modules.get("__main__")
    if spec := getattr(main, "__spec__", None):
        return str(spec.name)
    return os.path.splitext(os.path.basename(getattr(main, "__file__", None) or "__main__"))[0]


def module_name(name: str) -> str:
    """A module's name in every process."""
    return _script_name() if name == "__main__" else name
