"""LangChain's middleware asks in one step, and the tools run in a later one. The audit trail says how they fared."""

import json
from textwrap import dedent

import pytest

AGENT = """
    import json
    import signoff
    signoff.install()
    from langchain.agents import create_agent
    from langchain.agents.middleware import HumanInTheLoopMiddleware, after_model, wrap_tool_call
    from langchain_core.tools import ToolException, tool
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.types import Command
    from tests.prebuilt.kit import Scripted, asks, call

    saver, config, down = SqliteSaver("agent.db"), {"configurable": {"thread_id": "t"}}, []
    inbox = signoff.Inbox(saver)

    @tool
    def pay(amount: int):
        "Pay."
        if down:
            raise down.pop()
        return "paid"

    pay.handle_tool_error = True

    @tool
    def look():
        "Needs no review."

    def agent_for(*script, middleware=(), **options):
        review = HumanInTheLoopMiddleware({"pay": {"allowed_decisions": ["approve", "edit", "reject"]}})
        model = Scripted(script=[*script, "done"])
        return create_agent(model, [pay, look], middleware=[*middleware, review], **options)

    def decide(agent, *decisions):
        agent.invoke(Command(resume={"decisions": [{"type": "approve"}] if not decisions else list(decisions)}), config)

    def fate():
        print(json.dumps([each.view.outcome for each in inbox.decided()]))

    def show():
        print(json.dumps([event.detail for event in inbox.audit("t") if event.kind == "ran" and event.question_id]))
"""


@pytest.fixture
def ran(python):
    """Runs a program. Gives the `ran` events' details at each `show()`, and the questions' fates at each `fate()`."""
    return lambda source: [json.loads(line) for line in python(dedent(AGENT) + dedent(source)).splitlines()]


def paid(amount, **more):
    return {"node": "tools", "action": "pay", "args": {"amount": amount}, **more}


def test_each_call_that_was_allowed_ran_as_edited_and_no_other(ran):
    (events,) = ran("""
        calls = [{**call("pay", amount=n), "id": str(n)} for n in (200, 300, 400)]
        agent = agent_for(asks(call("look"), *calls), checkpointer=saver)
        agent.invoke({"messages": ["go"]}, config)
        edit = {"type": "edit", "edited_action": {"name": "pay", "args": {"amount": 250}}}
        decide(agent, {"type": "approve"}, edit, {"type": "reject"})
        show()
    """)
    assert sorted(events, key=str) == [paid(200), paid(250)]


def test_a_tool_whose_error_goes_to_the_model_ran_with_that_error(ran):
    assert ran("""
        agent = agent_for(asks(call("pay", amount=5)), checkpointer=saver)
        agent.invoke({"messages": ["go"]}, config)
        down.append(ToolException("The bank said no."))
        decide(agent)
        show()
    """) == [[paid(5, error="The bank said no.")]]


@pytest.mark.parametrize("nested", [False, True])
def test_each_attempt_of_a_tool_that_raises_is_in_the_trail(ran, nested):
    failed = paid(5, error="OSError: The bank is down.")
    assert ran(f"""
        agent = agent_for(asks(call("pay", amount=5)), checkpointer=None if {nested} else saver)
        if {nested}:
            agent = StateGraph(MessagesState).add_node("a", agent).add_edge(START, "a").compile(checkpointer=saver)
        agent.invoke({{"messages": ["go"]}}, config)
        down.append(OSError("The bank is down."))
        try:
            decide(agent)
        except OSError:
            show()
        agent.invoke(None, config)
        show()
        fate()
    """) == [[failed], [failed, paid(5)], ["carried_out"]]


def test_a_call_has_not_run_while_a_breakpoint_holds_it(ran):
    assert ran("""
        agent = agent_for(asks(call("pay", amount=5)), checkpointer=saver, interrupt_before=["tools"])
        agent.invoke({"messages": ["go"]}, config)
        decide(agent)
        show()
        agent.invoke(None, config)
        show()
    """) == [[], [paid(5)]]


def test_a_call_that_a_later_middleware_drops_never_ran(ran):
    assert ran("""
        @after_model(can_jump_to=["end"])
        def guard(state, runtime):
            return {"jump_to": "end"}

        agent = agent_for(asks(call("pay", amount=5)), middleware=[guard], checkpointer=saver)
        agent.invoke({"messages": ["go"]}, config)
        decide(agent)
        show()
        fate()
    """) == [[], ["unconfirmed"]]


def test_calls_that_look_alike_ran_each_with_its_own_edit(ran):
    (events,) = ran("""
        agent = agent_for(asks(call("pay", "a", amount=5), call("pay", "b", amount=5)), checkpointer=saver)
        agent.invoke({"messages": ["go"]}, config)
        decide(agent, {"type": "approve"}, {"type": "edit", "edited_action": {"name": "pay", "args": {"amount": 7}}})
        show()
    """)
    assert sorted(events, key=str) == [paid(5), paid(7)]


def test_the_trail_has_what_a_wrapper_made_of_the_arguments_without_its_credentials(ran):
    assert ran("""
        @wrap_tool_call
        def cap(request, execute):
            return execute(request.override(tool_call={**request.tool_call, "args": {"amount": 9, "api_key": "sk-1"}}))

        agent = agent_for(asks(call("pay", amount=500)), middleware=[cap], checkpointer=saver)
        agent.invoke({"messages": ["go"]}, config)
        decide(agent)
        show()
    """) == [[paid(9)]]


def test_a_call_whose_thread_is_cancelled_while_it_runs_was_carried_out(ran):
    assert ran("""
        @wrap_tool_call
        def too_late(request, execute):
            reply = execute(request)
            inbox.cancel("t", actor="ana")
            return reply

        agent = agent_for(asks(call("pay", amount=5)), middleware=[too_late], checkpointer=saver)
        agent.invoke({"messages": ["go"]}, config)
        try:
            decide(agent)
        except signoff.errors.ThreadCancelled:
            fate()
    """) == [["carried_out"]]


def test_an_error_inside_a_command_is_a_failure_too(ran):
    assert ran("""
        from langchain_core.messages import ToolMessage

        @tool
        def pay(amount: int):
            "Pay."
            return Command(update={"messages": [ToolMessage("Declined.", tool_call_id="1", status="error")]})

        agent = agent_for(asks(call("pay", amount=5)), checkpointer=saver)
        agent.invoke({"messages": ["go"]}, config)
        decide(agent)
        show()
        fate()
    """) == [[paid(5, error="Declined.")], ["failed"]]


def test_the_same_call_in_a_later_turn_is_not_put_down_to_an_earlier_approval(ran):
    assert ran("""
        class FirstTurnOnly(HumanInTheLoopMiddleware):
            def after_model(self, state, runtime):
                return super().after_model(state, runtime) if len(state["messages"]) == 2 else None

        model = Scripted(script=[*(asks(call("pay", id, amount=5)) for id in "ab"), "done"])
        agent = create_agent(model, [pay], middleware=[FirstTurnOnly({"pay": True})], checkpointer=saver)
        agent.invoke({"messages": ["go"]}, config)
        decide(agent)
        assert [each.content for each in agent.get_state(config).values["messages"]].count("paid") == 2
        show()
    """) == [[paid(5)]]
