"""One question has one meaning: every front end stores the same decision, and the node gets the same value."""

import json
from typing import Any, NamedTuple

import pytest

from signoff import Worker, approve
from signoff.checkpoint.base import open_saver
from signoff.errors import InvalidAnswer
from signoff.graph import START, StateGraph
from signoff.model.questions import Choice
from signoff.prebuilt import ToolNode
from signoff.server import create_app
from signoff.types import Command, interrupt
from tests.approvals.test_langchain_requests import FLAGS, PER_CALL, batch
from tests.cli.conftest import Cli
from tests.prebuilt.kit import call, turn
from tests.server.running import Site, State, listening
from tests.server.web.pages import opened

ARGS, EDIT, NOTE = {"amount": 5}, {"amount": 3}, "金额不对"
EDITED = {"type": "edit", "edited_action": {"name": "refund", "args": EDIT}}
REJECTED, RESPONDED = {"type": "reject", "message": NOTE}, {"type": "respond", "message": NOTE}
APPROVED = {"type": "approve"}


def refund(amount: int):
    """Refund."""
    return f"paid {amount}"


def approval():
    decision = approve("refund", ARGS, editable=True)
    return [decision.outcome, decision.args, decision.comment]


def tool():
    node = ToolNode([refund], approval={"refund": {"editable": True}})
    state = turn(call("refund", **ARGS))
    state["messages"][0].id = "m1"
    return node.invoke(state)["messages"][-1].content.partition("\n\n")[0].rpartition(". ")[2]


SUBJECTS = {
    "approval": approval,
    "tool": tool,
    "request": lambda: interrupt(batch(5))["decisions"],
    "two actions": lambda: interrupt(batch(5, 6))["decisions"],
    "call": lambda: interrupt({"type": "tool_approval", "name": "refund", "args": ARGS}, response_schema=PER_CALL),
    "agent inbox": lambda: interrupt([{"action_request": {"action": "refund", "args": ARGS}, "config": FLAGS}]),
    "plain": lambda: interrupt("Send it?"),
    "declared": lambda: interrupt("转账？"),
    "boolean": lambda: interrupt("Send it?", response_schema={"type": "boolean"}),
    "breakpoint": lambda: "went on",
}
NO_FORM, NOTHING = object(), object()


class Case(NamedTuple):
    subject: str
    verb: str
    resume: Any
    """What says the same in `Command(resume=)`. No value stops a run, or stands for a Yes that nobody declared."""
    decision: str | None
    """None if the reply is refused."""
    heard: Any = NOTHING


CASES = [
    Case("approval", "approve", True, "approved", ["approved", ARGS, None]),
    Case("approval", "edit", {"approved": True, "args": EDIT}, "approved", ["approved", EDIT, None]),
    Case("approval", "reject", {"approved": False, "comment": NOTE}, "rejected", ["rejected", ARGS, NOTE]),
    Case("approval", "respond", RESPONDED, None),
    Case("approval", "answer", NOTE, None),
    Case("approval", "stop", NO_FORM, None),
    Case("tool", "approve", APPROVED, "approved", "paid 5"),
    Case("tool", "edit", EDITED, "approved", "paid 3"),
    Case("tool", "reject", REJECTED, "rejected", f"Their comment: {NOTE}"),
    Case("tool", "respond", RESPONDED, "responded", NOTE),
    Case("request", "approve", {"decisions": [APPROVED]}, "approved", [APPROVED]),
    Case("request", "edit", {"decisions": [EDITED]}, "approved", [EDITED]),
    Case("request", "reject", {"decisions": [REJECTED]}, "rejected", [REJECTED]),
    Case("request", "respond", {"decisions": [RESPONDED]}, "responded", [RESPONDED]),
    Case("request", "answer", NOTE, None),
    Case("two actions", "each", {"decisions": [APPROVED, REJECTED]}, "mixed", [APPROVED, REJECTED]),
    Case("call", "approve", APPROVED, "approved", APPROVED),
    Case("call", "edit", EDITED, "approved", EDITED),
    Case("call", "reject", REJECTED, "rejected", REJECTED),
    Case("call", "respond", RESPONDED, "responded", RESPONDED),
    *(
        Case("agent inbox", verb, resume or said, decision, said)
        for verb, resume, decision, said in [
            ("approve", None, "approved", [{"type": "accept", "args": None}]),
            ("edit", None, "approved", [{"type": "edit", "args": {"action": "refund", "args": EDIT}}]),
            ("reject", {"approved": False, "comment": NOTE}, "rejected", [{"type": "ignore", "args": None}]),
            ("respond", None, "responded", [{"type": "response", "args": NOTE}]),
        ]
    ),
    Case("plain", "approve", NO_FORM, None),
    Case("plain", "reject", NO_FORM, "stopped"),
    Case("plain", "stop", NO_FORM, "stopped"),
    Case("plain", "answer", NOTE, "answered", NOTE),
    Case("declared", "approve", "确认", "yes", "确认"),
    Case("declared", "reject", "取消", "no", "取消"),
    Case("declared", "answer", NOTE, "answered", NOTE),
    Case("boolean", "approve", True, "yes", True),
    Case("boolean", "reject", False, "no", False),
    Case("boolean", "answer", NOTE, None),
    Case("breakpoint", "approve", True, "passed", "went on"),
    Case("breakpoint", "reject", False, None),
    Case("breakpoint", "stop", NO_FORM, "stopped"),
]
CHOICES = {"respond": [Choice("respond", comment=NOTE)], "each": [Choice("approve"), Choice("reject", comment=NOTE)]}


