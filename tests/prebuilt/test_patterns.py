"""`approval=` takes patterns."""

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool

from signoff.checkpoint.memory import InMemorySaver
from signoff.graph import START, MessagesState, StateGraph
from signoff.prebuilt import ToolNode

NAMES = ["delete_file", "delete_draft", "read_file"]
TOOLS = [StructuredTool.from_function(lambda: "done", name=name, description=name) for name in NAMES]


@pytest.mark.parametrize(
    ("approval", "asked"),
    [
        ({"delete_*": True}, ["delete_file", "delete_draft"]),
        ({"delete_draft": False, "delete_*": True}, ["delete_file"]),
        ({"*": True, "read_*": False}, ["delete_file", "delete_draft"]),
        ({"delete_*": True, "*": False}, ["delete_file", "delete_draft"]),
        ({"*_file": False, "delete_*": True}, ["delete_file", "delete_draft"]),
    ],
)
def test_the_narrower_entry_wins_and_a_tie_asks(approval, asked):
    builder = StateGraph(MessagesState).add_node("tools", ToolNode(TOOLS, approval=approval)).add_edge(START, "tools")
    calls = AIMessage("", tool_calls=[{"name": name, "args": {}, "id": name} for name in NAMES])
    result = builder.compile(InMemorySaver()).invoke({"messages": [calls]}, {"configurable": {"thread_id": "t"}})
    assert [each.value["action"] for each in result["__interrupt__"]] == asked


def test_a_pattern_that_matches_no_tool_is_refused():
    with pytest.raises(ValueError, match=r"'remove_\*'"):
        ToolNode(TOOLS, approval={"remove_*": True})
