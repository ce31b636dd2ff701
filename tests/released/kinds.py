"""A thread for each kind of question, in each state that a release can leave it in. It only ever gains code.

With a release's `src` on PYTHONPATH, `python -m tests.released.kinds` writes that release's database as SQL text.
"""

import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, TypedDict

from langchain_core.messages import AIMessage

from signoff import Inbox, approve, at_most_once
from signoff.checkpoint.sqlite import SqliteSaver
from signoff.errors import InvalidAnswer
from signoff.graph import START, MessagesState, StateGraph
from signoff.prebuilt import ToolNode
from signoff.types import interrupt

VERBS = ["approve", "edit", "reject"]
PER_CALL = {"oneOf": [{"properties": {"type": {"const": verb}}, "required": ["type"]} for verb in VERBS]}
EDIT = {"type": "edit", "edited_action": {"name": "pay", "args": {"amount": 3}}}
paid, faults = [], []


class State(TypedDict, total=False):
    heard: Any
    read: Any


def pay(amount: int):
    """Pay."""
    if faults:
        raise faults.pop()
    paid.append(amount)
    return "paid"


def batch(*amounts):
    actions = [{"name": "pay", "args": {"amount": amount}} for amount in amounts]
    return {"action_requests": actions, "review_configs": [{"action_name": "pay", "allowed_decisions": VERBS}]}


def model(*amounts):
    calls = [{"name": "pay", "args": {"amount": amount}, "id": f"c{amount}"} for amount in amounts]
    return "model", lambda state: {"messages": [AIMessage("", tool_calls=calls, id="m1")]}


def review(state):
    """Keeps the calls that a person allows, as LangChain's middleware does."""
    message = state["messages"][-1]
    said = interrupt(batch(*(call["args"]["amount"] for call in message.tool_calls)))["decisions"]
    pairs = zip(message.tool_calls, said, strict=True)
    calls = [call | each.get("edited_action", {}) for call, each in pairs if each["type"] != "reject"]
    return {"messages": [AIMessage("", tool_calls=calls, id=message.id)]}


def read(state):
    heard = state["heard"]
    return {"read": [bool(heard), heard["approved"], heard.get("approved"), heard == "yes", heard == "no"]}


def chain(*nodes, state=State):
    return StateGraph(state).add_sequence(nodes).add_edge(START, nodes[0][0])


def asks(ask, *then):
    return chain(("ask", lambda state: {"heard": ask()}), *then)


def graphs(saver):
    """Each is named after its thread."""
    by_call = {"type": "tool_approval", "name": "pay", "args": {"amount": 5}}
    flags = {"allow_accept": True, "allow_edit": True, "allow_ignore": True, "allow_respond": False}
    tool = chain(model(5), ("tools", ToolNode([pay], approval={"pay": {"editable": True}})), state=MessagesState)
    reviewed = chain(model(5, 6), ("review.after_model", review), ("tools", ToolNode([pay])), state=MessagesState)
    yes_or_no = asks(lambda: interrupt("Send it?"), ("read", read))
    builders = {
        "plain": asks(lambda: interrupt({"question": "发送吗？", "draft": "Dear Li"})),
        "boolean": asks(lambda: interrupt("Go?", response_schema=bool)),
        "approval": asks(lambda: approve("create_user", {"name": "li", "password": "hunter2"}).outcome),
        "batch": asks(lambda: interrupt(batch(5, 6))),
        "call": asks(lambda: interrupt(by_call, response_schema=PER_CALL)),
        "inbox": asks(lambda: interrupt([{"action_request": {"action": "pay", "args": {}}, "config": flags}])),
        "recovery": asks(lambda: at_most_once("pay", pay, 5)),
        "tool": tool,
        "reviewed": reviewed,
        "tool decided": tool,
        "reviewed decided": reviewed,
        "tool done": tool,
        "reviewed done": reviewed,
        "approval done": asks(lambda: approve("pay").outcome),
        "yes": yes_or_no,
        "no": yes_or_no,
    }
    compiled = {name: builder.compile(saver, name=name) for name, builder in builders.items()}
    compiled["no in state"] = yes_or_no.compile(saver, name="no in state", interrupt_before=["read"])
    compiled["breakpoint"] = asks(lambda: "passed").compile(saver, name="breakpoint", interrupt_before=["ask"])
    return compiled


def thread(name):
    return {"configurable": {"thread_id": name}}


def fill(path):
    with SqliteSaver(path) as saver:
        inbox, named = Inbox(saver), graphs(saver)
        faults.append(KeyboardInterrupt())
        with suppress(KeyboardInterrupt):
            named["recovery"].invoke({}, thread("recovery"))
        for name, graph in named.items():
            graph.invoke(None if name == "recovery" else {}, thread(name))
        asked = {question.thread_id: question.id for question in inbox.pending()}
        for stage in ("decided", "done"):
            inbox.approve(asked[f"tool {stage}"], actor="ana", args={"amount": 3})
            inbox.answer(asked[f"reviewed {stage}"], {"decisions": [EDIT, {"type": "reject"}]}, actor="ana")
        inbox.approve(asked["approval done"], actor="ana")
        for name in ("tool done", "reviewed done", "approval done"):
            named[name].invoke(None, thread(name))
        with suppress(InvalidAnswer):  # Only schema 5 had a Yes and a No that nobody had declared.
            inbox.approve(asked["yes"], actor="ana")
            inbox.reject(asked["no"], actor="ana")
            inbox.reject(asked["no in state"], actor="ana")
            named["no in state"].invoke(None, thread("no in state"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        fill(path := f"{folder}/released.db")
        with closing(sqlite3.connect(path)) as connection:
            ((version,),) = connection.execute("SELECT value FROM signoff_meta WHERE key = 'version'")
            with open(Path(__file__).with_name(f"kinds_{version}.sql"), "x", encoding="utf-8") as file:
                print(*connection.iterdump(), sep="\n", file=file)
