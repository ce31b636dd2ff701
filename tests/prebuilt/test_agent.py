import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import pytest
from langchain_core.messages import SystemMessage, ToolMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import tool
from langgraph import prebuilt as peer
from pydantic import BaseModel

from signoff.graph import MessagesState, add_messages
from signoff.managed import RemainingSteps
from signoff.prebuilt import InjectedState, create_react_agent
from signoff.prebuilt.chat_agent_executor import AgentState, AgentStatePydantic
from signoff.prebuilt.interrupt import HumanInterrupt, HumanInterruptConfig
from signoff.store.memory import InMemoryStore
from signoff.types import Command, interrupt
from tests.prebuilt.kit import THREAD, Scripted, asks, call, contents, replies

HELLO = {"messages": [("user", "hello")]}


def double(n: int):
    """Double a number."""
    return 2 * n


@tool(return_direct=True)
def hang_up():
    """End the conversation."""
    return "bye"


class Total(BaseModel):
    total: int


def two_calls(second="double"):
    return Scripted(script=[asks(call("double", n=1), call(second, "2", n=2)), "six", '{"total": 6}'])


def refuse_first(state):
    return {"messages": [ToolMessage("no", tool_call_id=c["id"]) for c in state["messages"][-1].tool_calls[:1]]}


OPTIONS = {
    "plain": {},
    "v1": {"version": "v1", "name": "bob"},
    "text prompt": {"prompt": "Be brief."},
    "message prompt": {"prompt": SystemMessage("Be brief.")},
    "function prompt": {"prompt": lambda state, config: [config["configurable"]["thread_id"], *state["messages"]]},
    "template": {"prompt": ChatPromptTemplate([("system", "{remaining_steps} left"), ("placeholder", "{messages}")])},
    "schema": {"response_format": Total},
    "schema with prompt": {"response_format": ("Sum up.", Total), "prompt": "Be brief."},
    "trimming": {"pre_model_hook": lambda state: {"llm_input_messages": state["messages"][-1:]}},
    "guard": {"post_model_hook": refuse_first, "response_format": Total},
}


def observed(create, second="double", limit=25, **options):
    model = two_calls(second)
    app = create(model, [double, hang_up] if second == "hang_up" else [double], **options)
    steps = list(app.stream(HELLO, {**THREAD, "recursion_limit": limit}, stream_mode=["updates", "values"]))
    last = [chunk for mode, chunk in steps if mode == "values"][-1]
    return {
        "nodes": [name for mode, chunk in steps if mode == "updates" for name in chunk],
        "state": {**last, "messages": [(m.type, m.content, m.name) for m in last["messages"]]},
        "heard": [[(m.type, m.content) for m in messages] for messages in model.heard],
        "drawing": app.get_graph().draw_mermaid(),
    }


@pytest.mark.filterwarnings("ignore:create_react_agent has been moved")
@pytest.mark.parametrize(
    "options", [*OPTIONS.values(), {"second": "hang_up"}, {"limit": 2}], ids=[*OPTIONS, "direct", "out of steps"]
)
def test_an_agent_runs_as_langgraphs_does(options):
    assert observed(create_react_agent, **options) == observed(peer.create_react_agent, **options)


def test_an_agent_remembers_its_thread_and_stops_at_breakpoints(saver, driver):
    app = create_react_agent(two_calls(), [double], checkpointer=saver, interrupt_before=["tools"])
    message = driver.invoke(app, HELLO, THREAD)["messages"][-1]
    assert app.get_state(THREAD).next == ("tools", "tools")
    message.tool_calls[0]["args"]["n"] = 50
    driver.update_state(app, THREAD, {"messages": [message]})
    assert contents(driver.invoke(app, None, THREAD)["messages"]) == ["hello", "", "100", "4", "six"]
    assert len(driver.invoke(app, HELLO, THREAD)["messages"]) == 7


class AsDict(AgentState):
    user: str


class AsModel(AgentStatePydantic):
    user: str


@dataclass
class AsDataclass:
    messages: Annotated[Sequence, add_messages]
    remaining_steps: RemainingSteps
    user: str


