"""In Chromium: threads whose agents call other agents."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from playwright.sync_api import expect

import signoff
from signoff.graph import START, MessagesState, StateGraph
from signoff.types import Send
from tests.server.web.pages import assert_accessible
from tests.server.web.test_outcomes import assistant_graph, chat

USERS_LAST, TOLD = "The user's last message", "What this agent was told"
START_A_TEAM = """
import runpy, sys, signoff
signoff.install()
from signoff.checkpoint.base import open_saver
team = runpy.run_path(sys.argv[1])[sys.argv[2]].copy({"checkpointer": open_saver("team.db")})
team.invoke({"messages": [("user", "请处理三月的发票")]}, {"configurable": {"thread_id": "t"}})
"""


@pytest.fixture
def site(request, memory, serve, tmp_path):
    """Of the graph that a function makes, or of the database in which one of LangChain's teams waits."""
    if callable(request.param):
        return serve(request.param(memory))
    teams = Path(__file__).parents[2] / "integrations" / "teams.py"
    env = os.environ | {"PYTHONPATH": str(Path(signoff.__file__).parents[1])}
    subprocess.run([sys.executable, "-c", START_A_TEAM, teams, request.param], cwd=tmp_path, env=env, check=True)
    return serve(db=tmp_path / "team.db")


def speaker(name, steps=1):
    """An agent that says something new at each step."""
    builder = StateGraph(MessagesState)
    builder.add_sequence(
        [
            (f"step{n}", lambda state: {"messages": [AIMessage(f"{name} note {len(state['messages'])}.", name=name)]})
            for n in range(steps)
        ]
    )
    return builder.add_edge(START, "step0").compile()


def relay(saver):
    """Eight agents take turns in one conversation, every other one behind a prompt of its own. Then a cashier asks."""

    def prompted(agent):
        def call(state):
            copies = [{"role": each.type, "content": each.content, "name": each.name} for each in state["messages"]]
            return {"messages": agent.invoke({"messages": [SystemMessage("Be brief."), *copies]})["messages"][-1:]}

        return call

    def cashier(state):
        assistant_graph(None).invoke({"messages": [*state["messages"], chat()[-1]]})

    turns = [(f"turn{n}", prompted(speaker(f"agent{n}")) if n % 2 else speaker(f"agent{n}")) for n in range(8)]
    builder = StateGraph(MessagesState).add_sequence([*turns, ("cashier", cashier)])
    return builder.add_edge(START, "turn0").compile(saver, name="team")


def fan_out(saver):
    """One agent asks at once, and twelve others go on working after it."""
    call = chat()[-1].model_copy(update={"name": "cashier"})
    tasks = [
        Send("pay", {"messages": [HumanMessage("Refund order A-17."), call]}),
        *(Send("research", {"messages": [HumanMessage(f"Look into case {n}.")]}) for n in range(12)),
    ]
    agents = {"pay": assistant_graph(None), "research": speaker("researcher", 3)}
    builder = StateGraph(MessagesState).add_conditional_edges(START, lambda state: tasks)
    for name, agent in agents.items():
        builder.add_node(name, lambda state, agent=agent: agent.invoke(state) and {})
    return builder.compile(saver, name="team").with_config(max_concurrency=1)


@pytest.mark.parametrize("site", ["deep", "supervisor", "swarm"], indirect=True)
def test_the_agent_that_waits_in_one_of_langchains_teams_comes_first_by_its_name(site, tab):
    (question,) = site.inbox.pending()
    page = tab("operator", "/thread?id=t")
    expect(page.locator(".conversation h2").first).to_have_text("Conversation clerk › messages Waiting for a decision")
    expect(page.locator(".bubble.users")).to_have_text(["User 请处理三月的发票"])
    page.locator("#waiting a").click()
    expect(page.locator("#why h2 code")).to_have_text("clerk")
    told = [f"{TOLD} Pay the invoice."] * (question.graph == "deep")
    expect(page.locator("#why .bubble")).to_have_text([f"{USERS_LAST} 请处理三月的发票", *told])
    assert "Args:" not in page.locator("main").inner_text()


@pytest.mark.parametrize("site", [relay], indirect=True)
def test_a_conversation_that_agents_share_is_shown_once(site, tab):
    site.ask("team", "t", messages=[HumanMessage("我的杯子碎了")])
    page = tab("operator", "/thread?id=t&whole=1")
    for text in ("我的杯子碎了", "agent0 note", "agent7 note", "照片证实已损坏"):
        expect(page.locator(".bubble", has_text=text)).to_have_count(1)
    expect(page.locator(".conversation").first).to_contain_text("another conversation here shows are left out (9)")
    expect(page.locator(".conversation").first).to_contain_text("照片证实已损坏")
    assert_accessible(page)


@pytest.mark.parametrize("site", [fan_out], indirect=True)
def test_the_agent_that_waits_is_never_left_out_and_its_instruction_is_not_the_users(site, tab):
    question = site.ask("team", "t", messages=[HumanMessage("我的杯子碎了")])
    page = tab("operator", "/thread?id=t")
    expect(page.locator(".conversation h2").first).to_contain_text("cashier")
    expect(page.locator(".bubble").first).to_have_text(f"{TOLD} Refund order A-17.")
    expect(page.locator(".bubble.users")).to_have_text(["User 我的杯子碎了"])
    assert_accessible(page)
    page.get_by_role("link", name="earlier subgraph calls too (4)").click()
    expect(page.get_by_text("Look into case")).to_have_count(12)
    page.goto(f"/questions/{question.id}")
    expect(page.locator("#why .bubble")).to_contain_text([f"{USERS_LAST} 我的杯子碎了", f"{TOLD} Refund", "照片证实"])
    assert_accessible(page)


@pytest.mark.parametrize("site", [assistant_graph], indirect=True)
def test_an_instruction_that_a_supervisor_signed_is_shown_under_its_name(site, tab):
    messages = [HumanMessage("我的杯子碎了"), HumanMessage("Refund it.", name="supervisor"), chat()[-1]]
    page = tab("ana", f"/questions/{site.ask('assistant', messages=messages).id}")
    expect(page.locator("#why .bubble")).to_contain_text([f"{USERS_LAST} 我的杯子碎了", "From supervisor Refund it."])
