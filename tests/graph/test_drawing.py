import pytest
from langgraph import func as peer_func
from langgraph import graph as peer_graph
from typing_extensions import TypedDict

from signoff import func, graph


class State(TypedDict):
    x: int


def idle(state):
    return {}


def nodes(lib, *names):
    builder = lib.StateGraph(State).add_edge(lib.START, names[0])
    for name in names:
        builder.add_node(name, idle)
    return builder


def breakpoints(lib):
    builder = nodes(lib, "起草", "审批", "unused").add_edge("起草", "审批")
    return builder.compile(interrupt_before=["审批"], interrupt_after=["起草", "审批"])


def branches(lib):
    builder = nodes(lib, "a", "b").add_node("c", idle, destinations={"a": "again"}, metadata={"owner": "ops"})
    return builder.add_conditional_edges("a", idle, {"b": "b", True: "c", "stop": lib.END}).compile()


def join(lib):
    return nodes(lib, "a", "b", "c").add_edge(lib.START, "b").add_edge(["a", "b"], "c").compile()


def loop(lib):
    return nodes(lib, "a", "b").add_edge("a", "b").add_edge("b", "a").compile()


def nested(lib):
    middle = nodes(lib, "p").add_node("deep", join(lib)).add_conditional_edges("p", idle, ["deep", lib.END]).compile()
    line = nodes(lib, "u", "v").add_edge("u", "v").compile()
    builder = nodes(lib, "a").add_node("middle", middle).add_node("calls", lambda state: line.invoke(state))
    return builder.add_edge("a", "middle").add_edge("middle", "calls").compile()


def flow(lib):
    @(func if lib is graph else peer_func).entrypoint()
    def checkout(order):
        return order

    return checkout


@pytest.mark.parametrize(
    ("build", "xray"),
    [*((build, False) for build in (breakpoints, branches, join, loop, nested, flow)), (nested, 1), (nested, True)],
)
def test_a_drawing_is_the_one_that_langgraph_makes(build, xray):
    ours, theirs = (build(lib).get_graph(xray=xray) for lib in (graph, peer_graph))
    assert ours.draw_mermaid() == theirs.draw_mermaid()
    assert ours.edges == theirs.edges
    assert ours.to_json()["edges"] == theirs.to_json()["edges"]
    outline = [
        [(n["id"], n.get("type"), n.get("metadata")) for n in each.to_json()["nodes"]] for each in (ours, theirs)
    ]
    assert outline[0] == outline[1]


def test_a_router_without_declared_paths_leads_to_the_nodes_that_nothing_else_reaches():
    picture = nodes(graph, "a", "b", "c").add_conditional_edges("a", idle).add_edge("b", "c").compile().get_graph()
    assert {(edge.source, edge.target) for edge in picture.edges if edge.conditional} == {("a", "b"), ("a", "__end__")}
    assert "b --> c" in picture.draw_mermaid()


def test_a_graph_that_calls_itself_can_be_drawn_with_xray():
    def again(state):
        return app.invoke(state)

    app = nodes(graph, "a").add_node(again).add_edge("a", "again").compile()
    assert list(app.get_graph(xray=True).nodes) == ["__start__", "a", "again", "__end__"]
