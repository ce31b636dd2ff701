"""Names and comments often come as subclasses of str, such as an enum's member or LangChain's `message.text`."""

from enum import StrEnum

from langchain_core.messages import AIMessage

from signoff import approve, once
from signoff.checkpoint.sqlite import SqliteSaver
from signoff.types import Command
from tests.approvals.support import T, chain


class Action(StrEnum):
    SEND = "send"


def test_a_process_without_their_classes_reads_the_inbox_and_the_trail(process):
    def send(state):
        return {"result": approve(Action.SEND, {"to": "ana"}) and once(AIMessage("post").text, lambda: "sent")}

    with SqliteSaver("signoff.db") as saver:
        graph = chain(saver, send)
        graph.invoke({}, T)
        assert "send" in process("inbox").ok()
        answer = {"approved": True, "comment": AIMessage("looks fine").text}
        assert graph.invoke(Command(resume=answer), T)["result"] == "sent"
    trail = process("audit", "--json").ok()
    assert all(f'"{text}"' in trail for text in ("send", "looks fine", "post"))
