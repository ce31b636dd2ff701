import getpass
import json
import shlex

import pytest

ARGS = {"order": "订单-1", "amount": 100}


def test_an_approval_by_prefix_is_carried_out_with_its_comment(cli, each_db):
    question = cli.start("refund", args=ARGS)
    assert question[:8] in cli("inbox").ok()
    assert "Approved" in cli("approve", f" {question[:6].upper()} ", "--as", "ana", "--comment", "好的").ok()
    assert cli("inbox").ok() == "No open questions.\n"
    assert cli.finish("refund") == ["approved", ARGS]
    [vote] = cli.json("show", question)["votes"]
    assert (vote["actor"], vote["verdict"], vote["comment"]) == ("ana", "approve", "好的")


def test_the_second_decision_is_refused_naming_the_first(cli, each_db):
    question = cli.start("refund", args=ARGS)
    cli("reject", question, "--as", "ana").ok()
    assert "ana already rejected" in cli("approve", question, "--as", "ben", "--json").refusal()
    assert cli.finish("refund")[0] == "rejected"
    assert "rejected  ana" in cli("inbox", "--decided").ok()


def test_of_simultaneous_commands_one_decides(cli, process, each_db):
    question = cli.start("refund", args=ARGS)
    children = [process.start("approve", question, "--as", name) for name in ("ana", "ben", "cy")]
    assert sorted(process.end(child).code for child in children) == [0, 1, 1]


def test_the_actor_is_the_login_name_unless_given(cli, monkeypatch):
    assert cli.json("approve", cli.start("refund", args=ARGS))["votes"][0]["actor"] == getpass.getuser()
    monkeypatch.setattr(getpass, "getuser", lambda: {}["uid"])
    assert "--as NAME" in cli("approve", cli.start("refund", "u", args=ARGS)).refusal()


def test_groups_and_a_quorum_decide_who_counts(cli, each_db):
    question = cli.start("refund", args=ARGS, terms={"approvers": ["group:finance"], "quorum": 2})
    for verb in ("approve", "reject"):
        refusal = cli(verb, question, "--as", "ana").refusal()
        assert "may not decide" in refusal and "--group NAME" in refusal
    assert "--group" not in cli("approve", question, "--as", "ana", "--group", "sales").refusal()
    assert cli.json("inbox", "--as", "ana") == []
    assert "1 of 2" in cli("approve", question, "--as", "ana", "--group", "finance").ok()
    assert [one["id"] for one in cli.json("inbox", "--as", "ben", "--group", "finance")] == [question]
    assert cli.json("approve", question, "--as", "ben", "--group", "group:finance")["outcome"] == "approved"


def test_show_says_what_will_happen_who_may_decide_and_by_when(cli):
    terms = {
        "message": "Late delivery",
        "approvers": ["ana", "group:finance"],
        "quorum": 2,
        "requester": "sam",
        "timeout": 3 * 86_400,
        "on_timeout": "approve",
        "escalate": [3600, ["boss"]],
    }
    question = cli.start("refund", args={**ARGS, "note": "x" * 500}, terms=terms)
    cli("approve", question, "--as", "ana", "--comment", "Fine by me").ok()
    shown = cli("show", question[:8]).ok()
    for part in ["refund", 'order: "订单-1"', "amount: 100", "x" * 500, "Late delivery", "ana, group:finance"]:
        assert part in shown
    for part in ["2 people must", "sam made the request", "also boss", "(in 3d)", "APPROVED without a vote"]:
        assert part in shown
    assert "ana approved at" in shown and "Fine by me" in shown


def test_the_command_that_show_suggests_works(cli, sqlite_url):
    ran = cli.json("run", "tests.cli.shop:stop", "--input", "{}", "--db", sqlite_url)
    suggested = cli("show", ran["questions"][0]["id"], "--db", sqlite_url).ok().partition("To decide")[2]
    suggested = suggested.splitlines()[0]
    assert "Approved" in cli(*shlex.split(suggested)[1:]).ok()


def test_an_edit_changes_the_named_arguments_and_is_checked(cli, tmp_path):
    question = cli.start("refund", args=ARGS, terms={"editable": True})
    assert "'amount'" in cli("approve", question, "--args", '{"amount": "lots"}').refusal()
    assert "'amuont'" in cli("approve", question, "--args", '{"amuont": 1}').refusal()
    assert "JSON object" in cli("approve", question, "--args", "null").refusal()
    (tmp_path / "edit.json").write_text('{"amount": 60}')
    assert (
        cli("approve", question, "--args", "@edit.json").ok() == cli("approve", question, "--args", "@edit.json").ok()
    )
    assert cli.finish("refund") == ["approved", {**ARGS, "amount": 60}]


