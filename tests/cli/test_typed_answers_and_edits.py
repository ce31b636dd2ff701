"""What a person sees and means in the terminal is what happens."""

import shlex

import pytest

from tests.cli.conftest import SHOP


@pytest.mark.parametrize(
    ("typed", "schema", "read"),
    [
        ("no", None, ["no", False]),
        ('"no"', None, ["no", False]),
        ("false", None, [False, False]),
        ("取消。", None, ["取消。", False]),
        ("确认\r\n", None, ["确认", True]),
        ("false", {"type": "string"}, ["false", False]),
        ("NO", {"enum": ["yes", "no"]}, ["no", False]),
        ("否", {"type": "boolean"}, [False, False]),
    ],
)
def test_a_typed_answer_is_trimmed_and_a_no_is_false(cli, typed, schema, read):
    cli("answer", cli.start("judge", schema=schema), typed).ok()
    assert cli.finish("judge") == read


def test_an_unseen_edit_is_shown_with_the_command_that_approves_it(cli):
    id = cli.start("refund", args={"iban": "DE01"}, terms={"editable": True, "quorum": 2})
    cli("approve", id, "--as", "ana", "--args", '{"iban": "XX99"}').ok()
    refusal = cli("approve", id, "--as", "ben li").refusal()
    assert 'iban: "DE01" -> "XX99"' in refusal
    cli(*shlex.split(refusal.partition("To approve this revision: signoff")[2])).ok()
    assert cli.finish("refund") == ["approved", {"iban": "XX99"}]


def test_a_question_that_is_asked_again_says_what_changed(cli, tmp_path):
    (price := tmp_path / "price").write_text("10")
    cli("answer", cli.start("quote", path=str(price)), "true").ok()
    price.write_text("900")
    (again,) = cli.json("run", f"{SHOP}:quote", "--thread", "t")["questions"]
    assert again["changes"] == [{"path": "price", "before": 10, "after": 900}]
    assert "price: 10 -> 900" in cli("show", again["id"]).ok()


def test_run_passes_a_breakpoint_in_the_name_of_one_of_its_approvers(cli, tmp_path):
    (tmp_path / "guarded.py").write_text(f"from {SHOP} import stop\ngraph = stop.with_policy(approvers=['group:ops'])")
    carry_on = "run", "guarded.py:graph", "--thread", "t"
    id = cli.json(*carry_on, "--input", "{}")["questions"][0]["id"]
    assert "may not decide" in cli(*carry_on, "--as", "bob").refusal()
    assert cli.json(*carry_on, "--as", "ana", "--group", "ops")["values"] == {"result": "went on"}
    assert cli.json("show", id)["votes"][0]["actor"] == "ana"
