"""Agents that are written for LangChain, in processes of their own."""

import subprocess
import sys
from pathlib import Path

import pytest

from signoff import Inbox
from signoff.checkpoint.base import database_of, open_saver
from tests import postgres
from tests.approvals.support import kinds, until
from tests.cli.conftest import ROOT, process  # noqa: F401

# ruff: noqa: F811

APP = '''
import signoff; signoff.install()
import os, signal
from signoff.checkpoint.base import open_saver
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from tests.prebuilt.kit import Scripted, asks, call

def refund(amount: int) -> str:
    """Refund an order."""
    with open("paid", "a") as ledger:
        print(amount, file=ledger)
    os.kill(os.getpid(), signal.SIGKILL)

model = Scripted(script=["Refunded." if os.path.exists("paid") else asks(call("refund", amount=500))])
agent = create_agent(
    model, [refund], middleware=[HumanInTheLoopMiddleware({"refund": True})],
    checkpointer=open_saver(os.environ["SIGNOFF_DB"]), name="support",
).with_policy(timeout=86400)
'''


def test_the_readmes_agent_killed_in_its_tool_has_paid_once_and_one_answer_finishes_it(
    db_url, process, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SIGNOFF_DB", db_url)
    Path("app.py").write_text(APP)
    process("run", "app.py:agent", "--thread", "t", "--input", '{"messages": ["Refund me."]}', "--json").ok()
    with open_saver(db_url) as saver:
        inbox = Inbox(saver)
        inbox.approve(inbox.pending()[0].id, actor="ana")
        assert process("worker", "app.py:agent", "--until-idle").code == -9
        database_of(saver).write_one("UPDATE signoff_threads SET lease_until = ? WHERE lease_until > 0", [1])
        process.start("serve", "app.py:agent", "--port", postgres.free_port())
        (doubt,) = until(inbox.pending)
        inbox.answer(doubt.id, {"happened": True}, actor="ana")
        assert inbox.join("t", timeout=90).status == "done"
        assert (Path("paid").read_text(), kinds(inbox).count("started")) == ("500\n", 1)


@pytest.mark.timeout(600)
def test_decisions_hold_in_langchains_agents():
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", Path(__file__).with_name("installed_agents.py")]
    ran = subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8")
    assert ran.returncode == 0, ran.stdout + ran.stderr