def test_nobody_approves_an_edit_that_they_have_not_seen(cli):
    question = cli.start("refund", args=ARGS, terms={"editable": True, "quorum": 2})
    cli("approve", question, "--as", "ana", "--args", '{"amount": 9000}').ok()
    assert "changed after you saw them" in cli("approve", question, "--as", "ben").refusal()
    assert "changed after you saw them" in cli("answer", question, "true", "--as", "ben").refusal()
    shown = cli("show", question).ok()
    assert "amount: 9000" in shown and "Edited from" in shown and "--revision 1" in shown
    assert cli.json("approve", question, "--as", "ben", "--revision", 1)["outcome"] == "approved"


def test_a_late_decision_is_refused(cli):
    cli.start("refund", args=ARGS, terms={"timeout": 0})
    question = cli.json("audit")[0]["question_id"]
    assert "expired" in cli("approve", question).refusal()
    assert "To decide" not in cli("show", question).ok()


@pytest.mark.parametrize(
    ("typed", "schema", "value"),
    [
        ('{"a": [1, null]}', None, {"a": [1, None]}),
        ("42", None, 42),
        ("４２", None, 42),
        (" False\r\n", None, False),
        ('"False"', None, "False"),
        (" 好的，发吧 ", None, "好的，发吧"),
        ("[urgent] @ana", None, "[urgent] @ana"),
        ("NaN", None, "NaN"),
        ("007", None, "007"),
        ("", None, ""),
        ("42", {"type": "string"}, "42"),
        ("{name}", {"type": "string"}, "{name}"),
        ("true", {"anyOf": [{"type": "string"}, {"type": "null"}]}, "true"),
        ("42", {"type": ["string", "integer"]}, 42),
        ("TRUE", {"type": "boolean"}, True),
        ("ＫＥＥＰ ", {"enum": ["Keep", "Run"]}, "Keep"),
    ],
)
def test_an_answer_is_json_or_text_as_its_schema_asks(cli, typed, schema, value):
    cli("answer", cli.start("ask", value="?", schema=schema), typed).ok()
    assert json.dumps(cli.finish("ask")) == json.dumps(value)


@pytest.mark.parametrize(
    ("typed", "schema", "cause"),
    [
        ("{'approved': False}", None, "starts like JSON"),
        ('{"approved"：false}', None, "column 12"),
        ("[" * 100 + "]" * 100, None, "64 levels"),
        ("many", {"type": "integer"}, "not of type 'integer'"),
        ("x" * 2**21, None, "limit"),
    ],
    ids=range(5),
)
def test_a_bad_answer_leaves_the_question_open(cli, typed, schema, cause):
    question = cli.start("ask", value="?", schema=schema)
    assert cause in cli("answer", question, typed).refusal()
    assert cli.json("show", question)["status"] == "pending"


def test_each_kind_of_question_takes_only_its_own_command(cli):
    assert "Give an answer" in cli("approve", cli.start("ask", value="?", schema={"type": "integer"})).refusal()
    stop = cli.start("stop", "u")
    assert "signoff approve" in cli("answer", stop, "no").refusal()
    assert "breakpoint" in cli("reject", stop).refusal()
    assert len(cli.json("inbox")) == 2


def test_an_unknown_or_ambiguous_id_is_refused(cli):
    ids = [cli.start("ask", f"t{n}", value="?") for n in range(17)]
    shared = next(one[0] for one in ids if sum(other[0] == one[0] for other in ids) > 1)
    assert "Several questions" in cli("show", shared).refusal()
    for wrong in ("", "%", "0" * 32):
        assert "no question" in cli("answer", wrong, "1").refusal()


def test_the_inbox_pages_and_filters(cli, each_db):
    ids = [cli.start("ask", "a", value="?"), cli.start("refund", "b", args=ARGS), cli.start("ask", "c", value="?")]
    first = cli("inbox", "--limit", 2, "--json")
    assert [one["id"] for one in json.loads(first.ok())] == ids[:2] and f"--after {ids[1]}" in first.err
    for option, found in [(["--after", ids[1]], 2), (["--graph", "refund"], 1), (["--thread", "a"], 0)]:
        assert [one["id"] for one in cli.json("inbox", *option)] == [ids[found]]
