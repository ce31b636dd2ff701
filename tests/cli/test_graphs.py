import json
import signal
import subprocess
import sys

import pytest

from signoff.cli.parsing import MAX_JSON_BYTES
from tests.cli.conftest import ROOT, SHOP, wait_for

APP = """
from dataclasses import dataclass
from typing import Any, TypedDict

from neighbour import PRICE
from signoff.checkpoint.base import open_saver
from signoff.graph import START, StateGraph
from signoff.types import interrupt

@dataclass
class Order:
    price: int

class State(TypedDict, total=False):
    order: Any
    paid: int

def order(state):
    return {"order": Order(PRICE)}

def pay(state):
    return {"paid": state["order"].price * interrupt("How many?")}

print("chatter from the import")
graph = StateGraph(State).add_sequence([order, pay]).add_edge(START, "order").compile(open_saver(%r), name="app")

if __name__ == "__main__":
    graph.invoke({}, {"configurable": {"thread_id": "t"}})
"""


@pytest.fixture
def app(tmp_path, db_url):
    """A script in another folder, with a database of its own."""
    (tmp_path / "code").mkdir()
    (tmp_path / "code/neighbour.py").write_text("PRICE = 7")
    (tmp_path / "code/app.py").write_text(APP % db_url, "utf-8")
    return "code/app.py"


def test_a_thread_that_a_script_started_is_finished_by_the_command(cli, process, app, db_url, tmp_path):
    subprocess.run([sys.executable, app], check=True, capture_output=True)
    cli("answer", cli.json("inbox", "--db", db_url)[0]["id"], "3", "--db", db_url).ok()
    assert cli.json("history", "t", "--db", db_url)["steps"][-1]["values"] == {"order": {"price": 7}}
    assert json.loads(process("run", f"{app}:graph", "--thread", "t", "--json").ok())["values"]["paid"] == 21
    assert not (tmp_path / "signoff.db").exists()


def test_a_graph_with_its_own_database_takes_no_other(process, app, db_url, tmp_path):
    refused = process("worker", f"{app}:graph", "--db", "other.db")
    assert refused.code == 1 and "keeps its threads in" in refused.err and not (tmp_path / "other.db").exists()
    same = (
        db_url.replace("postgresql:", "postgres:") if "://" in db_url else f"sqlite:///code/../{db_url.split('/')[-1]}"
    )
    assert "is paused" in process("run", f"{app}:graph", "--input", "{}", "--db", same).ok()


def test_run_makes_a_new_thread_each_time_and_keeps_json_clean(cli):
    first, second = (cli("run", f"{SHOP}:echo", "--input", '{"value": "张三"}', "--json") for _ in range(2))
    assert json.loads(first.ok())["values"]["result"] == "张三" and "chatter" in first.err
    assert json.loads(first.out)["thread_id"] != json.loads(second.ok())["thread_id"]


def test_run_drives_async_nodes(cli):
    cli("answer", cli.start("awaited"), "yes").ok()
    assert cli.finish("awaited") == "yes"


def test_the_context_reaches_the_nodes_under_run_and_worker(cli, process):
    ran = cli.json("run", f"{SHOP}:greet", "--input", "{}", "--context", '{"name": "East"}')
    assert ran["values"]["result"] == "East"
    cli("answer", cli.start("greet", value=True), "yes").ok()
    process("worker", f"{SHOP}:greet", "--until-idle", "--context", '{"name": "West"}').ok()
    assert cli.json("history", "t")["steps"][-1]["values"]["result"] == "West"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_input_is_read_from_a_file_or_a_pipe_as_editors_save_it(cli, tmp_path, encoding):
    content = '\r\n{\r\n\t"value": "张三"\r\n}\r\n'.encode(encoding)
    (tmp_path / "输入 1.json").write_bytes(content)
    for source in ("@输入 1.json", "@-"):
        assert cli.json("run", f"{SHOP}:echo", "--input", source, input=content)["values"]["result"] == "张三"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"\r\n", "it is empty"),
        (b'{"value": 1,\nx}', "line 2"),
        (b'{"value": 1, "value": 2}', "twice"),
        (b'{"value": NaN}', "finite"),
        (b'{"value": 1e999}', "finite"),
        (b'{"valeu": 1}', "unknown key 'valeu'"),
        (b"[1]", "JSON object"),
        (b"null", "is null"),
        ('{"value": "张三"}'.encode("gbk"), "save the file as UTF-8"),
        (b'{"value":' * 65 + b"1" + b"}" * 65, "64 levels"),
        (b"[" * 10**6, "64 levels"),
        (b" " * MAX_JSON_BYTES + b"{}", "16 MiB"),
        (None, "No such file"),
    ],
    ids=range(14),
)
def test_bad_input_is_refused_before_anything_is_made(cli, tmp_path, content, cause):
    if content is not None:
        (tmp_path / "in.json").write_bytes(content)
    assert cause in cli("run", f"{SHOP}:echo", "--input", "@in.json").refusal()
    assert not (tmp_path / "signoff.db").exists()


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("app.py", "app.py:graph"),
        ("missing.py:graph", "no file"),
        ("no_such.module:graph", "No module named 'no_such'"),
        (f"{SHOP}:typo", "Its graphs are: refund, ask"),
        (f"{SHOP}:unbuilt", "not a compiled"),
        ("broken.py:graph", "broken.py, line 2"),
        ("json.py:graph", "already called 'json'"),
    ],
)
def test_a_graph_that_cannot_be_loaded_is_refused_with_the_cause(cli, tmp_path, spec, cause):
    (tmp_path / "broken.py").write_text("x = 1\nx / 0")
    (tmp_path / "json.py").touch()
    assert cause in cli("run", spec, "--input", "{}").refusal()


