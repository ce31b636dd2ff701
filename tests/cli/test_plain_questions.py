"""A node gets only an answer that somebody wrote."""

import os
import pty

import pytest

from tests.cli.conftest import SHOP


def status(cli):
    return cli.json("history", "t")["status"]


@pytest.mark.parametrize(("verb", "sent"), [("approve", "确认"), ("reject", None)])
def test_yes_and_no_send_what_an_operator_declared(cli, each_db, verb, sent):
    id = cli.start("ask", value="转账?")
    assert "signoff answers ask work" in cli("approve", id).refusal()
    assert "signoff approve" not in cli("show", id).ok()
    cli("answers", "ask", "work", "--yes", '"确认"', "--no", "null", "--as", "olga").ok()
    assert cli.json("answers", "ask", "work") == {"yes": "确认", "no": None}
    assert f"signoff {verb} {id[:8]}" in (shown := cli("show", id).ok()) and 'sends "确认"' in shown
    assert "Its node gets" in cli(verb, id).ok()
    assert cli.json("run", f"{SHOP}:ask", "--thread", "t")["values"]["result"] == sent
    assert [event["actor"] for event in cli.json("audit") if event["kind"] == "declared"] == ["olga"]
    assert "run finished" in cli("show", id).ok() and "carried out" not in cli("inbox", "--decided").ok()


@pytest.mark.parametrize("verb", ["reject", "stop"])
def test_an_undeclared_no_stops_the_run(cli, each_db, verb):
    id = cli.start("ask", value="Wire it?")
    assert "stops the run" in cli("show", id).ok()
    assert "is cancelled" in cli(verb, id, "--as", "ana", "--comment", "Wrong account").ok()
    assert status(cli) == "cancelled"
    assert "ana stopped its run: Wrong account" in cli("show", id).ok()
    assert "stopped   ana  run stopped" in cli("inbox", "--decided").ok()


def test_a_breakpoint_can_be_stopped(cli):
    cli("stop", cli.start("stop")).ok()
    assert status(cli) == "cancelled"


def test_a_declaration_holds_for_later_questions_and_a_slip_is_pointed_out(cli):
    cli.start("nested", value="?")
    assert "Some wait at 'inner|work'" in cli("answers", "nested", "work", "--yes", "1").err
    cli("answers", "ask", "work", "--yes", "1").ok()
    cli("answers", "ask", "work", "--yes", "2").ok()
    cli("approve", cli.start("ask", "u", value="?")).ok()
    assert cli.finish("ask", "u") == 2


def test_the_codes_own_declaration_is_shown_to_win(cli):
    cli.start("declaring", value="?")
    ran = cli("answers", "ask", "work", "--yes", '"by hand"', "--no", "false")
    assert 'sends "by code"' in ran.ok() and "sends false" in ran.out and "wins" in ran.err


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--yes", "确认"], """--yes '"yes"'"""), (["--yes", "1", "--no", "1"], "both"), (["--no", '"x"'], "integer")],
)
def test_a_bad_declaration_is_refused(cli, options, cause):
    cli.start("ask", value="?", schema={"type": "integer"})
    assert cause in cli("answers", "ask", "work", *options).refusal()
    assert cli.json("answers", "ask", "work") == {}


def test_a_draft_is_sent_back_without_retyping(cli):
    id = cli.start("ask", value={"question": "Send it?", "draft": "{Dear Li,\n42"})
    assert "Text 2" in cli("show", id).ok()
    assert "no text 3" in cli("answer", id, "--text", 3).refusal()
    assert "either" in cli("answer", id).refusal()
    cli("answer", id, "--text", 2).ok()
    assert cli.finish("ask") == "{Dear Li,\n42"


@pytest.mark.parametrize("words", ["No, too expensive", "不同意，金额太高"])
def test_words_that_begin_with_a_no_need_an_option_without_a_terminal(cli, words):
    id = cli.start("ask", value="Pay?")
    refusal = cli("answer", id, words, input="send\n").refusal()
    assert "--stop" in refusal and "--as-written" in refusal and status(cli) == "paused"
    cli("answer", id, words, "--stop").ok()
    assert status(cli) == "cancelled" and words in cli.json("show", id)["reason"]
    cli("answer", cli.start("ask", "u", value="Pay?"), words, "--as-written").ok()
    assert cli.finish("ask", "u") == words


@pytest.mark.parametrize(
    ("typed", "decision"), [(b"yes\n STOP\n", "stopped"), (b"\nsend\n", "answered"), (b"\x04", None)]
)
def test_a_terminal_asks_whether_to_stop_or_to_send_them(cli, process, typed, decision):
    id = cli.start("ask", value="Pay?")
    keyboard, terminal = pty.openpty()
    child = process.start("answer", id, "No, too expensive", stdin=terminal)
    os.write(keyboard, typed)
    ran = process.end(child, None)
    os.close(keyboard), os.close(terminal)
    assert "[stop/send]" in ran.err and ran.code == (decision is None)
    assert cli.json("show", id)["view"]["decision"] == decision
