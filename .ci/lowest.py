"""Run the demo and the main commands once. `make lowest` does so on the lowest versions that pyproject.toml allows."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx

SIGNOFF = (sys.executable, "-m", "signoff")
GRAPH = f"{Path(__file__).resolve().parent.parent / 'examples/refunds.py'}:graph"
ENVIRON = {name: value for name, value in os.environ.items() if not name.startswith("SIGNOFF_")}


def signoff(*args: str, typed: str = "", status: int = 0) -> str:
    ran = subprocess.run([*SIGNOFF, *args], env=ENVIRON, input=typed, capture_output=True, text=True, timeout=60)
    assert ran.returncode == status, f"signoff {' '.join(args)} exited with {ran.returncode}:\n{ran.stderr}"
    return ran.stdout


def check_commands() -> None:
    assert "approve" in signoff("--help")
    signoff("approve", status=2)
    signoff("demo", "transfer", typed="y\n")
    signoff("run", GRAPH, "--thread", "A-1", "--input", '{"order": "A-1", "amount": 80, "agent": "sam"}')
    [question] = json.loads(signoff("inbox", "--json"))
    approve = ("approve", question["id"], "--as", "ana", "--group", "finance")
    signoff(*approve, "--args", '{"amount": "banana"}', status=1)
    signoff(*approve, "--args", '{"amount": 60}')
    signoff("worker", GRAPH, "--until-idle")
    assert " ran " in signoff("audit", "A-1")


def check_server() -> None:
    key = json.loads(signoff("users", "add", "olga", "--role", "operator", "--json"))["key"]
    command = [*SIGNOFF, "serve", GRAPH, "--port", "0", "--json"]
    with subprocess.Popen(command, env=ENVIRON, stdout=subprocess.PIPE) as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            with httpx.Client(base_url=url, headers={"x-api-key": key}, trust_env=False, timeout=30) as client:
                for path in ("/healthz", "/metrics", "/api/questions"):
                    client.get(path).raise_for_status()
                assert "A-1" in client.post("/threads/search", json={}).raise_for_status().text
                assert "refund" in client.get("/decided").raise_for_status().text
        finally:
            server.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        check_commands()
        check_server()
    print("The demo and the commands work.")