def test_run_without_input_needs_a_thread_that_exists(cli):
    assert "--input" in cli("run", f"{SHOP}:ask").refusal()
    cli.start("ask", value="?")
    assert "no thread 'typo'" in cli("run", f"{SHOP}:ask", "--thread", "typo").refusal()
    assert "'work'" in cli("run", f"{SHOP}:renamed", "--thread", "t").refusal()


def test_ctrl_c_during_a_run_says_how_to_go_on(process, tmp_path):
    child = process.start("run", f"{SHOP}:slow", "--thread", "t", "--input", '{"path": "running"}')
    wait_for((tmp_path / "running").exists)
    child.send_signal(signal.SIGINT)
    stopped = process.end(child)
    assert stopped.code == 130 and stopped.err.endswith(f"To go on: signoff run {SHOP}:slow --thread t\n")


def test_a_worker_carries_out_decisions_until_it_is_told_to_stop(cli, process, each_db):
    questions = cli.start("refund", "a", args={"amount": 5}), cli.start("ask", "b", value="?")
    worker = process.start("worker", f"{SHOP}:refund", f"{SHOP}:ask", "--concurrency", 2, "--json")
    cli("approve", questions[0]).ok()
    cli("answer", questions[1], "1").ok()
    wait_for(lambda: all(cli.json("history", thread)["status"] == "done" for thread in "ab"))
    worker.terminate()
    log = [json.loads(line)["message"] for line in process.end(worker).ok().splitlines()]
    assert log[0].startswith("Working on 'refund', 'ask'") and log[-1] == "Stopped."


def test_a_workers_log_carries_no_escape_codes(cli, process):
    cli("run", f"{SHOP}:fragile", "--thread", "t", "--input", '{"path": "missing"}').refusal()
    cli("retry", "t").ok()
    log = process("worker", f"{SHOP}:fragile", "--until-idle").err
    assert "RuntimeError: the bank is \\x1b[31mdown" in log and "\x1b" not in log


def test_a_worker_refuses_what_it_could_not_do(cli):
    assert "Two graphs" in cli("worker", f"{SHOP}:ask", f"{SHOP}:renamed").refusal()
    assert "concurrency" in cli("worker", f"{SHOP}:ask", "--concurrency", 0).refusal()


def test_check_lists_the_threads_that_new_code_would_strand(cli, each_db):
    cli.start("ask", "线程", value="?")
    assert "can resume every" in cli("check", f"{SHOP}:ask").ok()
    assert cli.json("check", f"{SHOP}:ask") == []
    text, as_json = cli("check", f"{SHOP}:renamed"), cli("check", f"{SHOP}:renamed", "--json")
    assert (text.code, as_json.code) == (1, 1) and "线程    it waits at node 'work'" in text.out
    assert [one["thread_id"] for one in json.loads(as_json.out)] == ["线程"]


def test_draw_prints_mermaid_and_makes_no_database(cli, tmp_path):
    assert "__start__ --> inner;" in cli("draw", f"{SHOP}:nested").ok()
    assert "inner:work" in cli.json("draw", f"{SHOP}:nested", "--xray", "--db", "x.db")["nodes"]
    assert list(tmp_path.iterdir()) == []


def test_the_refunds_example_runs_as_a_script():
    ran = subprocess.run([sys.executable, ROOT / "examples/refunds.py"], capture_output=True, text=True, check=True)
    assert ran.stdout.count("Paid $60.00") == 1 and "'status': 'refunded'" in ran.stdout


def test_the_refunds_example_pays_once_what_two_people_approved(cli, process, each_db):
    graph, asked = f"{ROOT}/examples/refunds.py:graph", {}
    for thread, amount in [("large", 800), ("raised", 80)]:
        ticket = json.dumps({"order": thread, "amount": amount, "agent": "sam"})
        asked[thread] = cli.json("run", graph, "--thread", thread, "--input", ticket)["questions"][0]["id"]
    finance = ["--group", "finance"]
    assert "made this request" in cli("approve", asked["large"], "--as", "sam", *finance).refusal()
    assert "maximum" in cli("approve", asked["raised"], *finance, "--args", '{"amount": 1e6}').refusal()
    cli("approve", asked["raised"], "--as", "ana", *finance, "--args", '{"amount": 900}').ok()
    for name in ("ana", "ben"):
        cli("approve", asked["large"], "--as", name, *finance).ok()
    [payment] = process("worker", graph, "--until-idle").ok().splitlines()
    assert payment.startswith("Paid $800.00 for order 'large'")
    assert cli.json("history", "raised")["steps"][-1]["values"]["status"].startswith("refused")
