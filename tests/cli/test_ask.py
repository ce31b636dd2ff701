"""`signoff ask` runs a command once after a yes, and its record says what happened."""

import json
import shlex
import signal
import sys
from pathlib import Path

import pytest

from signoff import Inbox
from tests.cli.conftest import SHOP, wait_for

NOTING = [sys.executable, "-c", "import sys; print(*sys.argv[2:], file=open('ledger', 'a')); exit(int(sys.argv[1]))"]


@pytest.fixture
def inbox():
    with Inbox("signoff.db") as inbox:
        yield inbox


def asked(inbox, child):
    wait_for(lambda: inbox.pending() or child.poll() is not None)
    return inbox.pending()[0]


@pytest.mark.parametrize(("status", "outcome"), [(0, "carried_out"), (3, "failed")])
def test_the_command_that_was_shown_runs_once_with_no_shell(inbox, process, cli, status, outcome):
    command = [*NOTING, str(status), "$HOME; 你好", "--key"]
    words = ["ask", "deploy", "--key", "41", "--as", "cron", "--args", '{"version": 41}', "--", *command]
    question = asked(inbox, child := process.start(*words))
    assert question.value["args"] == {"command": shlex.join(command), "directory": str(Path.cwd()), "version": 41}
    assert "worker" not in cli("approve", question.id, "--as", "ana").ok()
    assert (process.end(child).code, cli(*words).code, cli(*words, "more").code) == (status, 123, 123)
    assert Path("ledger").read_text("utf-8") == "$HOME; 你好 --key\n"
    assert inbox.get(question.id).view.outcome == outcome


def test_a_no_and_an_expiry_run_nothing_and_have_their_own_statuses(inbox, process, cli):
    child = process.start("ask", "deploy", "--", *NOTING, 0)
    inbox.reject(asked(inbox, child).id, actor="ana", comment="Not on a Friday")
    refused = process.end(child)
    assert (refused.code, "Not on a Friday" in refused.err) == (121, True)
    assert cli("ask", "deploy", "--timeout", "0s", "--", *NOTING, 0).code == 122
    assert not Path("ledger").exists()


@pytest.mark.parametrize(
    ("words", "status"),
    [
        (["--editable", "--", *NOTING], 1),
        (["--args", '{"command": "ls"}', "--", *NOTING], 1),
        (["--escalate-to", "olga"], 1),
        (["--url", "http://127.0.0.1:1"], 1),
        (["--", "no-such-program"], 127),
    ],
)
def test_what_could_not_run_as_shown_is_not_asked(inbox, cli, words, status):
    assert (cli("ask", "deploy", *words).code, inbox.pending()) == (status, [])


@pytest.mark.parametrize(("key", "status"), [([], "cancelled"), (["--key", "k"], "pending")])
def test_a_stopped_wait_keeps_only_a_request_that_a_key_can_take_up(inbox, process, key, status):
    question = asked(inbox, child := process.start("ask", "deploy", *key, "--", *NOTING, 0))
    child.terminate()
    assert (process.end(child).code, inbox.get(question.id).status) == (143, status)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_reaches_the_running_command_and_is_reported(inbox, process, number):
    sleeping = [sys.executable, "-uc", "import time; print(); time.sleep(100)"]
    child = process.start("ask", "deploy", "--", *sleeping, start_new_session=True, preexec_fn=_hear_ctrl_c)
    id = inbox.approve(asked(inbox, child).id, actor="ana").id
    child.stdout.readline()
    child.send_signal(number)
    assert process.end(child).code == 128 + number
    assert f"signal {number:d}" in inbox.get(id).view.actions[0].error


def _hear_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A shell's background jobs ignore it.


def test_a_wait_at_a_url_outlasts_a_restart_and_prints_the_edit(inbox, process, cli):
    env = {"SIGNOFF_API_KEY": cli.json("users", "add", "cron", "--role", "requester")["key"], "no_proxy": "*"}
    server = process.start("serve", "--port", 0, "--json")
    url = json.loads(server.stdout.readline())["url"]
    child = process.start("ask", "pay", "--args", '{"amount": 500}', "--editable", "--url", url, env=env)
    assert b"waits for a decision" in child.stderr.readline()
    server.terminate()
    assert process.end(server).code == 0
    question = inbox.approve(asked(inbox, child).id, actor="ana", args={"amount": 300})
    process.start("serve", "--port", url.rpartition(":")[2])
    assert json.loads(process.end(child).ok()) == {"amount": 300}
    assert (question.policy.requester, inbox.get(question.id).view.outcome) == ("cron", "unconfirmed")


def test_upkeep_leaves_an_open_request_whole_even_under_a_graphs_name(inbox, cli):
    question = inbox.ask("pay", key="k", actor="cron", source="old")
    cli("migrate", f"{SHOP}:ask", "--graph", "old").ok()
    cli("check", f"{SHOP}:ask").ok()
    assert "(source old)" in cli("show", question.id).ok()
    inbox.approve(question.id, actor="ana")
    assert inbox.begin(question.id)