class Refused(Exception):
    """A front end has turned the reply down, or does not offer it."""


def library(site, question, case):
    if case.verb in CHOICES:
        return site.inbox.decide(question.id, CHOICES[case.verb], actor="ana")
    method, more = {"edit": ("approve", {"args": EDIT}), "answer": ("answer", {"value": NOTE})}.get(
        case.verb, (case.verb, {} if case.verb == "approve" else {"comment": NOTE})
    )
    return getattr(site.inbox, method)(question.id, actor="ana", **more)


def resume(site, question, case):
    site.graphs[question.graph].invoke(Command(resume=case.resume, actor="ana"), config_of(question))


def terminal(site, question, case):
    command, *words = {
        "approve": ["approve"],
        "edit": ["approve", "--args", json.dumps(EDIT)],
        "reject": ["reject", "--comment", NOTE],
        "respond": ["decide", f"respond={NOTE}"],
        "each": ["decide", "approve", f"reject={NOTE}"],
        "answer": ["answer", NOTE],
        "stop": ["stop", "--comment", NOTE],
    }[case.verb]
    if (ran := Cli()(command, question.id, *words, "--as", "ana", "--db", site.path)).code:
        raise Refused(ran.refusal())


def post(site, path, body):
    if (reply := site.ana.post(path, json=body)).status_code == 422:
        raise Refused(reply.text)
    assert reply.status_code == 200, reply.text


def api(site, question, case):
    choices = [{"verb": each.verb, "comment": each.comment} for each in CHOICES.get(case.verb, ())]
    route, body = {
        "approve": ("approve", {}),
        "edit": ("approve", {"args": EDIT}),
        "reject": ("reject", {"comment": NOTE}),
        "answer": ("answer", {"value": NOTE}),
        "stop": ("stop", {"comment": NOTE}),
    }.get(case.verb, ("decide", {"choices": choices}))
    post(site, f"/api/questions/{question.id}/{route}", body)


def sdk(site, question, case):
    body = {"assistant_id": question.graph, "command": {"resume": case.resume}}
    post(site, f"/threads/{question.thread_id}/runs/wait", body)


def page(site, question, case):
    shown, note = opened(site, "ana", question), {"p0.note": NOTE}
    if case.verb == "edit":
        shown = shown.press("Review changes", {"Amount": "3"})
    names, typed = {
        "approve": (["Approve", "Yes", "Continue the run"], {}),
        "edit": (["Approve with changes"], {}),
        "reject": (["Reject", "No, stop the run", *["No"] * bool(shown.buttons.get("No"))], note),
        "respond": (["Send reply"], note),
        "each": (["Send decisions"], {"p0.verb": "approve", "p1.verb": "reject", "p1.note": NOTE}),
        "answer": (["Send answer"], {"answer": NOTE}),
        "stop": (["Yes, stop it", "No, stop the run"], note),
    }[case.verb]
    if (button := next((name for name in names if name in shown.buttons), None)) is None:
        raise Refused(shown.buttons)
    assert (after := shown.press(button, typed)).status == 200, after.text


def config_of(question):
    return {"configurable": {"thread_id": question.thread_id}}


def graph_of(subject, saver):
    builder = StateGraph(State).add_node("n", lambda state: {"result": SUBJECTS[subject]()}).add_edge(START, "n")
    graph = builder.compile(saver, name=subject, interrupt_before=["n"] * (subject == "breakpoint"))
    answers = {"n": {"yes": "确认", "no": "取消"}} if subject == "declared" else None
    return graph.with_policy(approvers="ana", answers=answers)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with open_saver(path := tmp_path_factory.mktemp("front ends") / "runs.db") as saver:
        app = create_app(*(graph_of(subject, saver) for subject in SUBJECTS), worker=False)
        with listening(app) as url, Site(app, url) as site:
            site.path, site.ana = path, site.client("ana")
            yield site


def through(front_end, site, case):
    """All that is stored of a decision, apart from its times, and what the node heard."""
    question, is_refused = site.ask(case.subject), False
    try:
        front_end(site, question, case)
    except (Refused, InvalidAnswer):
        is_refused = True
    Worker(graph := site.graphs[case.subject]).run_until_idle()
    stored = site.inbox.get(question.id)
    return {
        "refused": is_refused,
        "decision": stored.view.decision,
        "heard": repr(graph.get_state(config_of(question)).values.get("result", NOTHING)),
        "outcome": stored.view.outcome,
        "votes": [(vote.actor, vote.verdict) for vote in stored.votes],
        "actions": [(each.args, each.decision, each.comment, each.outcome) for each in stored.view.actions],
        "trail": [(event.kind, event.actor) for event in site.inbox.audit(question.thread_id)],
    }


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.subject}-{case.verb}")
def test_every_front_end_stores_the_same_decision_and_the_node_gets_the_same_value(site, case):
    first = through(library, site, case)
    assert (first["refused"], first["decision"], first["heard"]) == (not case.decision, case.decision, repr(case.heard))
    others = [terminal, api, page, *([] if case.resume is NO_FORM else [resume, sdk])]
    assert {each.__name__: got for each in others if (got := through(each, site, case)) != first} == {}
