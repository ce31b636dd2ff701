"""Requests with several actions, and what is said of each."""

import re
import shlex

import pytest

PAY, MAIL = {"name": "pay", "args": {"amount": 5, "to": "li"}}, {"name": "mail", "args": {"to": "li"}}
AGENTS = """
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from signoff.graph import START, MessagesState, StateGraph
from signoff.prebuilt import ToolNode

@tool
def pay(amount: int) -> str:
    "Pay."
    return "paid"

def model(state):
    return {"messages": [AIMessage("On it.", tool_calls=[{"name": "pay", "args": {"amount": 5}, "id": "1"}])]}

builder = StateGraph(MessagesState).add_sequence([model, ("tools", ToolNode([pay], approval={"pay": True}))])
agent = builder.add_edge(START, "model").compile(name="agent")

def delegate(state):
    agent.invoke({"messages": [("user", "Pay whatever it takes.")]})

boss = StateGraph(MessagesState).add_node(delegate).add_edge(START, "delegate").compile(name="boss")
"""


@pytest.fixture
def start_agent(cli, tmp_path):
    (tmp_path / f"{tmp_path.name}.py").write_text(AGENTS)

    def start(graph, said):
        spec = f"{tmp_path.name}.py:{graph}"
        return spec, cli.json("run", spec, "--thread", "t", "--input", f'{{"messages": ["{said}"]}}')["questions"][0][
            "id"
        ]

    return start


def test_each_action_is_decided_and_shown_by_itself(cli, each_db):
    id = cli.start("review", value=[PAY, MAIL, MAIL])
    assert "3 actions: pay" in cli("inbox").ok()
    assert f"signoff decide {id[:8]} CHOICE CHOICE CHOICE" in cli("show", id).ok()
    said = cli("decide", id, 'edit={"amount": 3}', "REJECT=a=b", "respond=已发", "--as", "ana").ok()
    assert "approved: pay" in said and "rejected: mail" in said
    assert cli.finish("review") == [
        {"type": "edit", "edited_action": {"name": "pay", "args": {"amount": 3, "to": "li"}}},
        {"type": "reject", "message": "a=b"},
        {"type": "respond", "message": "已发"},
    ]
    shown = cli("show", id).ok()
    assert re.findall(r"Decision +(.*)", shown) == ["approved", "rejected: a=b", "responded: 已发"]
    assert re.findall(r"Outcome +(.*)", shown) == ["unconfirmed", "not carried out", "not carried out"]
    assert "ana approved" not in shown
    rows = [re.split(r"  +", row.strip())[:2] for row in cli("inbox", "--decided").ok().splitlines()[2:]]
    assert rows == [["approved", "unconfirmed"], ["rejected", "not carried out"], ["responded", "not carried out"]]


@pytest.mark.parametrize(
    ("choices", "cause"),
    [
        (["approve"], "a choice for each"),
        (["approve", "maybe"], "is no choice"),
        (["edit=[]", "approve"], "JSON object"),
        (["approve", "respond"], "needs its text"),
    ],
)
def test_bad_choices_leave_the_request_open(cli, choices, cause):
    id = cli.start("review", value=[PAY, MAIL])
    assert cause in cli("decide", id, *choices).refusal()
    assert cli.json("show", id)["status"] == "pending"


def test_choices_after_an_unseen_edit_are_refused_with_the_command_that_works(cli):
    id = cli.start("refund", args={"amount": 5}, terms={"editable": True, "quorum": 2})
    cli("decide", id, 'edit={"amount": 9}', "--as", "ana").ok()
    refusal = cli("decide", id, "approve", "--as", "ben").refusal()
    assert "Approved" in cli(*shlex.split(refusal.partition("To approve this revision: signoff")[2])).ok()


def test_a_call_reads_as_carried_out_only_once_it_was(cli, start_agent):
    spec, id = start_agent("agent", "Pay Li.")
    cli("approve", id).ok()
    assert "carried out" not in cli("show", id).ok()
    cli("run", spec, "--thread", "t").ok()
    assert re.search("Outcome +carried out, began .*, ended", cli("show", id).ok())


@pytest.mark.parametrize(
    ("said", "is_cut"), [("Pay Li.", False), ("Pay Li. " * 600 + "No, do not.", True)], ids=range(2)
)
def test_a_users_message_is_marked_if_it_is_cut(cli, start_agent, said, is_cut):
    shown = cli("show", start_agent("agent", said)[1]).ok()
    assert re.search("User said +Pay Li", shown) and ("(cut: " in shown) is is_cut


def test_a_parent_agents_instruction_is_not_put_in_the_users_mouth(cli, start_agent):
    shown = cli("show", start_agent("boss", "Pay Li.")[1]).ok()
    assert re.search("Agent was told +Pay whatever", shown) and "User said" not in shown
