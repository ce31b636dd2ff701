"""An argument with a credential's name is seen by its approver, and is in neither the audit trail nor the search."""

import pytest

from signoff import approve, once
from signoff.graph import START, MessagesState, StateGraph
from signoff.prebuilt import ToolNode
from signoff.types import interrupt
from tests.approvals.support import T, finish
from tests.prebuilt.kit import call, turn

ARGS = {"name": "lisi", "password": "hun\\ter'2"}


@pytest.fixture(params=["approve", "tool", "request"])
def signing_up(request, saver):
    """A graph that waits to create a user, the passwords that it has used, and the errors that it is to raise."""
    used, faults = [], []

    def create_user(name: str, password: str):
        """Create a user."""
        if faults:
            raise faults.pop()(f"{name} may not have the password {password}")
        used.append(password)

    def by_hand(state):
        args = approve("create_user", ARGS, message=f"Set {ARGS['password']}?", editable=True).args
        once("create_user", lambda *given: create_user(*given), args["name"], args["password"])

    def review(state):
        action = {"name": "create_user", "args": ARGS, "description": f"Approve?\n\nTool: create_user\nArgs: {ARGS}"}
        config = {"action_name": "create_user", "allowed_decisions": ["approve", "edit", "reject"]}
        interrupt({"action_requests": [action], "review_configs": [config]})

    steps = {
        "approve": [("n", by_hand)],
        "tool": [("n", ToolNode([create_user], approval={"create_user": {"editable": True}}))],
        "request": [("n", review), ("tools", ToolNode([create_user]))],
    }[request.param]
    graph = StateGraph(MessagesState).add_sequence(steps).add_edge(START, "n").compile(saver, name="job")
    graph.invoke(turn(call("create_user", **ARGS)), T)
    return graph, used, faults


@pytest.mark.parametrize("edit", [None, {"password": "hun-other"}], ids=["as asked", "edited"])
def test_only_the_approver_and_the_call_get_the_password(signing_up, inbox, edit):
    (graph, used, _), [question] = signing_up, inbox.pending(search="lisi")
    assert question.view.actions[0].args == ARGS and inbox.pending(search="hun") == []
    inbox.approve(question.id, actor="ana", args=edit)
    finish(graph)
    assert used == [(edit or ARGS)["password"]]
    assert [len(inbox.decided(search=word)) for word in ("lisi", "hun")] == [1, 0]
    assert "lisi" in (trail := repr(inbox.audit())) and "hun" not in trail


def test_an_error_that_quotes_the_password_does_not_put_it_in_the_trail(signing_up, inbox):
    graph, _, faults = signing_up
    faults.append(ValueError)
    inbox.approve(inbox.pending()[0].id, actor="ana")
    finish(graph)
    assert "may not have" in (trail := repr(inbox.audit())) and "hun" not in trail
