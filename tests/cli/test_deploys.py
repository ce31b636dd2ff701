"""`check` and `migrate` as a deploy uses them."""

import json
import shlex
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from signoff import Inbox
from signoff.checkpoint.base import database_of, open_saver
from signoff.graph import START, StateGraph
from signoff.types import Command, interrupt
from tests.approvals.support import Hold, T, chain
from tests.cli import shop
from tests.cli.conftest import SHOP, wait_for
from tests.storage.commit import payments

HERE = __name__
odd = StateGraph(shop.State).add_node("审核 it's", shop._ask).add_edge(START, "审核 it's").compile(name="my graph")
hidden = chain(None, ("call", lambda state: chain(None, ("ask", lambda state: interrupt("?"))).invoke(state)))
payouts = StateGraph(payments.State).add_node("check", payments.review).add_edge(START, "check").compile(name="payouts")

AGENTS = """
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import StructuredTool
from signoff.prebuilt import ApprovalMiddleware
from tests.prebuilt.kit import Scripted, asks, call

def build(name, **options):
    tool = StructuredTool.from_function(lambda: "done", name="TOOL", description="A tool.")
    return create_agent(Scripted(script=[asks(call("TOOL"))]), [tool], name=name, **options)

theirs = build("theirs", middleware=[HumanInTheLoopMiddleware({"TOOL": True})])
ours = build("ours", middleware=[ApprovalMiddleware({"TOOL": True})])
stopped = build("stopped", interrupt_before=["tools"])

if __name__ == "__main__":
    from signoff.checkpoint.sqlite import SqliteSaver
    for graph in (theirs, ours, stopped):
        config = {"configurable": {"thread_id": graph.name}}
        graph.copy({"checkpointer": SqliteSaver("signoff.db")}).invoke({"messages": ["go"]}, config)
"""


def suggested(ran):
    assert ran.code == 1
    [line] = [line for line in ran.out.splitlines() if "signoff migrate" in line]
    return shlex.split(line)[1:]


def test_the_commands_that_check_prints_move_the_threads(cli, each_db):
    question = cli.start("ask", value="?")
    for _ in ("graph", "node"):
        assert "Moved 1 thread" in cli(*suggested(cli("check", f"{HERE}:odd")), "--as", "ops").ok()
    assert "can resume every" in cli("check", f"{HERE}:odd").ok()
    cli("answer", question, "fine").ok()
    assert cli.json("run", f"{HERE}:odd", "--thread", "t")["values"]["result"] == "fine"
    assert [event["kind"] for event in cli.json("audit", "--actor", "ops")] == ["migrated"] * 2


def test_threads_of_a_graph_that_was_not_given_fail_the_check_unless_it_is_ignored(cli):
    cli.start("ask", value="?")
    failed = cli("check", f"{SHOP}:refund")
    assert failed.code == 1 and "--ignore-graph ask" in failed.out
    assert cli.json("check", f"{SHOP}:refund", "--ignore-graph", "ask") == []
    assert "both" in cli("check", f"{SHOP}:renamed", "--ignore-graph", "ask").refusal()


def test_a_thread_that_could_not_be_checked_is_never_called_fine(cli):
    cli("run", f"{HERE}:hidden", "--thread", "t", "--input", "{}").ok()
    failed, allowed = cli("check", f"{HERE}:hidden"), cli("check", f"{HERE}:hidden", "--allow-unchecked")
    assert (failed.code, allowed.code) == (1, 0) and "--allow-unchecked" in failed.err
    assert "not checked" in allowed.out and "can resume" not in allowed.out
    assert [one["checked"] for one in cli.json("check", f"{HERE}:hidden", "--allow-unchecked")] == [False]


def test_check_finds_a_renamed_tool_of_create_agent(process):
    source, names = AGENTS.replace('__name__ == "__main__"', "RUNS"), ["ours", "stopped", "theirs"]
    Path("old.py").write_text(source.replace("TOOL", "refund").replace("RUNS", "True"))
    Path("new.py").write_text(source.replace("TOOL", "pay_back").replace("RUNS", "False"))
    process("check", *(f"old.py:{name}" for name in names)).ok()
    found = json.loads(process("check", *(f"new.py:{name}" for name in names), "--json").out)
    assert [(one["thread_id"], "tool 'refund'" in one["reason"]) for one in found] == [(name, True) for name in names]
    Path("bare.py").write_text(source.replace("[tool]", "[]").replace("stopped = ", "# ").replace("RUNS", "False"))
    ignored = ("--ignore-graph", "ours", "--ignore-graph", "stopped")
    assert "tool 'refund'" in process("check", "bare.py:theirs", *ignored).out


def test_a_dry_run_lists_the_threads_and_changes_nothing(cli):
    cli.start("ask", "线程", value="?")
    command = "migrate", f"{SHOP}:renamed", "--node", " work ＝ other"
    assert cli(*command, "--dry-run").ok().startswith("线程\nWould move 1 thread")
    assert cli.json(*command) == {"migrated": ["线程"], "unchanged": 0, "running": [], "dry_run": False}


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ([], "Say what was renamed"),
        (["--node", "work"], "two names"),
        (["--node", "work=othre"], "['other']"),
        (["--node", "work=other", "--node", "work=more"], "two new names"),
        (["--graph", " "], "non-empty"),
    ],
)
def test_a_bad_mapping_is_refused(cli, options, why):
    cli.start("ask", value="?")
    assert why in cli("migrate", f"{SHOP}:renamed", *options).refusal()
    cli("check", f"{SHOP}:ask").ok()


def test_a_running_thread_is_named_and_fails_the_command(cli):
    hold = Hold()
    with open_saver("signoff.db") as saver, ThreadPoolExecutor() as beside:
        beside.submit(chain(saver, ("work", lambda state: hold()), name="ask").invoke, {"log": []}, T)
        with hold.holding():
            ran = cli("migrate", f"{SHOP}:renamed", "--node", "work=other")
    assert ran.code == 1 and "Skipped 't', which is running" in ran.out and "Run the same command" in ran.err


def test_a_migration_that_is_killed_halfway_and_run_again_loses_and_repeats_nothing(process, each_db, tmp_path):
    command = "migrate", f"{HERE}:payouts", "--graph", "payments", "--node", "review=check", "--json"
    with open_saver(each_db) as saver:
        job, inbox, db = payments.Payments(saver, tmp_path), Inbox(saver), database_of(saver)
        asked = {f"t{n:04}": job.ask(f"t{n:04}") for n in range(1000)}

        def moved():
            return db.read(lambda tx: tx.rows("SELECT count(*) FROM signoff_threads WHERE graph = 'payouts'"))[0][0]

        child = process.start(*command)
        wait_for(lambda: moved() >= 300)
        child.kill()
        child.wait()
        again = json.loads(process(*command).ok())
        assert 300 <= again["unchanged"] == 1000 - len(again["migrated"]) < 1000
        assert {q.thread_id: q.id for q in inbox.pending(graph="payouts", limit=2000) if q.node == "check"} == asked
        assert [event.kind for event in inbox.audit()].count("migrated") == 1000
        job.graph = payouts.copy({"checkpointer": saver})
        for name, question in asked.items():
            assert job.invoke(name, Command(resume={question: True}, actor="ana"))["log"] == ["approved", "ana"]
        assert len(job.entries("draft")) == len(job.entries("decided")) == 1000