@pytest.mark.parametrize("schema", [AsDict, AsModel, AsDataclass])
def test_a_state_of_ones_own_reaches_the_tools(schema, driver, memory):
    def whoami(user: Annotated[str, InjectedState("user")]):
        """Say who asks."""
        return user

    model = Scripted(script=[asks(call("whoami")), "done"])
    app = create_react_agent(
        model,
        [whoami],
        state_schema=schema,
        pre_model_hook=lambda _: {"llm_input_messages": ["brief"]},
        checkpointer=memory,
    )
    assert replies(driver.invoke(app, {**HELLO, "user": "ana"}, THREAD)) == {"1": "ana"}
    assert contents(model.heard[-1]) == ["brief"]


def test_a_function_chooses_the_model_from_the_context_and_a_prompt_reads_the_store(driver):
    @dataclass
    class Plan:
        tier: str

    models, store = {tier: Scripted(script=[tier]) for tier in ("free", "paid")}, InMemoryStore()
    store.put(("prompts",), "main", {"text": "Be kind."})
    app = create_react_agent(
        lambda state, runtime: models[runtime.context.tier],
        [],
        prompt=lambda state, *, store: [store.get(("prompts",), "main").value["text"]],
        context_schema=Plan,
        store=store,
    )
    assert driver.invoke(app, HELLO, context={"tier": "paid"})["messages"][-1].content == "paid"
    assert contents(models["paid"].heard[0]) == ["Be kind."]


def test_the_model_and_the_prompt_may_come_from_async_functions():
    model = Scripted(script=["hi"])

    async def choose(state, runtime):
        return model

    async def prompt(state):
        return ["awaited"]

    app = create_react_agent(choose, [], prompt=prompt)
    asyncio.run(app.ainvoke(HELLO))
    assert contents(model.heard[0]) == ["awaited"]
    with pytest.raises(RuntimeError, match="ainvoke"):
        app.invoke(HELLO)


def test_tools_are_bound_unless_the_model_has_them():
    model = Scripted(script=["a", "b"])
    create_react_agent(model, [double, {"type": "web_search"}]).invoke(HELLO)
    assert [spec["type"] for spec in model.offered] == ["function", "web_search"]
    create_react_agent(model.bind(tools=[{"name": "double", "strict": True}]), [double]).invoke(HELLO)
    assert model.offered == [{"name": "double", "strict": True}]
    with pytest.raises(ValueError, match="hang_up"):
        create_react_agent(model.bind_tools([double]), [double, hang_up])


def test_a_hook_may_ask_a_person_in_the_shape_of_an_agent_inbox(memory):
    def review(state):
        config = HumanInterruptConfig(allow_ignore=False, allow_respond=True, allow_edit=False, allow_accept=True)
        question = HumanInterrupt(action_request={"action": "reply", "args": {}}, config=config, description=None)
        return {"messages": [("ai", interrupt([question])[0]["args"])]}

    app = create_react_agent(Scripted(script=["draft"]), [double], post_model_hook=review, checkpointer=memory)
    app.invoke(HELLO, THREAD)
    result = app.invoke(Command(resume=[{"type": "response", "args": "final"}]), THREAD)
    assert contents(result["messages"]) == ["hello", "draft", "final"]


def test_a_history_with_an_unanswered_call_is_not_sent_to_the_model():
    model = two_calls()
    with pytest.raises(ValueError, match="corresponding ToolMessage"):
        create_react_agent(model, [double]).invoke({"messages": [asks(call("double", n=1)), "never mind"]})
    assert model.heard == []


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"state_schema": MessagesState}, "remaining_steps"),
        ({"state_schema": AgentState, "response_format": Total}, "structured_response"),
        ({"version": "v3"}, "version"),
        ({"prompt": 3}, "prompt"),
        ({"state_modifier": "old"}, "state_modifier"),
    ],
)
def test_a_mistaken_argument_is_refused_by_name(options, named):
    with pytest.raises((TypeError, ValueError), match=named):
        create_react_agent(two_calls(), [double], **options)
