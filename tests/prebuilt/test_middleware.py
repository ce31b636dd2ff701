"""`ApprovalMiddleware` in LangChain's own agent, which needs `install()` and so a process of its own."""

from tests.integrations.conftest import python  # noqa: F401

AGENT = """
        import signoff
        signoff.install()
        from langchain.agents import create_agent
        from langchain.agents.middleware import wrap_tool_call
        from signoff.checkpoint.sqlite import SqliteSaver
        from signoff.prebuilt import ApprovalMiddleware
        from tests.prebuilt.kit import THREAD, Scripted, asks, call

        def refund(amount: int) -> str:
            '''Refund an order.'''
            print("paid", amount)
            return "ok"

        def agent(*middleware):
            model = Scripted(script=[asks(call("refund", "a", amount=5), call("refund", "b", amount=500)), "done"])
            return create_agent(model, [refund], middleware=middleware, checkpointer=saver)

        saver = SqliteSaver(":memory:")
        inbox = signoff.Inbox(saver)
"""


def test_what_is_approved_is_the_call_as_later_middleware_leaves_it(python):  # noqa: F811
    printed = python(f"""{AGENT}
        @wrap_tool_call
        def doubled(request, handler):
            args = dict(amount=2 * request.tool_call["args"]["amount"])
            return handler(request.override(tool_call=dict(request.tool_call, args=args)))

        terms = dict(approvers=["ana", "li"], quorum=2, when=lambda args: args["amount"] > 100)
        graph = agent(ApprovalMiddleware(dict(refund=terms)), doubled)
        graph.invoke(dict(messages=["go"]), THREAD)
        [question] = inbox.pending()
        print("asks", question.value["args"])
        print(inbox.approve(question.id, actor="ana").status)
        inbox.approve(question.id, actor="li")
        print(graph.invoke(None, THREAD)["messages"][-1].content)
    """)
    assert printed.splitlines() == ["paid 10", "asks {'amount': 1000}", "pending", "paid 1000", "done"]


def test_a_misspelt_tool_is_refused_before_anything_is_paid(python):  # noqa: F811
    printed = python(f"""{AGENT}
        try:
            agent(ApprovalMiddleware(dict(refnud=True))).invoke(dict(messages=["go"]), THREAD)
        except ValueError as error:
            print(error)
    """)
    assert "refnud" in printed and "paid" not in printed
