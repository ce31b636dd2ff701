"""LangGraph's real JavaScript client and its React hook. The promises are the names in js/clients.test.js."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.conftest import need
from tests.server.sdk.chat import agent


@pytest.fixture
def project(pytestconfig):
    """A copy of js/ with its packages, which are kept in pytest's cache."""
    need(shutil.which("node") and shutil.which("npm"), "Node (node and npm)")
    need(int(subprocess.check_output(["node", "--print", "parseInt(process.versions.node)"])) >= 20, "Node 20 or later")
    source, folder = Path(__file__).with_name("js"), pytestconfig.cache.mkdir("javascript")
    shutil.copytree(source, folder, dirs_exist_ok=True)
    installed, wanted = folder / "installed.json", (source / "package.json").read_bytes()
    if not installed.exists() or installed.read_bytes() != wanted:
        command = [shutil.which("npm"), "install", "--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund"]
        subprocess.run(command, cwd=folder, check=True, timeout=400)
        installed.write_bytes(wanted)
    return folder


@pytest.mark.timeout(700)
def test_the_javascript_client_and_its_hook_work(project, memory, serve):
    site = serve(agent(memory))
    env = os.environ | {"SIGNOFF_URL": site.url, "SIGNOFF_KEY": site.keys["operator"]}
    ran = subprocess.run(
        ["node", "--test-force-exit", "--test-reporter=spec", "clients.test.js"],
        cwd=project,
        env=env,
        capture_output=True,
        text=True,
        timeout=180,
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
