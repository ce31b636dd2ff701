"""`install()` lasts as long as its process, so these tests run their programs in processes of their own."""

import os
import subprocess
import sys
from textwrap import dedent

import pytest

from tests.cli.conftest import ROOT, _empty_folder, cli, process  # noqa: F401


@pytest.fixture
def python():
    """Runs a program to its end, and returns what it printed."""

    def run(source):
        path = os.pathsep.join(map(str, [ROOT / "src", ROOT]))
        command, env = [sys.executable, "-c", dedent(source)], {**os.environ, "PYTHONPATH": path}
        ran = subprocess.run(command, env=env, capture_output=True, encoding="utf-8", timeout=150)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    return run
