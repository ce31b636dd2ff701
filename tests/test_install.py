"""What pip installs works away from the checkout. No index is asked: requirements are linked from this environment."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import Distribution, distribution
from pathlib import Path

import httpx
import pytest
from packaging.requirements import Requirement

from tests.conftest import need
from tests.server.web.pages import visit

ROOT = Path(__file__).parent.parent
ENVIRON = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "SIGNOFF_", "GIT_"))}


def run(*command, cwd, input=""):
    return subprocess.run(command, cwd=cwd, env=ENVIRON, input=input, capture_output=True, encoding="utf-8")


def succeed(*command, cwd):
    ran = run(*command, cwd=cwd)
    assert ran.returncode == 0, ran.stderr


def pip(*args, cwd):
    succeed(sys.executable, "-m", "pip", *args, "--no-index", "--no-deps", "--no-build-isolation", cwd=cwd)


def required(package, extras, found):
    """Add to `found` whatever a package's metadata requires, directly or not."""
    for wanted in map(Requirement, package.requires or ()):
        applies = not wanted.marker or any(wanted.marker.evaluate({"extra": extra}) for extra in ("", *extras))
        if applies and (key := (wanted.name, *sorted(wanted.extras))) not in found:
            found[key] = distribution(wanted.name)
            required(found[key], wanted.extras, found)
    return found


class Environment:
    """A new virtual environment that holds signoff, what it says it needs, and nothing else."""

    def __init__(self, folder, source, *extras):
        venv.create(folder, symlinks=True)
        paths = sysconfig.get_paths("venv", {"base": folder, "platbase": folder})
        self.folder, self.python, site = folder, Path(paths["scripts"], "python"), Path(paths["purelib"])
        pip("install", "--target", site, source, cwd=folder)
        # Its first line names the interpreter that ran pip, so the script is given to this one by hand.
        self.signoff = (self.python, site / "bin/signoff")
        for package in required(Distribution.at(next(site.glob("signoff-*.dist-info"))), extras, {}).values():
            for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
                if not (site / top).exists():
                    (site / top).symlink_to(package.locate_file(top))

    def run(self, *command, input=""):
        return run(*command, cwd=self.folder, input=input)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    pip("wheel", ROOT, cwd=folder)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def core(wheel, tmp_path_factory):
    return Environment(tmp_path_factory.mktemp("core"), wheel)


def assert_the_demo_runs(environment):
    ran = environment.run(*environment.signoff, "demo", "transfer", input="yes\n")
    assert (ran.returncode, ran.stdout.splitlines()[-1:]) == (0, ["transferred"]), ran.stderr


def test_the_demo_runs_from_a_wheel_without_extras(core):
    assert_the_demo_runs(core)


def test_the_demo_runs_from_a_git_url(tmp_path):
    need(shutil.which("git"), "git")
    clone = tmp_path / "clone"
    shutil.copytree(ROOT / "src", clone / "src")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, clone)
    settings = ("-c", "user.name=Ana", "-c", "user.email=ana@example.com", "-c", "commit.gpgsign=false")
    for command in (["init"], ["add", "."], ["commit", "--no-verify", "--message", "Start"]):
        succeed("git", *settings, *command, cwd=clone)
    assert_the_demo_runs(Environment(tmp_path / "environment", f"git+{clone.as_uri()}"))


@pytest.mark.parametrize(
    ("args", "extra"),
    [
        (["serve"], "server"),
        (["demo", "--web"], "server"),
        (["inbox", "--db", "postgresql://127.0.0.1/db"], "postgres"),
    ],
    ids=["serve", "demo", "db"],
)
def test_a_command_that_needs_an_extra_says_how_to_install_it(core, args, extra):
    ran = core.run(*core.signoff, *args)
    assert (ran.returncode, ran.stderr.count("\n")) == (1, 1), ran.stderr
    assert f'pip install ".[{extra}]"' in ran.stderr


def test_an_import_that_needs_an_extra_says_how_to_install_it(core):
    error = core.run(core.python, "-c", "import signoff.checkpoint.postgres").stderr.splitlines()[-1]
    assert error.startswith("ImportError") and 'pip install ".[postgres]"' in error


def test_the_server_extra_brings_an_inbox_with_its_pages_and_styles(wheel, tmp_path):
    command = [*Environment(tmp_path, wheel, "server").signoff, "serve", "--port", "0", "--json"]
    with subprocess.Popen(command, cwd=tmp_path, env=ENVIRON, stdout=subprocess.PIPE) as server:
        try:
            started = json.loads(server.stdout.readline())
            with httpx.Client(base_url=started["url"], trust_env=False, timeout=60) as client:
                page = visit(client, started["sign_in_link"])
                page = page.press(next(iter(page.buttons)))
                assert (page.status, "Waiting" in page.text) == (200, True)
                assets = [client.get(link) for link in set(page.links) if link.startswith("/static/")]
                assert [(asset.status_code, bool(asset.content)) for asset in assets] == [(200, True)] * 6
        finally:
            server.kill()
