"""A step stores only what changed, and every checkpoint still loads as it was."""

import copy
import random
from collections import OrderedDict
from typing import TypedDict

import pytest
from langchain_core.messages import HumanMessage

from signoff.checkpoint.sqlite import SqliteSaver
from signoff.graph import END, START, MessagesState, StateGraph
from signoff.model.yes_no import TypedNo
from tests.graph.kit import THREAD, Trip, line


class Ledger(TypedDict):
    turn: int
    rows: list
    index: dict
    text: str


def noise(rng, size):
    return rng.randbytes(size // 2).hex()


def scribble(state):
    """Change the state in place in a way that depends only on the state, and return it."""
    rng, rows = random.Random(f"{state['turn']}{state['text'][:4]}"), state["rows"]
    match rng.randrange(8) if rows else 0:
        case 0 | 1 | 2:
            rows.extend({"note": noise(rng, rng.choice([4, 300, 3000]))} for _ in range(rng.randint(1, 6)))
        case 3:
            rng.choice(rows)["note"] = noise(rng, 60)
        case 4:
            del rows[rng.randrange(len(rows)) :]
        case 5:
            rows.reverse()
        case 6:
            state["index"][rng.randrange(20)] = (state["turn"], noise(rng, 40))
        case 7:
            state["text"] += noise(rng, 130) + "港"
    return {**state, "turn": state["turn"] + 1}


def unbroken(state, until):
    states = [copy.deepcopy(state)]
    while states[-1]["turn"] < until:
        states.append(scribble(copy.deepcopy(states[-1])))
    return states


def looping(schema, node, done, saver):
    return line(schema, turn=node).add_conditional_edges("turn", lambda s: END if done(s) else "turn").compile(saver)


def test_every_checkpoint_and_fork_of_a_long_run_that_mutates_in_place_loads_as_it_was(saver):
    start = {"turn": 0, "rows": [], "index": {}, "text": "seed"}
    graph = looping(Ledger, scribble, lambda state: state["turn"] >= 120, saver)
    expected = unbroken(start, 120)
    graph.invoke(start, THREAD)
    history = list(graph.get_state_history(THREAD))[-2::-1]
    assert [state.values for state in history] == expected
    assert [state.tasks[0].result for state in history[:-1]] == expected[1:]

    for turn in (100, 33, 77):
        fork = graph.update_state(history[turn].config, {"text": f"{turn} forked"})
        assert graph.invoke(None, fork) == unbroken({**expected[turn], "text": f"{turn} forked"}, 120)[-1]
    assert [graph.get_state(state.config).values for state in history] == expected
    everything = {s.config["configurable"]["checkpoint_id"]: s.values for s in graph.get_state_history(THREAD)}
    assert [everything[state.config["configurable"]["checkpoint_id"]] for state in history] == expected


def reshape(state):
    """Grow, shrink or alter a long list in place: at its front, in its middle or at its end."""
    rng, rows = random.Random(state["turn"]), state["rows"]
    place, many = rng.choice([0, len(rows) // 2, 47, 48, len(rows) - 1, len(rows)]), rng.choice([1, 1, 47, 48, 49, 130])
    match rng.randrange(7):
        case 0 | 1:
            rows += [[state["turn"], n] for n in range(many)]
        case 2:
            rows[place:place] = [[state["turn"]] for _ in range(many)]
        case 3:
            del rows[place : place + many]
        case 4:
            del rows[many:]
        case _:
            for row in rows[place : place + 1]:
                row[0] = bytes(row[0]) if isinstance(row[0], bytearray) else bytearray(b"same bytes")
    return {"rows": rows, "turn": state["turn"] + 1}


@pytest.mark.parametrize("steps_a_call", [150, 7])
def test_a_long_list_loads_as_it_was_wherever_it_grows_shrinks_or_changes(saver, steps_a_call):
    states = [{"turn": 0, "rows": [[n] for n in range(200)]}]
    while len(states) <= 150:
        states.append(reshape(copy.deepcopy(states[-1])))
    graph = looping(Ledger, reshape, lambda state: state["turn"] % steps_a_call == 0 or state["turn"] == 150, saver)
    result = graph.invoke(copy.deepcopy(states[0]), THREAD)
    while result["turn"] < 150:
        result = graph.invoke({}, THREAD)
    for state in list(graph.get_state_history(THREAD))[:-1]:
        turn = state.values["turn"]
        # As text, because a bytearray equals the same bytes.
        assert repr(state.values["rows"]) == repr(states[turn]["rows"])
        assert state.next != ("turn",) or repr(state.tasks[0].result["rows"]) == repr(states[turn + 1]["rows"])


def test_an_old_item_that_a_node_changed_in_place_is_stored_with_the_new_ones(saver):
    def amend(state):
        state["trail"][0]["paid"] = True
        return {"trail": [{"n": 2}]}

    graph = line(amend=amend).compile(saver)
    result = graph.invoke({"trail": [{"memo": "x" * 200, "paid": False}, {"memo": "y" * 200}]}, THREAD)
    now, earlier, _ = graph.get_state_history(THREAD)
    assert now.values == result and now.values["trail"][0]["paid"] is True
    assert earlier.values["trail"][0]["paid"] is False


def test_changing_a_result_or_a_snapshot_does_not_change_the_thread(memory):
    graph = line(rest=lambda state: None).compile(memory)
    graph.invoke({"trail": [["kept"]]}, THREAD)["trail"][0].clear()
    graph.get_state(THREAD).values["trail"][0].clear()
    assert graph.invoke({"port": "Oslo"}, THREAD) == {"trail": [["kept"]], "port": "Oslo"}


def size_after(path, run):
    with SqliteSaver(path) as saver:
        run(saver)
    return path.stat().st_size


@pytest.fixture
def growth(tmp_path):
    """How many bytes a run adds to an empty database."""
    empty = size_after(tmp_path / "empty.db", lambda saver: None)
    return lambda name, run: size_after(tmp_path / f"{name}.db", run) - empty


def test_a_conversation_takes_bytes_in_proportion_to_its_length(growth):
    rng = random.Random(0)

    def chat(turns):
        def run(saver):
            graph = line(MessagesState, reply=lambda state: {"messages": [("ai", noise(rng, 500))]}).compile(saver)
            for _ in range(turns):
                graph.invoke({"messages": [noise(rng, 500)]}, THREAD)

        return run

    short, long = growth("short", chat(30)), growth("long", chat(120))
    assert long < 6 * short
    assert long < 12 * 120 * 1000


def test_a_large_value_that_no_step_writes_is_stored_a_few_times_at_most(growth):
    chart = noise(random.Random(0), 200_000)

    def run(saver):
        graph = looping(Trip, lambda state: {"trail": [1]}, lambda state: len(state["trail"]) == 100, saver)
        graph.invoke({"port": chart}, THREAD)
        assert graph.get_state(THREAD).values["port"] == chart

    assert growth("chart", run) < 3 * len(chart)


def test_a_node_that_returns_the_whole_state_does_not_store_it_again_at_every_step(growth):
    chart = noise(random.Random(0), 100_000)

    def run(saver):
        graph = looping(Ledger, lambda s: {**s, "turn": s["turn"] + 1}, lambda state: state["turn"] == 50, saver)
        assert graph.invoke({"turn": 0, "text": chart, "rows": [chart]}, THREAD)["turn"] == 50

    assert growth("whole", run) < 3 * 2 * len(chart)


IN_PLACE = {
    "true for 1": lambda m: m.additional_kwargs.update(n=True),
    "order of keys": lambda m: m.additional_kwargs.update(n=m.additional_kwargs.pop("n")),
    "equal subclass": lambda m: setattr(m, "content", TypedNo(m.content)),
    "equal container": lambda m: setattr(m, "response_metadata", OrderedDict()),
    "was empty": lambda m: m.response_metadata.update(seen=0.0),
    "extra": lambda m: setattr(m, "mood", "calm"),
    "set to its default": lambda m: setattr(m, "name", None),
}


@pytest.mark.parametrize("change", IN_PLACE)
def test_a_change_in_place_to_an_old_message_of_a_long_chat_is_stored_exactly(memory, change):
    def turn(state):
        if len(state["messages"]) == 105:
            IN_PLACE[change](state["messages"][3])
        return {"messages": [HumanMessage("hi", additional_kwargs={"n": 1, "m": 2})]}

    def exactly(messages):
        return [repr((vars(m), type(m.content), m.model_extra, sorted(m.model_fields_set))) for m in messages]

    builder = StateGraph(MessagesState).add_node(turn).add_edge(START, "turn")
    graph = builder.add_conditional_edges("turn", lambda s: "turn" if len(s["messages"]) < 110 else END).compile(memory)
    config = {"configurable": {"thread_id": "chat"}}
    live = graph.invoke({"messages": []}, config)["messages"]
    assert exactly(graph.get_state(config).values["messages"]) == exactly(live)
    assert exactly(live[3:4])[0].replace(live[3].id, "") != exactly(live[4:5])[0].replace(live[4].id, "")
